"""The soak of real servers: with every sign set to kill, none may give one, idle or under load."""

import os
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from common import ROOT, Row

MINUTES = 20
# Idle and loaded spells alternate, and each is many times the wedge timeout.
SPELL_SECONDS = 120
WATCHDOG = ["--auto", "--end-on", "all", "--wedge-timeout", "10s", "--"]
TOMCAT = "/usr/share/tomcat10"
NAMES = ["nginx", "PostgreSQL", "Redis", "gunicorn", "Node", "Tomcat"]

APP = """import os, time, celery
queue = celery.Celery("app", broker=f"redis://127.0.0.1:{os.environ['REDIS_PORT']}")
@queue.task
def work():
    time.sleep(0.05)
def web(environment, respond):
    work.delay()
    respond("200 OK", [])
    return [b"ok"]
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def prepare(ports: dict[str, int], as_user: list[str]) -> dict[str, list[str]]:
    """Writes each server's files into the working directory, and returns its command."""
    here = Path.cwd()
    postgres = str(max(Path("/usr/lib/postgresql").glob("*/bin")))
    subprocess.run(
        [*as_user, f"{postgres}/initdb", "-A", "trust", "-U", "soak", "data"], check=True, capture_output=True
    )
    Path("app.py").write_text(APP)
    paths = "".join(f"{kind}_temp_path {here}/nginx; " for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    site = f"server {{ listen 127.0.0.1:{ports['nginx']}; return 200; }}"
    http = f"http {{ access_log off; {paths}{site} }}"
    Path("nginx.conf").write_text(f"daemon off; worker_processes 2; pid {here}/nginx.pid; events {{}} {http}")
    for directory in ["conf", "webapps/ROOT"]:
        Path("tomcat", directory).mkdir(parents=True)
    Path("tomcat/webapps/ROOT/index.html").write_text("ok")
    Path("tomcat/conf/web.xml").write_bytes(Path(TOMCAT, "etc/web.xml").read_bytes())
    Path("tomcat/conf/server.xml").write_text(
        f'<Server port="-1"><Service name="s"><Connector address="127.0.0.1" port="{ports["Tomcat"]}"/>'
        '<Engine name="e" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine></Service></Server>'
    )
    subprocess.run(["chmod", "-R", "a+rwX", "tomcat"], check=True)
    answer = f"require('http').createServer((_, reply) => reply.end('ok')).listen({ports['Node']}, '127.0.0.1')"
    return {
        "nginx": ["nginx", "-e", "stderr", "-c", f"{here}/nginx.conf"],
        "PostgreSQL": [
            f"{postgres}/postgres",
            "-D",
            "data",
            "-k",
            "",
            "-h",
            "127.0.0.1",
            "-p",
            str(ports["PostgreSQL"]),
        ],
        "Redis": ["redis-server", "--bind", "127.0.0.1", "--port", str(ports["Redis"]), "--save", "20", "1"],
        "gunicorn": ["gunicorn", "--workers", "2", "--bind", f"127.0.0.1:{ports['gunicorn']}", "app:web"],
        "celery": ["celery", "-A", "app:queue", "worker", "--concurrency", "2", "--loglevel", "info"],
        "Node": ["node", "-e", answer],
        "Tomcat": ["env", f"CATALINA_BASE={here}/tomcat", f"{TOMCAT}/bin/catalina.sh", "run"],
    }


def request(name: str, port: int) -> bool:
    """One request on a connection of its own. gunicorn's gives celery a task, through Redis."""
    if name == "PostgreSQL":
        query = ["psql", "-h", "127.0.0.1", "-p", str(port), "-U", "soak", "postgres", "-c", "checkpoint"]
        return subprocess.run(query, capture_output=True, check=False).returncode == 0
    with suppress(OSError):
        if name == "Redis":
            with socket.create_connection(("127.0.0.1", port), 30) as client:
                client.sendall(b"INCR count\r\n")
                return client.recv(1) == b":"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/", None, 30):
            return True
    return False


def load(name: str, port: int, until: float, served: dict[str, int]) -> None:
    while time.monotonic() < until:
        served[name] += request(name, port)
        time.sleep(0.5 if name == "PostgreSQL" else 0.03)


def servers(binary: str) -> Iterator[Row]:
    # PostgreSQL refuses to run as root.
    as_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    os.chmod(".", 0o777)
    ports = {name: free_port() for name in NAMES}
    environment = {"PATH": "/usr/bin:/bin:/usr/sbin:/usr/local/bin", "REDIS_PORT": str(ports["Redis"])}
    running = {}
    for name, command in prepare(ports, as_user).items():
        with open(f"{name}.log", "w") as log:
            running[name] = subprocess.Popen(
                [*as_user, binary, *WATCHDOG, *command], stdout=log, stderr=log, env=environment
            )

    served = dict.fromkeys(NAMES, 0)
    for _ in range(MINUTES * 60 // (2 * SPELL_SECONDS)):
        time.sleep(SPELL_SECONDS)
        until = time.monotonic() + SPELL_SECONDS
        clients = [threading.Thread(target=load, args=(name, port, until, served)) for name, port in ports.items()]
        for client in clients:
            client.start()
        for client in clients:
            client.join()
    served["celery"] = Path("celery.log").read_text().count("succeeded in")

    for name, init in running.items():
        ours = [line for line in Path(f"{name}.log").read_text().splitlines() if line.startswith("unwedge:")]
        is_well = init.poll() is None and not ours and served[name] > 0
        yield Row(f"{name}, requests served in {MINUTES} min", served[name], 0, "", "", "no sign", is_well)
        print(*ours, sep="\n", end="\n" if ours else "")
        init.terminate()
    # The lookout must have been awake: the same settings end a program that does have a sign.
    subprocess.run(["cc", "-pthread", "-o", "waits", ROOT / "tests/specimens/signs/waits.c"], check=True)
    code = subprocess.run(
        [binary, *WATCHDOG, "./waits", "partial"], capture_output=True, timeout=120, check=False
    ).returncode
    yield Row("exit code of a deadlock under the same settings", code, 0, "", "", "124", code == 124)
