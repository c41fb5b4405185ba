//! The forms of probe that pods use: gRPC health checks, and HTTP with headers.

use crate::harness::{Sandbox, eventually};
use crate::liveness::free_port;

const GRPC_SERVER: &str = r#"
import concurrent.futures, os, sys, time, grpc
from grpc_health.v1 import health, health_pb2_grpc
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
statuses = health.HealthServicer()
statuses.set("shop.v1.Cart", "SERVING")
health_pb2_grpc.add_HealthServicer_to_server(statuses, server)
server.add_insecure_port("127.0.0.1:" + sys.argv[1])
server.start()
while not os.path.exists("sick"):
    time.sleep(0.05)
statuses.set("shop.v1.Cart", "NOT_SERVING")
server.wait_for_termination()
"#;

const HTTP_SERVER: &str = r#"
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print("token", self.headers["Authorization"].split()[1], "for", self.headers["Host"], flush=True)
        is_right = self.headers.get_all("Host") == ["shop.example"] and "Accept" not in self.headers
        self.send_response(200 if is_right and not os.path.exists("sick") else 503)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"#;

/// A sandbox with the Kubernetes servers, etcd, and a Python that has kopf and grpcio.
pub fn with_cluster_programs() -> Sandbox {
    let prefix = std::env::var("UNWEDGE_TEST_CLUSTER").unwrap_or("/var/tmp/unwedge-cluster".to_owned());
    assert!(std::fs::exists(format!("{prefix}/bin/kopf")).unwrap(), "tests/run installs {prefix}");
    Sandbox::new().first_on_path(&format!("{prefix}/bin"))
}

#[test]
#[ignore = "needs grpcio, which tests/run installs"]
fn a_grpc_probe_follows_the_status_of_its_own_service() {
    let (sandbox, port) = (with_cluster_programs().file("server.py", GRPC_SERVER), free_port());
    let server = format!("grpc://127.0.0.1:{port}");
    let probes = format!("--ready {server} --live {server} --live {server}/shop.v1.Cart");
    let running =
        sandbox.start(&format!("unwedge {probes} --probe-interval 100ms --probe-timeout 20s python3 server.py {port}"));
    Sandbox::new().run(&format!("unwedge --wait-for {server}/shop.v1.Cart true")).exits(0);
    Sandbox::new()
        .run(&format!("unwedge --live {server}/other --probe-interval 100ms --probe-timeout 20s sleep 600"))
        .exits(124)
        .says("/other: the server does not know that service");
    std::fs::write(sandbox.path("sick"), "").unwrap();
    running.finish().exits(124).says(&format!("cause: {server}/shop.v1.Cart: status NOT_SERVING"));
}

#[test]
#[ignore = "needs etcd, which tests/run installs"]
fn a_grpc_probe_passes_on_etcd() {
    let (sandbox, port, peer) = (with_cluster_programs(), free_port(), free_port());
    let url = format!("http://127.0.0.1:{port}");
    let _etcd = sandbox.start(&format!(
        "etcd --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls http://127.0.0.1:{peer}"
    ));
    Sandbox::new().run(&format!("unwedge --wait-timeout 2m --wait-for grpc://127.0.0.1:{port} true")).exits(0);
}

#[test]
fn a_grpc_probe_fails_on_a_server_of_another_protocol() {
    let (sandbox, port) = (Sandbox::new().file("server.py", HTTP_SERVER), free_port());
    let probes = format!("--ready tcp://127.0.0.1:{port} --live grpc://127.0.0.1:{port}");
    sandbox
        .run(&format!("unwedge {probes} --probe-interval 100ms --probe-timeout 20s python3 server.py {port}"))
        .exits(124)
        .says(&format!("cause: grpc://127.0.0.1:{port}: "))
        .never_says("no answer in");
}

#[test]
fn headers_are_sent_and_their_values_are_masked() {
    let port = free_port();
    let headers = "-H 'Host: shop.example' -H 'Authorization: Bearer made-up-token' -H Accept:";
    let probe = format!("http://127.0.0.1:{port}/up {headers}");
    let sandbox =
        Sandbox::new().file("server.py", HTTP_SERVER).env("UNWEDGE_READY", &probe).env("UNWEDGE_LIVE", &probe);
    let flags = "-v --capture --report report.json --probe-interval 100ms --probe-timeout 20s";
    let running = sandbox.start(&format!("unwedge {flags} python3 server.py {port}"));
    eventually("two good probes", || (sandbox.read("stderr").matches("\" 200").count() >= 2).then_some(()));
    std::fs::write(sandbox.path("sick"), "").unwrap();
    let done = running.finish().exits(124).says("/up: status 503").says("| token *** for ***");
    assert!(!(done.stderr + &sandbox.read("report.json")).contains("made-up-token"));
}
