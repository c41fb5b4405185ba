"""Prints each measure beside its rival's. benches/run starts it as PID 1 of a namespace of its own."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator

import init
import manifests
import relay
import soak
from common import Row, build_helpers

Group = Callable[[str], Iterator[Row]]
USUAL: list[Group] = [init.start, init.idle, init.signals, relay.relay, manifests.manifests, init.size]
GROUPS = {group.__name__: group for group in [*USUAL, soak.lives, soak.jvms]}


def main(binary: str, names: list[str]) -> int:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"no such group: {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    # Not /tmp, which may be in memory: there the binary's own code would count as dirty.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        binary = shutil.copy(binary, f"{scratch}/unwedge")
        os.chdir(scratch)
        build_helpers()
        os.sync()
        missed = 0
        for group in [GROUPS[name] for name in names] or USUAL:
            for row in group(binary):
                print(row, flush=True)
                missed += not row.is_met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
