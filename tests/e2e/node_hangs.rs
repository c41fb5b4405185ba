//! A Node event loop that spins, is blocked, or is idle and kept alive.

use crate::hangs::sandbox;
use crate::native_hangs::stalled;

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
