"""What the measurements share: rows, the helper programs, and reading /proc."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TINI = "/usr/bin/tini-static"
STRIMZI = ["--profile", "strimzi@0.46"]
# Where the binary of --baseline is copied to, in the working directory.
BASELINE = "./baseline"


@dataclass
class Row:
    label: str
    ours: float
    theirs: float
    unit: str
    rival: str
    target: str = ""
    is_met: bool = True

    def __str__(self) -> str:
        theirs = f"{self.theirs:9.1f} {self.rival:<9}{self.ours / self.theirs:6.2f}x" if self.theirs else ""
        verdict = self.target and f"{'met   ' if self.is_met else 'MISSED'} {self.target}"
        return f"{self.label:<52}{self.ours:9.1f} {self.unit:<5}{theirs:<28}{verdict}"


def at_most(limit: float, label: str, ours: float, theirs: float, unit: str, rival: str = "tini") -> Row:
    return Row(label, ours, theirs, unit, rival, f"at most {limit}x", ours <= limit * theirs)


def with_baseline(binary: str) -> list[str]:
    """The binary to measure, and then the baseline if one was given."""
    return [binary, BASELINE] if Path(BASELINE).exists() else [binary]


def build_helpers() -> None:
    """Compiles the helper programs into the working directory."""
    subprocess.run(["cc", "-O2", "-static", "-o", "helper", ROOT / "benches/helper.c"], check=True)
    subprocess.run(["cc", "-O2", "-static", "-o", "true", "-xc", "-"], input=b"int main(void) {}", check=True)


def strimzi_environment() -> dict[str, str]:
    """What the operator's own Deployment and image set."""
    variables: dict[str, str] = json.loads((ROOT / "tests/cases/strimzi/base.env.json").read_text())
    return {"PATH": "/usr/bin:/bin", **variables}


def total(path: Path, name: str) -> int:
    """The sum of the `name: N` lines in a file of /proc."""
    return sum(map(int, re.findall(rf"^{name}:\s+(\d+)", path.read_text(), re.MULTILINE)))


def dirty_kb(pid: int) -> int:
    return total(Path(f"/proc/{pid}/smaps_rollup"), "Private_Dirty")
