//! A Node event loop that spins, is blocked, or is idle and kept alive.

use crate::go_hangs::cause_once_ready;
use crate::hangs::sandbox;
use crate::native_hangs::stalled;
use crate::specimens::Specimen;

fn cause_of(script: &str, words: &[&str]) -> String {
    let sandbox = sandbox().file("app.js", script).prepare("mkfifo -m 666 jobs.fifo");
    let has_words = |cause: &str| words.iter().all(|word| cause.contains(word));
    stalled(&sandbox, "node app.js", |report| report["cause"].as_str().is_some_and(has_words))["cause"].to_string()
}

#[test]
fn a_spinning_loop_is_told_whatever_its_title() {
    cause_of("process.title = 'api'; function poll() { for (;;); } poll();", &["node", "api", "CPU", "poll(app.js)"]);
}

#[test]
fn an_idle_loop_names_only_what_keeps_it_alive() {
    let script = "const net = require('net');
        const server = net.createServer().listen(0, '127.0.0.1', () => net.connect(server.address().port, '127.0.0.1'));
        require('child_process').spawn('sleep', ['1000'], { stdio: 'ignore' });
        setInterval(() => {}, 1e6).unref();";
    let cause =
        cause_of(script, &["idle", "a listening socket on port", "connection to 127.0.0.1:", "child process, sleep"]);
    assert!(!cause.contains("timer"), "{cause}");
}

#[test]
fn a_blocked_loop_names_the_synchronous_call() {
    cause_of("require('child_process').execSync('sleep 1000')", &["blocked in execSync", "sleep"]);
    cause_of("Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)", &["blocked in Atomics.wait"]);
    cause_of("require('fs').readFileSync('jobs.fifo')", &["blocked in a synchronous call", "jobs.fifo"]);
}

#[test]
fn work_on_another_thread_is_followed() {
    cause_of("require('fs').readFile('jobs.fifo', () => {})", &["a pending request", "jobs.fifo"]);
    cause_of("new (require('worker_threads').Worker)('for (;;);', { eval: true })", &["a worker thread", "CPU"]);
}

#[test]
fn a_handled_sigterm_is_named_with_the_forgotten_timer() {
    let sandbox = sandbox().copy("tests/specimens/sigterm_ignored.js");
    let running = sandbox.start("unwedge --stop-timeout 1s -- node sigterm_ignored.js").wait_for("ready");
    running.signal("TERM").finish().exits(122).says("handled SIGTERM").says("timer").never_says("listening");
}

#[test]
fn the_clients_that_keep_a_closed_server_open_are_named() {
    let script = "const server = require('net').createServer(client => { client.resume(); server.close(); });
        server.listen(0, '127.0.0.1', () => require('child_process')
            .spawn('bash', ['-c', `exec sleep 1000 </dev/tcp/127.0.0.1/${server.address().port}`], { stdio: 'ignore' }).unref());";
    cause_of(script, &["kept alive by a TCP connection on port", " from 127.0.0.1:", " of sleep (pid"]);
}

#[test]
fn only_a_top_level_await_that_has_not_settled_is_named() {
    let sandbox = sandbox()
        .file("settled.mjs", "await new Promise(resolve => setTimeout(resolve, 1)); setInterval(() => {}, 1e6);")
        .file("stuck.mjs", "import './settled.mjs'; console.log('ready'); await new Promise(() => {});")
        .file("entry.mjs", "import './stuck.mjs'; await null;")
        .file("healthy.mjs", "import './settled.mjs'; await null; console.log('ready');");
    let cause = cause_once_ready(&sandbox, "node entry.mjs");
    assert!(cause.starts_with("a top-level await in stuck.mjs has not settled"), "{cause}");
    let cause = cause_once_ready(&sandbox, "node healthy.mjs");
    assert!(cause.starts_with("the event loop of node"), "{cause}");
}

#[test]
fn a_worker_is_said_to_have_ended_only_if_it_has() {
    let waiting_for = |worker: &str| {
        let start = format!("new (require('worker_threads').Worker)('{worker}', {{ eval: true }});");
        format!("{start} Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);")
    };
    cause_of(&waiting_for("throw 1"), &["Atomics.wait", "the worker thread that could wake it has ended"]);
    let cause = cause_of(&waiting_for("setInterval(() => {}, 1e6)"), &["Atomics.wait"]);
    assert!(!cause.contains("has ended"), "{cause}");
}

#[test]
fn each_reported_hang_of_node_has_its_culprit_named() {
    for specimen in Specimen::reported(&[".js", ".mjs"]) {
        let cause = cause_once_ready(&specimen.built(sandbox()), &specimen.run);
        assert!(specimen.must_name.split('|').all(|word| cause.contains(word)), "{}: {cause}", specimen.file);
    }
}
