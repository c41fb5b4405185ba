//! A stop is whatever the image says it is, and no signal or output is lost on the way.

use crate::endpoint::health_in;
use crate::harness::{Sandbox, eventually, run};
use crate::liveness::free_port;

/// The stop signals of the official images of nginx, httpd, haproxy and PostgreSQL.
const IMAGE_SIGNALS: [&str; 4] = ["QUIT", "WINCH", "USR1", "INT"];

fn draining_server() -> Sandbox {
    Sandbox::new().copy("tests/specimens/harm/drain.py")
}

#[test]
fn the_images_stop_signal_ends_probing_readiness_and_restarts() {
    for signal in IMAGE_SIGNALS {
        let (sandbox, port, endpoint) = (draining_server(), free_port(), free_port());
        let probes =
            format!("--ready-log ready --live tcp://127.0.0.1:{port} --probe-interval 200ms --probe-timeout 20s");
        let flags = format!("--stop-signal {signal} {probes} --restart on-failure --listen :{endpoint}");
        let running = sandbox.start(&format!("unwedge {flags} -- python3 drain.py SIG{signal} {port} 3"));
        let running = running.wait_for("ready").signal(signal);
        assert_eq!(health_in(endpoint, "stopping"), (200, 503), "{signal}");
        running.finish().exits(0).prints("ready\ndrained\n").quietly();
    }
}

#[test]
fn the_images_stop_signal_starts_the_stop_timeout_and_ends_a_wait_for_a_dependency() {
    let sandbox = draining_server();
    let line = format!("unwedge --stop-signal SIGQUIT --stop-timeout 1s python3 drain.py SIGQUIT {} 600", free_port());
    sandbox.start(&line).wait_for("ready").signal("QUIT").finish().exits(122).says("was sent SIGQUIT 1s ago");

    let waiting = sandbox.start("unwedge --stop-signal WINCH --wait-for file:///never echo ran").wait_for("waiting");
    let waiting = waiting.signal("HUP").wait_for("SIGHUP reached nobody");
    waiting.signal("WINCH").finish().exits(128 + 28).prints("");
}

#[test]
fn the_images_stop_signal_reaches_a_server_behind_a_shell_and_its_helper_gets_sigterm() {
    for (shell, signal) in [("sh", "QUIT"), ("bash", "QUIT"), ("sh", "WINCH"), ("sh", "USR1"), ("sh", "INT")] {
        let sandbox = draining_server().with_census();
        let script = format!("sleep 600 & python3 drain.py SIG{signal} {} 1; true", free_port());
        let running = sandbox.start(&format!("unwedge --stop-signal {signal} -- {shell} -c '{script}'"));
        running.wait_for("ready").signal(signal).finish().prints("ready\ndrained\n").never_says("unwedge:");
    }
}

#[test]
fn a_verdict_begins_with_the_images_stop_signal_for_a_child_and_for_a_sidecars_target() {
    let failing = "--stop-signal USR1 --live exec:false --probe-interval 100ms --kill-after 60s";
    let server = format!("python3 drain.py SIGUSR1 {} 1", free_port());
    draining_server()
        .run(&format!("unwedge {failing} --ready-log ready -- {server}"))
        .exits(124)
        .prints("ready\ndrained\n");
    let pod =
        format!("{server} >out & until [ -s out ]; do sleep 0.02; done; unwedge watch --pid $! {failing}; cat out");
    draining_server().file("pod.sh", pod).run("sh pod.sh").prints("ready\ndrained\n");
}

#[test]
fn the_cause_is_written_ahead_of_the_end_of_the_grace_period_and_nothing_is_killed() {
    let sandbox = draining_server().file("t", "").prepare("chmod 666 t");
    let line = format!("unwedge --grace-period 4s --termination-log t python3 drain.py SIGTERM {} 7", free_port());
    let running = sandbox.start(&line).wait_for("ready").signal("TERM");
    eventually("the cause", || sandbox.read("t").contains("was sent SIGTERM 2s ago").then_some(()));
    running.finish().exits(0).prints("ready\ndrained\n");
    assert_eq!(sandbox.read("t"), "");
}

#[test]
fn what_reads_the_programs_output_ends_at_the_end_of_that_output() {
    let shipper = "import sys\nsys.stdout.write(sys.stdin.read())";
    for reader in ["tee", "python3 shipper.py", "cat | while read line; do echo $line; done"] {
        let sandbox = draining_server().file("shipper.py", shipper).with_census();
        let port = free_port();
        let running = sandbox.start(&format!("unwedge -- sh -c 'python3 drain.py SIGTERM {port} 1 | {reader}'"));
        eventually("the server", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        running.signal("TERM").finish().exits(143).prints("ready\ndrained\n").quietly();
    }
    let done = Sandbox::new().with_census().run("unwedge -- bash -c 'exec > >(sleep 0; tee); seq 30000'").exits(0);
    assert_eq!(done.stdout.lines().count(), 30_000);
}

#[test]
fn a_reader_whose_input_will_never_end_does_not_hold_a_stop_up() {
    let server = "import signal, sys\nsys.stdin.read()\nprint('ready', flush=True)\nsignal.pause()";
    let sandbox = Sandbox::new().file("server.py", server).prepare("mkfifo -m 666 fifo");
    let line = "unwedge -- sh -c 'echo settings | python3 server.py; true'";
    sandbox.start(line).wait_for("ready").signal("TERM").finish().exits(143).quietly();

    let _outside_writer = std::fs::File::options().read(true).write(true).open(sandbox.path("fifo")).unwrap();
    let running = sandbox.start("unwedge -- sh -c 'cat <fifo; true'");
    running.pid_of("cat");
    running.signal("TERM").finish().exits(143).quietly();
}

#[test]
fn each_further_stop_signal_reaches_the_worker_of_a_shell_that_has_died() {
    let sandbox = Sandbox::new().copy("tests/specimens/harm/second_signal.sh");
    let running = sandbox.start("unwedge -v -- sh second_signal.sh").wait_for("ready").signal("TERM");
    let running = running.wait_for("ChildExited");
    let status = format!("/proc/{}/status", running.pid_of("python3"));
    // Two signals that wait at once are one to the kernel, so the worker gets time to take the first.
    std::thread::sleep(std::time::Duration::from_millis(500));
    eventually("the first signal", || {
        std::fs::read_to_string(&status).unwrap().contains("ShdPnd:\t0000000000000000").then_some(())
    });
    running.signal("TERM").finish().exits(143);
}

#[test]
fn a_signal_between_two_runs_is_not_dropped_in_silence() {
    let sandbox = Sandbox::new();
    let running = sandbox.start("unwedge --restart on-failure --max-restarts 9 false").wait_for("restart 4 of 9");
    running.signal("HUP").wait_for("SIGHUP reached nobody").signal("TERM").finish().exits(1);
}

#[test]
fn lost_output_is_said_and_never_ends_in_0() {
    run("unwedge --capture -- seq 1000 >/dev/full").exits(74).says("no space left on device");
    run("unwedge --capture -- sh -c 'seq 1000; exit 3' >/dev/full").exits(3).says("output was lost");
}

#[test]
fn with_no_stop_a_slow_reader_is_waited_for_whatever_the_stop_timeout_is() {
    let line = "unwedge --stop-timeout 200ms --kill-after 200ms --capture -- seq 40000 | (sleep 3; wc -l)";
    run(&format!("sh -c '{line}'")).prints("40000\n").quietly();
}

mod as_root {
    use super::*;

    const AS_ANOTHER_USER: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

    #[test]
    #[ignore = "needs root"]
    fn a_child_that_has_changed_its_user_gets_its_signals_without_cap_kill() {
        for flags in ["", "-g"] {
            let sandbox = draining_server().as_root_with("+setuid,+setgid");
            let line = format!("unwedge {flags} -- {AS_ANOTHER_USER} python3 drain.py SIGTERM {} 0", free_port());
            sandbox.start(&line).wait_for("ready").signal("TERM").finish().exits(0).prints("ready\ndrained\n");
        }
        let stuck = format!("unwedge --fatal-log up --fatal-timeout 0s --kill-after 100ms -- {AS_ANOTHER_USER}");
        let sandbox = Sandbox::new().as_root_with("+setuid,+setgid").with_census();
        sandbox.run(&format!(r#"{stuck} sh -c 'trap "" TERM; echo up; exec sleep 600'"#)).exits(123);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_signal_that_the_kernel_refuses_is_logged_with_the_remedy() {
        let sandbox = draining_server().prepare("cp /usr/bin/setpriv become && chmod u+s become");
        let child = format!("./become --reuid=1 --regid=1 --clear-groups python3 drain.py SIGTERM {} 0", free_port());
        let running = sandbox.start(&format!("unwedge -v -- {child}")).wait_for("ready").signal("TERM");
        let running = running.wait_for("EPERM").wait_for("CAP_KILL");
        running.signal_to("python3", "TERM").finish().exits(0).never_says("forwarded");
    }
}
