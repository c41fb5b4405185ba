//! Node's exit is a proof, and a native program inside libc's `exit` gives a sign.

use std::time::Duration;

use crate::hangs::sandbox;
use crate::harness::{Running, Sandbox, source};

const SOON: &str = "unwedge --wedge-timeout 1s --kill-after 100ms";
const ENDING: &str = "unwedge --wedge-timeout 1s --kill-after 100ms --end-on all";
/// These healthy rows do their work inside `exit`, so they give the sign too.
const LOOK_ALIKES: [&str; 2] = ["./c_exit join", "./cpp_exit future"];

struct Row {
    build: String,
    run: String,
    is_healthy: bool,
}

fn rows(file: &str) -> Vec<Row> {
    let table = std::fs::read_to_string(source("tests/specimens/signs/specimens.tsv")).unwrap();
    let row = |line: &str| {
        let [name, build, run, state, _] = line.split('\t').collect::<Vec<_>>().try_into().unwrap();
        (name == file).then(|| Row { build: build.to_owned(), run: run.to_owned(), is_healthy: state == "healthy" })
    };
    let rows = Vec::from_iter(table.lines().filter_map(row));
    assert!(!rows.is_empty());
    rows
}

/// That nothing happens can only be seen by letting several wedge timeouts pass.
fn are_left_in_peace(all: Vec<Running>) {
    let all = Vec::from_iter(all.into_iter().map(|running| running.wait_for("ready")));
    std::thread::sleep(Duration::from_secs(4));
    for running in all {
        running.signal("TERM").finish().exits(143).never_says("unwedge:");
    }
}

fn node_exits_are_proofs(sandbox: impl Fn() -> Sandbox) {
    let copy = || sandbox().copy("tests/specimens/signs/node_exit.js");
    let (healthy, wedged): (Vec<_>, Vec<_>) =
        rows("node_exit.js").into_iter().map(|row| (copy(), row)).partition(|(_, row)| row.is_healthy);
    let healthy = Vec::from_iter(healthy.iter().map(|(sandbox, row)| sandbox.start(&format!("{ENDING} {}", row.run))));
    for (running, row) in Vec::from_iter(wedged.iter().map(|(it, row)| (it.start(&format!("{SOON} {}", row.run)), row)))
    {
        let cause = match row.run.rsplit(' ').next().unwrap() {
            "pool" => "waits to open the FIFO",
            "listener" => "called process.exit at",
            _ => "its exit listener block(node_exit.js) has not returned",
        };
        running.finish().exits(122).says(cause);
    }
    are_left_in_peace(healthy);
}

#[test]
fn an_exit_of_node_that_stands_still_is_ended_with_no_setting() {
    node_exits_are_proofs(sandbox);
}

#[test]
#[ignore = "tests/run installs these versions of Node, and says where in UNWEDGE_TEST_NODES"]
fn so_is_one_of_node_18_or_24() {
    let nodes = std::env::var("UNWEDGE_TEST_NODES").unwrap_or("/var/tmp/unwedge-nodes".to_owned());
    for version in [18, 24] {
        let directory = format!("{nodes}/{version}/bin");
        assert!(std::path::Path::new(&directory).is_dir(), "{directory}");
        node_exits_are_proofs(|| Sandbox::new().first_on_path(&directory));
    }
}

#[test]
fn an_exit_of_node_that_writes_or_runs_a_command_is_only_a_sign() {
    let listeners = [
        "for (let n = 0; n < 60; n++) { fs.appendFileSync('state', '.'); Atomics.wait(cell, 0, 0, 100); }",
        "child_process.execSync('sleep 6');",
    ];
    let sandboxes = listeners.map(|listener| {
        let imports = "const fs = require('fs'), child_process = require('child_process');";
        let cell = "const cell = new Int32Array(new SharedArrayBuffer(4));";
        sandbox()
            .file("app.js", format!("{imports} {cell} process.on('exit', () => {{ {listener} }}); process.exit(7);"))
    });
    for running in sandboxes.each_ref().map(|sandbox| sandbox.start("unwedge --wedge-timeout 2s node app.js")) {
        running.finish().exits(7).says("stuck-exit");
    }
}

#[test]
fn an_exit_of_node_that_waits_for_its_debugger_is_left() {
    // The program is its own debugger's client, through a child that keeps the connection open.
    let script = "const inspector = require('inspector');
        inspector.open(0, '127.0.0.1');
        const client = `const http = require('http');
            const headers = { Connection: 'Upgrade', Upgrade: 'websocket', 'Sec-WebSocket-Key': 'a'.repeat(22) + '==' };
            http.get(process.argv[1].replace('ws:', 'http:'), { headers }).on('upgrade', (_, it) => { it.resume(); console.log(); });`;
        const child = require('child_process').spawn(process.execPath, ['-e', client, inspector.url()]);
        child.stdout.on('data', () => setTimeout(() => { console.log('ready'); process.exit(0); }, 200));";
    let sandbox = sandbox().file("app.js", script);
    let mut running =
        sandbox.start(&format!("{ENDING} node app.js")).wait_for("Waiting for the debugger to disconnect");
    std::thread::sleep(Duration::from_secs(5));
    assert!(running.is_running(), "{:?}", running.finish());
}

/// `adapt` turns the row's own build command into the one to use.
fn native_exits_are_signs(file: &str, adapt: impl Fn(&str) -> String) {
    let rows = rows(file);
    let built = Sandbox::new().copy(&format!("tests/specimens/signs/{file}")).prepare(&adapt(&rows[0].build));
    let sandboxes =
        Vec::from_iter(rows.iter().map(|_| Sandbox::new().prepare(&format!("cp '{}'* .", built.path("").display()))));
    let is_look_alike = |row: &Row| LOOK_ALIKES.contains(&row.run.as_str());
    let start = |(sandbox, row): (_, &Row)| {
        Sandbox::start(sandbox, &format!("{} {}", if is_look_alike(row) { SOON } else { ENDING }, row.run))
    };
    let mut healthy = Vec::new();
    for (running, row) in Vec::from_iter(sandboxes.iter().zip(&rows).map(start)).into_iter().zip(&rows) {
        if is_look_alike(row) {
            running.wait_for("--end-on stuck-exit would end it").signal("TERM").finish().exits(143);
        } else if row.is_healthy {
            healthy.push(running);
        } else {
            running.finish().exits(122).says("sign stuck-exit").says("is inside exit");
        }
    }
    if !healthy.is_empty() {
        are_left_in_peace(healthy);
    }
}

#[test]
fn a_c_program_inside_glibcs_exit_gives_a_sign() {
    native_exits_are_signs("c_exit.c", str::to_owned);
    native_exits_are_signs("c_exit.c", |build| format!("{build} -static"));
}

#[test]
fn a_c_program_inside_musls_exit_gives_a_sign() {
    native_exits_are_signs("c_exit.c", |build| format!("musl-g{build}"));
    native_exits_are_signs("c_exit.c", |build| format!("musl-g{build} -static"));
}

#[test]
fn a_destructor_of_cpp_or_rust_that_holds_up_exit_gives_a_sign() {
    native_exits_are_signs("cpp_exit.cpp", str::to_owned);
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    native_exits_are_signs("rust_exit.rs", |build| build.replace("rustc", &format!("'{}'", rustc.display())));
}

#[test]
fn a_program_that_may_have_vforked_still_gives_the_sign_where_its_stack_unwinds_to_exit() {
    let sandbox = Sandbox::new().copy("tests/specimens/signs/c_exit.c").prepare(&rows("c_exit.c")[0].build);
    sandbox.run(&format!("{ENDING} sh -c '/bin/true; exec ./c_exit exit'")).exits(122).says("sign stuck-exit");
}

#[test]
fn an_exit_that_sends_on_a_unix_socket_is_left() {
    let program = "import os, socket, sys, time
class Flusher:
    def __init__(self, fd): self.fd = fd
    def __del__(self, open=socket.socket, sleep=time.sleep):
        connection = open(fileno=self.fd)
        for _ in range(60): connection.sendall(b'.'); sleep(0.1)
if sys.argv[1] == 'pair':
    own, other = (end.detach() for end in socket.socketpair())
else:
    connection = socket.socket(socket.AF_UNIX); connection.connect(sys.argv[1]); own = connection.detach()
flusher = Flusher(own)";
    let sandbox = Sandbox::new().file("app.py", program);
    let listener = std::os::unix::net::UnixListener::bind(sandbox.path("server")).unwrap();
    let sandbox = sandbox.prepare("chmod 777 server");
    let reader = std::thread::spawn(move || std::io::copy(&mut listener.accept().unwrap().0, &mut std::io::sink()));
    for peer in ["pair", "server"] {
        sandbox.run(&format!("unwedge --wedge-timeout 2s python3 app.py {peer}")).exits(0).says("stuck-exit");
    }
    assert_eq!(reader.join().unwrap().unwrap(), 60);
}
