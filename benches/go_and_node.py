"""What `unwedge explain` takes on a Go program of 10,000 goroutines, and on an idle Node server."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common import ROOT, Row

ROUNDS = 5
SPECIMENS = ROOT / "tests/specimens"
GO_ROOM_MB = 4
NODE_ROOM_MB = 2


def explain(binary: str, pid: int) -> tuple[float, float, str]:
    """Its time in milliseconds, its peak of anonymous memory in MB, and the cause."""
    peak = 0
    start = time.monotonic()
    with Path("report.json").open("w") as report:
        process = subprocess.Popen([binary, "explain", "--format", "json", str(pid)], stdout=report)
    # The kernel's own peak counts the binary's pages too, which are shared and can be dropped.
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *(int(line.split()[1]) for line in status.splitlines() if line.startswith("RssAnon"))])
        time.sleep(0.001)
    elapsed = time.monotonic() - start
    return elapsed * 1000, peak / 1000, json.loads(Path("report.json").read_text())["cause"]


def measure(binary: str, command: list[str], culprit: str) -> tuple[float, float]:
    """The median time and the highest peak. Each cause must name `culprit`, and must have left nothing out."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as program:
        assert program.stdout
        program.stdout.readline()
        times, peaks, causes = zip(*(explain(binary, program.pid) for _ in range(ROUNDS)), strict=True)
        program.kill()
    assert all(culprit in cause and "not seen" not in cause for cause in causes), causes
    return statistics.median(times), max(peaks)


def least_memory(binary: str) -> float:
    """The peak on a program with nothing to read, which a diagnosis adds to."""
    return measure(binary, ["sh", "-c", "echo ready; exec sleep 600"], "asleep")[1]


def goroutines(binary: str) -> Iterator[Row]:
    subprocess.run(["go", "build", "-ldflags=-s", "-o", "culprits", SPECIMENS / "more/culprits.go"], check=True)
    elapsed, peak = measure(binary, ["./culprits", "crowd"], "settle")
    peak -= least_memory(binary)
    yield Row("explain, 10,000 goroutines", elapsed, 0, "ms", "", "at most 2 s", elapsed <= 2000)
    yield Row("explain, 10,000 goroutines, memory", peak, 0, "MB", "", f"at most {GO_ROOM_MB} MB", peak <= GO_ROOM_MB)


def node(binary: str) -> Iterator[Row]:
    server = "require('http').createServer().listen(0, '127.0.0.1', () => console.log('ready'))"
    _, peak = measure(binary, ["node", "-e", server], "a listening socket")
    peak -= least_memory(binary)
    yield Row("explain, Node, memory", peak, 0, "MB", "", f"at most {NODE_ROOM_MB} MB", peak <= NODE_ROOM_MB)
