//! A look at a healthy program claims no deadlock, disturbs nothing, and gives no secret away.

use crate::hangs::sandbox;
use crate::harness::{Sandbox, eventually};

const SECRET: &str = "hunter2-swordfish";

fn built(file: &str, build: &str) -> Sandbox {
    sandbox().copy(&format!("tests/specimens/healthy/{file}")).prepare(build).env("TOKEN", SECRET)
}

#[track_caller]
fn assert_benign(text: &str, words: &str) {
    assert!(text.contains(words) && !text.contains(SECRET), "{text}");
    assert!(!["deadlock", "held by itself", "has exited"].iter().any(|claim| text.contains(claim)), "{text}");
}

fn is_left_in_peace(sandbox: Sandbox, command: &str, looks: usize, words: &str) {
    let script = format!(
        "{command} {SECRET} >out 2>&1 & until grep -qs ready out; do sleep 0.1; done
        for look in $(seq {looks}); do unwedge explain $! && unwedge explain --format json $! || exit; done
        kill -0 $! && ls -A . /tmp"
    );
    let sandbox = sandbox.file("script", script);
    let text = sandbox.run("sh script").exits(0).never_says(".attach_pid").stdout;
    assert_benign(&text, words);
    assert_eq!(sandbox.read("out"), "ready\n");

    let flags = "--observe --fatal-log '^ready$' --fatal-timeout 200ms --report r.json";
    let mut running = sandbox.start(&format!("unwedge {flags} -- {command} {SECRET}"));
    let report = eventually("the report", || Some(sandbox.read("r.json")).filter(|it| it.trim_end().ends_with('}')));
    assert!(running.is_running() && report.contains("would end it") && !report.contains(SECRET), "{report}");
    assert_eq!(sandbox.read("stdout"), "ready\n");
}

#[test]
fn an_idle_jvm_is_left_in_peace() {
    is_left_in_peace(built("Server.java", "javac Server.java"), "java Server", 1, "Server.consume");
}

#[test]
fn an_idle_python_is_left_in_peace() {
    is_left_in_peace(built("server.py", ""), "python3 server.py threads", 1, "serve_forever");
    is_left_in_peace(built("server.py", ""), "python3 server.py async", 1, "event loop is idle");
}

#[test]
fn an_idle_go_program_is_left_in_peace() {
    is_left_in_peace(built("server.go", "go build -ldflags=-s server.go"), "./server", 1, "main.worker");
}

#[test]
fn an_idle_node_cluster_is_left_in_peace() {
    is_left_in_peace(built("server.js", ""), "node server.js", 1, "is idle, kept alive by");
}

#[test]
fn an_idle_c_server_is_not_even_woken() {
    is_left_in_peace(built("server.c", "cc -pthread -o server server.c"), "./server idle", 1, "for a client");
}

#[test]
fn a_mutex_that_changes_hands_is_no_deadlock() {
    is_left_in_peace(built("server.c", "cc -pthread -o server server.c"), "./server busy", 10, "33 threads");
}

#[test]
fn an_idle_shell_is_left_in_peace() {
    is_left_in_peace(built("server.sh", ""), "bash server.sh", 1, "tail");
}
