"""A coroutine awaits an event that nobody sets or, given an argument, blocks its loop."""
import asyncio
import queue
import sys


async def fetch_token():
    print("ready", flush=True)
    if sys.argv[1:]:
        queue.Queue().get()
    await asyncio.Event().wait()


async def start():
    await fetch_token()


asyncio.run(start())
