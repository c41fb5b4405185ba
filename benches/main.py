"""Prints each measure beside its rival's. benches/run starts it as PID 1 of a namespace of its own."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import fleet
import go_and_node
import init
import jvm
import manifests
import relay
import scaling
import servers
import soak
import tasks
import watch
from common import BASELINE, ROOT, Row, build_helpers

Group = Callable[[str], Iterator[Row]]
USUAL: list[Group] = [
    init.start,
    init.idle,
    watch.watch,
    init.signals,
    relay.relay,
    manifests.manifests,
    scaling.scaling,
    jvm.jstack,
    tasks.tasks,
    go_and_node.goroutines,
    go_and_node.node,
    init.size,
]
GROUPS = {group.__name__: group for group in [*USUAL, soak.lives, soak.jvms, servers.servers, fleet.fleet]}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run")
    parser.add_argument("--binary", type=Path, help="the binary to measure; by default tools/build-musl builds it")
    parser.add_argument("--baseline", type=Path, help="an earlier binary, to compare signals and the relay with")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    given = parser.parse_args()
    if unknown := set(given.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    for path in filter(None, [given.binary, given.baseline]):
        if not path.is_file():
            parser.error(f"no such file: {path}")
    built = given.binary or subprocess.check_output([ROOT / "tools/build-musl"], text=True).strip()
    # Not /tmp, which may be in memory: there the binary's own code would count as dirty.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        binary = shutil.copy(built, f"{scratch}/unwedge")
        if given.baseline:
            shutil.copy(given.baseline, Path(scratch, BASELINE))
        os.chdir(scratch)
        build_helpers()
        os.sync()
        missed = 0
        for group in [GROUPS[name] for name in given.groups] or USUAL:
            for row in group(binary):
                print(row, flush=True)
                missed += not row.is_met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
