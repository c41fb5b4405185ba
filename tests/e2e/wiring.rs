//! Misconfigurations that `check` finds with no policy.

use serde_json::Value;

use crate::harness::{Done, Sandbox, source};

/// Runs a case of `tests/cases/wiring`, or with the prefix `fixed_` its corrected twin.
fn check(case: &Value, prefix: &str) -> Done {
    let pairs = |key: &str| {
        let map = case.get(format!("{prefix}{key}")).unwrap_or(&case[key]).as_object().into_iter().flatten();
        map.map(|(name, text)| (name.as_str(), text.as_str().unwrap()))
    };
    let sandbox = pairs("files").fold(Sandbox::new(), |sandbox, (name, text)| sandbox.file(name, text));
    let sandbox = pairs("env").fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value));
    let arguments: Vec<_> = case["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    sandbox.run(&format!("unwedge check --allow open-files {}", arguments.join(" ")))
}

#[test]
fn each_reported_case_that_needs_no_policy_is_found_and_its_twin_is_clean() {
    let text = std::fs::read_to_string(source("tests/cases/wiring/cases.jsonl")).unwrap();
    let cases = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<_> = cases.filter(|case| case["needs_policy"] == false).collect();
    assert_eq!(cases.len(), 7);
    for case in &cases {
        let names = case["names"].as_array().unwrap().iter();
        names.fold(check(case, ""), |done, name| done.says(name.as_str().unwrap())).never_says("made-up");
        check(case, "fixed_").exits(0).quietly();
    }
}

/// Plain rules, in place of the policies that these cases lack or that have a hand-made pattern.
const PLAIN_POLICIES: [(&str, &str); 5] = [
    ("C03", "command.unknown_flags = 'refuse'\nflag = { --leader-elect.type = 'bool', --verbosity = {} }"),
    ("C06", "env.SERVER_HEAP = { type = 'quantity', dialect = 'java' }"),
    ("C07", ""),
    ("C12", "object = [{ kinds = 'CustomResourceDefinition', name = 'gadgets.parts.example', required = true }]"),
    ("C17", "flag.--settings-file.type = 'string'"),
];

#[test]
fn each_reported_case_that_needs_a_policy_is_found_and_its_twin_is_clean() {
    let text = std::fs::read_to_string(source("tests/cases/wiring/cases.jsonl")).unwrap();
    let cases = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<_> = cases.filter(|case| case["needs_policy"] == true).collect();
    assert_eq!(cases.len(), 10);
    for mut case in cases {
        if let Some((_, policy)) = PLAIN_POLICIES.iter().find(|(id, _)| case["id"] == *id) {
            case["args"].as_array_mut().unwrap().extend(["--policy".into(), "policy.toml".into()]);
            for (_, files) in case.as_object_mut().unwrap().iter_mut().filter(|(key, _)| key.ends_with("files")) {
                files["policy.toml"] = (*policy).into();
            }
        }
        let names = case["names"].as_array().unwrap().iter();
        names.fold(check(&case, ""), |done, name| done.says(name.as_str().unwrap()));
        check(&case, "fixed_").exits(0).quietly();
    }
}

#[test]
fn a_refused_option_never_keeps_a_program_from_starting_and_is_told_when_it_fails() {
    let sandbox = Sandbox::new().env("GOMEMLIMIT", "2G").env("NODE_OPTIONS", "-e").env("JAVA_TOOL_OPTIONS", "-Xmx1Gi");
    sandbox.run("unwedge echo ran").exits(0).prints("ran\n").quietly();
    sandbox.run("unwedge --require GOMEMLIMIT echo ran").exits(0).prints("ran\n").quietly();
    sandbox.run("unwedge java -version").exits(1).says("warning[jvm-option]").says("write -Xmx1g");
    sandbox.run("unwedge --strict echo ran").exits(78).prints("");
    sandbox.run("unwedge check").exits(78).says("3 errors");
}

#[test]
fn the_jdk_that_the_command_names_decides_what_has_been_removed() {
    let sandbox = Sandbox::new().env("JAVA_VERSION", "8");
    sandbox.run("unwedge java -XX:+PrintGCDateStamps -version").exits(1).says("has been removed from JDK");
    // What follows the main class is for the program.
    sandbox.run("unwedge java Absent -XX:+PrintGCDateStamps -Xmx1gb").exits(1).never_says("jvm-option");
}

#[test]
fn no_part_of_a_password_is_shown_with_a_broken_option_or_url() {
    let sandbox = Sandbox::new()
        .env("JAVA_TOOL_OPTIONS", "-Xmx1g,-Dpassword=hunter2 -Dphrase=a hunter2")
        .env("NODE_OPTIONS", "-phunter2")
        .env("GOMEMLIMIT", "1GiB PASSWORD=hunter2")
        .env("DATABASE_URL", "postgres://shop:hunter2#1@db.example/shop");
    let done = sandbox.run("unwedge false --db=mysql://shop:hunter2/1@db.example/shop").never_says("hunter2");
    ["[jvm-option]", "[node-option]", "[go-option]", "[url-password] DATABASE_URL", "[url-password] --db"]
        .into_iter()
        .fold(done, Done::says);
}
