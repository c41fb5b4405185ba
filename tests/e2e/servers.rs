//! Real servers, each with the stop signal of its official image and a client that is connected.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::endpoint::{get, health_in};
use crate::harness::{Sandbox, eventually};
use crate::liveness::free_port;

/// The probe fails as soon as the server closes its port, and a drain lasts for many probes.
fn watched(signal: &str, port: u16) -> String {
    let probe = format!("tcp://127.0.0.1:{port}");
    let probes = format!("--ready {probe} --live {probe} --probe-interval 100ms --probe-timeout 5s");
    format!("unwedge --stop-signal {signal} {probes} --restart on-wedge")
}

pub fn connect(port: u16) -> TcpStream {
    eventually("the server", || TcpStream::connect(("127.0.0.1", port)).ok())
}

#[test]
fn nginx_finishes_a_download_also_behind_a_shell() {
    for command in ["nginx -p . -c nginx.conf -e stderr", "sh -c 'nginx -p . -c nginx.conf -e stderr; true'"] {
        let (port, endpoint) = (free_port(), free_port());
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;"));
        let config = format!(
            "daemon off; pid nginx.pid; events {{}}
            http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; root .; limit_rate 100k; }} }}",
            paths.concat()
        );
        let sandbox = Sandbox::new().file("nginx.conf", config).file("large", [b'x'; 500_000]).with_census();
        let running = sandbox.start(&format!("{} --listen :{endpoint} -- {command}", watched("QUIT", port)));
        let mut client = connect(port);
        assert_eq!(health_in(endpoint, "ready"), (200, 200));
        client.write_all(b"GET /large HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = vec![0];
        client.read_exact(&mut answer).unwrap();

        let running = running.signal("QUIT");
        assert_eq!(health_in(endpoint, "stopping"), (200, 503));
        client.read_to_end(&mut answer).unwrap();
        drop(client);
        assert!(answer.ends_with(&[b'x'; 500_000]), "only {} bytes came", answer.len());
        running.finish().never_says("unwedge:");
    }
}

#[test]
fn redis_saves_its_data_before_it_exits() {
    let port = free_port();
    let sandbox = Sandbox::new().with_census();
    // Each key takes a tenth of a second to save, and meanwhile the server answers no request.
    let server = format!("redis-server --port {port} --bind 127.0.0.1 --save '3600 1' --rdb-key-save-delay 100000");
    let ping = format!("--live 'exec:redis-cli -p {port} ping' --probe-timeout 2s");
    let running = sandbox.start(&format!("{} {ping} -- {server}", watched("TERM", port).replace("100ms", "500ms")));
    let mut client = BufReader::new(connect(port));
    for key in 0..90 {
        write!(client.get_mut(), "SET key{key} kept\r\n").unwrap();
        client.read_line(&mut String::new()).unwrap();
    }
    let done = running.signal("TERM").finish().exits(0).never_says("exit code").never_says("restart ");
    // The save outlasts the notice of a slow shutdown, which is all that may be said.
    let is_of_the_notice = |line: &str| line.starts_with("unwedge: slow shutdown") || line.starts_with("  ");
    assert!(done.stderr.lines().all(is_of_the_notice), "{}", done.stderr);
    assert!(done.stdout.contains("DB saved on disk") && sandbox.read("dump.rdb").contains("key89"), "{done:?}");
}

pub fn postgres() -> Sandbox {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("tests/run installs PostgreSQL");
    let programs = versions.map(|version| version.unwrap().path().join("bin")).find(|it| it.join("initdb").exists());
    let sandbox = Sandbox::new().first_on_path(programs.unwrap().to_str().unwrap()).with_census();
    sandbox.run("initdb --no-sync --auth trust --username test data").exits(0);
    sandbox
}

/// A session that has logged in, and then does nothing. SIGTERM would wait for it for ever.
pub fn idle_client(port: u16) -> TcpStream {
    eventually("a session", || {
        let mut client = connect(port);
        client.write_all(b"\0\0\0\x25\0\x03\0\0user\0test\0database\0postgres\0\0").ok()?;
        let mut kind = [0];
        client.read_exact(&mut kind).ok()?;
        (kind == *b"R").then_some(client)
    })
}

fn is_shut_down_cleanly(sandbox: &Sandbox) -> bool {
    let state = sandbox.run("pg_controldata data").stdout;
    state.lines().any(|line| line.starts_with("Database cluster state:") && line.ends_with("  shut down"))
}

#[test]
fn postgresql_shuts_down_cleanly_with_an_idle_client() {
    let (sandbox, port) = (postgres(), free_port());
    let running = sandbox.start(&format!("{} -- postgres -D data -k . -p {port}", watched("INT", port)));
    let _client = idle_client(port);
    running.signal("INT").finish().exits(0).says("fast shutdown").never_says("unwedge:");
    assert!(is_shut_down_cleanly(&sandbox));
}

#[test]
fn a_verdict_on_postgresql_leaves_no_crash_recovery_for_the_restart() {
    for shell in ["", r#"bash -c '"$@"; true' bash"#] {
        let (sandbox, port, endpoint) = (postgres().file("well", ""), free_port(), free_port());
        let flags = format!(r#"--live "file://$PWD/well" --kill-after 60s --max-restarts 1 --listen :{endpoint}"#);
        let running =
            sandbox.start(&format!("{} {flags} -- {shell} postgres -D data -k . -p {port}", watched("INT", port)));
        let _client = idle_client(port);
        std::fs::remove_file(sandbox.path("well")).unwrap();
        eventually("the restart", || get(endpoint, "/metrics").1.contains("restarts_total 1").then_some(()));
        let done = running.finish().exits(124).never_says("recovery");
        assert_eq!(done.stderr.matches("database system was shut down at").count(), 2, "{done:?}");
        assert!(is_shut_down_cleanly(&sandbox));
    }
}
