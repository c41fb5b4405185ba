"""Usage: async_hangs.py MODE [uvloop]. Hangs of asyncio tasks, each among the idle tasks of a healthy service."""
import asyncio
import contextlib
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

kept = []


def start(coroutine, name=None):
    kept.append(asyncio.create_task(coroutine, name=name))
    return kept[-1]


async def bystander_tick():
    while True:
        await asyncio.sleep(1000)


async def bystander_consume():
    await asyncio.Queue().get()


async def read_reply():
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    await reader.readline()


async def idle():
    await asyncio.gather(*kept)


async def gathered():
    await asyncio.gather(*kept, asyncio.wait_for(read_reply(), 9000))


async def waited():
    await asyncio.wait([*kept, asyncio.shield(read_reply())])


async def grouped():
    async with asyncio.TaskGroup() as group:
        group.create_task(bystander_tick())
        group.create_task(read_reply())


async def stream_rows():
    yield await read_reply()


async def generator():
    async for _ in stream_rows():
        pass


async def refresh_token(lock):
    async with lock:
        await read_reply()


async def use_token(lock):
    async with lock:
        pass


async def held():
    lock = asyncio.Lock()
    start(refresh_token(lock), "refresher")
    for _ in range(5):
        start(use_token(lock))


async def reentered():
    lock = asyncio.Lock()
    async with lock:
        await use_token(lock)


async def take_slot(slots):
    await slots.acquire()


async def leaked():
    slots = asyncio.Semaphore(2)
    for _ in range(1002):
        start(take_slot(slots))


async def poll_forever():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(1000)


async def cancelled():
    start(poll_forever(), "poller")
    await asyncio.sleep(0)
    return "to end the program"


async def index_jobs(jobs):
    (await jobs.get())["key"]
    jobs.task_done()


async def died():
    jobs = asyncio.Queue()
    indexer = start(index_jobs(jobs), "indexer")
    jobs.put_nowait({})
    await jobs.join()


def render_report():
    threading.Event().wait()


async def executor():
    await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(thread_name_prefix="reports"), render_report)


async def main():
    start(bystander_tick())
    for _ in range(3):
        start(bystander_consume())
    loop = asyncio.get_running_loop()
    loop.call_later(0.2, lambda: print("ready", flush=True))
    if not await globals()[sys.argv[1]]():
        await asyncio.Event().wait()


if "uvloop" in sys.argv:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
