//! `watch`, on processes that another parent started.

use crate::endpoint::health_in;
use crate::harness::{Done, Sandbox, run};
use crate::liveness::free_port;

const FAILING: &str = "--live exec:false --probe-interval 100ms --kill-after 200ms";

fn script(text: &str) -> Done {
    Sandbox::new().file("pod.sh", text).run("sh pod.sh")
}

#[test]
fn the_wedged_operator_is_ended_and_livez_fails_meanwhile() {
    let sandbox = Sandbox::new().env("STRIMZI_KUBERNETES_VERSION", "1.33.0").env("SILENT", "1");
    let sandbox = sandbox.copy("tests/specimens/Operator.java").prepare("javac Operator.java");
    let port = free_port();
    let pod = format!(
        "tini -s -- java Operator & unwedge watch --pid $! --stop-timeout 5s --listen :{port} --report r.json; code=$?
        wait $!; echo $?; exit $code"
    );
    let sandbox = sandbox.file("pod.sh", pod);
    let running = sandbox.start("sh pod.sh");
    assert_eq!(health_in(port, "exiting"), (503, 503));
    running.finish().exits(122).prints("137\n");
    assert!(sandbox.json("r.json")["cause"].as_str().unwrap().contains("leader-elector"));
}

#[test]
fn by_name_it_picks_up_each_new_process() {
    let pod = format!(
        "unwedge watch --name app.sh {FAILING} & for run in 1 2; do sh app.sh; echo $?; done; kill $!; wait $!"
    );
    let done = Sandbox::new().file("app.sh", "sleep 600").file("pod.sh", pod).run("sh pod.sh").prints("143\n143\n");
    assert_eq!(done.stderr.matches("unhealthy: sh (pid").count(), 2);
}

#[test]
fn a_verdict_ends_the_targets_whole_tree_and_nothing_else() {
    let pod = format!(
        r#"tail -f /dev/null & sh -c '(trap "" TERM; exec sleep 600) & wait' & until grep -qs ^sleep /proc/[0-9]*/comm; do :; done
        unwedge watch --pid $! {FAILING}; echo $?; cat /proc/[0-9]*/stat | grep -o -e '(sleep) [^Z]' -e '(tail)'"#
    );
    script(&pod).prints("124\n(tail)\n");
}

#[test]
fn on_its_own_sigterm_or_when_observing_it_leaves_the_target_alone() {
    for (flags, cue) in [("-v", "watching"), (&format!("--observe {FAILING}"), "would end it")] {
        let pod = format!(
            "sleep 600 & app=$!; unwedge watch --pid $app {flags} 2>log & until grep -qs '{cue}' log; do sleep 0.02; done
            kill $!; wait $!; echo $?; cut -d' ' -f3 /proc/$app/stat"
        );
        script(&pod).prints("0\nS\n");
    }
}

#[test]
fn a_target_that_ends_by_itself_ends_the_watch_quietly() {
    script("sleep 2 & unwedge watch --pid $!").exits(0).quietly();
}

#[test]
fn an_ambiguous_name_and_what_only_a_parent_can_do_are_errors() {
    let two = "sleep 600 & sleep 600 & until [ $(cat /proc/[0-9]*/comm | grep -c ^sleep) = 2 ]; do :; done";
    script(&format!("{two}; unwedge watch --name sleep")).exits(125).says("ambiguous");
    run("unwedge watch --pid 4000").exits(125).says("no other process 4000");
    run("unwedge watch").exits(125).says("--pid");
    run("unwedge watch --name app --wait-timeout 300ms").exits(69);
    run("unwedge watch --name app --restart on-wedge").exits(125);
    run("unwedge watch --name app --profile strimzi --startup-timeout 1m").exits(125).says("--ready PROBE");
}

#[test]
fn a_missing_permission_is_an_error() {
    let undumpable = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print(flush=True); time.sleep(600)";
    let pod = format!("python3 -c '{undumpable}' >up & until [ -s up ]; do sleep 0.02; done; unwedge watch --pid $!");
    script(&pod).exits(125).says("no permission").says("CAP_SYS_PTRACE");
}

#[test]
fn a_standby_that_cannot_be_seen_is_not_taken_for_a_stall() {
    let pod = "sleep 2 & unwedge watch --pid $! --standby-log standby --ready file:///never --startup-timeout 200ms";
    Sandbox::new().file("pod.sh", pod).run("sh pod.sh").exits(0).says("start-up timeout is dropped");
}
