//! The example pods, and Strimzi's Deployment around the model operator, on a real kubelet.

use serde_json::{Value, json};

use crate::node::{Node, parse, unwedge};
use crate::{PATIENCE, assert_has, eventually, source};

const BAD: &str = r#"value: "1.33.0""#;
const GOOD: &str = r#"value: "major=1, minor=33""#;
const STRIMZI: &str = "strimzi-cluster-operator";
/// What any account of the model's deadlock has to name.
const DEADLOCK: &[&str] = &["leader-elector", "shutdown-hook", "LeaderElector"];

/// A file of the repository, with texts replaced that must be there.
fn edited(path: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(std::fs::read_to_string(source(path)).unwrap(), |text, (old, new)| {
        assert_has(&text, &[old]);
        text.replace(old, new)
    })
}

fn example(name: &str, value: &str) -> Node {
    Node::run(parse(&edited(&format!("images/pods/{name}.yaml"), &[(BAD, value)])))
}

/// Strimzi's Deployment, locked down, and less what needs an API server.
fn strimzi(value: &str, grace_seconds: u64) -> String {
    let pod = format!(
        "terminationGracePeriodSeconds: {grace_seconds}
      securityContext: {{runAsNonRoot: true, seccompProfile: {{type: RuntimeDefault}}}}"
    );
    let container = "image: localhost/unwedge-test-strimzi:0.46.0
        securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}";
    let edits = [
        (BAD, value),
        ("serviceAccountName: streaming-operator", &pod),
        ("image: registry.example/strimzi/operator:0.46.0", container),
        ("configMap:\n          name: streaming-operator-logging", "emptyDir: {}"),
    ];
    edited("tests/cases/strimzi/deployment.yaml", &edits)
}

fn inject(deployment: &str, options: &[&str]) -> String {
    unwedge(&[&["inject", "--image", "localhost/unwedge", "--profile", "strimzi"], options].concat(), deployment)
}

/// Runs the pod that a Deployment's controller would make.
fn deploy(deployment: &str) -> Node {
    let deployment = parse(deployment);
    let spec: &Value = &deployment["spec"]["template"]["spec"];
    Node::run(json!({"apiVersion": "v1", "kind": "Pod", "metadata": deployment["metadata"], "spec": spec}))
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn injected_strimzi_is_refused_with_the_fix_in_the_pods_status() {
    let node = deploy(&inject(&strimzi(BAD, 30), &[]));
    let (code, message) = node.wait_for_end(STRIMZI);
    assert_eq!(code, 78, "{message}");
    assert_has(&message, &[r#"STRIMZI_KUBERNETES_VERSION="major=1, minor=33""#]);
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn unchecked_strimzi_is_ended_with_the_cause_in_the_pods_status_and_restarted() {
    let node = deploy(&inject(&strimzi(BAD, 30), &["--no-check"]));
    let (code, message) = node.wait_for_end(STRIMZI);
    assert_eq!(code, 122, "{message}");
    assert_has(&message, DEADLOCK);
    node.wait_for_restarts(STRIMZI, 1);
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn without_unwedge_wedged_strimzi_stays_running_and_ready() {
    let node = deploy(&strimzi(BAD, 30));
    node.wait_for_log(STRIMZI, "Stopping the Leader Elector");
    // Two more probes span a period of 30 s, which is longer than the injected pod is left wedged.
    let before = eventually("a liveness probe", || node.liveness_successes());
    eventually("two more", || node.liveness_successes().filter(|&count| count >= before + 2));
    let status = node.wait_until_ready(STRIMZI);
    assert!(status["state"]["running"].is_object() && status["restartCount"] == 0, "{status:#}");
    assert!(!node.log(STRIMZI).unwrap().contains("Shutdown hook completed"));
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn healthy_injected_strimzi_is_deleted_without_using_its_grace_period() {
    let node = deploy(&inject(&strimzi(GOOD, 10 * PATIENCE.as_secs()), &[]));
    node.wait_for_log(STRIMZI, "verticle started");
    node.wait_until_ready(STRIMZI);
    let (code, log) = node.delete(STRIMZI);
    assert_eq!(code, 0, "{log}");
    assert_has(&log, &["Shutdown hook completed"]);
    assert!(!log.contains("unwedge"), "{log}");
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn the_entrypoint_example_ends_with_the_cause_and_is_restarted() {
    let node = example("entrypoint", BAD);
    let (code, message) = node.wait_for_end("operator");
    assert_eq!(code, 122, "{message}");
    assert_has(&message, DEADLOCK);
    node.wait_for_restarts("operator", 1);
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn the_preflight_example_keeps_the_program_from_starting() {
    let node = example("preflight", BAD);
    let (code, message) = node.wait_for_end("preflight");
    assert_eq!(code, 78, "{message}");
    assert_has(&message, &["STRIMZI_KUBERNETES_VERSION", "key=value"]);
    node.wait_for_restarts("preflight", 1);
    assert_eq!(node.status("operator")["state"]["waiting"]["reason"], "PodInitializing");
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn the_preflight_example_lets_a_good_value_through() {
    let node = example("preflight", GOOD);
    assert_eq!(node.wait_for_end("preflight"), (0, String::new()));
    node.wait_for_log("operator", "verticle started");
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn the_sidecar_example_kills_the_wedged_program_each_time_with_the_cause() {
    let node = example("sidecar", BAD);
    assert_eq!(node.wait_for_end("operator").0, 137);
    assert_has(&node.wait_for_log("unwedge", "cause:"), DEADLOCK);
    node.wait_for_restarts("operator", 2);
    assert_eq!(node.status("unwedge")["restartCount"], 0);
}

#[test]
#[ignore = "needs root and a kubelet; see tests/run"]
fn the_sidecar_example_lets_a_healthy_program_run_and_stop() {
    let node = example("sidecar", GOOD);
    node.wait_for_log("operator", "verticle started");
    node.wait_until_ready("unwedge");
    let (code, log) = node.delete("operator");
    assert_eq!(code, 143, "{log}");
    assert_has(&log, &["Shutdown hook completed"]);
}
