"""unwedge as an init, beside tini-static: start-up, idling, signals and reaping."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common import ROOT, STRIMZI, TINI, Row, at_most, dirty_kb, strimzi_environment, total, with_baseline

# Long enough for the search for a JVM to have backed off.
SETTLE_SECONDS = 20
IDLE_SECONDS = 40


def race(job: str, *commands: list[str], env: dict[str, str] | None = None) -> list[float]:
    words = [word for command in commands for word in [",", *command]][1:]
    return [float(line) for line in subprocess.check_output(["./helper", job, *words], env=env).split()]


def start(binary: str) -> Iterator[Row]:
    tini = [TINI, "-s", "--", "./true"]
    ours, theirs = race("start", [binary, "--", "./true"], tini)
    yield at_most(1.2, "start to exit", ours, theirs, "us")
    ours, theirs = race("start", [binary, *STRIMZI, "--", "./true"], tini, env=strimzi_environment())
    yield Row("start to exit, Strimzi profile", ours, theirs, "us", "tini")


def signals(binary: str) -> Iterator[Row]:
    inits = [[TINI, "-s", "--"], *([one, "--"] for one in with_baseline(binary))]
    os.mkfifo("fifo")
    tini, ours, *baseline = race("signal", *([*init, "./helper", "echo"] for init in inits))
    yield Row("signal forwarding", ours, tini, "us", "tini")
    for before in baseline:
        yield at_most(1.1, "signal forwarding", ours, before, "us", "baseline")
    rounds = [[float(subprocess.check_output([*init, "./helper", "orphans"])) for init in inits[:2]] for _ in range(15)]
    tini, ours = (statistics.median(times) / 1000 for times in zip(*rounds, strict=True))
    yield Row("reaping 10,000 orphans", ours, tini, "ms", "tini")


def switches(pid: int) -> int:
    return sum(total(status, "voluntary_ctxt_switches") for status in Path(f"/proc/{pid}/task").glob("*/status"))


def idle(binary: str) -> Iterator[Row]:
    subprocess.run(["javac", "-d", ".", ROOT / "benches/Churn.java"], check=True)
    talker = ["sh", "-c", "./helper lines 1000000 100; exec sleep 600"]
    commands = {
        "tini": [TINI, "-s", "--", "sleep", "600"],
        "bare": [binary, "--", "sleep", "600"],
        "full": [binary, *STRIMZI, "--listen", "127.0.0.1:0", "--", *talker],
        "jvm": [binary, "--", "java", "Churn", "idle"],
    }
    env = strimzi_environment()
    running = {name: subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL) for name, words in commands.items()}
    time.sleep(SETTLE_SECONDS)
    before = {name: switches(process.pid) for name, process in running.items()}
    time.sleep(IDLE_SECONDS)
    wakes = {name: (switches(process.pid) - before[name]) * 60 / IDLE_SECONDS for name, process in running.items()}
    dirty = {name: dirty_kb(process.pid) for name, process in running.items()}
    for process in running.values():
        assert process.poll() is None, f"{process.args!r} ended"
        process.terminate()
        process.wait()
    yield Row("idle dirty memory", dirty["bare"], dirty["tini"], "kB", "tini", "at most 256 kB", dirty["bare"] <= 256)
    yield Row("idle dirty memory, watching a JVM", dirty["jvm"], dirty["tini"], "kB", "tini")
    yield Row("idle dirty memory, profile, relay and endpoint", dirty["full"], dirty["tini"], "kB", "tini")
    yield at_most(1.0, "idle wake-ups", wakes["bare"], wakes["tini"], "/min")
    yield at_most(1.0, "idle wake-ups, watching a JVM", wakes["jvm"], wakes["tini"], "/min")


def size(binary: str) -> Iterator[Row]:
    ours, theirs = (Path(path).stat().st_size / 1000 for path in (binary, TINI))
    yield Row("binary", ours, theirs, "kB", "tini", "at most 10 MB", ours <= 10_000)
