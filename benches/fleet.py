"""The webhook under load, `why` on a large cluster, and what injection adds to a pod's start. It needs root."""

import base64
import http.client
import json
import os
import re
import ssl
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import ROOT, Row, at_most, total

IMAGE = "10.0.1.1:5000/team/app:1"
RATE = 200
SECONDS = 30
BURST = 1000
PODS = 5000
STARTS = 9
ENTER = "./cluster/enter"

Json = dict[str, Any]


def pod(name: str, image: str = IMAGE) -> Json:
    """As a chart renders it, with probes, resources and a dozen variables."""
    probe = {"httpGet": {"path": "/healthz", "port": "web"}, "initialDelaySeconds": 600}
    container = {
        "name": "app",
        "image": image,
        "env": [{"name": f"SETTING_{number}", "value": "a value"} for number in range(12)],
        "ports": [{"name": "web", "containerPort": 8080}],
        "livenessProbe": probe,
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
    }
    spec = {"containers": [container], "imagePullSecrets": [{"name": "pull"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec}


def connect(host: str) -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection(host, context=ssl.create_default_context(cafile="cluster/ca.pem"))


def call(connection: http.client.HTTPSConnection, method: str, path: str, body: Json, token: str = "") -> Json:
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    connection.request(
        method, path, json.dumps(body).encode(), {"Content-Type": kind, "Authorization": f"Bearer {token}"}
    )
    answer = connection.getresponse()
    result: Json = json.load(answer)
    assert answer.status < 300, result
    return result


def admit(connection: http.client.HTTPSConnection, subject: Json) -> float:
    """How long the webhook took to wrap the pod."""
    request = {"uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "default", "object": subject}
    began = time.perf_counter()
    answer = call(connection, "POST", "/mutate", {"request": request})
    took = time.perf_counter() - began
    assert "patch" in answer["response"], answer
    return took


def webhook(plugin: str) -> Iterator[Row]:
    host = "10.96.0.1:8443"
    tls = ["--tls-cert", "cluster/server.pem", "--tls-key", "cluster/server.key", "--registry-ca", "cluster/ca.pem"]
    server = subprocess.Popen([plugin, "webhook", "--listen", host, "--image", "localhost/unwedge", *tls])
    time.sleep(2)

    def pulls() -> int:
        return len(
            re.findall(r'"GET /v2/team/app/manifests/\S+ HTTP/\S+ 200', Path("cluster/registry.log").read_text())
        )

    def burst(count: int) -> None:
        connection = connect(host)
        for _ in range(count):
            admit(connection, pod("web"))

    before = pulls()
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(burst, [BURST // 50] * 50))
    pulled = pulls() - before
    yield Row(f"manifest pulls for {BURST:,} pods of one image", pulled, 0, "", "", "one", pulled == 1)

    connection = connect(host)
    start = time.perf_counter()
    times = []
    for number in range(RATE * SECONDS):
        # A request that is sent late is charged for its wait.
        wait = start + number / RATE - time.perf_counter()
        time.sleep(max(wait, 0))
        times.append(1000 * (admit(connection, pod("web")) + (max(-wait, 0) if number else 0)))
    p99 = statistics.quantiles(times, n=100)[-1]
    yield Row(f"webhook at {RATE} pods a second, median", statistics.median(times), 0, "ms", "")
    yield Row(f"webhook at {RATE} pods a second, p99", p99, 0, "ms", "", "under 10 ms", p99 < 10)
    peak = total(Path(f"/proc/{server.pid}/status"), "VmHWM") / 1000
    yield Row("webhook, peak memory", peak, 0, "MB", "", "under 50 MB", peak < 50)
    server.terminate()
    server.wait()


def seconds(*command: str, stdin: str = "") -> float:
    began = time.perf_counter()
    subprocess.run(command, input=stdin, text=True, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def pod_start(binary: str) -> Iterator[Row]:
    times: dict[bool, list[float]] = {False: [], True: []}
    for number in range(2 * STARTS):
        subject = pod(f"start-{number}", "localhost/unwedge-test-pause")
        subject["spec"]["containers"][0].update(command=["/catatonit", "-P"], imagePullPolicy="Never")
        text = json.dumps(subject)
        if is_wrapped := number % 2 == 1:
            text = subprocess.check_output(
                [binary, "inject", "--auto", "--image=localhost/unwedge"], input=text, text=True
            )
        took = seconds("kubectl", "create", "-f", "-", stdin=text)
        times[is_wrapped].append(took + seconds("kubectl", "wait", "--for=condition=Ready", f"pod/start-{number}"))
        seconds("kubectl", "delete", "pod", f"start-{number}")
    yield Row("a pod's start", statistics.median(times[True]), statistics.median(times[False]), "s", "unwrapped")


def why(plugin: str) -> Iterator[Row]:
    token = Path("cluster/tokens.csv").read_text().split(",")[0]
    end = {"exitCode": 122, "containerID": "containerd://1", "message": "unwedge: stuck shutdown\n  cause: a lock"}
    status = {"name": "app", "image": IMAGE, "imageID": "", "ready": False, "restartCount": 1}

    def create(numbers: range) -> None:
        connection = connect("10.96.0.1")
        for number in numbers:
            subject = pod(f"web-{number}")
            subject["spec"]["schedulerName"] = "none"
            call(connection, "POST", "/api/v1/namespaces/default/pods", subject, token)
            if number % 10 == 0:
                patch = {"status": {"containerStatuses": [{**status, "lastState": {"terminated": end}}]}}
                call(connection, "PATCH", f"/api/v1/namespaces/default/pods/web-{number}/status", patch, token)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, [range(first, PODS, 4) for first in range(4)]))
    groups = json.loads(subprocess.check_output([plugin, "why", "-A", "-o", "json"]))["groups"]
    assert len(groups) == PODS // 10, len(groups)
    rounds = [(seconds(plugin, "why", "-A"), seconds("kubectl", "get", "pods", "-A", "-o", "json")) for _ in range(5)]
    ours, theirs = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    yield at_most(1.5, f"why, on {PODS:,} pods", ours, theirs, "ms", "kubectl")


def inside(binary: str, plugin: str, images: str) -> Iterator[Row]:
    credentials = {**os.environ, "DOCKER_CONFIG": "cluster/docker", "SSL_CERT_FILE": "cluster/ca.pem"}
    subprocess.run(["crane", "push", f"{images}/app.tar", IMAGE], env=credentials, check=True, capture_output=True)
    config = base64.b64encode(Path("cluster/docker/config.json").read_bytes()).decode()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "data": {".dockerconfigjson": config}}
    seconds("kubectl", "create", "-f", "-", stdin=json.dumps({**secret, "type": "kubernetes.io/dockerconfigjson"}))
    yield from webhook(plugin)
    yield from pod_start(binary)
    yield from why(plugin)


def fleet(binary: str) -> Iterator[Row]:
    """Starts a cluster, and runs this file again inside its network."""
    plugin = subprocess.check_output([ROOT / "tools/build-musl", "--bin", "kubectl-unwedge"], text=True).strip()
    images, cluster = Path("images").absolute(), Path("cluster").absolute()
    settings = {"BINARY": binary, "PLUGIN": plugin, "CONTAINERS_CONF": str(ROOT / "tests/containers/containers.conf")}
    subprocess.run(
        [ROOT / "tests/containers/prepare", images], env=os.environ | settings, check=True, stdout=sys.stderr
    )
    cluster.mkdir()
    with subprocess.Popen([ROOT / "tools/cluster", cluster, images / "images.tar"], stdin=subprocess.PIPE) as running:
        while not (cluster / "ready").exists():
            assert running.poll() is None, "the cluster has ended"
            time.sleep(1)
        rows = subprocess.check_output([ENTER, sys.executable, "-B", __file__, binary, plugin, images], text=True)
    yield from (Row(**json.loads(line)) for line in rows.splitlines())


if __name__ == "__main__":
    for row in inside(*sys.argv[1:]):
        print(json.dumps(vars(row)), flush=True)
