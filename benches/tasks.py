"""What `unwedge explain` takes, in time and in memory, on a Python with many asyncio tasks."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from common import Row

ROUNDS = 5
TASKS = 1000
# Each task is six coroutines deep, and all wait for one lock. With KINDS above 1, their stacks differ.
PROGRAM = """
import asyncio, sys
count, kinds = map(int, sys.argv[1:])
async def descend(lock, depth):
    if depth:
        await descend(lock, depth - 1)
    async with lock:
        pass
for kind in range(kinds):
    exec(f"async def handle_{kind}(lock): await descend(lock, 2)")
async def main():
    lock = asyncio.Lock()
    await lock.acquire()
    tasks = [asyncio.create_task(globals()[f"handle_{n % kinds}"](lock)) for n in range(count - 1)]
    await asyncio.sleep(0)
    print(flush=True)
    await asyncio.Event().wait()
asyncio.run(main())
"""


def looks(binary: str, count: int, kinds: int) -> tuple[float, int]:
    """The median milliseconds and the peak kB of looks that each saw every task."""
    times, peaks = [], []
    with subprocess.Popen([sys.executable, "-c", PROGRAM, str(count), str(kinds)], stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout is not None and program.stdout.readline(), "the program ended"
            explain = ["time", "-f", "%M", "-o", "peak", binary, "explain", "--format", "json", str(program.pid)]
            for _ in range(ROUNDS):
                began = time.perf_counter()
                report = json.loads(subprocess.check_output(explain))
                times.append((time.perf_counter() - began) * 1000)
                peaks.append(int(Path("peak").read_text()))
                seen = sum(1 + it.get("copies", 0) for it in report["processes"][0]["threads"] if it["tid"] < 0)
                assert seen == count, f"{seen} of {count} tasks were seen: {report['cause']}"
        finally:
            program.kill()
    return statistics.median(times), max(peaks)


def tasks(binary: str) -> Iterator[Row]:
    _, least = looks(binary, 1, 1)
    for label, kinds, room in [("alike", 1, 1024), ("all different", TASKS, 8192)]:
        took, peak = looks(binary, TASKS, kinds)
        label = f"explain, {TASKS:,} asyncio tasks, {label}"
        yield Row(label, took, 0, "ms", "", "at most 2 s", took <= 2000)
        yield Row(
            "the same, memory above that for one task",
            peak - least,
            0,
            "kB",
            "",
            f"at most {room} kB",
            peak - least <= room,
        )
