//! Holds our verdicts on the options of the JVM, Go and Node against those of the real runtimes.

use std::process::{Command, Output};

use serde_json::Value;

use crate::harness::{Sandbox, source};

const PATH: &str = "/usr/bin:/bin:/usr/local/bin:/usr/local/go/bin";
/// Prints the percentage that Go's runtime took from GOGC.
const GO_PROGRAM: &str =
    "package main\nimport (\"fmt\"; \"runtime/debug\")\nfunc main() { fmt.Print(debug.SetGCPercent(1)) }";

type Variables = Vec<(String, String)>;

/// Each line of the file has `NAME=value` entries with tabs between them, and `\n` for a line break.
fn cases(file: &str, base: &[(&str, &str)]) -> Vec<Variables> {
    let text = std::fs::read_to_string(source(&format!("tests/cases/runtimes/{file}"))).unwrap();
    let case = |line: &str| {
        let own = line.split('\t').map(|entry| entry.split_once('=').unwrap());
        own.chain(base.iter().copied()).map(|(name, value)| (name.to_owned(), value.replace("\\n", "\n"))).collect()
    };
    text.lines().map(case).collect()
}

fn run(command: &[&str], variables: &Variables) -> Output {
    Command::new(command[0]).args(&command[1..]).env_clear().envs(variables.iter().cloned()).output().unwrap()
}

/// Requires a finding exactly where `is_wrong` holds for the runtime's run, and an error only where that failed.
fn compare(cases: &[Variables], runtime: &[&str], is_wrong: impl Fn(&Variables, &Output) -> bool) {
    let mut disagreements = Vec::new();
    let mut wrong_count = 0;
    for variables in cases {
        let theirs = run(runtime, variables);
        let ours = run(&[env!("CARGO_BIN_EXE_unwedge"), "check", "--format=json", "--allow=open-files"], variables);
        let report: Value = serde_json::from_slice(&ours.stdout).unwrap();
        let is_ours = |finding: &&Value| finding["rule"].as_str().unwrap().ends_with("-option");
        let findings: Vec<_> = report["findings"].as_array().unwrap().iter().filter(is_ours).collect();
        let is_wrong = is_wrong(variables, &theirs);
        wrong_count += usize::from(is_wrong);
        if findings.is_empty() == is_wrong || !ours.status.success() && theirs.status.success() {
            disagreements.push(format!("{variables:?}: {}, and we found {findings:?}", theirs.status));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(0 < wrong_count && wrong_count < cases.len());
}

fn fails(_: &Variables, output: &Output) -> bool {
    !output.status.success()
}

#[test]
fn we_find_the_options_that_the_jvm_refuses() {
    for file in ["jvm.txt", "jvm-releases.txt"] {
        compare(&cases(file, &[("PATH", PATH)]), &["java", "-version"], fails);
    }
}

#[test]
#[ignore = "tests/run installs these JDKs, and says where in UNWEDGE_TEST_JDKS"]
fn we_find_the_options_that_each_jdk_has_removed() {
    for release in ["8", "11", "21", "25"] {
        let path = format!("{}/{release}/bin", std::env::var("UNWEDGE_TEST_JDKS").unwrap());
        let cases = cases("jvm-releases.txt", &[("PATH", &path), ("JAVA_VERSION", release)]);
        compare(&cases, &["java", "-version"], fails);
    }
}

#[test]
fn we_find_the_settings_that_go_refuses_or_ignores() {
    let sandbox = Sandbox::new().file("main.go", GO_PROGRAM).prepare("go build main.go");
    let is_ignored = |(name, value): &(String, String), output: &Output| {
        name == "GOGC" && !value.is_empty() && output.stdout == b"100"
    };
    let is_wrong =
        |variables: &Variables, output: &Output| fails(variables, output) || is_ignored(&variables[0], output);
    compare(&cases("go.txt", &[]), &[sandbox.path("main").to_str().unwrap()], is_wrong);
}

#[test]
fn we_find_the_options_that_node_refuses() {
    compare(&cases("node.txt", &[("PATH", PATH)]), &["node", "-e", "0"], fails);
}

#[test]
fn every_option_that_node_allows_in_its_variable_passes() {
    let path = vec![("PATH".to_owned(), PATH.to_owned())];
    let listed =
        run(&["node", "-p", "[...process.allowedNodeEnvironmentFlags].map(flag => flag + '=1').join(' ')"], &path);
    let options = String::from_utf8(listed.stdout).unwrap();
    assert!(options.contains("--max-old-space-size=1"));
    Sandbox::new().env("NODE_OPTIONS", options.trim()).run("unwedge check --allow open-files").exits(0).quietly();
}
