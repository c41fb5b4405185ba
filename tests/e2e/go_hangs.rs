//! A Go program's goroutines are read from its memory. Failing that, it is asked for them just before SIGKILL.

use crate::hangs::sandbox;
use crate::harness::{Sandbox, eventually};
use crate::python_hangs::{names, stalled};
use crate::specimens::Specimen;

const STALL: &str = "--startup-timeout 2s --ready file:///never --kill-after 200ms --report r.json";

fn built(specimen: &str) -> Sandbox {
    let build = format!("go build -trimpath -ldflags='-s -w' -o app {}.go", specimen.trim_start_matches("more/"));
    sandbox().copy(&format!("tests/specimens/{specimen}.go")).prepare(&build)
}

/// Only such a program is asked for a dump, as the last step before SIGKILL.
fn unreadable_and_deaf_to_sigterm() -> Sandbox {
    let deaf = "package main\nimport (\"os/signal\"; \"syscall\")\nfunc init() { signal.Ignore(syscall.SIGTERM) }";
    let build = r"go build -o app *.go && LC_ALL=C sed -i 's/go1\.[0-9][0-9]/go1.99/g' app";
    sandbox().copy("tests/specimens/channel_start.go").file("deaf.go", deaf).prepare(build)
}

#[test]
fn a_stripped_program_names_its_blocked_function() {
    let report = stalled(&built("channel_start"), "./app");
    names(&report, &["chan receive at main.waitForConfig(channel_start.go:21)"]);
    assert!(report["processes"][0]["runtime"]["version"].as_str().unwrap().starts_with("1."));
}

#[test]
fn a_stuck_shutdown_names_the_worker() {
    let sandbox = built("waitgroup_stuck");
    let running = sandbox.start("unwedge --capture --stop-timeout 1s --report r.json -- ./app");
    running.wait_for("ready").signal("TERM").finish().exits(122);
    names(&sandbox.json("r.json"), &["main.shutdown", "WaitGroup", "main.worker"]);
}

#[test]
fn a_program_that_catches_the_usual_signals_still_dumps() {
    let report = stalled(&built("more/mutex_server"), "./app");
    names(&report, &["500 goroutines wait in sync.(*Mutex).Lock", "chan send at main.(*cache).refresh"]);
}

#[test]
fn without_capture_the_dump_is_in_the_log() {
    let sandbox = unreadable_and_deaf_to_sigterm();
    sandbox.run(&format!("unwedge {STALL} -- ./app")).exits(121).says("main.waitForConfig");
    names(&sandbox.json("r.json"), &["every goroutine of app", "in its log"]);
}

#[test]
fn no_signal_is_sent_where_tracebacks_are_off() {
    let sandbox = unreadable_and_deaf_to_sigterm().env("GOTRACEBACK", "none");
    sandbox.run(&format!("unwedge {STALL} -- ./app")).exits(121).never_says("SIGABRT").says("every goroutine of app");
}

#[test]
fn an_observed_program_is_sent_nothing_and_its_goroutines_are_read_however_it_was_built() {
    for flags in ["", "-ldflags='-s -w'", "-buildmode=pie -ldflags=-s", "-gcflags='-N -l'"] {
        let build = format!("go build {flags} -o app channel_start.go");
        let sandbox = sandbox().copy("tests/specimens/channel_start.go").prepare(&build);
        let running = sandbox.start(&format!("unwedge --observe --capture {STALL} -- ./app"));
        let report = eventually("the report", || serde_json::from_str(&sandbox.read("r.json")).ok());
        names(&report, &["chan receive at main.waitForConfig(channel_start.go:21)"]);
        running.signal("TERM").finish().exits(143).never_says("SIGABRT");
    }
}

/// The cause that a program gets a moment after its line "ready".
pub fn cause_once_ready(sandbox: &Sandbox, command: &str) -> String {
    let flags = "--fatal-log '^ready$' --fatal-timeout 1s --kill-after 100ms --report r.json";
    sandbox.run(&format!("unwedge {flags} -- {command}")).exits(123);
    sandbox.json("r.json")["cause"].as_str().unwrap().to_owned()
}

fn with_noise(path: &str) -> Sandbox {
    let sandbox = sandbox().copy(&format!("tests/specimens/{path}")).copy("tests/specimens/reported/noise.go");
    sandbox.prepare("go build -ldflags=-s -o app *.go")
}

/// The words come in this order, and none of the idle goroutines is named.
#[track_caller]
fn names_only(cause: &str, words: &[&str]) {
    let places: Option<Vec<usize>> = words.iter().map(|word| cause.find(word)).collect();
    assert!(places.is_some_and(|places| places.is_sorted()), "not {words:?} in: {cause}");
    assert!(["noise.go", "bystander", "released", "pop("].iter().all(|word| !cause.contains(word)), "{cause}");
}

#[test]
fn the_goroutine_that_also_refers_to_a_lock_a_wait_group_or_a_channel_is_named() {
    let sandbox = with_noise("signs/go_locks.go");
    for (mode, waiter, noun, other) in [
        ("deferred", "waitLock", "mutex", "holdDeferred"),
        ("read", "waitWrite", "mutex", "holdRead"),
        ("global-deferred", "waitGlobal", "mutex", "holdGlobalDeferred"),
        ("group", "waitGroup", "WaitGroup,", "main.member"),
        ("channel", "waitChannel", "channel", "main.sender"),
    ] {
        let cause = cause_once_ready(&sandbox, &format!("./app {mode}"));
        names_only(&cause, &[waiter, &format!("which also refers to that {noun}"), other]);
    }
    let cause = cause_once_ready(&sandbox, "./app forgotten");
    assert!(cause.contains("waitLock") && !cause.contains("refers"), "{cause}");
}

#[test]
fn the_culprit_is_told_from_idle_goroutines_and_none_is_named_where_all_are_idle() {
    let sandbox = with_noise("more/culprits.go");
    let cause = |mode| cause_once_ready(&sandbox, &format!("./app {mode}"));
    names_only(&cause("worker"), &["chan receive at main.handle(", "under main.worker"]);
    names_only(&cause("retry"), &["the main goroutine waits in time.Sleep at main.registerAgent("]);
    names_only(&cause("crowd"), &["main.(*ledger).balance", "also refers to that mutex", "main.(*ledger).settle"]);
    names_only(&cause("idle"), &["no goroutine stands out", "the main one waits for a signal"]);

    let running = sandbox.start("unwedge --stop-timeout 1s --kill-after 100ms --report r.json ./app shutdown");
    running.wait_for("ready").signal("TERM").finish().exits(122);
    let cause = sandbox.json("r.json")["cause"].to_string();
    names_only(&cause, &["http.(*Server).Shutdown", "still serves a request", "main.exportReport"]);
    assert!(!cause.contains("connection"), "{cause}");
}

#[test]
fn each_reported_hang_of_go_has_its_culprit_named_first() {
    for specimen in Specimen::reported(&[".go"]) {
        let sandbox = specimen.built(sandbox().copy("tests/specimens/reported/noise.go"));
        let cause = cause_once_ready(&sandbox, &specimen.run);
        names_only(&cause, &[]);
        let first = cause.split("; ").next().unwrap();
        assert!(specimen.must_name.split('|').all(|word| first.contains(word)), "{}: {cause}", specimen.file);
    }
}
