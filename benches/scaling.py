"""The cost of `check`, `draft` and `inject` at ten times the size, on inputs in which many pods share something."""

from collections.abc import Callable, Iterator
from pathlib import Path

from common import Row, at_most
from manifests import Run, median, run

SMALL = 200
ROUNDS = 5
POLICY = 'file = [{ path = "/etc/app/app.yaml", expect."*".type = "int" }]\n'
STORE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shared}\ndata:\n"


def pod(number: int, container: str = "", spec: str = "") -> str:
    return (
        f"apiVersion: v1\nkind: Pod\nmetadata: {{name: pod-{number}}}\nspec:\n{spec}"
        f"  containers:\n  - name: app\n    image: app\n    command: [app]\n{container}"
    )


def mounted_file(count: int) -> str:
    file = "".join(f"    key{number}: {number}\n" for number in range(count))
    mount = "    volumeMounts: [{name: config, mountPath: /etc/app}]\n"
    volume = "  volumes: [{name: config, configMap: {name: shared}}]\n"
    return "---\n".join([f"{STORE}  app.yaml: |\n{file}", *(pod(number, mount, volume) for number in range(count))])


def shared_variables(count: int) -> str:
    keys = "".join(f"  KEY_{number}: value\n" for number in range(count))
    source = "    envFrom: [{configMapRef: {name: shared}}]\n"
    return "---\n".join([STORE + keys, *(pod(number, source) for number in range(count))])


def one_list(count: int) -> str:
    """At the larger size, this is 2.6 MB."""
    items = ("- " + pod(number).replace("\n", "\n  ").rstrip() + "\n" for number in range(count * 48 // 5))
    return "apiVersion: v1\nkind: List\nitems:\n" + "".join(items)


SHAPES: list[tuple[str, Callable[[int], str], list[str]]] = [
    ("one mounted file", mounted_file, ["check", "--policy", "policy.toml"]),
    ("one envFrom", shared_variables, ["check"]),
    ("one envFrom", shared_variables, ["draft"]),
    ("one List", one_list, ["check"]),
    ("one List", one_list, ["inject", "--image", "unwedge:1"]),
]


def scaling(binary: str) -> Iterator[Row]:
    Path("policy.toml").write_text(POLICY)
    for name, shape, command in SHAPES:
        runs: dict[str, list[Run]] = {"small.yaml": [], "large.yaml": []}
        Path("small.yaml").write_text(shape(SMALL))
        Path("large.yaml").write_text(shape(SMALL * 10))
        for _ in range(ROUNDS):
            for path, own in runs.items():
                own.append(run([binary, *command, path], 0))
        small, large = map(median, runs.values())
        label = f"{command[0]}, {name}, tenfold"
        yield at_most(12.0, label, large.ms, small.ms, "ms", "onefold")
        yield at_most(12.0, f"{label}, peak memory", large.peak_mb, small.peak_mb, "MB", "onefold")
        if shape is one_list:
            label = f"{command[0]}, a List of 2.6 MB, peak memory"
            yield Row(label, large.peak_mb, 0, "MB", "", "under 100 MB", large.peak_mb < 100)
