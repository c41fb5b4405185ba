use std::ffi::CString;

use super::*;
use crate::policy::{Layer, Layers};

/// Each finding as "severity rule subject".
fn found(toml: &str, variables: &[&str]) -> Vec<String> {
    let entries: Vec<_> = variables.iter().map(|entry| CString::new(*entry).unwrap()).collect();
    let env = Environment::from_entries(&entries.iter().map(CString::as_c_str).collect::<Vec<_>>());
    let layers = Layers::new(vec![Layer::from_toml("test", toml.to_owned()).unwrap()]).unwrap();
    let policy = layers.resolve(|name| env.value(name).map(str::to_owned)).unwrap();
    let findings = settle(&policy, check_environment(&policy, &env));
    findings.iter().map(|found| format!("{:?} {} {}", found.severity, found.rule.name(), found.subject)).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn unset_and_empty_are_different() {
    assert_eq!(found("env.A.required = true", &[]), ["Error env-required A"]);
    assert_eq!(found("env.A.required = true", &["A="]), NOTHING);
    assert_eq!(found("env.A.type = 'int'", &[]), NOTHING);
    assert_eq!(found("env.A.type = 'int'", &["A="]), ["Error env-type A"]);
    assert_eq!(found("env.A = { type = 'int', empty = 'unset' }", &["A="]), NOTHING);
    assert_eq!(found("env.A = { required = true, empty = 'unset' }", &["A="]), ["Error env-required A"]);
}

#[test]
fn a_condition_reads_booleans_and_defaults() {
    let policy = "env.TLS = { type = 'bool', default = true }\nenv.KEY.required_if = 'TLS=true'";
    assert_eq!(found(policy, &[]), ["Error env-required KEY"]);
    assert_eq!(found(policy, &["TLS=on"]), ["Error env-required KEY"]);
    assert_eq!(found(policy, &["TLS=0"]), NOTHING);
}

#[test]
fn two_variables_that_exclude_each_other_are_one_finding() {
    let policy = "env.A.conflicts_with = 'B'\nenv.B.conflicts_with = 'A'";
    assert_eq!(found(policy, &["A=1", "B=1"]), ["Error env-conflict A"]);
    assert_eq!(found(policy, &["A=1", "B="]), NOTHING);
}

#[test]
fn a_near_miss_is_a_slip_and_not_a_sibling() {
    let policy = "[env.WATCH_NAMESPACE]\n[env.HTTP_PORT]\n[env.DB1_URL]\n[env.HOST]\n[env.CACHE_PORT]";
    assert_eq!(found(policy, &["WATCH_NAMESPACES=a"]), ["Warning env-near-miss WATCH_NAMESPACES"]);
    assert_eq!(found(policy, &["http_port=1"]), ["Warning env-near-miss http_port"]);
    let siblings =
        ["WATCH_NAMESPACE_SELECTOR=a", "HTTPS_PORT=1", "DB2_URL=a", "POST=a", "CACHES_PORT=a", "CACHES_SERVICE_HOST=a"];
    assert_eq!(found(policy, &siblings), NOTHING);
}

#[test]
fn allow_drops_by_rule_and_subject_and_strict_promotes() {
    let policy = "env.A.deprecated = true\nenv.B.deprecated = 'use C'\n";
    let set = ["A=1", "B=1"];
    assert_eq!(found(policy, &set), ["Warning env-deprecated A", "Warning env-deprecated B"]);
    assert_eq!(
        found(&format!("{policy}check = {{ allow = 'env-deprecated:A', strict = true }}"), &set),
        ["Error env-deprecated B"]
    );
    assert_eq!(found(&format!("{policy}check.allow = 'env-deprecated'"), &set), NOTHING);
}

#[test]
fn a_startup_timeout_needs_a_log_level_that_shows_the_markers() {
    let hidden = |settings: &str, level: &str| {
        let all = found(&format!("profile = 'strimzi'\n{settings}"), &[&format!("STRIMZI_LOG_LEVEL={level}")]);
        all.into_iter().find(|finding| finding.contains("markers-hidden"))
    };
    for level in ["WARN", "", "verbose"] {
        assert_eq!(hidden("startup.timeout = '1m'", level).as_deref(), Some("Error markers-hidden STRIMZI_LOG_LEVEL"));
    }
    assert_eq!(hidden("startup.timeout = '1m'", "debug"), None);
    assert_eq!(hidden("", "WARN"), None);
    let probed = hidden("startup = { timeout = '1m', ready = 'tcp://localhost:1' }", "WARN");
    assert_eq!(probed.as_deref(), Some("Warning markers-hidden STRIMZI_LOG_LEVEL"));
}
