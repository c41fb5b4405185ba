"""What the lookout for proofs and signs costs beside an idle server of each runtime."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common import TINI, Row, at_most, dirty_kb, total
from init import switches

SETTLE_SECONDS = 30
IDLE_SECONDS = 60
MOST_PERCENT = 0.05

PYTHON = "import socket; socket.create_server(('127.0.0.1', 0)).accept()"
# The server would otherwise wake every 30 s to check its connections, which would count as a pause.
NODE = "require('http').createServer({ connectionsCheckingInterval: 1e9 }).listen(0, '127.0.0.1')"
GO = """package main
import "net/http"
func main() { http.ListenAndServe("127.0.0.1:0", nil) }
"""
JAVA = """import java.net.*;
import java.util.concurrent.*;
public class Idle {
    public static void main(String[] args) throws Exception {
        ((ThreadPoolExecutor) Executors.newFixedThreadPool(200)).prestartAllCoreThreads();
        Runtime.getRuntime().addShutdownHook(new Thread());
        new ServerSocket(0, 1, InetAddress.getLoopbackAddress()).accept();
    }
}
"""


def cpu_seconds(pid: int) -> float:
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def pauses(init: int) -> int:
    """A stop wakes every sleeping thread, the first one too. A JVM also logs each safepoint but its own routine one."""
    child = Path(f"/proc/{init}/task/{init}/children").read_text().split()[0]
    log = Path("safepoints").read_text().splitlines() if Path(f"/proc/{child}/comm").read_text() == "java\n" else []
    return total(Path(f"/proc/{child}/status"), "voluntary_ctxt_switches") + sum('Cleanup"' not in line for line in log)


def watch(binary: str) -> Iterator[Row]:
    Path("idle.go").write_text(GO)
    Path("Idle.java").write_text(JAVA)
    subprocess.run(["go", "build", "-o", "idle-go", "idle.go"], check=True)
    subprocess.run(["javac", "Idle.java"], check=True)
    programs = {
        "Python": ["python3", "-c", PYTHON],
        "Go": ["./idle-go"],
        "Node": ["node", "-e", NODE],
        "a JVM of 200 threads": ["java", "-Xlog:safepoint:safepoints", "Idle"],
    }
    tini = subprocess.Popen([TINI, "-s", "--", "sleep", "600"])
    running = {name: subprocess.Popen([binary, "--", *words]) for name, words in programs.items()}
    time.sleep(SETTLE_SECONDS)
    tini_before = switches(tini.pid)
    before = {name: (cpu_seconds(init.pid), switches(init.pid), pauses(init.pid)) for name, init in running.items()}
    time.sleep(IDLE_SECONDS)
    tini_wakes = switches(tini.pid) - tini_before
    for name, init in running.items():
        cpu, wakes, paused = before[name]
        percent = 100 * (cpu_seconds(init.pid) - cpu) / IDLE_SECONDS
        # In thousandths, since a row has one decimal.
        yield Row(f"beside {name}, CPU", 1000 * percent, 0, "m%", "", "under 0.05%", percent < MOST_PERCENT)
        yield at_most(1.0, f"beside {name}, wake-ups", switches(init.pid) - wakes, tini_wakes, "/min")
        paused = pauses(init.pid) - paused
        yield Row(f"beside {name}, pauses of the program", paused, 0, "", "", "none", paused == 0)
        yield Row(f"beside {name}, dirty memory", dirty_kb(init.pid), 0, "kB", "")
    for process in [tini, *running.values()]:
        process.terminate()
        process.wait()
