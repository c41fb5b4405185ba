//! Error lines, and what a marker says of the line behind a verdict.

use crate::harness::{Sandbox, run};

const POLICY: &str = r#"
[[error.log]]
name = "no-table"
pattern = 'no table (?<table>[^ ]+)'
unless = 'optional'
cause = "the table ${table} is missing"
fix = "run the migrations"
"#;

fn repeating(line: &str) -> String {
    format!("sh -c 'while echo {line}; do sleep 0.1; done'")
}

#[test]
fn only_the_groups_of_an_error_line_reach_the_termination_message() {
    let sandbox = Sandbox::new().file("p.toml", POLICY).env("API_TOKEN", "made-up-token");
    let flags = "--policy p.toml --wedge-timeout 1s --end-on error-loop --termination-log t";
    sandbox.run(&format!("unwedge {flags} {}", repeating("private: no table orders/$API_TOKEN"))).exits(124);
    let message = sandbox.read("t");
    let cause = "cause: the table orders/${API_TOKEN} is missing; run the migrations (marker no-table)\n";
    assert!(message.contains(cause) && !message.contains("private"), "{message}");
}

#[test]
fn an_error_loop_is_only_reported_and_a_recovered_line_withdraws_it() {
    let script = "until [ -e well ]; do echo refused; sleep 0.1; done; echo connected; exec sleep 600";
    let sandbox = Sandbox::new();
    let flags = "--error-log ^refused --recovered-log ^connected --wedge-timeout 1s";
    let running = sandbox.start(&format!("unwedge {flags} sh -c '{script}'"));
    let running = running.wait_for("cause: a line matched the marker '^refused'");
    std::fs::write(sandbox.path("well"), "").unwrap();
    running.wait_for("the sign error-loop has passed").signal("TERM").finish().exits(143);
}

#[test]
fn a_line_that_passes_or_is_exempt_is_no_sign() {
    let script = "echo no table a; for i in $(seq 25); do echo no table b, which is optional; sleep 0.1; done";
    Sandbox::new()
        .file("p.toml", POLICY)
        .run(&format!("unwedge --policy p.toml --wedge-timeout 1s --end-on all sh -c '{script}'"))
        .exits(0)
        .quietly();
}

#[test]
fn error_lines_end_a_standby() {
    let sandbox = Sandbox::new().file("p.toml", POLICY);
    let flags = "--policy p.toml --startup-timeout 3s --ready-log ^ready --standby-log ^waiting";
    sandbox
        .run(&format!("unwedge {flags} {}", repeating("waiting; echo no table leases")))
        .exits(121)
        .says("cause: the table leases is missing");
}

#[test]
fn a_program_that_gives_up_by_itself_keeps_its_code_and_gets_a_cause() {
    let sandbox = Sandbox::new().file("p.toml", POLICY);
    sandbox.run("unwedge --policy p.toml --termination-log t sh -c 'echo no table orders; exit 3'").exits(3);
    assert!(sandbox.read("t").contains("exited with code 3; its last error: the table orders is missing"));
}

#[test]
fn every_verdict_by_a_line_names_its_marker() {
    let child = "sh -c 'echo b1; exec sleep 600'";
    run(&format!("unwedge --fatal-log ^a. --fatal-log ^b. --fatal-timeout 0s {child}")).exits(123).says("marker '^b.'");
    run("unwedge --fatal-log ^b. echo b1").exits(123).says("marker '^b.'");
    run(&format!("unwedge --stopping-log ^b. --stop-timeout 0s {child}")).exits(122).says("marker '^b.'");
}
