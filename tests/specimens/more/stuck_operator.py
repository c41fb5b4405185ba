"""A kopf operator whose handler never returns. $HANDLER is `sync` or `async`."""
import asyncio
import os
import time

import kopf


async def bystander_tick():
    while True:
        await asyncio.sleep(1000)


@kopf.on.startup()
async def start(memo, **_):
    memo.ticker = asyncio.create_task(bystander_tick())


def provision_disk(**_):
    print("handling", flush=True)
    time.sleep(1e6)


async def await_quota(**_):
    print("handling", flush=True)
    await asyncio.Event().wait()


kopf.on.event("example.com", "v1", "widgets")(provision_disk if os.environ["HANDLER"] == "sync" else await_quota)
