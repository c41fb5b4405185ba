//! Relayed output is exact, and a stalled reader holds up no deadline.

use std::process::Stdio;

use crate::harness::{Sandbox, run};

#[test]
fn output_is_relayed_only_when_a_setting_reads_it() {
    run("unwedge sh -c 'test -f /proc/$$/fd/1'").exits(0);
    run("unwedge --capture sh -c 'test -p /proc/$$/fd/1'").exits(0);
}

#[test]
fn every_byte_arrives_on_its_own_stream() {
    let sandbox = Sandbox::new().prepare("head -c 5000000 /dev/urandom >a; head -c 3000000 /dev/zero >b");
    sandbox.run("unwedge --fatal-log '^never logged$' sh -c 'cat a & cat b >&2; wait'").exits(0);
    sandbox.prepare("cmp a stdout && cmp b stderr");
}

#[test]
fn lines_bound_for_one_place_keep_their_order() {
    let done = run("unwedge --capture sh -c 'for i in $(seq 200); do echo $i; echo $i >&2; done' 2>&1");
    done.prints(&(1..=200).map(|number| format!("{number}\n{number}\n")).collect::<String>());
}

#[test]
fn a_slow_reader_loses_nothing_and_one_that_leaves_gives_sigpipe() {
    run("sh -c 'unwedge --capture head -c 200000 /dev/zero | { sleep 3; wc -c; }'").prints("200000\n");
    run("sh -c '{ unwedge --capture yes; echo $? >&2; } | head -1'").prints("y\n").says("141");
}

#[test]
fn a_full_pipe_that_nobody_reads_holds_up_no_deadline() {
    let deadlines = [
        ("--startup-timeout 1s --ready-log ready", 121),
        ("--startup-timeout 1s --ready file:///absent", 121),
        ("--stop-timeout 1s --stopping-log served", 122),
        ("--fatal-timeout 1s --fatal-log served", 123),
    ];
    for (flags, code) in deadlines {
        let (sandbox, (_unread, pipe)) = (Sandbox::new().with_census(), std::io::pipe().unwrap());
        let mut command = sandbox.command(&format!("unwedge {flags} --termination-log t yes request served"));
        sandbox.spawn(command.stdin(Stdio::null()).stdout(pipe.try_clone().unwrap()).stderr(pipe)).finish().exits(code);
        assert!(sandbox.read("t").contains("cause:"), "{flags}");
    }
}

#[test]
fn where_the_order_of_two_streams_is_unknown_the_child_is_spared() {
    // While unwedge is stopped, both lines come to wait for it at once.
    let at_once =
        |first: &str, second: &str| format!("sh -c 'kill -STOP $PPID; {first}; {second}; kill -CONT $PPID; sleep 1'");
    let markers = [
        "--fatal-log harsh --recovered-log mild --fatal-timeout 200ms",
        "--stopping-log harsh --ready-log mild --stop-timeout 200ms",
    ];
    for flags in markers {
        for child in [at_once("echo harsh >&2", "echo mild"), at_once("echo harsh", "echo mild >&2")] {
            Sandbox::new().with_census().run(&format!("unwedge {flags} {child}")).exits(0);
        }
        run(&format!("unwedge {flags} sh -c 'echo mild; sleep 1; echo harsh >&2; sleep 600'")).says("exit code 12");
    }
}

#[test]
fn a_marker_matches_a_line_that_is_not_utf_8() {
    let flags = "--startup-timeout 3s --ready-log 'Server .* started'";
    run(&format!(r#"unwedge {flags} sh -c 'printf "Server caf\351 started\n"; sleep 4'"#)).exits(0);
}

#[test]
fn as_pid_1_what_is_written_to_its_own_descriptors_meets_the_markers() {
    run("unwedge --startup-timeout 3s --ready-log ready sh -c 'echo ready >/proc/1/fd/1; sleep 4'")
        .exits(0)
        .prints("ready\n");
    run("unwedge --fatal-log FATAL sh -c 'echo FATAL >/proc/1/fd/2'").exits(123);
}
