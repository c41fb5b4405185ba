//! Hangs that the kernel alone can explain.

use crate::harness::{Sandbox, run};

/// `UNWEDGE_TEST_RUNTIMES` lists directories with another `go`, `node`, `java` or `python3` to try.
pub fn sandbox() -> Sandbox {
    std::env::var("UNWEDGE_TEST_RUNTIMES").iter().fold(Sandbox::new(), |sandbox, path| sandbox.first_on_path(path))
}

/// The cause that a start-up stall of this Python or shell program gets.
fn cause(interpreter: &str, program: &str) -> String {
    let sandbox = Sandbox::new().file("program", program);
    let flags = "--fatal-log '^set$' --fatal-timeout 500ms --kill-after 100ms --report r.json";
    sandbox.run(&format!("unwedge {flags} -- {interpreter} program")).exits(123);
    sandbox.json("r.json")["cause"].as_str().unwrap().to_owned()
}

#[track_caller]
fn names(cause: String, words: &[&str]) {
    assert!(words.iter().all(|word| cause.contains(word)), "{cause}");
}

#[test]
fn a_parent_that_waits_for_a_child_whose_pipe_it_does_not_read_is_a_deadlock() {
    let program = "import subprocess as s\np = s.Popen(['yes'], stdout=s.PIPE)\nprint('set', flush=True)\np.wait()";
    names(cause("python3", program), &["deadlock", "its child yes", "stdout", "full"]);
}

#[test]
fn a_lock_that_was_handed_on_is_traced_to_whoever_has_it_now() {
    let program = "(flock 9; exec sleep 600) 9>job.lock & until ! flock -n job.lock true; do :; done; echo set; flock job.lock true";
    names(cause("sh", program), &["flock", "job.lock", "held by sleep"]);
}

#[test]
fn the_other_end_of_a_socket_is_named_with_its_state() {
    let server = |family: &str, address: &str, accept: &str| {
        format!(
            "import os, socket as s\nl = s.socket(s.{family}); l.bind({address}); l.listen()\n\
             if not os.fork():\n  c = {accept}; [os.set_inheritable(x.fileno(), True) for x in (c, l)]; os.execvp('sleep', ['sleep', '600'])\n\
             c = s.socket(s.{family}); c.connect(l.getsockname()); l.close(); print('set', flush=True); c.recv(1)"
        )
    };
    names(cause("python3", &server("AF_INET", "('127.0.0.1', 0)", "l")), &["127.0.0.1", "not been accepted by sleep"]);
    names(cause("python3", &server("AF_UNIX", "'db.sock'", "l.accept()[0]")), &["Unix connection to db.sock"]);
}

#[test]
fn a_stopped_child_and_a_spinning_one_are_told_apart() {
    names(cause("sh", "echo set; sh -c 'kill -STOP $$'; echo"), &["stopped"]);
    names(cause("sh", "echo set; sleep 600 & while :; do :; done"), &["spinning on the CPU"]);
}

#[test]
fn a_sigterm_that_is_ignored_or_blocked_is_noticed() {
    for (setup, words) in
        [("signal(15, s.SIG_IGN)", "ignores SIGTERM"), ("pthread_sigmask(s.SIG_BLOCK, [15])", "has SIGTERM blocked")]
    {
        let sandbox = Sandbox::new()
            .file("p.py", format!("import signal as s, time\ns.{setup}\nprint('ready', flush=True)\ntime.sleep(600)"));
        sandbox
            .start("unwedge --stop-timeout 200ms python3 p.py")
            .wait_for("ready")
            .signal("TERM")
            .finish()
            .exits(122)
            .says(words);
    }
}

#[test]
fn a_process_that_may_not_be_traced_gives_a_smaller_report_that_says_so() {
    let program = "import ctypes, time\nctypes.CDLL(None).prctl(4, 0)\nprint('set', flush=True)\ntime.sleep(600)";
    names(cause("python3", program), &["python3", "not seen: we may not trace it"]);
}

#[test]
fn a_sigkill_is_put_down_to_memory_only_where_the_cgroup_counts_one() {
    let killed = |count: u8| {
        let cgroup =
            format!("mount -t tmpfs none /sys/fs/cgroup && echo 'oom_kill {count}' >/sys/fs/cgroup/memory.events");
        Sandbox::new().mounting(&cgroup).run("unwedge sh -c 'kill -KILL $$'").exits(137)
    };
    killed(1).says("1 OOM kill");
    killed(0).quietly();
}

#[test]
fn a_verdict_at_a_terminal_draws_the_tree_after_the_cause() {
    let done = run(r#"script -qec "unwedge --startup-timeout 500ms --ready-log x sh -c 'sleep 600; echo'" /dev/null"#);
    let at = |text| done.stdout.find(text).unwrap_or_else(|| panic!("{}", done.stdout));
    assert!(at("cause: ") < at("wait chain:") && at("wait chain:") < at("└─ sleep (pid"));
    run("unwedge explain 4000").exits(125).says("there is no process 4000");
}

#[test]
fn explain_takes_a_name_and_its_report_says_when_and_where_it_was_written() {
    let script = "POD_NAME=web-0 POD_NAMESPACE=shop tail -f /dev/null & until grep -q tail /proc/$!/comm; do :; done
        unwedge explain tail --format json >report.json; unwedge explain --name tail | grep -q tail";
    let sandbox = Sandbox::new().file("script", script);
    sandbox.run("sh script").exits(0);
    let report = sandbox.json("report.json");
    assert_eq!(
        [&report["namespace"], &report["pod"], &report["version"]],
        ["shop", "web-0", env!("CARGO_PKG_VERSION")]
    );
    assert!(humantime::parse_rfc3339(report["time"].as_str().unwrap()).unwrap().elapsed().unwrap().as_secs() < 600);
    run("unwedge explain absent").exits(125).says("no process is called");
}
