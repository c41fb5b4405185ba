//! A deadline comes on time under a CPU limit, at a pids limit, and on a file system that hangs.

use crate::harness::Sandbox;

const STUCK: &str = r#"sh -c 'trap "" TERM; echo up; exec sleep 600'"#;

#[test]
fn a_report_to_a_fifo_that_nobody_reads_holds_up_no_kill_even_with_no_pid_to_spare() {
    let sandbox = Sandbox::new().prepare("mkfifo -m 666 fifo").with_census();
    let child = r#"sh -c 'prlimit --pid $PPID --nproc=0; trap "" TERM; echo up; exec sleep 600'"#;
    let line = format!("unwedge --fatal-log ^up --fatal-timeout 0s --kill-after 0s --report fifo {child}");
    sandbox.run(&line).exits(123).says("cause: ").says("cannot write the report");
}

#[test]
fn after_a_panic_in_the_loop_a_plain_init_is_left() {
    let sandbox = Sandbox::new().env("UNWEDGE_TEST_PANIC", "loop");
    let child =
        r#"sh -c 'trap "echo hangup" HUP; trap "seq 50000; exit 7" TERM; echo up; while :; do sleep 0.1; done'"#;
    let running = sandbox.start(&format!("unwedge --startup-timeout 200ms --ready-log never {child}"));
    let running = running.wait_for("up").wait_for("no longer watching").signal("HUP").wait_for("hangup");
    let done = running.signal("TERM").finish().exits(7).says("internal error");
    assert_eq!(done.stdout.lines().count(), 50_002);
}

mod as_root {
    use super::*;
    use crate::cgroup::Cgroup;
    use crate::harness::eventually;

    /// Nothing ever answers the requests of this mount.
    fn with_hung_mount() -> Sandbox {
        let options = "fd=9,rootmode=40000,user_id=0,group_id=0,allow_other";
        Sandbox::new()
            .mounting(&format!("exec 9<>/dev/fuse && mkdir /tmp/hung && mount -i -t fuse -o {options} none /tmp/hung"))
    }

    #[test]
    #[ignore = "needs root"]
    fn a_hung_mount_holds_recognition_up_and_the_program_starts_all_the_same() {
        let done = with_hung_mount().run("unwedge --auto sh -c 'echo started; exit; java -jar /tmp/hung/app.jar'");
        done.exits(0).prints("started\n").says("--auto cannot recognise the program: it timed out");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_hung_mount_ahead_of_the_start_is_a_stall_that_names_the_path() {
        let sandbox = with_hung_mount().file("policy.toml", "[[file]]\npath = '/tmp/hung/app.yaml'");
        let lines = [
            ("env PATH=/tmp/hung:$PATH $(which unwedge) {} app", "/tmp/hung/app"),
            ("unwedge {} --policy policy.toml true", "/tmp/hung/app.yaml"),
            ("unwedge {} --policy /tmp/hung/policy.toml true", "/tmp/hung/policy.toml"),
        ];
        for (line, path) in lines {
            sandbox.run(&line.replace("{}", "--startup-timeout 1s --ready-log ready")).exits(121).says(path);
            let waiting = sandbox.start(&line.replace("{}", "--stop-signal QUIT"));
            let status = format!("/proc/{}/status", waiting.pid_of("unwedge"));
            let is_listening = |status: String| status.contains("SigBlk:\tffff");
            eventually("signals to be taken", || {
                std::fs::read_to_string(&status).is_ok_and(is_listening).then_some(())
            });
            waiting.signal("QUIT").finish().exits(131).says(path);
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn at_a_pids_limit_no_probe_or_report_that_hangs_holds_the_deadline_up() {
        let silent_resolver = "echo 'nameserver 127.0.0.1' >/tmp/resolv.conf && mount --bind /tmp/resolv.conf /etc/resolv.conf \
            && mkfifo -m 666 /tmp/hosts && mount --bind /tmp/hosts /etc/hosts";
        let settings = [
            "--ready file:///tmp/hung/ready",
            "--ready unix:///tmp/hung/socket",
            "--ready tcp://database.invalid:1",
            "--ready-log never --report /tmp/hung/report",
        ];
        for (pids, flags) in [2, 4].into_iter().flat_map(|pids| settings.map(|flags| (pids, flags))) {
            let cgroup = Cgroup::new("pids");
            let sandbox = cgroup.around(with_hung_mount().mounting(silent_resolver));
            cgroup.limit_pids(pids);
            sandbox
                .run(&format!("unwedge --startup-timeout 1s --kill-after 100ms {flags} {STUCK}"))
                .exits(121)
                .says("cause: ");
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_program_that_has_taken_the_last_pid_is_still_seen_to_be_ready() {
        let cgroup = Cgroup::new("pids");
        let sandbox = cgroup.around(Sandbox::new());
        cgroup.limit_pids(2);
        sandbox.run("unwedge --startup-timeout 3s --ready file:///tmp/up sh -c ': >/tmp/up; exec sleep 5'").exits(0);
    }

    #[test]
    #[ignore = "needs root"]
    fn under_a_cpu_limit_the_cause_is_written_before_the_kubelet_would_kill() {
        let cgroup = Cgroup::new("cpu");
        let sandbox =
            cgroup.around(Sandbox::new().copy("tests/specimens/harm/spin.c").prepare("cc -pthread -o spin spin.c"));
        cgroup.limit_cpu(250);
        // A clock that took throttling for a pause would need about three times as long as it is given.
        let running = sandbox.start("unwedge --stop-timeout 10s -- ./spin 32").wait_for("ready").signal("TERM");
        let kubelet = format!("sleep 20 && kill -KILL {}", running.pid_of("unwedge"));
        let outside = Sandbox::new();
        let mut as_kubelet = std::process::Command::new("unshare");
        let _kubelet = outside.spawn(as_kubelet.args(["--fork", "--kill-child", "sh", "-c", &kubelet]));
        running.finish().exits(122).says("cause: ");
    }

    #[test]
    #[ignore = "needs root"]
    fn time_in_a_frozen_container_counts_against_no_deadline() {
        let cgroup = Cgroup::new("freezer");
        let sandbox = cgroup.around(Sandbox::new());
        let child = "sh -c 'echo up; until [ -e thawed ]; do sleep 0.05; done; sleep 0.5; echo ready'";
        let running = sandbox.start(&format!("unwedge --startup-timeout 5s --ready-log ready {child}")).wait_for("up");
        cgroup.freeze(true);
        std::thread::sleep(std::time::Duration::from_secs(7));
        std::fs::write(sandbox.path("thawed"), "").unwrap();
        cgroup.freeze(false);
        running.finish().exits(0).quietly();
    }
}
