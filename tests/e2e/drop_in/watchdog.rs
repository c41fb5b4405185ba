//! What the originals do not have: the watchdog, and our variables.

use super::with_us;

#[test]
fn a_stuck_jvm_is_killed_under_either_name_as_pid_1_or_not() {
    for sandbox in [with_us(), with_us().with_census()] {
        let sandbox = sandbox.copy("tests/specimens/Operator.java").prepare("javac Operator.java");
        let sandbox = sandbox.env("STRIMZI_KUBERNETES_VERSION", "1.33.0").env("UNWEDGE_STOP_TIMEOUT", "1s");
        for init in ["tini", "dumb-init"] {
            sandbox.run(&format!("{init} sh -c 'java Operator; echo over'")).exits(122).says("began to exit");
        }
    }
}

#[test]
fn our_variables_are_read_and_keep_their_exit_codes() {
    let sandbox = with_us();
    for init in ["tini", "dumb-init"] {
        sandbox.run(&format!("env UNWEDGE_REQUIRE=ABSENT {init} echo ran")).exits(78).prints("");
        sandbox.run(&format!("env UNWEDGE_STOP_TIMEOUT=soon {init} true")).exits(125);
        sandbox.run(&format!("env UNWEDGE_DISABLE=1 {init} sh -c 'echo $$'")).prints("1\n");
        sandbox.run(&format!("env UNWEDGE_REPORT={init}.json {init} sh -c 'exit 3'")).exits(3);
        assert_eq!(sandbox.json(&format!("{init}.json"))["exit_code"], 3);
    }
    sandbox.run("env UNWEDGE_REPORT=r.json dumb-init ./absent").exits(2).says("exit code 2");
    assert_eq!(sandbox.json("r.json")["exit_code"], 2);
}

#[test]
fn a_rewritten_stop_signal_starts_the_deadline() {
    for (rewrite, signal, told) in [("15:3", "TERM", "was sent SIGQUIT"), ("3:15", "QUIT", "was sent SIGTERM")] {
        let sandbox = with_us().with_census().env("UNWEDGE_STOP_TIMEOUT", "200ms");
        let line = format!(r#"dumb-init -r {rewrite} sh -c 'trap "" TERM QUIT; echo ready; sleep 600'"#);
        sandbox.start(&line).wait_for("ready").signal_to("dumb-init", signal).finish().exits(122).says(told);
    }
}

#[test]
fn a_dropped_stop_signal_starts_no_deadline() {
    let sandbox = with_us().env("UNWEDGE_STOP_TIMEOUT", "0s");
    sandbox.run("dumb-init -r 15:0 sh -c 'kill $PPID; sleep 1; echo done'").exits(0).prints("done\n").quietly();
}

#[test]
fn waiting_for_all_or_restarting_adopts_orphans_outside_pid_1() {
    for init in ["tini", "dumb-init"] {
        let sandbox = with_us().with_census();
        let line = format!("env UNWEDGE_WAIT_ALL=1 {init} sh -c '(sleep 0.3; echo daemon) &'");
        sandbox.run(&line).exits(0).prints("daemon\n").quietly();
        let line =
            format!("env UNWEDGE_RESTART=on-failure UNWEDGE_MAX_RESTARTS=1 {init} sh -c 'setsid sleep 600 & exit 3'");
        sandbox.run(&line).exits(3).says("restart 1 of 1");
    }
}
