//! The chart, the webhook, the controller and the plugin on a real cluster.

use std::sync::{PoisonError, RwLock};

use serde_json::{Value, json};

use crate::cluster::{CLUSTER, Cluster, PRIVATE_IMAGE, REGISTRY};
use crate::{assert_has, eventually, output};

const WRAPPED: &str = "unwedge/inject=true";
const DEADLOCK: &[&str] = &["leader-elector", "shutdown-hook", "LeaderElector"];

/// A test that takes the webhook or the registry away has the cluster to itself.
static SERVICES: RwLock<()> = RwLock::new(());

fn sharing(test: impl FnOnce(&Cluster)) {
    let _shared = SERVICES.read().unwrap_or_else(PoisonError::into_inner);
    test(&CLUSTER);
}

fn alone(test: impl FnOnce(&Cluster)) {
    let _alone = SERVICES.write().unwrap_or_else(PoisonError::into_inner);
    test(&CLUSTER);
}

/// A pod with no `command`, whose container has these fields besides.
fn pod(name: &str, fields: Value) -> Value {
    let context = json!({ "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" } });
    let mut container = json!({ "name": "app", "image": PRIVATE_IMAGE, "securityContext": context });
    container.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name, "labels": { "app": name } },
        "spec": { "containers": [container] } })
}

fn deployment(name: &str, fields: Value) -> Value {
    let Value::Object(pod) = pod(name, fields) else { unreachable!() };
    let template = json!({ "metadata": { "labels": { "app": name } }, "spec": pod["spec"] });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name },
        "spec": { "selector": { "matchLabels": { "app": name } }, "template": template } })
}

fn is_wrapped(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["command"][0] == "/.unwedge/unwedge"
}

fn last_end(pod: &Value) -> Option<Value> {
    pod["status"]["containerStatuses"][0]["lastState"].get("terminated").cloned()
}

#[track_caller]
fn plugin(cluster: &Cluster, line: &str) -> String {
    let done = cluster.plugin(line);
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

fn our_events(cluster: &Cluster, namespace: &str) -> Vec<Value> {
    let events = || cluster.get(&format!("-n {namespace} events --field-selector source=unwedge"))["items"].take();
    eventually("an Event", || events().as_array().filter(|events| !events.is_empty()).cloned())
}

fn metrics(cluster: &Cluster, component: &str) -> String {
    cluster.kubectl(&format!("get --raw /api/v1/namespaces/unwedge/services/unwedge-{component}:metrics/proxy/metrics"))
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn an_unchanged_deployment_is_wrapped_and_the_cause_of_its_end_outlives_its_pod() {
    sharing(|cluster| {
        cluster.restricted_namespace("kafka", &[WRAPPED]);
        let bad = json!({ "env": [{ "name": "STRIMZI_KUBERNETES_VERSION", "value": "1.33.0" }] });
        cluster.create("-n kafka", &deployment("operator", bad));
        let end = cluster.find("kafka", "operator", |pod| {
            assert!(is_wrapped(pod), "{}", cluster.webhook_log());
            last_end(pod).filter(|_| pod["status"]["containerStatuses"][0]["restartCount"] == 1)
        });
        assert_eq!(end["exitCode"], 122, "{end:#}");
        let [event] = &our_events(cluster, "kafka")[..] else { panic!("one ending must give one Event") };
        assert_eq!(event["reason"], "StuckShutdown");
        assert_has(event["message"].as_str().unwrap(), DEADLOCK);
        let series = r#"workload="Deployment/operator",pod_container="app",outcome="stuck-shutdown"} 1"#;
        eventually("the count", || metrics(cluster, "controller").contains(series).then_some(()));
        assert_has(&plugin(cluster, "why -n kafka"), &[DEADLOCK, &["Deployment/operator", "1 time,"]].concat());

        cluster.kubectl("-n kafka delete deployment,pod --all --force --grace-period=0");
        let why: Value = serde_json::from_str(&plugin(cluster, "why -A -o json")).unwrap();
        let is_the_verdict = |group: &&Value| group["namespace"] == "kafka" && group["exit_code"] == 122;
        assert_has(
            why["groups"].as_array().unwrap().iter().find(is_the_verdict).unwrap()["cause"].as_str().unwrap(),
            DEADLOCK,
        );
    });
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn a_healthy_pod_starts_is_explained_by_its_own_unwedge_and_deletes_cleanly() {
    sharing(|cluster| {
        cluster.restricted_namespace("healthy", &[]);
        let mut healthy = pod("operator", json!({}));
        healthy["metadata"]["labels"]["unwedge/inject"] = "true".into();
        healthy["metadata"]["finalizers"] = json!(["example.com/keep"]);
        healthy["spec"]["terminationGracePeriodSeconds"] = 3600.into();
        assert!(is_wrapped(&cluster.create("-n healthy", &healthy).0));
        cluster.wait_for_log("healthy", "operator", "verticle started");
        assert_has(&plugin(cluster, "explain operator -n healthy"), &["java (pid", "leader-elector"]);
        assert!(cluster.get("-n healthy pod operator")["spec"]["ephemeralContainers"].is_null());

        cluster.kubectl("-n healthy delete pod operator --wait=false");
        let state = |pod: &Value| pod["status"]["containerStatuses"][0]["state"].get("terminated").cloned();
        let end = cluster.find("healthy", "operator", state);
        assert!(end["exitCode"] == 143 && end["message"].is_null(), "{end:#}");
        assert_has(&plugin(cluster, "why -n healthy"), &["No container in namespace healthy"]);
    });
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn a_jvm_whose_workers_are_all_stuck_is_killed_by_its_liveness_probe_and_has_a_cause() {
    sharing(|cluster| {
        cluster.restricted_namespace("shop", &[WRAPPED]);
        let probe = |failures| json!({ "httpGet": { "path": "/healthz", "port": "web" }, "periodSeconds": 2, "failureThreshold": failures });
        let web = json!({ "args": ["java", "StuckWorkers"], "ports": [{ "name": "web", "containerPort": 8080 }],
            "startupProbe": probe(100), "livenessProbe": probe(3) });
        cluster.create("-n shop", &deployment("web", web));
        let end = cluster.find("shop", "web", last_end);
        assert_eq!(end["exitCode"], 143, "{end:#}");
        assert_has(end["message"].as_str().unwrap(), &["failing probe", "borrowConnection"]);
        assert_eq!(our_events(cluster, "shop")[0]["reason"], "DiagnosedKill");
        cluster.kubectl("-n shop delete deployment web");
    });
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn explain_names_a_deadlock_in_a_pod_that_was_never_injected() {
    sharing(|cluster| {
        cluster.restricted_namespace("plain", &[]);
        for (name, is_shared) in [("own", false), ("shared", true)] {
            let mut stuck = pod(name, json!({ "args": ["java", "MonitorDeadlock"] }));
            stuck["spec"]["shareProcessNamespace"] = is_shared.into();
            assert!(!is_wrapped(&cluster.create("-n plain", &stuck).0));
            cluster.wait_for_log("plain", name, "ready");
            let explained = plugin(cluster, &format!("explain {name} -n plain"));
            assert!(explained.starts_with("deadlock: ") && explained.contains("MonitorDeadlock"), "{explained}");
            assert_eq!(
                cluster.get(&format!("-n plain pod {name}"))["status"]["containerStatuses"][0]["restartCount"],
                0
            );
        }
        let absent = cluster.plugin("explain absent -n plain");
        assert_eq!(absent.status.code(), Some(125));
        assert_has(&String::from_utf8_lossy(&absent.stderr), &["not found"]);
    });
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn a_bad_annotation_is_a_warning_and_a_limit_range_refuses_nothing() {
    sharing(|cluster| {
        cluster.restricted_namespace("ruled", &[WRAPPED]);
        let limits = json!([{ "type": "Container", "min": { "cpu": "200m", "memory": "128Mi" } }]);
        let range = json!({ "apiVersion": "v1", "kind": "LimitRange", "metadata": { "name": "least" }, "spec": { "limits": limits } });
        cluster.create("-n ruled", &range);
        let mut web = pod("web", json!({}));
        assert!(is_wrapped(&cluster.create("-n ruled --dry-run=server", &web).0));
        web["metadata"]["annotations"] = json!({ "unwedge/policy": "/etc/passwd" });
        let (created, warnings) = cluster.create("-n ruled --dry-run=server", &web);
        assert!(!is_wrapped(&created));
        assert_has(&warnings, &["Warning: unwedge", "unwedge/policy"]);
    });
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn pods_still_start_with_the_webhook_down_and_with_the_registry_down() {
    alone(|cluster| {
        cluster.restricted_namespace("outage", &[WRAPPED]);
        let starts = |name: &str, fields: Value| {
            let (created, warnings) = cluster.create("-n outage", &pod(name, fields));
            cluster.wait_for_log("outage", name, "verticle started");
            (is_wrapped(&created), warnings)
        };
        cluster.kubectl("-n unwedge scale deployment unwedge-webhook --replicas=0");
        cluster.kubectl("-n unwedge wait --for=delete pod -l app.kubernetes.io/component=webhook --timeout=5m");
        assert_eq!(starts("no-webhook", json!({})), (false, String::new()));

        let address =
            |change| output(&mut cluster.command(&["ip", "address", change, &format!("{REGISTRY}/32"), "dev", "lo"]));
        address("delete");
        cluster.kubectl("-n unwedge scale deployment unwedge-webhook --replicas=2");
        cluster.kubectl("-n unwedge rollout status deployment unwedge-webhook");
        let with_a_command = pod("trial", json!({ "command": ["java", "Operator"] }));
        eventually("the webhook", || {
            is_wrapped(&cluster.create("-n outage --dry-run=server", &with_a_command).0).then_some(())
        });
        let (is_unknown_wrapped, warnings) = starts("no-registry", json!({}));
        let (is_known_wrapped, _) = starts("known", json!({ "command": ["java", "Operator"] }));
        address("add");
        assert!(!is_unknown_wrapped && is_known_wrapped);
        assert_has(&warnings, &["left alone"]);
        cluster.kubectl("-n outage delete pods --all");
    });
}

#[test]
#[ignore = "needs root and a cluster; see tests/run"]
fn the_certificate_is_renewed_with_no_pod_missed_and_the_charts_values_reach_a_pod() {
    alone(|cluster| {
        cluster.restricted_namespace("renewal", &[WRAPPED]);
        let trial = pod("trial", json!({ "command": ["java", "Operator"] }));
        let admitted = || cluster.create("-n renewal --dry-run=server", &trial).0;
        cluster.install(&["--set=settings.tls-lifetime=30s", "--set=endOn={deadlock,failed-exit}"]);
        eventually("the old replicas to go", || {
            (cluster.get("-n unwedge pods -l app.kubernetes.io/component=webhook")["items"].as_array()?.len() == 2)
                .then_some(())
        });
        let env = admitted()["spec"]["containers"][0]["env"].take();
        assert!(
            env.as_array().unwrap().contains(&json!({ "name": "UNWEDGE_END_ON", "value": "deadlock\nfailed-exit" })),
            "{env}"
        );

        // By the third one, the first has expired.
        let mut certificates = std::collections::HashSet::new();
        eventually("three certificates", || {
            assert!(is_wrapped(&admitted()));
            certificates.insert(cluster.get("-n unwedge secret unwedge-tls")["data"]["tls.crt"].to_string());
            (certificates.len() == 3).then_some(())
        });
        cluster.install(&["--reset-values"]);
    });
}
