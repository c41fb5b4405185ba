//! A JVM that began to exit by itself is found with no configuration and no log line.

use crate::harness::Sandbox;

pub fn compiled(class: &str, sandbox: Sandbox) -> Sandbox {
    sandbox.copy(&format!("tests/specimens/{class}.java")).prepare("javac *.java")
}

pub fn wedged_operator(sandbox: Sandbox) -> Sandbox {
    compiled("Operator", sandbox).env("STRIMZI_KUBERNETES_VERSION", "1.33.0").env("SILENT", "1")
}

/// `tests/run` installs these, and says where in `UNWEDGE_TEST_JDKS`.
pub fn with_jdk(version: u8) -> Sandbox {
    let directory = format!("{}/{version}/bin", std::env::var("UNWEDGE_TEST_JDKS").unwrap());
    assert!(std::path::Path::new(&directory).is_dir(), "{directory} is missing");
    Sandbox::new().first_on_path(&directory)
}

#[test]
fn the_silent_operator_is_killed_behind_shells_and_tini() {
    let sandbox = wedged_operator(Sandbox::new());
    let commands = [
        "java Operator.java",
        "sh -c 'java Operator; echo over'",
        "sh -c 'java Operator & wait'",
        "bash -c 'java Operator 2>&1 | cat'",
        "tini -w -e 143 -- java Operator",
    ];
    for command in commands {
        sandbox.run(&format!("unwedge --stop-timeout 2s -- {command}")).exits(122).says("began to exit").prints("");
    }
}

#[test]
fn with_no_flag_the_silent_operator_is_killed_after_a_minute() {
    wedged_operator(Sandbox::new()).run("unwedge java Operator").exits(122).says("began to exit 60s ago");
}

#[test]
fn the_profile_lets_a_fatal_line_give_way_to_the_stop_deadline() {
    let sandbox = compiled("Operator", Sandbox::new()).env("STRIMZI_KUBERNETES_VERSION", "1.33.0");
    let flags = "--profile strimzi@0.46 --no-check --fatal-timeout 1s --stop-timeout 3s";
    sandbox.run(&format!("unwedge {flags} java Operator")).exits(122).says("Unable to start operator");
}

#[test]
fn a_standby_replica_outlives_the_startup_deadline() {
    let sandbox = compiled("Operator", crate::environment::strimzi(&[])).env("STANDBY", "1");
    let line = "unwedge --profile strimzi@0.46 --startup-timeout 10s timeout --preserve-status 14 java Operator";
    sandbox.run(line).exits(143).quietly();
}

#[test]
fn hooks_that_run_on_a_sigterm_from_outside_take_as_long_as_they_need() {
    let program = r#"public class Database { public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try { Thread.sleep(70_000); } catch (InterruptedException e) { return; }
            System.out.println("flushed");
        }));
        System.out.println("ready");
        Thread.sleep(600_000);
    } }"#;
    let sandbox = Sandbox::new().file("Database.java", program);
    let stopping = sandbox.start("unwedge java Database.java").wait_for("ready").signal("TERM");
    stopping.finish().exits(143).prints("ready\nflushed\n");
}

#[test]
fn a_helper_jvm_that_is_slow_to_exit_does_not_doom_the_server_that_started_it() {
    let server = "import subprocess, time\nhelper = subprocess.Popen(['java', 'Operator'])\ntime.sleep(8)";
    let sandbox = wedged_operator(Sandbox::new()).file("server.py", server);
    sandbox.run("unwedge --stop-timeout 1s --kill-after 100ms python3 server.py").exits(0);
}

fn tells_an_exit_from_health(sandbox: Sandbox, collectors: &[&str]) {
    let sandbox = wedged_operator(sandbox);
    for collector in collectors {
        let java = format!("java -XX:+Use{collector}GC -Xmx64m Operator");
        sandbox.run(&format!("unwedge --stop-timeout 1s {java}")).exits(122).says("began to exit");
        sandbox.run(&format!("env STANDBY=1 unwedge --stop-timeout 0s timeout -s KILL 3 {java}")).exits(137);
    }
}

#[test]
fn each_collector_of_the_default_jdk() {
    tells_an_exit_from_health(Sandbox::new(), &["Serial", "Parallel", "G1"]);
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn jdk_8_to_25() {
    for version in [8, 11, 21, 25] {
        tells_an_exit_from_health(with_jdk(version), &["Serial", "G1"]);
    }
}
