//! Why a JVM is stuck, from a thread dump that needs no jcmd.

use crate::harness::Sandbox;
use crate::jvm::with_jdk;

const READ_ONLY: &str = "mount -o remount,ro /tmp";
const STALL: &str = "--fatal-log '^(ready|crowded)$' --fatal-timeout 1s --stop-timeout 1s --kill-after 100ms";
const STRIMZI: [&str; 4] =
    ["\"leader-elector\" called System.exit", "a LeaderElector monitor", "hook \"shutdown-hook\"", "release"];
const SHAPES: [(&str, &[&str]); 8] = [
    ("locks", &["deadlock", "auditor", "a ReentrantLock", "a ReentrantReadWriteLock"]),
    ("relock", &["deadlock", "producer", "a Queue monitor", "a Ledger monitor"]),
    ("join", &["deadlock", "loader", "a Ledger monitor"]),
    ("classes", &["deadlock", "codec-loader", "class Shapes$Codec", "class Shapes$Schema"]),
    ("hook-exits", &["deadlock", "hook \"cleanup-hook\", which called System.exit"]),
    ("hook-joins", &["deadlock", "hook \"await-main\", which waits for \"main\""]),
    ("hook-stuck", &["hook \"drain-hook\"", "CountDownLatch.await"]),
    ("returned", &["\"main\" has ended", "metrics-timer", "pool-1-thread-1"]),
];

fn compiled(path: &str, sandbox: Sandbox) -> Sandbox {
    sandbox
        .copy(&format!("tests/specimens/{path}.java"))
        .prepare("javac *.java")
        .env("STRIMZI_KUBERNETES_VERSION", "1.33.0")
}

#[track_caller]
fn assert_cause(sandbox: &Sandbox, words: &[&str]) {
    let report = sandbox.json("r.json");
    let cause = report["cause"].as_str().unwrap();
    assert!(words.iter().all(|word| cause.contains(word)), "{words:?} are not all in: {cause}");
}

fn names_each_shape(sandbox: Sandbox) {
    let sandbox = compiled("more/Shapes", sandbox);
    for (shape, words) in SHAPES {
        sandbox.run(&format!("unwedge {STALL} --report r.json java Shapes {shape}")).never_says("Full thread dump");
        assert_cause(&sandbox, words);
    }
}

#[test]
fn each_shape_is_named() {
    names_each_shape(Sandbox::new());
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn each_shape_is_named_on_jdk_8_to_25() {
    std::thread::scope(|scope| [8, 11, 21, 25].map(|jdk| _ = scope.spawn(move || names_each_shape(with_jdk(jdk)))));
}

#[test]
fn the_operator_is_explained_whichever_way_the_dump_comes() {
    for (mount, options) in [("true", ""), ("true", "-Xrs"), (READ_ONLY, ""), ("true", "-XX:+DisableAttachMechanism")] {
        let sandbox = compiled("Operator", Sandbox::new().mounting(mount));
        sandbox.run(&format!("unwedge --capture --stop-timeout 1s --report r.json java {options} Operator")).exits(122);
        assert_cause(&sandbox, &STRIMZI);
    }
}

#[test]
fn with_no_way_to_hear_it_the_dump_goes_to_the_log() {
    let sandbox = compiled("Operator", Sandbox::new().mounting(READ_ONLY));
    let done = sandbox.run("unwedge --stop-timeout 1s --report r.json java Operator").exits(122);
    assert!(done.stdout.contains("Full thread dump") && done.stdout.contains("JNI global"), "{done:#?}");
    assert_cause(&sandbox, &STRIMZI[..3]);
    assert!(sandbox.read("r.json").contains("the thread dump is in its log"));
}

#[test]
fn a_main_that_threw_is_named_without_its_message() {
    let sandbox = compiled("MainDied", Sandbox::new());
    sandbox.run(&format!("unwedge {STALL} --report r.json java MainDied")).exits(123);
    assert_cause(&sandbox, &["\"main\" threw IllegalStateException, and", "pool-1-thread-1"]);
}

#[test]
fn a_deadlock_is_found_among_two_thousand_idle_threads() {
    let sandbox = compiled("more/Shapes", Sandbox::new());
    sandbox.run("unwedge --fatal-log crowded --fatal-timeout 1s --report r.json java Shapes crowd").exits(123);
    assert_cause(&sandbox, &["deadlock", "auditor"]);
}

/// Explains a deadlocked JVM after `before`, and checks that it is left as it was.
fn explained(sandbox: Sandbox, options: &str, before: &str) -> String {
    let script = format!(
        "java {options} MonitorDeadlock >out 2>&1 & until grep -qs ready out; do sleep 0.1; done; {before}
        unwedge explain --format json $! >r.json; kill -CONT $! && ls -A . /tmp"
    );
    let sandbox = compiled("MonitorDeadlock", sandbox).file("script", script);
    sandbox.run("sh script").exits(0).never_says(".attach_pid");
    assert_eq!(sandbox.read("out"), "ready\n");
    sandbox.read("r.json")
}

#[test]
fn a_stranger_is_attached_to_and_prints_nothing() {
    assert!(explained(Sandbox::new(), "", "").contains("MonitorDeadlock.warmCache"));
}

#[test]
fn a_stranger_that_cannot_be_attached_to_gets_no_signal() {
    let cases = [
        (READ_ONLY, "", "", "/tmp is read-only"),
        ("true", "-XX:+DisableAttachMechanism", "", "attach is disabled"),
        ("true", "-Xrs", "rm /tmp/.java_pid$!", "does not handle SIGQUIT"),
        ("true", "", "touch /tmp/.java_pid$!", "not its own"),
        ("true", "", "kill -STOP $!", "the JVM is stopped"),
    ];
    for (mount, options, before, why) in cases {
        let report = explained(Sandbox::new().mounting(mount), options, before);
        assert!(report.contains(why), "no {why:?} in {report}");
    }
}

#[test]
fn a_healthy_server_whose_main_returned_is_not_called_stuck() {
    let script = "STANDBY=1 java Operator >out & until grep -qs ready out; do sleep 0.1; done; unwedge explain $!";
    let sandbox = compiled("Operator", Sandbox::new()).file("script", script);
    let done = sandbox.run("sh script").exits(0).never_says("deadlock").never_says("keeps the JVM alive");
    assert!(done.stdout.contains("is idle") && done.stdout.contains("leader-elector"), "{done:#?}");
}
