//! A look stays within the pids and the memory that a program has to spare, and costs it no clean stop.

use crate::hangs::sandbox;
use crate::harness::Sandbox;
use crate::python_hangs::names;

/// A fixed set of threads, so that the pids which a test leaves spare stay spare.
const JAVA: &str = "java -XX:+UseSerialGC -XX:-UseDynamicNumberOfCompilerThreads";
const STALL: &str = "--fatal-log '^ready$' --fatal-timeout 200ms --kill-after 60s --report r.json";

fn with_java(class: &str) -> Sandbox {
    sandbox().copy(&format!("tests/specimens/{class}.java")).prepare("javac *.java")
}

#[test]
fn a_jvm_at_its_rlimit_nproc_is_read_from_memory() {
    let script = format!(
        "{JAVA} MonitorDeadlock >out & until grep -qs ready out; do sleep 0.1; done
        prlimit --pid $! --nproc=1 && unwedge explain --format json $! >r.json && kill -0 $!"
    );
    let sandbox = with_java("MonitorDeadlock").file("script", script);
    sandbox.run("sh script").exits(0);
    names(&sandbox.json("r.json"), &["deadlock", "cache-warmer", "limit of pids"]);
}

/// `version` replaces the one that Go records, at the same length. The memory of an unknown version is not read.
pub fn with_go(specimen: &str, version: Option<&str>) -> Sandbox {
    let sandbox = sandbox().copy(&format!("tests/specimens/{specimen}.go")).prepare("go build -o app *.go");
    match version {
        Some(version) => sandbox.prepare(&format!(r"LC_ALL=C sed -i 's/go1\.[0-9][0-9]/go{version}/g' app")),
        None => sandbox,
    }
}

#[test]
fn a_go_program_is_read_from_memory_on_a_verdict_and_then_stops_cleanly() {
    let sandbox = with_go("more/release", None);
    sandbox
        .run(&format!("unwedge {STALL} -- ./app"))
        .exits(123)
        .prints("ready\nlease released\n")
        .never_says("SIGABRT");
    names(&sandbox.json("r.json"), &["waits for a signal at main.main(release.go:"]);
}

#[test]
fn a_go_program_that_cannot_be_read_gets_its_stop_signal_before_any_dump() {
    let sandbox = with_go("more/release", Some("1.99"));
    sandbox
        .run(&format!("unwedge {STALL} -- ./app"))
        .exits(123)
        .prints("ready\nlease released\n")
        .never_says("SIGABRT");
    names(&sandbox.json("r.json"), &["no goroutine stacks", "a dump ends the process"]);
}

#[test]
fn a_go_program_that_is_about_to_be_killed_dumps_only_if_it_cannot_be_read() {
    for (version, dumps) in [(None, false), (Some("1.99"), true)] {
        let sandbox = with_go("waitgroup_stuck", version);
        let running = sandbox.start("unwedge --capture --stop-timeout 1s --report r.json -- ./app");
        let done = running.wait_for("ready").signal("TERM").finish().exits(122);
        assert_eq!(done.stderr.contains("SIGABRT: abort"), dumps, "{done:#?}");
        names(&sandbox.json("r.json"), &["main.shutdown", "WaitGroup", "main.worker"]);
    }
}

mod as_root {
    use super::*;
    use crate::cgroup::Cgroup;

    const MIB: u64 = 1 << 20;
    const MEMORY_IS_SHORT: &str = "left below the memory limit";

    /// Starts `command`, calls `limit` once it is ready, and explains it into r.json. It must survive that.
    fn explain_at_limit(sandbox: &Sandbox, command: &str, limit: impl FnOnce()) {
        let script =
            format!("{command} & read -r _ <look.fifo; unwedge explain --format json $! >r.json && kill -0 $!");
        std::fs::write(sandbox.path("script"), script).unwrap();
        let running = sandbox.start("sh script").wait_for("ready");
        limit();
        std::fs::write(sandbox.path("look.fifo"), "\n").unwrap();
        running.finish().exits(0).prints("ready\n");
    }

    fn with_fifo(sandbox: Sandbox) -> Sandbox {
        sandbox.prepare("mkfifo -m 666 look.fifo")
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn explain_starts_no_thread_in_a_jvm_that_has_few_pids_to_spare() {
        let cgroup = Cgroup::new("pids");
        let sandbox = cgroup.around(with_fifo(with_java("MonitorDeadlock")));
        // `explain` itself takes one of these.
        for spare in [3, 2, 1] {
            cgroup.limit_pids(1000);
            explain_at_limit(&sandbox, &format!("{JAVA} MonitorDeadlock"), || cgroup.leave_pids(spare));
            names(&sandbox.json("r.json"), &["deadlock", "cache-warmer", "limit of pids"]);
        }
    }

    fn slow_drain_of_jvm(spare_pids: u64) {
        let cgroup = Cgroup::new("pids");
        let sandbox = cgroup.around(with_java("more/Drain"));
        let running = sandbox.start(&format!("unwedge -- {JAVA} Drain"));
        let running = running.wait_for("ready").signal("TERM").wait_for("draining");
        cgroup.leave_pids(spare_pids);
        let running = running.wait_for("cause: ");
        std::fs::write(sandbox.path("done"), "").unwrap();
        running.finish().exits(143).prints("ready\ndraining\ndrained\n").says("drain-hook").says("limit of pids");
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn a_jvm_that_drains_with_few_pids_to_spare_outlives_the_report_of_its_slow_stop() {
        std::thread::scope(|scope| {
            for spare in [2, 3] {
                scope.spawn(move || slow_drain_of_jvm(spare));
            }
        });
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn a_program_whose_threads_cannot_even_be_listed_in_the_room_is_not_looked_at() {
        let program = "import os, threading\ndone = threading.Event()\n\
            for _ in range(1500): threading.Thread(target=done.wait, daemon=True).start()\n\
            print('ready', flush=True)\nopen('look.fifo').read()\nos._exit(0)";
        let cgroup = Cgroup::new("memory");
        let sandbox = cgroup.around(with_fifo(sandbox().file("app.py", program).file("well", "")));
        let line = r#"unwedge --diagnose-on "file://$PWD/well" --probe-interval 100ms python3 app.py"#;
        let running = sandbox.start(line).wait_for("ready");
        cgroup.leave_memory(2 * MIB);
        std::fs::remove_file(sandbox.path("well")).unwrap();
        let running = running.wait_for("cause: ");
        std::fs::write(sandbox.path("look.fifo"), "\n").unwrap();
        running.finish().exits(0).says("it was not looked at");
    }

    /// Returns the log of a Node whose drain is reported as slow while it has `spare` bytes below its limit.
    fn slow_drain_of_node(spare: u64) -> String {
        let script = "const timer = setInterval(() => {}, 1e6);
            process.on('SIGTERM', () => console.log('draining'));
            process.on('SIGUSR2', () => { console.log('drained'); clearInterval(timer); });
            console.log('ready');";
        let cgroup = Cgroup::new("memory");
        let sandbox = cgroup.around(sandbox().file("app.js", script));
        // V8 would otherwise give memory back after 8 s, just ahead of the report.
        let running = sandbox.start("unwedge -- node --no-memory-reducer app.js");
        let running = running.wait_for("ready").signal("TERM").wait_for("draining");
        cgroup.leave_memory(spare);
        let running = running.wait_for("cause: ").signal("USR2");
        running.finish().exits(0).prints("ready\ndraining\ndrained\n").stderr
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn a_node_that_drains_just_below_its_memory_limit_is_diagnosed_in_full() {
        let log = slow_drain_of_node(4 * MIB);
        assert!(log.contains("kept alive by a timer") && !log.contains("not seen"), "{log}");
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn a_look_that_does_not_fit_is_cut_down_and_says_so() {
        // The kernel counts ahead by 256 KiB for each core, so more than this may turn out to be spare.
        let log = slow_drain_of_node(3 * MIB / 4);
        assert!(log.contains(MEMORY_IS_SHORT), "{log}");
    }

    /// Explains a large program with `spare` bytes below its limit. The report has `words`, and says that it is not whole.
    fn is_explained_in_part(sandbox: Sandbox, command: &str, spare: u64, words: &[&str]) {
        let cgroup = Cgroup::new("memory");
        let sandbox = cgroup.around(with_fifo(sandbox));
        explain_at_limit(&sandbox, command, || cgroup.leave_memory(spare));
        names(&sandbox.json("r.json"), &[words, &[MEMORY_IS_SHORT]].concat());
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn a_python_with_many_deep_stacks_is_explained_in_part() {
        let program = "import threading as t
arrived, gate = t.Semaphore(0), t.Lock()
gate.acquire()
def descend(depth):
    descend(depth - 1) if depth else (arrived.release(), gate.acquire())
for _ in range(800):
    t.Thread(target=descend, args=[60]).start()
    arrived.acquire()
print('ready', flush=True)
t.Event().wait()";
        // A debug build takes 3 MiB of this before it looks, and 800 threads would need more than 12 MiB.
        is_explained_in_part(sandbox().file("app.py", program), "python3 app.py", 9 * MIB, &["app.py", "some threads"]);
    }

    #[test]
    #[ignore = "needs root, to make a cgroup"]
    fn a_jvm_with_no_memory_for_a_dump_is_read_from_memory() {
        let command = format!("{JAVA} MonitorDeadlock");
        is_explained_in_part(with_java("MonitorDeadlock"), &command, 5 * MIB, &["deadlock", "a thread dump"]);
    }
}
