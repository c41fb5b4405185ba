//! What any init owes its child.

use crate::harness::{Sandbox, run};

#[test]
fn it_is_pid_1_and_unprivileged_in_these_tests() {
    run("unwedge sh -c 'cat /proc/1/comm; grep CapEff /proc/1/status'").prints("unwedge\nCapEff:\t0000000000000000\n");
}

#[test]
fn the_exit_status_passes_through() {
    run("unwedge true").exits(0).quietly();
    run("unwedge -- sh -c 'exit 42'").exits(42).quietly();
    run("unwedge sh -c 'kill -KILL $$'").exits(137);
    run("unwedge sh -c 'kill -40 $$'").exits(168);
    run("unwedge -e 3 -e 143 sh -c 'kill $$'").exits(0);
}

#[test]
fn options_end_at_the_command_and_a_word_after_the_dashes_is_no_subcommand() {
    run("unwedge -s printf '[%s]' --strict '' -- 'a b' check").prints("[--strict][][--][a b][check]");
    let sandbox = Sandbox::new().file("check", "echo mine").prepare("chmod +x check").first_on_path(".");
    sandbox.run("unwedge -- check").prints("mine\n");
}

#[test]
fn the_child_gets_our_environment_descriptors_and_signal_state() {
    let state = "sh -c 'ls /proc/$$/fd; exec cat /proc/self/environ'";
    let signals = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
    let start = r#"env --block-signal=USR1,RTMIN --ignore-signal=CHLD,HUP,PIPE "RAW=$(printf '\377')""#;
    for look in [state, signals] {
        let sandbox = Sandbox::new();
        let alone = sandbox.run(&format!("{start} {look} 7</dev/null <&-")).exits(0);
        for flags in ["", "--capture", "--exec"] {
            let line = format!("{start} UNWEDGE_KILL_AFTER=1s unwedge {flags} {look} 7</dev/null <&-");
            sandbox.run(&line).exits(0).prints(&alone.stdout);
        }
    }
}

#[test]
fn an_inherited_ignored_sigchld_does_not_lose_the_status() {
    run("env --ignore-signal=CHLD unwedge sh -c 'exit 9'").exits(9);
}

#[test]
fn every_catchable_signal_is_forwarded() {
    let program = "import signal\nall = signal.valid_signals()\nsignal.pthread_sigmask(signal.SIG_BLOCK, all)\n\
        print('ready', flush=True)\nwhile True: print(f'<{signal.sigwait(all):d}>', flush=True)";
    let sandbox = Sandbox::new().file("listen.py", program);
    let mut running = sandbox.start("unwedge python3 listen.py").wait_for("ready");
    for number in (1..=64).filter(|number| ![9, 19, 32, 33].contains(number)) {
        running = running.signal(&number.to_string()).wait_for(&format!("<{number}>"));
    }
    assert!(running.is_running());
}

#[test]
fn orphans_are_reaped_as_pid_1_and_as_a_subreaper() {
    let script = r#"for i in $(seq 50); do (sh -c 'exit 3' &); done
        until [ "$(cat /proc/$PPID/task/$PPID/children)" = "$$ " ]; do sleep 0.05; done"#;
    for sandbox in [Sandbox::new(), Sandbox::new().with_census()] {
        let sandbox = sandbox.file("orphans.sh", script);
        sandbox.run("unwedge sh orphans.sh").exits(0).quietly();
        assert_eq!(sandbox.run("unwedge -w sh orphans.sh").stderr.matches("Reaped zombie").count(), 50);
    }
}

#[test]
fn a_worker_behind_a_shell_hears_sigterm_and_drains() {
    for flags in ["", "-g", "--kill-after 10ms", "--stop-timeout 1m"] {
        let sandbox = Sandbox::new().with_census().copy("tests/cases/field/worker.py");
        let line = format!("unwedge {flags} sh -c 'python3 worker.py; echo wrapper done'");
        let done = sandbox.start(&line).wait_for("ready").signal("TERM").finish().exits(143).quietly();
        assert!(done.stdout.ends_with("drained\n"), "{flags}: {done:?}");
    }
}

#[test]
fn a_descendant_that_outlives_the_child_and_sigterm_is_killed() {
    let script =
        "setsid sh -c 'trap \"\" TERM; touch up; exec sleep 600' & until [ -e up ]; do sleep 0.01; done; exit 4";
    let sandbox = Sandbox::new().with_census().file("leave.sh", script);
    sandbox.run("unwedge --kill-after 200ms sh leave.sh").exits(4).says("killing sleep");
}

#[test]
fn wait_all_stays_for_a_program_that_forks_itself() {
    run("unwedge --wait-all sh -c '(sleep 0.5; echo daemon) & exit 0'").exits(0).prints("daemon\n");
}

#[test]
fn a_process_that_is_not_the_childs_is_left_alone() {
    let script = "sleep 600 & other=$!; unwedge --stop-timeout 0s --stopping-log x sh -c 'echo x; sleep 600'\n\
        echo $?; grep -c sleeping /proc/$other/status";
    Sandbox::new().file("both.sh", script).run("sh both.sh").prints("x\n122\n1\n");
}

#[test]
fn exec_and_disable_leave_no_supervisor() {
    run("unwedge --exec sh -c 'echo $$'").prints("1\n");
    run("env UNWEDGE_DISABLE=1 UNWEDGE_POLICY=/absent unwedge --no-such-flag -- sh -c 'echo $$'").prints("1\n");
    run("unwedge --exec --require ABSENT echo ran").exits(78).prints("");
}

#[test]
fn the_first_real_time_signal_is_forwarded_beside_our_own_threads() {
    let program = "import os, signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [34])\n\
        for _ in range(50): os.kill(os.getppid(), 34); assert signal.sigtimedwait([34], 30)";
    let sandbox = Sandbox::new().file("app.py", program);
    sandbox.run("unwedge --capture --stop-timeout 1m python3 app.py").exits(0).quietly();
}

#[test]
fn a_job_control_signal_that_the_child_has_handled_does_not_stop_us_at_its_exit() {
    let child = "import os, signal, sys\nnumber = int(sys.argv[1])\nsignal.pthread_sigmask(signal.SIG_BLOCK, [number])\n\
        os.kill(os.getppid(), number)\nsignal.sigwait([number])\nsys.exit(7)";
    let parent = "import os, signal\nfor number in signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:\n  \
        pid = os.posix_spawnp('unwedge', ['unwedge', 'python3', 'child.py', str(+number)], os.environ, setpgroup=0)\n  \
        print(os.waitpid(pid, os.WUNTRACED)[1] >> 8)";
    Sandbox::new()
        .file("child.py", child)
        .file("parent.py", parent)
        .run("python3 parent.py")
        .exits(0)
        .prints("7\n7\n7\n");
}
