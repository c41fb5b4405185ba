//! Real operators against a real API server, with nothing said about them but `--auto --end-on all`.

use std::time::Duration;

use crate::endpoint::health_in;
use crate::harness::{Running, Sandbox, eventually};
use crate::liveness::free_port;
use crate::pod_probes::with_cluster_programs;

const MANAGER: &str = "kube-controller-manager --secure-port 0 --controllers namespace --kubeconfig kubeconfig";
const KOPF: &str = "kopf run --all-namespaces widgets.py";
const OUTAGE: Duration = Duration::from_secs(20);

fn kubectl(cluster: &Sandbox, arguments: &str) {
    let client = user(cluster, "admin").copy("tests/operators/objects.yaml");
    eventually(arguments, || {
        std::thread::sleep(Duration::from_millis(500));
        (client.run(&format!("kubectl {arguments}")).code == 0).then_some(())
    });
}

fn user(cluster: &Sandbox, name: &str) -> Sandbox {
    let config =
        eventually(name, || Some(cluster.read(&format!("{name}.kubeconfig"))).filter(|it| it.contains("token")));
    with_cluster_programs()
        .copy("tests/operators/widgets.py")
        .file("kubeconfig", config)
        .env("KUBECONFIG", "kubeconfig")
}

fn start<'a>(sandbox: &'a Sandbox, command: &str) -> Running<'a> {
    sandbox.start(&format!("unwedge --auto --end-on all --termination-log status {command}"))
}

/// One test, since all share the API server and its outage. The minute in which the broken operators are
/// ended is also the one in which the healthy ones would be.
#[test]
#[ignore = "needs an API server and kopf, which tests/run installs"]
fn broken_operators_are_ended_with_what_they_lack_and_healthy_ones_outlive_an_outage() {
    let cluster = with_cluster_programs().copy("tests/operators/api-server");
    let server = cluster.start(&format!("./api-server {} {} {}", free_port(), free_port(), free_port()));
    kubectl(&cluster, "get --raw /readyz");
    kubectl(&cluster, "apply -f objects.yaml");
    kubectl(&cluster, "get widgets");

    let (replica, endpoint) = (user(&cluster, "operator"), free_port());
    let standby = start(&replica, &format!("--listen 127.0.0.1:{endpoint} {MANAGER}"));
    let operator = user(&cluster, "operator").env("PLURAL", "widgets");
    let healthy = start(&operator, KOPF).wait_for("authentication has finished");
    health_in(endpoint, "standby");

    std::fs::write(cluster.path("down"), "").unwrap();
    let _server = server.signal_to("kube-apiserver", "KILL");
    std::thread::sleep(OUTAGE);
    let (standby, healthy) = (standby.wait_for("connection refused"), healthy.wait_for("will retry"));
    std::fs::remove_file(cluster.path("down")).unwrap();
    kubectl(&cluster, "get --raw /readyz");

    let broken = [
        (user(&cluster, "nobody"), MANAGER, "may not get leases.coordination.k8s.io in the namespace kube-system"),
        (user(&cluster, "nobody").env("PLURAL", "widgets"), KOPF, "may not list widgets.example.com; grant it"),
        (
            user(&cluster, "operator").env("PLURAL", "gadgets"),
            KOPF,
            "does not serve gadgets.example.com; install its CRD",
        ),
    ];
    let running = broken.each_ref().map(|(sandbox, command, _)| start(sandbox, command));
    for (running, (sandbox, _, cause)) in running.into_iter().zip(&broken) {
        running.finish().exits(124);
        let status = sandbox.read("status");
        assert!(status.contains("sign error-loop") && status.contains(cause), "{status}");
        assert!(!status.contains("nobody"), "{status}");
    }

    health_in(endpoint, "standby");
    for (mut running, sandbox) in [(standby, &replica), (healthy, &operator)] {
        let log = sandbox.read("stderr");
        assert!(running.is_running() && !log.contains("unwedge:"), "{log}");
    }
}

#[test]
#[ignore = "needs an API server, which tests/run installs"]
fn a_controller_whose_api_server_freezes_is_said_to_wait_for_it_and_a_healthy_one_for_nothing() {
    let (cluster, port) = (with_cluster_programs().copy("tests/operators/api-server"), free_port());
    let server = cluster.start(&format!("./api-server {port} {} {}", free_port(), free_port()));
    kubectl(&cluster, "get --raw /readyz");
    let script = format!(
        "{MANAGER} --leader-elect=false &
        while sleep 1; do unwedge explain $! | head -n 1 >next; mv next cause; done"
    );
    // client-go gives a silent connection up after 45 s unless it is told otherwise.
    let manager = user(&cluster, "admin")
        .file("script.sh", script)
        .env("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "2")
        .env("HTTP2_PING_TIMEOUT_SECONDS", "2");
    let _running = manager.start("sh script.sh").wait_for("Caches are synced");
    let cause_with = |words: &str| eventually(words, || Some(manager.read("cause")).filter(|it| it.contains(words)));
    cause_with("no goroutine stands out");

    let _server = server.signal_to("kube-apiserver", "STOP");
    let cause = cause_with("for a connection for an HTTP request");
    assert!(cause.contains("cache.(*Reflector)") && cause.contains(&format!("127.0.0.1:{port}")), "{cause}");
    assert!(!cause.contains("workqueue"), "{cause}");
}
