//! Restarts in place, and repairs.

use crate::environment::strimzi;
use crate::harness::{Sandbox, run};

const STALL: &str = "--startup-timeout 2s --ready-log ^ready";

#[test]
fn a_child_that_wedges_once_is_healed_with_none_of_its_tree_left() {
    let child = "if mkdir ran 2>/dev/null; then (trap '' TERM; exec setsid tail -f /dev/null) & exec sleep 600; fi
        echo ready; cat /proc/[0-9]*/comm | grep -c -e ^tail -e ^sleep; exit 0";
    let sandbox = Sandbox::new().file("child.sh", child).file("t", "").prepare("chmod 666 t");
    let done =
        sandbox.run(&format!("unwedge {STALL} --kill-after 200ms --restart on-wedge --termination-log t sh child.sh"));
    done.exits(0).prints("ready\n0\n").says("start-up stall").says("cause:").says("restart 1 of 5");
    assert_eq!(sandbox.read("t"), "");
}

#[test]
fn a_child_that_always_wedges_ends_with_its_verdicts_code() {
    let sandbox = Sandbox::new().with_census();
    let flags = "--restart on-wedge --max-restarts 2 --report r.json";
    let done = sandbox.run(&format!("unwedge {STALL} {flags} sh -c 'echo run; exec sleep 600'"));
    done.exits(121).prints("run\nrun\nrun\n").says("giving up on sh after 2 restarts");
    assert_eq!(sandbox.json("r.json")["outcome"], "startup-stall");
}

#[test]
fn only_on_failure_restarts_a_child_that_fails_by_itself() {
    let fail = |flags: &str| run(&format!("unwedge --max-restarts 1 {flags} sh -c 'echo run; exit 3'"));
    fail("--restart on-failure").exits(3).prints("run\nrun\n").says("exited with code 3; restart 1 of 1");
    fail("--restart on-wedge").exits(3).prints("run\n");
    fail("--restart on-failure -e 3").exits(0).prints("run\n");
    fail("--restart on-failure --observe").exits(3).prints("run\n").says("would restart");
}

#[test]
fn preflight_runs_again_and_a_rejection_is_final() {
    let policy = "[[file]]\npath = 'app.json'\nexpect.port = { type = 'port' }";
    let sandbox =
        Sandbox::new().file("p.toml", policy).file("app.json", r#"{"port": 1}"#).prepare("chmod 666 app.json");
    let done = sandbox.run("unwedge --policy p.toml --restart on-failure sh -c 'echo run; echo { >app.json; exit 1'");
    done.exits(78).prints("run\n");
}

#[test]
fn a_stop_from_outside_ends_it_at_any_stage() {
    let sandbox = Sandbox::new();
    let stuck = r#"unwedge --restart on-failure --stop-timeout 200ms sh -c 'trap "" TERM; echo run; exec sleep 600'"#;
    sandbox.start(stuck).wait_for("run").signal("TERM").finish().exits(122).prints("run\n");
    let failing = sandbox.start("unwedge --restart on-failure --max-restarts 9 false").wait_for("restart 5 of 9");
    failing.signal("TERM").finish().exits(1).never_says("restart 6");
}

#[test]
fn the_incidents_value_is_repaired_and_the_operator_runs() {
    let sandbox = strimzi(&[]).env("STRIMZI_KUBERNETES_VERSION", "1.33.0");
    let sandbox = sandbox.copy("tests/specimens/Operator.java").prepare("javac Operator.java");
    let running = sandbox.start("unwedge --profile strimzi@0.46 --repair java Operator").wait_for("verticle started");
    let done = running.signal("TERM").finish().exits(143);
    done.says(r#"repaired STRIMZI_KUBERNETES_VERSION: "1.33.0" is now "major=1, minor=33""#);
}

#[test]
fn only_a_fix_with_one_reading_is_applied_and_no_secret_is_shown() {
    let repair =
        |flags: &str, value: &str| Sandbox::new().env("X", value).run(&format!("unwedge --repair {flags} printenv X"));
    repair("--require X:token", "made-up\n")
        .exits(0)
        .prints("made-up\n")
        .says("repaired X: removed a trailing newline");
    repair("--require X:int", "1e+06").exits(0).prints("1000000\n").never_says("1e+06");
    repair("--require X:port --exec", "\"80\"").exits(0).prints("80\n");
    repair("--require X:int --observe", "7\n").exits(0).prints("7\n\n").says("would repair X");
    repair("--require X:int --allow env-type:X", "7\n").exits(0).prints("7\n\n").quietly();
    repair("--require X", "text\n").exits(0).prints("text\n\n").quietly();
    for (kind, value) in [("duration", "15"), ("int", "1.000"), ("port", "70000\n"), ("bool", "maybe")] {
        repair(&format!("--require X:{kind}"), value).exits(78).never_says("repaired");
    }
}
