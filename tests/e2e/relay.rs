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
