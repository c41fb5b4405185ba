"""A web service with three faults, for uvicorn (`app`) and gunicorn (`wsgi`)."""
import asyncio
import contextlib
import socket
import threading

from fastapi import FastAPI

slots = asyncio.Semaphore(1)


async def bystander_tick():
    while True:
        await asyncio.sleep(1000)


@contextlib.asynccontextmanager
async def lifespan(_):
    ticker = asyncio.create_task(bystander_tick())
    yield
    ticker.cancel()


app = FastAPI(lifespan=lifespan)


@app.get("/quote")
async def fetch_quote():
    await slots.acquire()
    return "the slot is never released"


@app.get("/export")
def export_orders():
    print("stuck now", flush=True)
    threading.Event().wait()


def query_ledger():
    ours, theirs = socket.socketpair()
    print("stuck now", flush=True)
    ours.recv(1)


def wsgi(environ, start_response):
    if environ["PATH_INFO"] == "/ledger":
        query_ledger()
    start_response("200 OK", [])
    return [b"ok"]
