"""Two threads take two locks in opposite orders, among a daemon and an idle pool."""
import concurrent.futures
import threading
import time

accounts, ledger = threading.Lock(), threading.Lock()
both = threading.Barrier(2)


def transfer():
    with accounts:
        both.wait()
        with ledger:
            pass


def audit():
    with ledger:
        both.wait()
        with accounts:
            pass


pool = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="pool")
pool.submit(int).result()
threading.Thread(target=lambda: time.sleep(1000), name="métriques", daemon=True).start()
auditor = threading.Thread(target=audit, name="auditor")
vars(auditor)  # Moves its attributes into a dict.
auditor.start()
teller = threading.Thread(target=transfer, name="teller")
teller.start()
print("ready", flush=True)
teller.join()
