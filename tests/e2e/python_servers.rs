//! Real Python servers: the right cause when they hang, and no sign while they are healthy.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::harness::{Running, Sandbox, eventually};
use crate::liveness::free_port;
use crate::pod_probes::with_cluster_programs;
use crate::python_hangs::tells;
use crate::python_signs::gives_no_sign_after;

fn sandbox() -> Sandbox {
    let programs = format!("{}/servers/bin", std::env::var("UNWEDGE_TEST_PYTHONS").unwrap());
    Sandbox::new().first_on_path(&programs).copy("tests/specimens/more/service.py").copy("tests/specimens/more/jobs.py")
}

fn request(port: u16, path: &str) -> TcpStream {
    let mut client = eventually("the server", || TcpStream::connect(("127.0.0.1", port)).ok());
    write!(client, "GET {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n").unwrap();
    client
}

fn is_answered(port: u16, path: &str) {
    let mut answer = String::new();
    request(port, path).read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 "), "{answer}");
}

/// Starts a program, to be looked at by [`explained`].
fn start<'a>(sandbox: &'a Sandbox, command: &str) -> Running<'a> {
    let look = "until [ -e look ]; do sleep 0.1; done; unwedge explain --format json $! >r.json";
    std::fs::write(sandbox.path("script"), format!("{command} & {look}")).unwrap();
    sandbox.start("sh script")
}

fn explained(sandbox: &Sandbox, running: Running) -> Value {
    std::fs::write(sandbox.path("look"), "").unwrap();
    running.finish().exits(0);
    sandbox.json("r.json")
}

#[test]
#[ignore = "needs uvicorn, which tests/run installs"]
fn uvicorn_with_a_leaked_semaphore_has_its_handler_named() {
    for event_loop in ["asyncio", "uvloop"] {
        let (sandbox, port) = (sandbox(), free_port());
        let running = start(&sandbox, &format!("uvicorn --loop {event_loop} --port {port} service:app"));
        is_answered(port, "/quote");
        let _clients = [request(port, "/quote"), request(port, "/quote")];
        is_answered(port, "/");
        tells(&explained(&sandbox, running), &["each of 2 tasks", "Semaphore.acquire at fetch_quote(service.py:"]);
    }
}

#[test]
#[ignore = "needs uvicorn, which tests/run installs"]
fn an_idle_uvicorn_has_nothing_named() {
    let (sandbox, port) = (sandbox(), free_port());
    let running = start(&sandbox, &format!("uvicorn --port {port} service:app"));
    is_answered(port, "/");
    tells(&explained(&sandbox, running), &["none of its tasks stands out"]);
}

#[test]
#[ignore = "needs gunicorn, which tests/run installs"]
fn gunicorn_has_its_stuck_worker_named_first() {
    for (application, path, function) in [
        ("service:wsgi", "/ledger", "query_ledger("),
        ("--threads 2 service:wsgi", "/ledger", "query_ledger("),
        ("--worker-class uvicorn.workers.UvicornWorker service:app", "/export", "export_orders"),
    ] {
        let (sandbox, port) = (sandbox(), free_port());
        let running = start(&sandbox, &format!("gunicorn --preload -w 3 -t 600 -b 127.0.0.1:{port} {application}"));
        let _client = request(port, path);
        let report = explained(&sandbox, running.wait_for("stuck now"));
        let cause = report["cause"].as_str().unwrap();
        assert!(cause.split("; ").next().unwrap().contains(function) && !cause.contains("bystander"), "{cause}");
    }
}

#[test]
#[ignore = "needs gunicorn and celery, which tests/run installs"]
fn healthy_servers_give_no_sign() {
    let servers = [
        (format!("gunicorn -w 2 -b 127.0.0.1:{} service:wsgi", free_port()), "Booting worker"),
        (format!("uvicorn --workers 2 --port {} service:app", free_port()), "startup complete"),
        ("celery -A jobs worker -c 2 -l info".to_owned(), " ready."),
        ("celery -A jobs worker -P threads -l info".to_owned(), " ready."),
    ];
    for (command, ready) in servers {
        gives_no_sign_after(&sandbox(), &command, ready);
    }
}

/// Explains kopf with each kind of handler into KIND.json. The arguments are the API server's ports.
const KOPF: &str = r#"
./api-server "$@" >api-server.log 2>&1 &
widget='{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "one"}}'
until [ -s "$KUBECONFIG" ] && kubectl apply -f objects.yaml && echo "$widget" | kubectl apply -f -; do sleep 1; done
for kind in sync async; do
    HANDLER=$kind kopf run --all-namespaces stuck_operator.py >$kind.log &
    until grep -qs handling $kind.log; do kill -0 $! || exit; sleep 0.2; done
    unwedge explain --format json $! >$kind.json
    kill -KILL $!
done
"#;

#[test]
#[ignore = "needs an API server and kopf, which tests/run installs"]
fn kopf_has_its_stuck_handler_named() {
    let sandbox = with_cluster_programs().copy("tests/operators/.").copy("tests/specimens/more/stuck_operator.py");
    let sandbox = sandbox.file("script", KOPF).env("KUBECONFIG", "admin.kubeconfig");
    sandbox.run(&format!("sh script {} {} {}", free_port(), free_port(), free_port())).exits(0);
    tells(&sandbox.json("sync.json"), &["provision_disk has not returned", "provision_disk(stuck_operator.py:"]);
    tells(&sandbox.json("async.json"), &["Event.wait at await_quota(stuck_operator.py:"]);
}
