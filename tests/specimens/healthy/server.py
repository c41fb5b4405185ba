"""An idle server with pools of threads and processes. An argument of "async" serves from an event loop."""
import asyncio
import concurrent.futures
import http.server
import multiprocessing
import queue
import sys
import threading


def consume(jobs):
    jobs.get()


async def serve():
    server = await asyncio.start_server(lambda reader, writer: None, "127.0.0.1", 0)
    await asyncio.to_thread(int)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    processes = multiprocessing.Pool(3)
    processes.map(int, "123")
    threads = concurrent.futures.ThreadPoolExecutor(4)
    list(threads.map(int, "1234"))
    threading.Thread(target=consume, args=(queue.Queue(),), daemon=True).start()
    if sys.argv[1] == "async":
        asyncio.run(serve())
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    print("ready", flush=True)
    server.serve_forever()
