"""`unwedge check` on a stream of manifests, beside the Go yq reading it and printing nothing."""

import base64
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import STRIMZI, Row, at_most, strimzi_environment

# Megabytes, and the runs of each command at that size.
SIZES = {5: 9, 50: 5}
PROFILES = [*STRIMZI, "--profile", "kapp"]
# It decodes each document in turn, keeps none and encodes none.
YQ = ["go-yq", "select(false)"]
REJECTED = 78
VOCABULARY = """the a of to in for is and if when this resource field must be set cluster namespace
    selector label value default optional specifies reference container volume policy status name"""
WORDS = VOCABULARY.split()

# Valid YAML with a sound ConfigMap far above it, so only a run that reads all the way finds it.
FAULT = """---
apiVersion: v1
kind: Pod
metadata: {name: last, namespace: team-0}
spec:
  containers:
  - name: app
    envFrom: [{configMapRef: {name: app-0-env}}]
    env:
    - {name: PLANTED, value: "$(MISSING_HOST):$(HTTP_PORT)"}
    - {name: WORKERS, value: 4}
"""
PLANTED = {("value-unexpanded", "PLANTED"), ("manifest-type", "WORKERS")}


def indent(text: str, spaces: int) -> str:
    return "".join(" " * spaces + line for line in text.splitlines(keepends=True))


def prose(dice: random.Random, least: int, most: int) -> str:
    return " ".join(dice.choices(WORDS, k=dice.randint(least, most))).capitalize() + "."


def head(version: str, kind: str, app: int, suffix: str = "") -> str:
    return f"""---
# Source: app/templates/{kind.lower()}.yaml
apiVersion: {version}
kind: {kind}
metadata:
  name: app-{app}{suffix}
  namespace: team-{app % 20}
  labels:
    app.kubernetes.io/name: app-{app}
    app.kubernetes.io/version: "1.{app % 9}.0"
    app.kubernetes.io/managed-by: Helm
"""


def deployment(dice: random.Random, app: int) -> str:
    env = "".join(
        f'        - name: OPTION_{dice.choice(WORDS).upper()}_{i}\n          value: "{dice.randrange(9999)}"\n'
        for i in range(dice.randint(4, 16))
    )
    is_operator = app % 25 == 24
    if is_operator:
        images = {name: value for name, value in strimzi_environment().items() if name.endswith("_IMAGES")}
        env += "".join(f"        - name: {name}\n          value: {json.dumps(images[name])}\n" for name in images)
    return f"""{head("apps/v1", "Deployment", app)}spec:
  replicas: {dice.randint(1, 5)}
  selector:
    matchLabels:
      app.kubernetes.io/name: app-{app}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app-{app}
      annotations:
        checksum/config: sha256-{dice.randbytes(32).hex()}
    spec:
      serviceAccountName: app-{app}
      securityContext: {{runAsNonRoot: true, runAsUser: 1000}}
      containers:
      - name: {"strimzi-cluster-operator" if is_operator else "app"}
        image: registry.example.com/team/app-{app}:1.{app % 9}.0
        args: ["--port=$(HTTP_PORT)", "--config=/etc/app/config.yaml"]
        envFrom:
        - configMapRef:
            name: app-{app}-env
        env:
{env}        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        - name: DB_PASSWORD
          valueFrom:
            secretKeyRef:
              name: app-{app}
              key: password
        - name: DB_URL
          value: postgres://app:$(DB_PASSWORD)@$(DB_HOST):5432/app
        ports:
        - name: http
          containerPort: 8080
        readinessProbe:
          httpGet:
            path: /ready
            port: http
          periodSeconds: 10
        resources:
          requests: {{cpu: 100m, memory: 256Mi}}
          limits:
            memory: 512Mi
        volumeMounts:
        - name: config
          mountPath: /etc/app
      volumes:
      - name: config
        configMap:
          name: app-{app}-files
"""


def stores(dice: random.Random, app: int) -> str:
    routes = "".join(
        f"- path: /v1/{dice.choice(WORDS)}/{i}\n  timeout: {dice.randint(1, 60)}s\n  retry: true\n"
        for i in range(dice.randint(5, 40))
    )
    panels = [{"id": i, "title": prose(dice, 2, 5), "grid": {"w": 12, "h": 8}} for i in range(dice.randint(2, 20))]
    properties = "".join(f"app.{dice.choice(WORDS)}.{i}={dice.randrange(999)}\n" for i in range(dice.randint(5, 40)))
    credentials = json.dumps({"type": "service_account", "key": dice.randbytes(600).hex()}).encode()
    return f"""{head("v1", "ConfigMap", app, "-env")}data:
  HTTP_PORT: "8080"
  DB_HOST: db.team-{app % 20}.svc
  LOG_LEVEL: info
  JAVA_OPTS: -Xmx256m -XX:+UseG1GC
  STRIMZI_NAMESPACE: team-{app % 20}
{head("v1", "ConfigMap", app, "-files")}data:
  config.yaml: |
    routes:
{indent(routes, 4)}  dashboard.json: |
{indent(json.dumps({"panels": panels}, indent=2), 4)}
  application.properties: |
{indent(properties, 4)}{head("v1", "Secret", app)}type: Opaque
data:
  password: {base64.b64encode(dice.randbytes(12).hex().encode()).decode()}
  credentials.json: {base64.b64encode(credentials).decode()}
"""


def service_and_rbac(dice: random.Random, app: int) -> str:
    rules = "".join(
        f'- apiGroups: [""]\n  resources:\n  - {dice.choice(WORDS)}s\n  verbs:\n  - get\n  - list\n  - watch\n'
        for _ in range(dice.randint(2, 10))
    )
    return f"""{head("v1", "Service", app)}spec:
  selector:
    app.kubernetes.io/name: app-{app}
  ports:
  - name: http
    port: 80
    targetPort: http
{head("v1", "ServiceAccount", app)}{head("rbac.authorization.k8s.io/v1", "Role", app)}rules:
{rules}{head("rbac.authorization.k8s.io/v1", "RoleBinding", app)}roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: app-{app}
subjects:
- kind: ServiceAccount
  name: app-{app}
"""


def schema(dice: random.Random, depth: int) -> str:
    lines = [prose(dice, 6, 12) + "\n" for _ in range(dice.randint(1, 4))]
    text = f"description: {lines[0]}" if len(lines) == 1 else "description: |-\n" + indent("".join(lines), 2)
    if depth == 0:
        return text + f"type: {dice.choice(['string', 'integer', 'boolean'])}\n"
    fields = (f"{dice.choice(WORDS)}Field{i}:\n{indent(schema(dice, depth - 1), 2)}" for i in range(dice.randint(3, 8)))
    return f"{text}properties:\n{indent(''.join(fields), 2)}type: object\n"


def definition(dice: random.Random, app: int) -> str:
    return f"""{head("apiextensions.k8s.io/v1", "CustomResourceDefinition", app)}spec:
  group: example.com
  names: {{kind: Widget{app}, plural: widget{app}s}}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
{indent(schema(dice, 4), 8)}"""


def stream(size: int) -> Iterator[str]:
    """The same text every time. CRDs of some 300 kB make up a third of it."""
    dice, app = random.Random(0), 0
    while size > 0:
        text = deployment(dice, app) + stores(dice, app) + service_and_rbac(dice, app)
        if app % 60 == 0:
            text += definition(dice, app)
        yield text
        size, app = size - len(text), app + 1
    yield FAULT


@dataclass
class Run:
    ms: float
    peak_mb: float
    output: str


def run(command: list[str], code: int, piped: str = os.devnull) -> Run:
    """GNU time gives the peak: that of a child of ours would start from the size of this process."""
    timed = ["time", "--quiet", "--format=%M", "--output=peak", *command]
    began = time.perf_counter()
    with subprocess.Popen(["cat", piped], stdout=subprocess.PIPE) as cat:
        done = subprocess.run(timed, stdin=cat.stdout, stdout=subprocess.PIPE, text=True, check=False)
    took = time.perf_counter() - began
    assert done.returncode == code, f"{command} exited with {done.returncode}, and not {code}"
    return Run(took * 1e3, int(Path("peak").read_text()) * 1024 / 1e6, done.stdout)


def check(binary: str, arguments: list[str], piped: str = os.devnull) -> Run:
    done = run([binary, "check", "--format", "json", *arguments], REJECTED, piped)
    found = [(finding["rule"], finding["subject"]) for finding in json.loads(done.output)["findings"]]
    assert sorted(found) == sorted(PLANTED), f"check {arguments} found {found[:5]}, and not {PLANTED}"
    return done


def median(runs: Sequence[Run]) -> Run:
    return Run(statistics.median(one.ms for one in runs), statistics.median(one.peak_mb for one in runs), "")


def manifests(binary: str) -> Iterator[Row]:
    path, ms_per_mb = "manifests.yaml", []
    for size, count in SIZES.items():
        with open(path, "w") as file:
            file.writelines(stream(size * 1_000_000))
        rounds = [
            (run([*YQ, path], 0), check(binary, [path]), check(binary, [*PROFILES, "-"], path)) for _ in range(count)
        ]
        yq, plain, piped = map(median, zip(*rounds, strict=True))
        for way, ours in ("file", plain), ("pipe, two profiles", piped):
            yield at_most(1.0, f"check {size} MB, {way}", ours.ms, yq.ms, "ms", "yq")
            yield Row(f"check {size} MB, {way}, peak memory", ours.peak_mb, yq.peak_mb, "MB", "yq")
        ms_per_mb.append(plain.ms / size)
    yield at_most(1.3, "check 50 MB, time for each MB", ms_per_mb[1], ms_per_mb[0], "ms", "5 MB")
