"""The output relay, beside `cat` in its place between a writer and a reader's pipe."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common import STRIMZI, Row, strimzi_environment, total, with_baseline

# With a start-up deadline that is never met, all five markers stay on.
MARKERS = [*STRIMZI, "--startup-timeout", "1h"]
BLOCK = 65_500


def throughput(pipeline: str, size: int) -> float:
    began = time.perf_counter()
    read = subprocess.check_output(f"{pipeline} | ./helper drain", shell=True, env=strimzi_environment())
    assert int(read) == size, f"{pipeline} gave {int(read)} of {size} bytes"
    return size / 1e6 / (time.perf_counter() - began)


def peak_kb(binary: str, size: int) -> int:
    script = f"./helper line {size}; echo >&2; exec sleep 600"
    command = [binary, *MARKERS, "--", "sh", "-c", script]
    with subprocess.Popen(command, env=strimzi_environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        assert run.stderr and run.stderr.readline() == b"\n"
        peak = total(Path(f"/proc/{run.pid}/status"), "VmHWM")
        run.terminate()
    return peak


def relay(binary: str) -> Iterator[Row]:
    for label, per_write, size in ("one line a write", 100, BLOCK * 500), ("64 kB a write", BLOCK, BLOCK * 8000):
        writer = f"./helper lines {size} {per_write}"
        pipelines = [f"{writer} | cat", *(f"{one} {' '.join(MARKERS)} -- {writer}" for one in with_baseline(binary))]
        rounds = [[throughput(pipeline, size) for pipeline in pipelines] for _ in range(9)]
        cat, ours, *baseline = map(statistics.median, zip(*rounds, strict=True))
        yield Row(f"relay, {label}", ours, cat, "MB/s", "cat")
        for before in baseline:
            yield Row(f"relay, {label}", ours, before, "MB/s", "baseline", "at least 0.9x", ours >= 0.9 * before)
    small, large = peak_kb(binary, 10**7), peak_kb(binary, 10**9)
    yield Row("relay, peak memory on a 1 GB line", large, small, "kB", "10 MB", "flat", large <= 1.1 * small)
