"""The long runs: many short lives under random signals, and healthy JVMs under GC load."""

import os
import random
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common import ROOT, Row, dirty_kb

RUNS = 10_000
JVM_MINUTES = 20
COLLECTORS = ["G1", "Parallel", "Serial", "Z"]
MODES = [[], ["--capture"], ["-g"], ["--live", "exec:sleep 1", "--probe-interval", "10ms", "--probe-timeout", "5s"]]
HARMLESS = [signal.SIGWINCH, signal.SIGCONT, signal.SIGCHLD, signal.SIGURG]


def one_life(binary: str, dice: random.Random) -> str | None:
    """What went wrong, if anything did."""
    code, fatal = dice.randrange(100), dice.choice([None, signal.SIGTERM, signal.SIGINT])
    # A child that never ends by itself shows a lost signal as a hang.
    is_endless = fatal is not None and dice.random() < 0.5
    background = dice.choice(["", "sleep 600 &", "(setsid sleep 600 &);", "(true &);"])
    end = "exec sleep 600" if is_endless else f"sleep {dice.uniform(0, 0.015):.4f}; exit {code}"
    # A shell may put off a SIGINT that comes while it forks, so there the child does no forking.
    script = ("exec sleep 600" if is_endless else f"exit {code}") if fatal == signal.SIGINT else f"{background} {end}"
    command = [binary, "--kill-after", "200ms", "--stop-timeout", "20s", *dice.choice(MODES), "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        for number in [*dice.choices(HARMLESS, k=dice.randrange(3)), *filter(None, [fatal])]:
            time.sleep(dice.choice([0, 0.001, 0.015]) * dice.random())
            run.send_signal(number)
        try:
            status = run.wait(30)
        except subprocess.TimeoutExpired:
            run.kill()
            return f"a hang: {command}"
    # Before its first instruction, a signal ends unwedge itself.
    allowed = ([] if is_endless else [code]) + ([128 + fatal, -fatal] if fatal else [])
    if status not in allowed:
        return f"status {status}, not {allowed}: {command}"
    return f"strays {strays}: {command}" if (strays := adopted()) else None


def adopted() -> list[str]:
    """We are PID 1, so whatever was left comes to us."""
    pids = [int(word) for word in Path("/proc/1/task/1/children").read_text().split()]
    names = [Path(f"/proc/{pid}/stat").read_text()[:40] for pid in pids]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    return names


def lives(binary: str) -> Iterator[Row]:
    faults = [f"seed {seed}: {fault}" for seed in range(RUNS) if (fault := one_life(binary, random.Random(seed)))]
    for fault in faults[:20]:
        print(fault)
    yield Row(f"hangs, lost statuses and strays in {RUNS:,} runs", len(faults), 0, "", "", "none", not faults)


def jvms(binary: str) -> Iterator[Row]:
    subprocess.run(["javac", "-d", ".", ROOT / "benches/Churn.java"], check=True)
    # With no time for a stop, a single false reading is a verdict.
    watchdog = [binary, "--stop-timeout", "1ms", "--"]
    commands = {name: [*watchdog, "java", "-Xmx128m", f"-XX:+Use{name}GC", "Churn"] for name in COLLECTORS}
    running = {name: subprocess.Popen(command, stderr=subprocess.DEVNULL) for name, command in commands.items()}
    time.sleep(60)
    before = {name: dirty_kb(run.pid) for name, run in running.items()}
    time.sleep(60 * (JVM_MINUTES - 1))
    for name, run in running.items():
        after = dirty_kb(run.pid) if run.poll() is None else 0
        yield Row(
            f"{name} GC, dirty memory after {JVM_MINUTES} min",
            after,
            before[name],
            "kB",
            "1 min",
            "no verdict, and flat",
            0 < after <= 1.1 * before[name],
        )
    # The watch must have been awake: told to exit into a stuck hook, each JVM gets its verdict.
    Path("exit").touch()
    caught = sum(run.wait(120) == 122 for run in running.values())
    yield Row("JVMs whose stuck exit was then caught", caught, len(running), "", "JVMs", "all", caught == len(running))
