"""Usage: thread_hangs.py MODE. Hangs of Python's threads, each beside an idle one."""
import copy
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


def bystander_tick():
    while True:
        time.sleep(1000)


def read_reply():
    ours, theirs = socket.socketpair()
    ours.recv(1)


def reload_cache(lock, taken):
    with lock:
        taken.set()
        read_reply()


def look_up(lock):
    taken = threading.Event()
    threading.Thread(target=reload_cache, args=(lock, taken), name="reloader").start()
    taken.wait()
    with lock:
        pass


def rlock():
    look_up(threading.RLock())


def lock():
    look_up(threading.Lock())


def abandoned():
    lock = threading.RLock()
    holder = threading.Thread(target=lock.acquire)
    holder.start()
    holder.join()
    lock.acquire()


def job():
    ThreadPoolExecutor(thread_name_prefix="fetch").submit(read_reply).result()


def deep():
    # The library calls this at the bottom of 400 frames of its own, and it has no frame itself.
    class Leaf:
        __reduce_ex__ = staticmethod(lambda protocol: (time.sleep, (1000,)))

    nested = Leaf()
    for _ in range(200):
        nested = [nested]
    copy.deepcopy(nested)


def record(lock, again):
    with lock:
        if again:
            record(lock, False)


def reentered():
    record(threading.Lock(), True)


def released():
    lock = threading.Lock()
    with lock:
        pass
    lock.acquire()
    try:
        lock.acquire()
    finally:
        lock.release()


threading.Thread(target=bystander_tick, daemon=True).start()
threading.Timer(0.3, lambda: print("ready", flush=True)).start()
globals()[sys.argv[1]]()
