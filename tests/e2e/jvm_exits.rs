//! With no stop timeout, a JVM's own exit is ended only on a proof, and only if the JVM is the program.

use crate::harness::Sandbox;
use crate::jvm::{compiled, wedged_operator};

const SOON: &str = "unwedge --wedge-timeout 3s";

/// A JVM that exits at once, and whose hook runs these statements.
fn with_hook(statements: &str) -> Sandbox {
    let program = format!(
        r#"import java.net.*; import java.util.concurrent.*;
        public class Hook {{
            static long until = System.currentTimeMillis() + 10_000;
            static boolean goesOn() {{ return System.currentTimeMillis() < until; }}
            static void hook() throws Exception {{ {statements} }}
            public static void main(String[] args) {{
                Runtime.getRuntime().addShutdownHook(new Thread(() -> {{
                    try {{ hook(); }} catch (Exception error) {{ error.printStackTrace(); }}
                    System.out.println("done");
                }}));
                System.exit(0);
            }}
        }}"#
    );
    Sandbox::new().file("Hook.java", program).prepare("javac Hook.java")
}

#[test]
fn an_exit_that_writes_is_reported_once_and_left() {
    let done = compiled("harm/Flush", Sandbox::new()).run(&format!("{SOON} java Flush exit 10")).exits(0);
    assert!(done.stdout.ends_with("FLUSH COMPLETE\n") && done.stderr.matches("still at work").count() == 1, "{done:?}");
}

#[test]
fn an_exit_that_computes_or_waits_for_a_thread_a_peer_or_a_child_at_work_is_left() {
    let hooks = [
        "while (goesOn()) new java.math.BigInteger(2048, new java.util.Random()).pow(20);",
        r#"Executors.newSingleThreadExecutor().submit(() -> {
            while (goesOn()) { System.err.print('.'); Thread.sleep(500); } return 0; }).get();"#,
        r#"ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
            Socket peer = new Socket(server.getInetAddress(), server.getLocalPort());
            while (goesOn()) { peer.getOutputStream().write(1); Thread.sleep(500); }"#,
        r#"DatagramSocket peer = new DatagramSocket(0, InetAddress.getLoopbackAddress()), own = new DatagramSocket();
            while (goesOn()) { own.send(new DatagramPacket(new byte[1], 1, peer.getLocalSocketAddress())); Thread.sleep(500); }"#,
        r#"new ProcessBuilder("sh", "-c", "for n in $(seq 20); do echo >>upload; sleep 0.5; done").start().waitFor();"#,
    ];
    let sandboxes = hooks.map(with_hook);
    for running in sandboxes.each_ref().map(|sandbox| sandbox.start(&format!("{SOON} java Hook"))) {
        running.finish().exits(0).prints("done\n");
    }
}

#[test]
fn a_hook_that_only_polls_and_the_operators_deadlock_are_ended() {
    with_hook("while (true) Thread.sleep(10);").run(&format!("{SOON} java Hook")).exits(122).says("no work for 3s");
    wedged_operator(Sandbox::new()).run(&format!("{SOON} java Operator")).exits(122).says("leader-elector");
}

#[test]
fn a_stop_timeout_bounds_an_exit_that_is_at_work() {
    compiled("harm/Flush", Sandbox::new()).run("unwedge --stop-timeout 2s java Flush exit 600").exits(122);
}

#[test]
fn a_signal_that_comes_after_the_exit_began_hands_the_deadline_to_its_sender() {
    let sandbox = with_hook("Thread.sleep(15_000);");
    let running = sandbox.start("unwedge -v --wedge-timeout 8s java Hook").wait_for("Exiting");
    running.signal("TERM").finish().exits(0).prints("done\n");
}

#[test]
fn a_signal_that_did_not_come_through_unwedge_starts_a_stop_from_inside() {
    let line = format!("{SOON} java -Xmx32m '-XX:OnOutOfMemoryError=kill %p' SelfKill");
    compiled("harm/SelfKill", Sandbox::new()).run(&line).exits(122).says("on a signal").says("stuck-hook");
}

#[test]
fn a_sidecar_leaves_an_exit_that_a_signal_began_to_whoever_sent_it() {
    let pod = "java Flush wait 0 >out & java=$!; until [ -s out ]; do sleep 0.02; done
        kill $java; unwedge watch --wedge-timeout 2s --grace-period 4s --pid $java";
    let sandbox = compiled("harm/Flush", Sandbox::new());
    let sandbox = sandbox.prepare("sed -i 's/try { for/try { Thread.sleep(9000); for/' Flush.java && javac Flush.java");
    sandbox.file("pod.sh", pod).run("sh pod.sh").exits(0).says("slow shutdown");
}

#[test]
fn a_helper_with_a_stuck_hook_never_dooms_the_server_beside_it() {
    let server = "python3 -c \"import time; time.sleep(8)\"";
    let scripts = [
        format!("timeout 600 java Operator & {server}; exit"),
        format!("timeout 600 java Operator & exec {server}"),
        format!("set -m; java Operator & {server}; exit"),
        "nohup java Operator >/dev/null 2>&1 & exec sleep 8".to_owned(),
        "(nohup java Operator >/dev/null 2>&1 &); sleep 8; exit".to_owned(),
        format!("{{ {server}; kill -KILL $$; }} & exec java Operator"),
        "STANDBY=1 timeout -s KILL 8 java Operator & java Operator & wait %1; exit".to_owned(),
    ];
    let sandboxes = scripts.each_ref().map(|script| wedged_operator(Sandbox::new()).file("script.sh", script));
    let line = "unwedge --stop-timeout 1s --kill-after 100ms bash script.sh";
    for (running, script) in sandboxes.each_ref().map(|sandbox| sandbox.start(line)).into_iter().zip(&scripts) {
        let done = running.finish();
        assert!([0, 137].contains(&done.code) && !done.stderr.contains("stuck shutdown"), "{script}: {done:#?}");
    }
}
