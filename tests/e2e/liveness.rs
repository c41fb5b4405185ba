//! Every form of probe, and sd_notify, on children that fail them and children that do not.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::harness::{Sandbox, eventually, run};

const QUICK: &str = "--probe-interval 100ms";
const SERVER: &str = r#"
import http.server, os, socket, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if os.path.exists("sick") else 302)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("tls.crt", "tls.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"#;

/// The kernel hands out no port this low by itself, so nobody takes it before the test's server does.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 20) as u16 * 1000;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[test]
fn https_takes_any_certificate_and_no_proxy_until_the_status_is_bad() {
    let certificate =
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other -keyout tls.key -out tls.crt; chmod a+r tls.key";
    let sandbox =
        Sandbox::new().file("server.py", SERVER).prepare(certificate).env("HTTPS_PROXY", "http://127.0.0.1:1");
    let port = free_port();
    let probe = format!("https://user:made-up@localhost:{port}/up?token=made-up");
    let running = sandbox.start(&format!(
        "unwedge -v {QUICK} --probe-timeout 20s --ready '{probe}' --live '{probe}' python3 server.py {port} 2>log"
    ));
    eventually("five good probes", || (sandbox.read("log").matches("\" 302").count() >= 5).then_some(()));
    std::fs::write(sandbox.path("sick"), "").unwrap();
    running.finish().exits(124);
    let log = sandbox.read("log");
    assert!(
        log.contains("3 times in a row") && log.contains(&format!("cause: https://localhost:{port}/up: status 503")),
        "{log}"
    );
}

#[test]
fn an_international_host_name_is_looked_up_in_punycode() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let mut request = [0; 1024];
        let length = stream.read(&mut request).unwrap();
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        (listener, String::from_utf8_lossy(&request[..length]).into_owned())
    });
    // The name is in the sandbox's own /etc/hosts, and the only name server is on loopback.
    let sandbox = Sandbox::new()
        .file("hosts", "127.0.0.1 xn--bcher-kva.test\n")
        .file("resolv.conf", "nameserver 127.0.0.1\n")
        .mounting("mount --bind hosts /etc/hosts && mount --bind resolv.conf /etc/resolv.conf");
    sandbox.run(&format!("unwedge --wait-timeout 20s --wait-for http://Bücher.test:{port}/ true")).exits(0);
    let (_still_listening, request) = server.join().unwrap();
    assert!(request.contains(&format!("Host: xn--bcher-kva.test:{port}\r\n")), "{request}");
    sandbox.run(&format!("unwedge --wait-timeout 20s --wait-for tcp://bücher.test:{port} true")).exits(0);
}

#[test]
fn an_interim_answer_is_skipped_and_a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let probe = format!("http://{}/", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n").unwrap();
        listener
    });
    run(&format!("unwedge --wait-for {probe} true")).exits(0).quietly();
    let _never_accepting = server.join().unwrap();
    run(&format!("unwedge {QUICK} --probe-timeout 200ms --live {probe} sleep 600"))
        .exits(124)
        .says("no answer in 200ms");
}

#[test]
fn failures_must_come_in_a_row_and_only_once_it_is_ready() {
    let every_other = r#"--live "exec:sh -c 'rm flip || ! touch flip'" --probe-failures 2 --probe-timeout 20s"#;
    run(&format!("unwedge {QUICK} {every_other} sleep 2")).exits(0).quietly();
    run(&format!("unwedge {QUICK} --live exec:false --ready-log ^ready sleep 2")).exits(0).quietly();
    run(&format!("unwedge {QUICK} --live exec:false --ready-log ^ready sh -c 'echo ready; exec sleep 600'")).exits(124);
}

#[test]
fn an_exec_probe_leaves_no_zombie_stray_output_or_argument() {
    let probe = r#"--live "exec:sh -c 'echo made-up; sleep 600 & sleep 600'" --probe-timeout 100ms"#;
    let sandbox = Sandbox::new().with_census();
    sandbox
        .run(&format!("unwedge {QUICK} {probe} tail -f /dev/null"))
        .exits(124)
        .says("exec:sh: no answer")
        .never_says("made-up");
    let leaky = r#"--live "exec:sh -c 'sleep 600 & echo >>tries'" --probe-timeout 20s"#;
    let count =
        "until [ $(cat tries | wc -l) -gt 15 ]; do tail -n0 /dev/null; done; cat /proc/[0-9]*/comm | grep -c ^sleep";
    let done = Sandbox::new().file("count.sh", count).run(&format!("unwedge {QUICK} {leaky} sh count.sh"));
    assert!(done.stdout.trim().parse::<u8>().unwrap() <= 1, "{done:?}");
}

#[test]
fn a_hanging_probe_holds_up_neither_a_deadline_nor_a_signal() {
    let probe = "--ready 'exec:sleep 600' --probe-timeout 10m";
    run(&format!("unwedge --startup-timeout 500ms {probe} tail -f /dev/null")).exits(121);
    let sandbox = Sandbox::new();
    let running = sandbox.start(&format!("unwedge --startup-timeout 10m {probe} tail -f /dev/null"));
    running.pid_of("tail");
    running.signal("TERM").finish().exits(143);
}

#[test]
fn a_probe_that_cannot_be_tried_is_told_once_and_kills_nothing() {
    let done = run(&format!("unwedge {QUICK} --live exec:no-such-probe sleep 2")).exits(0);
    assert_eq!(done.stderr.matches("cannot try the liveness probe").count(), 1);
    run("unwedge --live 'exec:test -f a && true' true").exits(125).says("sh -c");
    run("unwedge --wait-for notify true").exits(125).says("--ready");
}

#[test]
fn each_local_probe_can_be_waited_for() {
    let sandbox = Sandbox::new().file("worker.sh", "sleep 0.5; echo $$ >pid; touch up; sleep 600");
    for probe in ["process:worker.sh", "pidfile:pid", "'exec:test -f up'"] {
        let script = format!("rm -f pid up; (sleep 0.5; exec sh worker.sh) & unwedge --wait-for {probe} echo ran");
        sandbox.run(&format!(r#"sh -c "{script}""#)).exits(0).prints("ran\n");
    }
}

#[test]
fn a_required_process_is_named_when_it_ends() {
    run(&format!("unwedge {QUICK} --live process:sleep sh -c 'sleep 1 & exec tail -f /dev/null'"))
        .exits(124)
        .says("process:sleep: no process");
}

#[test]
fn a_heartbeat_is_fresh_whatever_the_wall_clock_says() {
    let beat = "for i in $(seq 40); do touch -d \"$i hours ago\" beat; sleep 0.1; done";
    let sandbox = Sandbox::new().file("beat.sh", beat);
    sandbox
        .run(&format!(r#"unwedge {QUICK} --probe-timeout 20s --live "file://$PWD/beat?max-age=3s" sh beat.sh"#))
        .exits(0)
        .quietly();
}

#[test]
fn a_pause_of_the_whole_container_is_no_verdict() {
    let beat = "import os, time\nprint('up', flush=True)\nwhile not os.path.exists('go'):\n    open('beat', 'w').close()\n    time.sleep(0.05)\ntime.sleep(0.3)\nprint('ready')";
    let heartbeat = format!(r#"{QUICK} --probe-timeout 4s --probe-failures 1 --live "file://$PWD/beat?max-age=4s""#);
    for flags in ["--startup-timeout 4s --ready-log ready", &heartbeat, "--live notify --probe-interval 2s"] {
        let sandbox = Sandbox::new().file("beat.py", beat);
        let running = sandbox.start(&format!("unwedge {flags} python3 beat.py")).wait_for("up");
        let running = running.signal("STOP").signal_to("python3", "STOP");
        std::thread::sleep(std::time::Duration::from_secs(7));
        std::fs::write(sandbox.path("go"), "").unwrap();
        running.signal("CONT").signal_to("python3", "CONT").finish().exits(0).quietly();
    }
}

#[test]
fn systemd_notify_meets_and_extends_the_startup_deadline() {
    let notify = |script: &str| run(&format!("unwedge --startup-timeout 2s --ready notify sh -c '{script}'"));
    notify("systemd-notify --ready && sleep 3").exits(0).quietly();
    notify("systemd-notify --no-block --ready; sleep 3").exits(0).quietly();
    notify("systemd-notify EXTEND_TIMEOUT_USEC=60000000; sleep 3; systemd-notify --ready").exits(0).quietly();
    notify("systemd-notify --status=\"loading shard 3\"; exec sleep 600").exits(121).says("| STATUS=loading shard 3");
}

#[test]
fn the_notify_watchdog_spares_a_child_that_pings() {
    let notify = |script: &str| run(&format!("unwedge --live notify --probe-interval 1s sh -c '{script}'"));
    notify("echo $WATCHDOG_USEC; for i in $(seq 20); do systemd-notify WATCHDOG=1; sleep 0.2; done")
        .exits(0)
        .prints("3000000\n");
    notify("systemd-notify WATCHDOG=1; exec sleep 600").exits(124).says("no WATCHDOG=1 for 3s");
    notify("systemd-notify WATCHDOG=trigger; exec sleep 600").exits(124).says("WATCHDOG=trigger");
}

#[test]
fn stopping_starts_the_stop_deadline() {
    let child = "sh -c 'systemd-notify --ready STOPPING=1; exec sleep 600'";
    run(&format!("unwedge --ready notify --stop-timeout 500ms {child}")).exits(122).says("sent STOPPING=1");
}

#[test]
fn a_process_that_is_no_descendant_is_not_heard() {
    let script = r#"(until [ -s name ]; do sleep 0.05; done; NOTIFY_SOCKET=$(cat name) systemd-notify --ready && echo sent) &
        unwedge --startup-timeout 5s --ready notify sh -c 'echo $NOTIFY_SOCKET >name; exec sleep 600'"#;
    Sandbox::new().file("both.sh", script).run("sh both.sh").exits(121).prints("sent\n");
}

#[test]
fn a_probe_that_is_cut_short_by_our_exit_is_reaped_first() {
    let parent = "import subprocess
for _ in range(20):
    subprocess.run(['unwedge', '--live', 'exec:sleep 600', '--probe-interval', '10ms', 'sleep', '0.1'], check=True)
print(repr(open('/proc/1/task/1/children').read()))";
    Sandbox::new().file("parent.py", parent).run("python3 parent.py").exits(0).prints("''\n");
}

#[test]
fn a_manager_outside_hears_the_programs_messages_and_its_watchdog_names_the_program() {
    let sandbox = Sandbox::new();
    let socket = sandbox.path("manager");
    let manager = std::os::unix::net::UnixDatagram::bind(&socket).unwrap();
    let sandbox = sandbox.prepare("chmod 666 manager").env("NOTIFY_SOCKET", socket.to_str().unwrap());
    let sandbox = sandbox.env("WATCHDOG_USEC", "20000000").env("WATCHDOG_PID", "1");
    let child = "sh -c 'echo $WATCHDOG_USEC; systemd-notify --no-block --pid=$$ READY=1; sleep 0.5'";
    sandbox.run(&format!("unwedge --ready notify --live notify {child}")).exits(0).prints("20000000\n").quietly();
    manager.set_nonblocking(true).unwrap();
    let mut message = [0; 100];
    let length = manager.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");

    sandbox.run("unwedge sh -c 'test $WATCHDOG_PID = $$'").exits(0);
}
