//! The proofs and signs that hold for any program, how a sign is told, and the cause of somebody else's kill.

use std::io::Write;
use std::net::TcpStream;

use crate::endpoint::get;
use crate::harness::{Running, Sandbox, eventually};
use crate::liveness::free_port;

const SOON: &str = "unwedge --wedge-timeout 1s --report report.json --termination-log message";

/// A server that stops accepting at a client that says "stall", and goes on once the file `go` is there.
const SERVER: &str = r#"
import os, socket, sys, time
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
def wait_for_the_database():
    while not os.path.exists("go"):
        time.sleep(0.2)
while True:
    client, _ = server.accept()
    request = client.recv(1024)
    if request == b"stall" or os.path.exists("stall"):
        wait_for_the_database()
    try:
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    except OSError:
        pass
    client.close()
    print("served", flush=True)
"#;

fn waits() -> Sandbox {
    Sandbox::new().copy("tests/specimens/signs/waits.c").prepare("cc -O2 -s -pthread waits.c -o waits")
}

fn send(port: u16, request: &str) -> TcpStream {
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.write_all(request.as_bytes()).unwrap();
    client
}

/// That nothing happens can only be seen by letting several wedge timeouts pass.
fn outlives_the_timeout(mut running: Running, seconds: u64) {
    std::thread::sleep(std::time::Duration::from_secs(seconds));
    assert!(running.is_running(), "{:?}", running.finish());
    running.signal("TERM").finish().exits(143).never_says("unwedge:");
}

#[test]
fn a_cycle_of_mutexes_that_leaves_no_thread_able_to_run_is_ended_with_no_setting() {
    let sandbox = waits();
    for mode in ["cycle", "checked"] {
        sandbox.run(&format!("{SOON} ./waits {mode}")).exits(124).says("has been able to run").says("cause: deadlock");
        assert_eq!(sandbox.json("report.json")["outcome"], "unhealthy");
    }
}

#[test]
fn a_cycle_beside_a_thread_that_runs_is_a_sign_which_only_end_on_ends() {
    let (sandbox, port) = (waits(), free_port());
    let running = sandbox.start(&format!("{SOON} --stop-timeout 5s --listen :{port} ./waits partial"));
    let mut running = running.wait_for("--end-on deadlock would end it");
    eventually("the files", || {
        (sandbox.read("report.json").ends_with("}\n") && !sandbox.read("message").is_empty()).then_some(())
    });
    let report = sandbox.json("report.json");
    assert_eq!((&report["outcome"], &report["sign"]), (&"running".into(), &"deadlock".into()));
    assert!(report["exit_code"].is_null() && sandbox.read("message").contains("cause: deadlock"));
    assert!(get(port, "/metrics").1.contains("unwedge_signs_total{sign=\"deadlock\"} 1"));
    assert_eq!(get(port, "/livez").0, 200);
    assert!(running.is_running());
    let done = running.signal("TERM").finish().exits(143);
    assert_eq!(done.stderr.matches("sign deadlock").count(), 1);
    assert!(sandbox.read("message").contains("cause: deadlock"), "the cause must outlive the stop");

    sandbox.run(&format!("{SOON} --end-on no-accept,deadlock ./waits partial")).exits(124).says("sign deadlock");
    assert_eq!(sandbox.json("report.json")["sign"], "deadlock");
}

#[test]
fn a_cycle_of_file_locks_is_a_sign_also_between_shell_scripts() {
    let script = r#"cross() { exec 8>"$1" 9>"$2"; flock 8; touch "$1.held"; until [ -e "$2.held" ]; do sleep 0.05; done
        flock 9; echo locked; }; cross a b & cross b a & wait"#;
    let sandbox = waits().file("cross.sh", script);
    for program in ["./waits flock", "sh cross.sh"] {
        sandbox.run(&format!("{SOON} --end-on deadlock {program}")).exits(124).says("sign deadlock");
    }
}

#[test]
fn healthy_waits_that_look_like_a_deadlock_give_no_sign() {
    let sandboxes = ["timed", "handoff", "flock-alarm", "alarm", "crowd"].map(|mode| (mode, waits()));
    std::thread::scope(|scope| {
        for (mode, sandbox) in &sandboxes {
            let line = format!("{SOON} --end-on all ./waits {mode}");
            scope.spawn(move || outlives_the_timeout(sandbox.start(&line).wait_for("ready"), 4));
        }
    });
}

#[test]
fn a_server_that_stops_accepting_is_a_sign_which_is_withdrawn_when_it_goes_on() {
    let (sandbox, port) = (Sandbox::new().file("server.py", SERVER), free_port());
    let running = sandbox.start(&format!("{SOON} python3 server.py {port}")).wait_for("ready");
    let _clients = [send(port, "stall"), send(port, "next")];
    let running = running.wait_for("sign no-accept").wait_for("wait_for_the_database");
    eventually("the message", || sandbox.read("message").contains(&format!("waiting on port {port}")).then_some(()));
    std::fs::write(sandbox.path("go"), "").unwrap();
    let _running = running.wait_for("the sign no-accept has passed");
    eventually("the message to be withdrawn", || sandbox.read("message").is_empty().then_some(()));
    eventually("a report with no sign", || sandbox.read("report.json").contains("has passed").then_some(()));
}

#[test]
fn clients_that_give_up_with_a_reset_do_not_hide_a_server_that_stopped_accepting() {
    let (sandbox, port) = (Sandbox::new().file("server.py", SERVER), free_port());
    let running = sandbox.start(&format!("{SOON} --end-on no-accept python3 server.py {port}")).wait_for("ready");
    let _stalling = send(port, "stall");
    let impatient = send(port, "next");
    let linger = libc::linger { l_onoff: 1, l_linger: 0 };
    nix::sys::socket::setsockopt(&impatient, nix::sys::socket::sockopt::Linger, &linger).unwrap();
    drop(impatient);
    running.finish().exits(124).says("sign no-accept");
}

#[test]
fn a_server_that_is_starting_overloaded_or_busy_with_a_long_job_gives_no_sign() {
    std::thread::scope(|scope| {
        for (mode, clients) in [("starting", 1), ("loaded", 16), ("long-job", 2)] {
            scope.spawn(move || {
                let sandbox = Sandbox::new().copy("tests/specimens/signs/accepts.py");
                let running = sandbox.start(&format!("{SOON} --end-on all python3 accepts.py {mode}")).wait_for("\n");
                let port = sandbox.read("stdout").trim().strip_prefix("ready ").unwrap().parse().unwrap();
                let _clients = Vec::from_iter((0..clients).map(|_| send(port, "request")));
                outlives_the_timeout(running, 4);
            });
        }
    });
}

#[test]
fn watch_ends_a_deadlock_and_explain_names_a_sign_that_holds_now() {
    let pod = r#"./waits partial >out & until [ -s out ]; do sleep 0.05; done
        until [ "$(cat /proc/$!/task/*/wchan | grep -o futex_ | wc -l)" -ge 2 ]; do sleep 0.05; done
        unwedge explain --format json $! >explained.json
        unwedge watch --pid $! --wedge-timeout 1s --end-on deadlock"#;
    let sandbox = waits().file("pod.sh", pod);
    sandbox.run("sh pod.sh").exits(124).says("sign deadlock");
    assert_eq!(sandbox.json("explained.json")["sign"], "deadlock");
}

#[test]
fn a_name_that_is_no_sign_is_refused_with_those_that_are() {
    Sandbox::new().run("unwedge --end-on hang true").exits(125).says("is not a sign; use failed-exit, stuck-exit");
}

fn mirroring(port: u16, failures: u32) -> String {
    let probe = format!("--diagnose-on http://127.0.0.1:{port}/ --probe-failures {failures} --probe-interval 200ms");
    format!("unwedge -v --termination-log message --report report.json {probe} python3 server.py {port}")
}

#[test]
fn a_mirrored_probe_that_fails_is_explained_and_the_cause_outlives_the_kill() {
    let (sandbox, port) = (Sandbox::new().file("server.py", SERVER), free_port());
    let running = sandbox.start(&mirroring(port, 2)).wait_for("served\nserved\n");
    std::fs::write(sandbox.path("stall"), "").unwrap();
    let mut running = running.wait_for("has failed its probe 2 times in a row");
    assert!(running.is_running());
    running.signal("TERM").finish().exits(143);
    assert!(sandbox.read("message").contains("wait_for_the_database"), "{}", sandbox.read("message"));
    let report = sandbox.json("report.json");
    assert!(report["outcome"] == "exited" && report["cause"].as_str().unwrap().contains("wait_for_the_database"));
}

#[test]
fn a_stop_that_comes_while_a_mirrored_probe_fails_gets_a_cause_before_it_ends_the_program() {
    let (sandbox, port) = (Sandbox::new().file("server.py", SERVER).file("stall", ""), free_port());
    let running = sandbox.start(&mirroring(port, 100)).wait_for("no answer in");
    running.signal("TERM").finish().exits(143).says("is now told to stop");
    assert!(sandbox.read("message").contains("wait_for_the_database"), "{}", sandbox.read("message"));
}

#[test]
fn a_stop_while_a_mirrored_probe_passes_leaves_no_message_whichever_address_the_program_listens_on() {
    let (sandbox, port) = (Sandbox::new().file("server.py", SERVER.replace("127.0.0.1", "127.0.0.2")), free_port());
    let running = sandbox.start(&mirroring(port, 2)).wait_for("served\nserved\n");
    running.signal("TERM").finish().exits(143).never_says("failing probe");
    assert_eq!(sandbox.read("message"), "");
}
