"""A process is forked while another thread holds a lock, so the child's copy is never released."""
import multiprocessing
import threading

registry = threading.Lock()
held, forked = threading.Event(), threading.Event()


def publish():
    with registry:
        held.set()
        forked.wait()


def record_metric():
    with registry:
        pass


threading.Thread(target=publish).start()
held.wait()
child = multiprocessing.get_context("fork").Process(target=record_metric)
child.start()
forked.set()
print("ready", flush=True)
child.join()
