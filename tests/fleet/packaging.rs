//! The chart, its alerts and dashboard, the Helm plugin and the recipes, with the real tools that read them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a script that must succeed, with both programs on PATH and a home of its own.
#[track_caller]
fn run(directory: &Path, script: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_unwedge")).with_file_name("");
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", script]).current_dir(directory).env_clear().env("HOME", directory);
    shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    let done = shell.env("UNWEDGE_CHECKOUT", source("")).output().unwrap();
    let output = String::from_utf8(done.stdout).unwrap();
    assert!(done.status.success(), "{script}\n{output}{}", String::from_utf8_lossy(&done.stderr));
    output
}

fn rendered(options: &str) -> Vec<Value> {
    let directory = tempfile::tempdir().unwrap();
    let template = format!("helm template unwedge \"$UNWEDGE_CHECKOUT/images/chart\" {options} >all.yaml");
    let json = run(directory.path(), &format!("{template}; unwedge check all.yaml >&2; unwedge show all.yaml"));
    let documents = serde_json::Deserializer::from_str(&json).into_iter::<Value>().map(Result::unwrap);
    documents.flat_map(|document| document.as_array().cloned().unwrap_or(vec![document])).collect()
}

fn rights(objects: &[Value]) -> Vec<String> {
    let rules = objects.iter().filter(|object| object["kind"].as_str().is_some_and(|kind| kind.ends_with("Role")));
    let rules = rules.flat_map(|role| role["rules"].as_array().unwrap());
    let right =
        |rule: &Value| format!("{} {} {}", rule["verbs"], rule["resources"][0], rule["resourceNames"]).replace('"', "");
    rules.map(right).collect()
}

#[test]
#[ignore = "needs helm; see tests/run"]
fn the_chart_asks_for_the_least_rights_and_is_of_this_version() {
    let objects = rendered("");
    let own = ["[get,update] mutatingwebhookconfigurations [unwedge-webhook]", "[get,update] secrets [unwedge-tls]"];
    assert_eq!(rights(&objects), [own[0], "[list,watch] pods null", "[create] events null", own[1]]);
    let configuration = objects.iter().find(|object| object["kind"] == "MutatingWebhookConfiguration").unwrap();
    assert_eq!(
        configuration["metadata"]["annotations"]["unwedge/image"],
        concat!("localhost/unwedge:", env!("CARGO_PKG_VERSION"))
    );
    assert!(configuration["webhooks"].as_array().unwrap().iter().all(|webhook| webhook["failurePolicy"] == "Ignore"));

    let narrow = "--set pullSecrets.read=true,pullSecrets.names={pull},pullSecrets.namespaces={shop}";
    let monitored = "--set monitoring.prometheusOperator=true,monitoring.dashboard=true,monitoring.labels.team=ops";
    let objects =
        rendered(&format!("{narrow} {monitored} --set certificate.certManager=true,controller.enabled=false"));
    assert_eq!(rights(&objects), ["[get] secrets [pull]", "[get] serviceaccounts null"]);
    let count = |kind| objects.iter().filter(|object| object["kind"] == kind).count();
    assert_eq!(["ClusterRoleBinding", "RoleBinding", "Certificate", "PrometheusRule"].map(count), [0, 1, 1, 1]);
}

#[test]
fn each_alert_fires_and_each_query_of_the_dashboard_is_valid() {
    let directory = tempfile::tempdir().unwrap();
    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(source("images/chart/files/dashboard.json")).unwrap()).unwrap();
    let rule = |panel: &Value| serde_json::json!({ "record": format!("panel{}", panel["id"]), "expr": panel["targets"][0]["expr"] });
    let rules = Vec::from_iter(dashboard["panels"].as_array().unwrap().iter().map(rule));
    let rules = serde_json::json!({ "groups": [{ "name": "dashboard", "rules": rules }] });
    std::fs::write(directory.path().join("rules.yml"), rules.to_string()).unwrap();
    run(
        directory.path(),
        "promtool check rules rules.yml; promtool test rules \"$UNWEDGE_CHECKOUT/tests/fleet/alerts.yml\"",
    );
}

#[test]
#[ignore = "needs helm and kustomize; see tests/run"]
fn each_recipe_wraps_nginx_with_its_own_entrypoint() {
    let directory = tempfile::tempdir().unwrap();
    let page = std::fs::read_to_string(source("docs/recipes.md")).unwrap();
    let mut scripts = Vec::new();
    for (info, text) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        if let Some((_, name)) = info.split_once(" file=") {
            std::fs::write(directory.path().join(name), text).unwrap();
        } else if info == "sh recipe" {
            scripts.push(text.to_owned());
        }
    }
    let argo: Value = serde_json::from_str(&run(directory.path(), "unwedge show plugin.yaml")).unwrap();
    let words = ["command", "args"].into_iter().flat_map(|key| argo["spec"]["generate"][key].as_array().unwrap());
    scripts.push(shlex::try_join(words.map(|word| word.as_str().unwrap())).unwrap());
    assert_eq!(scripts.len(), 3);
    for script in scripts {
        let output = run(directory.path(), &script);
        for part in ["/.unwedge/unwedge", "/docker-entrypoint.sh", "UNWEDGE_DIAGNOSE_ON", "SIGQUIT"] {
            assert!(output.contains(part), "no {part} from {script}\n{output}");
        }
    }
}
