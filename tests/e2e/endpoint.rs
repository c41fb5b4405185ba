//! `--listen`: the endpoints follow the lifecycle, and no client can hold them up.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::harness::{Sandbox, eventually, run};
use crate::liveness::free_port;

fn exchange(port: u16, request: &[u8]) -> String {
    let mut answer = Vec::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port)) {
        let _ = stream.write_all(request).and_then(|()| stream.read_to_end(&mut answer));
    }
    String::from_utf8(answer).unwrap()
}

/// The status and the body.
pub fn get(port: u16, path: &str) -> (u16, String) {
    let answer = exchange(port, format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes());
    let parts = answer.split_once("\r\n\r\n").map(|(head, body)| (head[9..12].parse().unwrap(), body.to_owned()));
    parts.unwrap_or_default()
}

/// The statuses of /livez and /readyz, once the phase has come.
pub fn health_in(port: u16, phase: &str) -> (u16, u16) {
    let live = eventually(phase, || Some(get(port, "/livez")).filter(|(_, body)| body.trim() == phase));
    (live.0, get(port, "/readyz?verbose").0)
}

#[test]
fn health_follows_each_phase_and_the_metrics_pass_promtool() {
    let child = "for line in standby ready stopping; do until [ -e $line ]; do sleep 0.02; done; echo $line; done; exec sleep 600";
    let sandbox = Sandbox::new().file("child.sh", child).env("PASSWORD", "made-up").env("N", "made-up");
    let port = free_port();
    let markers = "--standby-log ^standby --ready-log ^ready --stopping-log ^stopping --stop-timeout 5s";
    let flags = format!(r#"--listen :{port} --wait-for "file://$PWD/go" --observe --require N:int {markers}"#);
    let running = sandbox.start(&format!("unwedge {flags} sh child.sh"));
    let steps = [
        ("none", "waiting", (200, 503)),
        ("go", "starting", (200, 503)),
        ("standby", "standby", (200, 503)),
        ("ready", "ready", (200, 200)),
        ("stopping", "exiting", (503, 503)),
        ("none", "wedged", (503, 503)),
    ];
    for (cue, phase, statuses) in steps {
        std::fs::write(sandbox.path(cue), "").unwrap();
        assert_eq!(health_in(port, phase), statuses, "{phase}");
    }
    let metrics = eventually("the count", || {
        Some(get(port, "/metrics").1).filter(|text| text.contains(r#"outcome="stuck-shutdown"} 1"#))
    });
    assert!(
        metrics.contains(r#"unwedge_phase{phase="wedged"} 1"#)
            && metrics.contains(r#"unwedge_findings{severity="error"} 1"#)
    );
    assert!(!metrics.contains("made-up") && !metrics.contains("unwedge_stop_duration_seconds 0."), "{metrics}");
    running.signal("TERM").finish().exits(143);
    sandbox.file("metrics", metrics).run("promtool check metrics <metrics").exits(0);
}

#[test]
fn the_alert_rules_pass_promtool() {
    Sandbox::new().copy("docs/alerts.yml").run("promtool check rules alerts.yml").exits(0);
}

#[test]
fn restarts_are_counted_on_the_same_port() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _running = sandbox
        .start(&format!("unwedge --listen {port} --restart on-failure sh -c 'mkdir ran && exit 1; exec sleep 600'"));
    eventually("the restart", || get(port, "/metrics").1.contains("unwedge_restarts_total 1\n").then_some(()));
    assert_eq!(health_in(port, "ready"), (200, 200));
}

#[test]
fn slow_and_oversized_requests_are_cut_off_and_shut_nobody_out() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _running = sandbox.start(&format!("unwedge --listen 127.0.0.1:{port} sleep 600"));
    health_in(port, "ready");
    let idle: Vec<_> = (0..100).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    assert_eq!(get(port, "/livez").0, 200);
    assert!(idle.into_iter().all(|mut stream| stream.read(&mut [0]).unwrap_or(0) == 0));
    assert!(!exchange(port, format!("GET /livez?{} HTTP/1.1\r\n\r\n", "x".repeat(100_000)).as_bytes()).contains("200"));
    assert!(
        exchange(port, b"POST /livez HTTP/1.1\r\n\r\n").contains("405")
            && exchange(port, b"\x16\x03\x01").contains("400")
    );
    assert!(exchange(port, b"HEAD /livez HTTP/1.0\r\n\r\n").ends_with("\r\n\r\n"));
    assert_eq!(get(port, "/../proc/self/environ").0, 404);
}

#[test]
fn a_port_in_use_is_a_usage_error_unless_observing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen {}", taken.local_addr().unwrap());
    run(&format!("unwedge {listen} echo ran")).exits(125).prints("").says("in use");
    run(&format!("unwedge {listen} --observe echo ran")).exits(0).prints("ran\n");
}
