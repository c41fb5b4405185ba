"""How long `unwedge explain` takes on a JVM, beside the JDK's own jstack."""

import statistics
import subprocess
import time
from collections.abc import Iterator

from common import ROOT, Row, at_most

ROUNDS = 9
# The label, and the arguments of a JVM that prints a line once all of its threads are there.
PROGRAMS = {"40 threads": ["Services", "leak"], "2,000 threads": ["Shapes", "crowd"]}


def first_look(arguments: list[str], command: list[str]) -> float:
    """Milliseconds for one look at a new JVM, which is the look that must also open its attach socket."""
    with subprocess.Popen(["java", *arguments], stdout=subprocess.PIPE, text=True) as jvm:
        assert jvm.stdout is not None
        last_line = "crowded\n" if "crowd" in arguments else "ready\n"
        assert last_line in iter(jvm.stdout.readline, ""), f"{arguments} ended"
        time.sleep(0.5)
        began = time.perf_counter()
        subprocess.run([*command, str(jvm.pid)], stdout=subprocess.DEVNULL, check=True)
        took = time.perf_counter() - began
        jvm.terminate()
    return took * 1000


def jstack(binary: str) -> Iterator[Row]:
    sources = [ROOT / f"tests/specimens/more/{arguments[0]}.java" for arguments in PROGRAMS.values()]
    subprocess.run(["javac", "-d", ".", *sources], check=True)
    for label, arguments in PROGRAMS.items():
        rounds = [[first_look(arguments, look) for look in ([binary, "explain"], ["jstack"])] for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
        yield at_most(1.0, f"explain, a JVM of {label}", ours, theirs, "ms", "jstack")
