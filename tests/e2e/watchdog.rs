//! Each deadline, with a child that misses it and one that only looks as if it might.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::harness::{Sandbox, run};

const STUCK_ON_TERM: &str = r#"sh -c 'trap "" TERM; echo ready; exec sleep 600'"#;

#[test]
fn output_is_not_progress_and_its_repeats_are_folded() {
    let sandbox = Sandbox::new().with_census().file("t", "the child's words\n").prepare("chmod 666 t");
    let child = "sh -c 'while :; do echo forbidden, will retry; sleep 0.05; done'";
    let flags = "--startup-timeout 1s --ready-log '^ready$' --report r.json --termination-log t";
    let done = sandbox.run(&format!("unwedge {flags} {child}")).exits(121).says("start-up stall").says(" times]");
    assert_eq!(done.stderr.matches("will retry").count(), 1);
    let (report, message) = (sandbox.json("r.json"), sandbox.read("t"));
    assert_eq!((&report["outcome"], &report["exit_code"]), (&"startup-stall".into(), &121.into()));
    assert_eq!(report["processes"][0]["threads"][0]["name"], "sh");
    assert!(message.starts_with("the child's words\nunwedge: start-up stall") && !message.contains("will retry"));
}

#[test]
fn a_verdict_stands_though_the_child_then_exits_with_0() {
    run(r#"unwedge --startup-timeout 500ms --ready-log x sh -c 'trap "exit 0" TERM; sleep 600 & wait'"#).exits(121);
}

#[test]
fn a_ready_line_meets_the_deadline_on_either_stream_and_in_colour() {
    for say in ["echo ready", "echo ready >&2", r#"printf "\033[32mready\033[0m\r\n""#] {
        run(&format!("unwedge --startup-timeout 5s --ready-log '^ready$' sh -c '{say}; sleep 6'")).exits(0);
    }
}

#[test]
fn standby_pauses_the_deadline_until_the_active_line() {
    let flags = "--startup-timeout 5s --ready-log ^ready --standby-log waiting --active-log leader";
    run(&format!("unwedge {flags} sh -c 'echo waiting; sleep 6; echo leader; echo ready; sleep 6'")).exits(0);
    run(&format!("unwedge {flags} sh -c 'echo waiting; sleep 6; echo leader; sleep 600'")).exits(121).says("| leader");
}

#[test]
fn probes_meet_the_deadline_or_say_why_not() {
    let serve = |status: &'static str| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.read(&mut [0; 1024]);
                let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
            }
        });
        address
    };
    let probe = |probe: &str| run(&format!("unwedge --startup-timeout 4s --ready {probe} sh -c 'touch up; sleep 6'"));
    let (up, down, mute) = (serve("204 No Content"), serve("503 Busy"), TcpListener::bind("127.0.0.1:0").unwrap());
    for good in [format!("tcp://{down}"), format!("http://{up}/ready"), "file://$PWD/up".to_owned()] {
        probe(&good).exits(0).quietly();
    }
    probe(&format!("http://user:hunter2@{down}/")).exits(121).says("status 503").never_says("hunter2");
    probe(&format!("http://{}/", mute.local_addr().unwrap())).exits(121);
    probe("file:///absent").exits(121).says("no such file");
}

#[test]
fn a_fatal_line_is_123_unless_the_child_fails_or_recovers() {
    let fatal = |script| {
        run(&format!("unwedge --fatal-log ^FATAL --recovered-log ^resumed --fatal-timeout 5s sh -c '{script}'"))
    };
    fatal("echo FATAL bad option; exec sleep 600").exits(123).says("| FATAL bad option");
    fatal("echo FATAL bad option; exit 0").exits(123);
    fatal("echo FATAL bad option; sleep 0.2; exit 2").exits(2).quietly();
    fatal("echo FATAL lease lost; echo resumed; sleep 6").exits(0).quietly();
    fatal("echo INFO no FATAL errors; sleep 6").exits(0).quietly();
}

#[test]
fn a_stop_that_does_not_finish_is_killed_at_the_stop_timeout() {
    let sandbox = Sandbox::new().with_census();
    let running = sandbox.start(&format!("unwedge --stop-timeout 500ms {STUCK_ON_TERM}")).wait_for("ready");
    running.signal("TERM").finish().exits(122).says("was sent SIGTERM");
    sandbox.run(&format!("unwedge --stop-timeout 500ms --stopping-log ready {STUCK_ON_TERM}")).exits(122);
}

#[test]
fn sighup_is_no_stop() {
    let sandbox = Sandbox::new();
    let line =
        r#"unwedge --stop-timeout 100ms sh -c 'trap "sleep 1; exit 0" HUP; echo ready; while :; do sleep 0.1; done'"#;
    sandbox.start(line).wait_for("ready").signal("HUP").finish().exits(0).quietly();
}

#[test]
fn a_slow_stop_is_reported_and_the_message_withdrawn_when_it_ends_well() {
    let sandbox = Sandbox::new();
    let line = r#"unwedge --termination-log t sh -c 'trap "" TERM; echo ready; until [ -e done ]; do sleep 0.1; done'"#;
    let running = sandbox.start(line).wait_for("ready").signal("TERM").wait_for("slow shutdown");
    crate::harness::eventually("the message", || sandbox.read("t").contains("slow shutdown").then_some(()));
    std::fs::write(sandbox.path("done"), "").unwrap();
    running.finish().exits(0);
    assert_eq!(sandbox.read("t"), "");
}

#[test]
fn observing_tells_and_does_not_kill() {
    let sandbox = Sandbox::new();
    let line = "unwedge --observe --startup-timeout 100ms --ready-log x sh -c 'until [ -e done ]; do sleep 0.1; done'";
    let running = sandbox.start(line).wait_for("would end it with exit code 121");
    std::fs::write(sandbox.path("done"), "").unwrap();
    running.finish().exits(0);
}

#[test]
fn json_logs_are_one_object_a_line_and_quote_no_secret() {
    let sandbox = Sandbox::new().env("API_TOKEN", "hunter2");
    let flags = "--log-format json --fatal-log FATAL --fatal-timeout 0s";
    let done = sandbox.run(&format!("unwedge {flags} sh -c 'echo FATAL $API_TOKEN; sleep 600'")).exits(123);
    let line: serde_json::Value = serde_json::from_str(&done.stderr).unwrap();
    assert_eq!((&line["outcome"], &line["last_output"]), (&"fatal-log".into(), &"FATAL ${API_TOKEN}".into()));
}

#[test]
fn verbose_events_have_fields_in_json_and_none_in_text() {
    let done = run("unwedge -v --log-format json sh -c 'exit 3'").exits(3);
    let lines: Vec<serde_json::Value> = done.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let exit = lines.iter().find(|line| line["event"] == "child-exited").unwrap();
    assert_eq!((&exit["level"], &exit["code"], &exit["phase"]), (&"INFO".into(), &3.into(), &"stopping".into()));
    run("unwedge -v sh -c 'exit 3'").says("\nunwedge: event: ChildExited(3)\n");
}

#[test]
fn a_temporary_server_before_the_real_one_is_no_stop() {
    let flags = "--ready-log ^up --stopping-log ^down --stop-timeout 1s";
    run(&format!(r#"unwedge {flags} sh -c 'printf "up\\ndown\\nup\\n"; sleep 2; exit 7'"#)).exits(7);
    run(&format!("unwedge {flags} sh -c 'echo up; echo down; exec sleep 600'")).exits(122);
}
