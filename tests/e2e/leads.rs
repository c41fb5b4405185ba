//! Causes that no thread waits for: dead workers, scripts, and the clients of a server that is stopping.

use std::net::TcpStream;

use crate::harness::Sandbox;
use crate::liveness::free_port;

const STALLED: &str = "unwedge --fatal-log '^ready' --fatal-timeout 1s --kill-after 100ms --report r.json";

#[track_caller]
fn cause(sandbox: Sandbox, command: &str) -> String {
    sandbox.run(&format!("{STALLED} {command}")).exits(123);
    sandbox.json("r.json")["cause"]
        .as_str()
        .unwrap()
        .trim_end_matches("; a line matched the marker '^ready'")
        .to_owned()
}

fn reported(name: &str) -> Sandbox {
    Sandbox::new().copy(&format!("tests/specimens/reported/{name}"))
}

#[track_caller]
fn begins(cause: &str, start: &str, words: &[&str]) {
    assert!(cause.starts_with(start) && words.iter().all(|word| cause.contains(word)), "{cause}");
}

#[test]
fn a_script_whose_background_job_has_ended_is_named_with_that_job() {
    for shell in ["bash", "sh"] {
        let cause = cause(reported("two_services.sh"), &format!("{shell} two_services.sh"));
        begins(&cause, "app-server has ended", &["two_services.sh", "proxy"]);
    }
}

#[test]
fn a_script_in_a_loop_is_named_with_the_command_that_it_retries_and_none_of_its_arguments() {
    let script =
        "until true; do sleep 1; done\necho ready\nuntil grep -qs made-up-secret state; do sleep 600; done\nexec app";
    for shell in ["bash", "sh"] {
        let cause = cause(Sandbox::new().file("entry.sh", script), &format!("{shell} entry.sh"));
        assert!(cause.ends_with("running entry.sh keeps retrying grep in a loop"), "{cause}");
    }
}

#[test]
fn a_worker_that_died_is_named_as_a_thread_or_as_a_child() {
    let thread = cause(reported("dead_consumer.py"), "python3 dead_consumer.py");
    begins(&thread, "", &["run_graph", "\"model-builder\" died of KeyError"]);
    assert!(!thread.contains("relation"), "{thread}");
    let program = "import multiprocessing as m, os\nresults = m.Queue()\nm.Process(target=lambda: os.kill(os.getpid(), 9)).start()\n\
        print('ready', flush=True)\nresults.get()";
    begins(
        &cause(Sandbox::new().file("p.py", program), "python3 p.py"),
        "",
        &["its child python3", "ended by SIGKILL"],
    );
}

#[test]
fn a_session_file_that_php_has_locked_already_is_named() {
    begins(&cause(reported("stale_session.php"), "php stale_session.php"), "", &["flock", "sess_4f2a"]);
}

#[test]
fn a_stuck_worker_comes_before_its_idle_master_and_siblings() {
    let program = "import os, signal, socket, time\nserver = socket.create_server(('127.0.0.1', 0))\n\
        def back_off(): time.sleep(600)\ndef render_report(): back_off()\n\
        for n in range(4):\n  if not os.fork(): render_report() if n == 1 else server.accept()\n\
        print('ready', flush=True)\nsignal.pause()";
    let cause = cause(Sandbox::new().file("p.py", program), "python3 p.py");
    assert!(cause.split(';').next().unwrap().contains("render_report") && !cause.contains("accept"), "{cause}");
}

#[test]
fn an_idle_server_under_another_unwedge_has_nothing_that_stands_out() {
    let program =
        "import socket\nserver = socket.create_server(('127.0.0.1', 0))\nprint('ready', flush=True)\nserver.accept()";
    let cause = cause(Sandbox::new().file("p.py", program), "-- unwedge python3 p.py");
    assert!(cause.starts_with("nothing stands out: python3") && !cause.contains("unwedge"), "{cause}");
}

#[test]
fn postgresql_in_a_smart_shutdown_is_waiting_for_its_client() {
    let port = free_port();
    let script = format!(
        "PATH=$PATH:$(ls -d /usr/lib/postgresql/*/bin | tail -1); initdb -N -A trust -U u data >/dev/null
        exec unwedge --stop-timeout 1s --report r.json postgres -D data -k '' -h 127.0.0.1 -p {port}"
    );
    let sandbox = Sandbox::new().file("start.sh", script);
    let running = sandbox.start("sh start.sh").wait_for("ready to accept connections");
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    std::io::Write::write_all(&mut client, b"\0\0\0\x22\0\x03\0\0user\0u\0database\0postgres\0\0").unwrap();
    std::io::Read::read_exact(&mut client, &mut [0; 9]).unwrap();
    running.signal("TERM").finish().exits(122);
    let start = format!("it still has 1 client: {}", client.local_addr().unwrap());
    begins(sandbox.json("r.json")["cause"].as_str().unwrap(), &start, &["postgres"]);
}

#[test]
fn a_subshell_is_not_said_to_have_lost_the_jobs_of_its_script() {
    let script = "tail -f /dev/null &\necho ready\n(sleep 600; true)\ntrue";
    let cause = cause(Sandbox::new().file("entry.sh", script), "bash entry.sh");
    assert!(cause.contains("sleep") && !cause.contains("ended"), "{cause}");
}

#[test]
fn an_orphan_that_holds_a_commands_output_open_is_named_and_no_other_child() {
    let go = r#"package main
        import ("fmt"; "os/exec")
        func main() {
            helper := exec.Command("cat"); helper.StdinPipe(); helper.Start()
            fmt.Println("ready"); exec.Command("sh", "-c", "sleep 600 &").Output()
        }"#;
    let of_go = cause(Sandbox::new().file("app.go", go).prepare("go build -o app app.go"), "./app");
    begins(&of_go, "the main goroutine waits for the output of a command that has exited", &["held open by sleep"]);
    assert!(!of_go.contains("cat (pid"), "{of_go}");
    let node = "require('child_process').exec('sleep 600 &', () => {}); console.log('ready')";
    begins(&cause(Sandbox::new().file("app.js", node), "node app.js"), "the event loop", &["held open by sleep"]);
}

#[test]
fn the_child_of_node_that_waits_for_the_end_of_its_input_is_named_first() {
    let node = "const { spawn } = require('child_process'); setInterval(() => {}, 1000);
        spawn('sleep', ['600'], { stdio: 'ignore' }); spawn('sort').stdin.write('a', () => console.log('ready'))";
    let cause = cause(Sandbox::new().file("app.js", node), "node app.js");
    begins(&cause, "the event loop", &["kept alive by a child process, sort", "waits in read on its stdin"]);
}

#[test]
fn a_descriptor_that_was_closed_under_a_thread_is_named() {
    let program = "import os, threading, time\nr, w = os.pipe()\nt = threading.Thread(target=lambda: os.read(r, 1))\nt.start()\n\
        while 'pipe' not in open(f'/proc/self/task/{t.native_id}/wchan').read(): time.sleep(0.05)\n\
        os.close(r)\nprint('ready', flush=True)\nt.join()";
    begins(&cause(Sandbox::new().file("p.py", program), "python3 p.py"), "", &["that has since been closed"]);
}

#[test]
fn an_event_loop_that_is_blocked_on_another_thread_comes_before_a_main_that_sleeps() {
    let program = "import asyncio, threading, time\nloop = asyncio.new_event_loop()\n\
        threading.Thread(target=loop.run_forever, name='io').start()\n\
        async def publish(): print('ready', flush=True); asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()\n\
        asyncio.run_coroutine_threadsafe(publish(), loop)\ntime.sleep(600)";
    let cause = cause(Sandbox::new().file("p.py", program), "python3 p.py");
    begins(&cause, "the asyncio event loop of \"io\" is blocked", &["publish"]);
}

#[test]
fn a_java_main_that_joins_itself_is_no_deadlock() {
    let program = r#"public class Upgrade {
        static final java.util.concurrent.locks.ReadWriteLock LOCK = new java.util.concurrent.locks.ReentrantReadWriteLock();
        static void refresh() { LOCK.readLock().lock(); System.out.println("ready"); LOCK.writeLock().lock(); }
        public static void main(String[] arguments) throws Exception {
            new Thread(Upgrade::refresh, "refresher").start();
            Thread.currentThread().join();
        }
    }"#;
    for options in ["", "-XX:+DisableAttachMechanism"] {
        let sandbox = Sandbox::new().file("Upgrade.java", program).prepare("javac Upgrade.java");
        let cause = cause(sandbox, &format!("java {options} Upgrade"));
        assert!(cause.contains("Upgrade.refresh") && !cause.contains("itself to end"), "{cause}");
    }
}
