//! Whatever breaks around unwedge, a healthy child runs unharmed and a stuck one is ended with a cause.

use crate::harness::{Done, Sandbox, run};

const STALL: &str = "--startup-timeout 4s --ready-log ^ready --kill-after 200ms";

fn with_program(name: &str) -> Sandbox {
    Sandbox::new().copy(&format!("tests/faults/{name}.c")).prepare(&format!("cc -o {name} {name}.c"))
}

/// `line` has `{}` where unwedge, its flags and the child go. The child first runs `first`.
/// Returns the run of a healthy child, which outlives the deadline, and that of a stuck one.
fn promises_hold(sandbox: Sandbox, line: &str, first: &str) -> [Done; 2] {
    let healthy = format!("{first}\necho ready\nsleep 5\necho \"$1\" >argument\nexit 7");
    let stuck = format!("{first}\ntrap '' TERM\nexec sleep 600");
    let sandbox = sandbox.file("healthy.sh", healthy).file("stuck.sh", stuck).file("t", "").prepare("chmod 666 t");
    let attempt =
        |child| sandbox.run(&line.replace("{}", &format!("unwedge {STALL} --termination-log t sh {child} made-up")));
    let healthy = attempt("healthy.sh").exits(7);
    assert_eq!((sandbox.read("argument").as_str(), sandbox.read("t").as_str()), ("made-up\n", ""));
    let stuck = attempt("stuck.sh").exits(121).never_says("made-up");
    assert!(sandbox.read("t").contains("cause: "), "{stuck:?}");
    [healthy, stuck]
}

#[test]
fn a_storm_of_100_000_signals() {
    let storm = "import os, sys\nfor n in range(100_000):\n    try: os.kill(int(sys.argv[1]), [1, 10, 17, 28, 40][n % 5])\n    except OSError: pass";
    let sandbox = Sandbox::new().file("storm.py", storm);
    promises_hold(sandbox, "{}", "trap '' 1 10 40; echo waiting; python3 storm.py $PPID &");
    let sandbox = Sandbox::new().file("storm.py", storm);
    let child = "trap '' 1 10 40; python3 storm.py $PPID; kill $PPID; exec sleep 600";
    sandbox.file("child.sh", child).run("unwedge sh child.sh").exits(143).quietly();
}

#[test]
fn sigterm_at_each_system_call_of_the_start_is_never_lost() {
    let sandbox = with_program("term_at_each_call").with_census();
    for flags in ["", "--capture --require PATH --stop-timeout 1m", "--exec --require PATH"] {
        let done = sandbox.run(&format!("./term_at_each_call unwedge {flags} -- sleep 600")).exits(0);
        assert!(done.stdout.trim().parse::<u32>().unwrap() > 40, "{done:?}");
    }
}

#[test]
fn a_child_that_forks_without_pause_or_calls_setsid_leaves_nothing() {
    let spawner = r#"sh -c 'trap "" TERM; while :; do setsid sleep 600 & done'"#;
    let sandbox = with_program("hopper").with_census();
    for child in [spawner, "./hopper"] {
        // The limit leaves pids for the other tests, whatever happens.
        sandbox.run(&format!("prlimit --nproc=20000 unwedge {STALL} {child}")).exits(121).says("cause: ");
    }
}

#[test]
fn a_closed_or_full_stdout() {
    for redirection in [">&-", ">/dev/full", ">&- 2>&- <&-", ">/dev/full 2>&1"] {
        promises_hold(Sandbox::new(), &format!("{{}} {redirection}"), "");
    }
}

#[test]
fn a_stalled_stdout() {
    let sandbox = Sandbox::new().prepare("mkfifo -m 666 pipe").file("t", "").prepare("chmod 666 t");
    sandbox.run(&format!("unwedge {STALL} --termination-log t yes 1<>pipe 2>&1")).exits(121);
    assert!(sandbox.read("t").contains("nothing is reading our"));
    let running = sandbox.start("unwedge --capture yes 1<>pipe");
    running.pid_of("yes");
    running.signal("TERM").finish().exits(143);
}

#[test]
fn a_full_disk_or_read_only_path_for_the_report() {
    let full = "mkdir -p out && mount -t tmpfs -o size=4k none out && head -c 4096 /dev/zero >out/filler";
    for (mount, reason) in [(full, "No space"), ("mkdir -p out && mount -t tmpfs -o ro none out", "Read-only")] {
        let sandbox = Sandbox::new().mounting(mount).env("UNWEDGE_REPORT", "out/r.json");
        for done in promises_hold(sandbox, "{}", "") {
            done.says("cannot write the report").says(reason);
        }
    }
}

#[test]
fn no_proc() {
    let [healthy, stuck] = promises_hold(Sandbox::new().mounting("mount -t tmpfs none /proc"), "{}", "");
    healthy.quietly();
    stuck.says("unknown");
}

#[test]
fn few_descriptors() {
    for limit in
        [0, 1, 2].map(|spare| format!("prlimit --pid $PPID --nofile=$(($(ls /proc/$PPID/fd | wc -l) - 3 + {spare}))"))
    {
        let child = format!("{limit}; trap '' TERM; exec sleep 600");
        Sandbox::new()
            .with_census()
            .file("child.sh", child)
            .run(&format!("unwedge {STALL} sh child.sh"))
            .exits(121)
            .says("cause: ");
    }
    // The Kubernetes client turns on tokio's signals, which take three descriptors. The release is built without it.
    let few = if cfg!(feature = "cluster") { 19 } else { 16 };
    promises_hold(Sandbox::new(), &format!("prlimit --nofile={few} {{}}"), "");
    for limit in 4..12 {
        run(&format!("prlimit --nofile={limit} unwedge sh -c 'ulimit -n; exit 7'"))
            .exits(7)
            .prints(&format!("{limit}\n"));
    }
}

#[test]
fn a_pids_limit() {
    let [healthy, _] = promises_hold(Sandbox::new(), "{}", "prlimit --pid $PPID --nproc=0");
    healthy.prints("ready\n").quietly();
    let probed =
        r#"--startup-timeout 5s --ready "file://$PWD/up" --live exec:true --probe-interval 100ms --probe-timeout 20s"#;
    run(&format!("unwedge {probed} sh -c 'prlimit --pid $PPID --nproc=0; sleep 0.5; touch up; sleep 6'")).exits(0);
    run("prlimit --nproc=1 unwedge echo ran").exits(0).prints("ran\n").says("unsupervised");
    run(&format!("prlimit --nproc=1 unwedge {STALL} echo ran")).exits(126).says("cannot make a process");
}

#[test]
fn seccomp_refusing_pidfd_and_ptrace() {
    let [healthy, _] = promises_hold(with_program("seccomp"), "./seccomp {}", "");
    healthy.quietly();
    let pod = "sleep 600 & ./seccomp unwedge watch --pid $! --live exec:false --probe-interval 100ms; echo $?; wait $!; echo $?
        sleep 1 & ./seccomp unwedge watch --pid $!; echo $?";
    with_program("seccomp").file("pod.sh", pod).run("sh pod.sh").prints("124\n143\n0\n");
}

#[test]
fn an_environment_that_is_not_utf_8_or_is_1_mb() {
    let large: String =
        (0..10).map(|n| format!("export LARGE_{n}=$(head -c 100000 /dev/zero | tr '\\0' {n})\n")).collect();
    let many = "for n in $(seq 20000); do export MANY_$n=0123456789012345678901234567890123456789$n; done";
    for setup in [
        r#"export ODD="$(printf '\377\376')" UNWEDGE_ODD="$(printf '\377')"; set -- env "$(printf '\377=\375')" "$@""#,
        &large,
        many,
    ] {
        let script = format!("{setup}\nexec \"$@\"");
        promises_hold(Sandbox::new().file("with.sh", &script), "bash with.sh {}", "");
        let sums = "bash with.sh env | grep -av -e ^UNWEDGE_ -e ^_= | cksum; bash with.sh unwedge --repair --require PATH env | grep -av ^_= | cksum";
        let done = Sandbox::new().file("with.sh", &script).file("sums.sh", sums).run("sh sums.sh").quietly();
        assert_eq!(done.stdout.lines().next(), done.stdout.lines().nth(1));
    }
}

#[test]
fn a_panic_in_diagnosis_or_in_the_relay() {
    let panicking = |place| Sandbox::new().env("UNWEDGE_TEST_PANIC", place);
    let [_, stuck] = promises_hold(panicking("diagnosis"), "{}", "");
    stuck.says("internal error");
    let observed = format!("unwedge {STALL} --observe sh -c 'sleep 7; exit 7'");
    panicking("diagnosis").run(&observed).exits(7).says("internal error").says("would end it");

    // The ready line is lost with the panic, and that must not count against the child.
    let chatty = format!("unwedge {STALL} sh -c 'echo ready; sleep 5; seq 100000; exit 7'");
    let done = panicking("relay").run(&chatty).exits(7).says("internal error");
    assert_eq!((done.stdout.lines().count(), done.stderr.matches("internal error").count()), (100_001, 1));
    let stuck = r#"unwedge --capture --stop-timeout 1s sh -c 'trap "" TERM; echo up; exec sleep 600'"#;
    panicking("relay").start(stuck).wait_for("up").signal("TERM").finish().exits(122).says("cause: ");
}
