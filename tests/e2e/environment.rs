//! Preflight of variables, and how settings layer.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Sandbox, run, source};

/// A sandbox with a valid Strimzi environment, less `unset`.
pub fn strimzi(unset: &[Value]) -> Sandbox {
    let base = std::fs::read(source("tests/cases/strimzi/base.env.json")).unwrap();
    let base: BTreeMap<String, String> = serde_json::from_slice(&base).unwrap();
    let kept = base.iter().filter(|(name, _)| !unset.iter().any(|gone| gone == *name));
    kept.fold(Sandbox::new(), |sandbox, (name, value)| sandbox.env(name, value))
}

#[test]
fn the_strimzi_incident_is_refused_with_its_fix() {
    let sandbox = strimzi(&[]).env("STRIMZI_KUBERNETES_VERSION", "1.33.0");
    let done = sandbox.run("unwedge --profile strimzi@0.46 --report r.json --termination-log t -- echo ran");
    insta::assert_snapshot!(done.exits(78).prints("").stderr);
    assert_eq!(sandbox.json("r.json")["outcome"], "rejected");
    assert!(sandbox.read("t").contains("major=1, minor=33"));
}

#[test]
fn every_strimzi_case_gets_its_verdict() {
    let undecidable = ["STRIMZI_POD_SECURITY_PROVIDER_CLASS", "STRIMZI_LABELS_EXCLUSION_PATTERN"];
    for line in std::fs::read_to_string(source("tests/cases/strimzi/verdicts.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let set = case["set"].as_object().unwrap().iter();
        let sandbox = strimzi(case["unset"].as_array().unwrap());
        let sandbox = set.fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value.as_str().unwrap()));
        let done = sandbox.run("unwedge check --profile strimzi@0.46 --format json");
        let is_refused = case["verdict"] == "reject" && !undecidable.iter().any(|name| case["variable"] == *name);
        assert_eq!(done.code, if is_refused { 78 } else { 0 }, "{line}\n{done:#?}");
        let is_named = done.findings().iter().any(|finding| finding["subject"] == case["variable"]);
        assert!(is_named || case["verdict"] == "accept", "{line}\n{done:#?}");
    }
}

#[test]
fn a_valid_environment_runs_in_silence() {
    strimzi(&[]).run("unwedge --profile strimzi@0.46 echo ran").exits(0).prints("ran\n").quietly();
}

#[test]
fn all_findings_come_at_once_and_no_secret_is_shown() {
    let policy = "env.PORT = { type = 'port', public = true }\nenv.TOKEN.type = 'token'\nenv.DB.type = 'url'\n";
    let sandbox = Sandbox::new().file("p.toml", policy).env("PORT", "80\x1b[2Jx").env("TOKEN", "hunter2\n");
    let sandbox = sandbox.env("DB", "hunter2").env("WATCH_NAMESPACES", "hunter2");
    let done = sandbox.run("unwedge --policy p.toml --require WATCH_NAMESPACE --report r --termination-log t true");
    insta::assert_snapshot!(done.exits(78).never_says("hunter2").stderr);
    assert!(!(sandbox.read("r") + &sandbox.read("t")).contains("hunter2"));
}

#[test]
fn each_way_past_a_finding_works() {
    for way in ["--allow env-required", "--allow env-required:A", "--no-check"] {
        run(&format!("unwedge --require A {way} echo ran")).exits(0).prints("ran\n").quietly();
    }
    run("unwedge --require A --allow env-required:B true").exits(78);
    run("unwedge --require A --observe echo ran").exits(0).prints("ran\n").says("would not start");
    let deprecated = Sandbox::new().env("UNWEDGE_POLICY_TOML", "env.A.deprecated = true").env("A", "1");
    deprecated.run("unwedge true").exits(0).says("warning[env-deprecated]");
    deprecated.run("unwedge --strict true").exits(78);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_policy() {
    let sandbox = Sandbox::new().file("p.toml", "output.report = 'policy'");
    sandbox.run("env UNWEDGE_REPORT=variable unwedge --policy p.toml --report flag true");
    assert_eq!(["flag", "variable", "policy"].map(|name| sandbox.path(name).exists()), [true, false, false]);
    sandbox.run("env UNWEDGE_REPORT=variable UNWEDGE_POLICY=p.toml unwedge true");
    assert_eq!(["variable", "policy"].map(|name| sandbox.path(name).exists()), [true, false]);
}

#[test]
fn a_suspicion_is_kept_quiet_unless_the_child_fails() {
    let sandbox = Sandbox::new().env("UNWEDGE_POLICY_TOML", "[env.WATCH_NAMESPACE]").env("WATCH_NAMESPACES", "a");
    sandbox.run("unwedge true").quietly();
    sandbox.run("unwedge false").exits(1).says("warning[env-near-miss]");
    sandbox.run("unwedge check").exits(0).says("warning[env-near-miss]");
}

#[test]
fn files_saved_on_windows_give_the_same_findings() {
    let (policy, env) = ("[env.PORT]\ntype = 'port'\n\n[env.N]\ntype = 'int'\n", "PORT=80\n\nN=many\n");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let check = |policy: &str, env: &str| {
        let sandbox = Sandbox::new().file("p.toml", policy).file("e", env);
        sandbox.run("unwedge check --policy p.toml --env-file e --format json").exits(78).findings()
    };
    let clean = check(policy, env);
    assert_eq!((clean.len(), &clean[0]["subject"], &clean[0]["line"]), (1, &"N".into(), &3.into()));
    assert_eq!(check(&windows(policy), &windows(env)), clean);
}

#[test]
fn a_mistake_in_our_own_settings_is_125() {
    let sandbox = Sandbox::new().file("p.toml", "[stop]\n\ntimout = '5s'\n");
    let mistakes = [
        "unwedge",
        "unwedge --policy p.toml true",
        "unwedge --policy absent.toml true",
        "unwedge --policy /dev/zero true",
        "unwedge --stop-timout 5s true",
        "unwedge --stop-timeout 5 true",
        "unwedge --startup-timeout 5s true",
        "unwedge --fatal-log '(' true",
        "unwedge --require A:integer true",
        "env UNWEDGE_STRICT=maybe unwedge true",
    ];
    insta::assert_snapshot!(mistakes.map(|line| sandbox.run(line).exits(125).stderr).concat());
}
