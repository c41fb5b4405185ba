//! `--auto`: what it recognises, and that a profile which it picks never refuses or kills by itself.

use crate::harness::{Sandbox, run};

/// All of it but the markers and the rule would refuse or kill, if the profile had been chosen outright.
const WIDGET: &str = r#"
recognise.program = "widget"
env.WORKERS = { type = "int", required = true }
wait = { for = "file:///never", timeout = "0s" }
startup = { timeout = "0s", ready_log = "^ready", active_log = "^starting" }
live = { probe = "exec:false", interval = "10ms" }
stop = { stopping_log = "^FATAL", timeout = "0s" }
fatal = { log = { name = "broken", pattern = "^FATAL" }, timeout = "0s" }
"#;

fn widget(script: &str) -> Sandbox {
    let sandbox = Sandbox::new().file("widget.toml", WIDGET).file("widget", format!("#!/bin/sh\n{script}"));
    sandbox.prepare("chmod +x widget").env("UNWEDGE_AUTO", "1").env("UNWEDGE_AUTO_PROFILE", "widget.toml")
}

#[test]
fn the_fatal_line_of_a_picked_profile_is_a_sign_and_its_errors_are_suspicions() {
    let sandbox = widget("echo FATAL; exec sleep 600");
    let running = sandbox.start("unwedge --wedge-timeout 1s ./widget").wait_for("marker broken of profile widget");
    running.signal("TERM").finish().exits(143).says("it is left running").never_says("WORKERS");
    sandbox
        .run("unwedge --wedge-timeout 1s --end-on error-loop ./widget")
        .exits(124)
        .says("warning[env-required] WORKERS");
    sandbox.run("unwedge --profile ./widget.toml ./widget").exits(78);
}

#[test]
fn a_startup_timeout_waits_for_a_picked_ready_line_only_once_the_program_has_shown_that_it_logs() {
    widget("echo starting; exec sleep 600").run("unwedge --startup-timeout 1s ./widget").exits(121);
    widget("sleep 2").run("unwedge --startup-timeout 1s ./widget").exits(0).quietly();
    run("unwedge --auto --startup-timeout 1s sleep 2").exits(0).says("the start-up timeout is dropped");
}

#[test]
fn a_picked_ready_line_neither_holds_back_nor_hastens_the_users_probes() {
    let live = "--live exec:false --probe-interval 100ms";
    widget("exec sleep 600").run(&format!("unwedge {live} ./widget")).exits(124);
    widget("echo ready; sleep 2").run(&format!("unwedge --ready file:///never {live} ./widget")).exits(0);
}

#[test]
fn output_is_relayed_only_for_a_profile_that_has_markers() {
    let script = "[ -p /dev/stdout ] && echo relayed; true";
    let sandbox = widget(script).prepare("cp widget nginx; cp widget other");
    sandbox.run("unwedge ./widget").prints("relayed\n").quietly();
    sandbox.run("unwedge -v ./nginx").prints("").says("recognised the program: nginx");
    sandbox.run("unwedge -v ./other widget.toml").prints("").says("no profile fits");
}

#[test]
fn strimzi_is_started_in_spite_of_its_wrong_variable_and_is_told_of_it_when_it_fails() {
    let sandbox = Sandbox::new().file("cluster_operator_run.sh", "echo started; exit 1");
    let sandbox = sandbox.env("STRIMZI_KUBERNETES_VERSION", "1.33.0");
    let done = sandbox.run("unwedge --auto sh cluster_operator_run.sh").exits(1).prints("started\n");
    done.says("warning[env-type] STRIMZI_KUBERNETES_VERSION");
}

#[test]
fn a_jar_that_the_jdk_has_packed_is_recognised_by_its_manifest() {
    let main = r#"public class Main { public static void main(String[] arguments) throws Exception {
        System.out.println("APPLICATION FAILED TO START"); Thread.sleep(600000); } }"#;
    let manifest = format!("Main-Class: Main\nClass-Path: {}deps/spring-boot-3.4.1.jar\n", "deps/a-1.jar ".repeat(4));
    Sandbox::new()
        .file("Main.java", main)
        .file("manifest", manifest)
        .prepare("javac Main.java && jar cfm app.jar manifest Main.class")
        .run("unwedge --auto --end-on all --wedge-timeout 1s sh -c 'exec java $JAVA_OPTS -jar app.jar'")
        .exits(124)
        .says("(marker failed-to-start of profile spring-boot)");
}

#[test]
fn a_go_program_is_recognised_by_a_module_that_it_was_built_with() {
    Sandbox::new()
        .file("go.mod", "module app\nrequire k8s.io/client-go v0.1.0\nreplace k8s.io/client-go => ./stub\n")
        .file("main.go", "package main\nimport _ \"k8s.io/client-go\"\nfunc main() {}\n")
        .file("stub/go.mod", "module k8s.io/client-go\n")
        .file("stub/stub.go", "package stub\n")
        .prepare("GOPROXY=off go build -buildvcs=false -ldflags=-s -o app")
        .run("unwedge -v --auto ./app")
        .exits(0)
        .says("recognised the program: client-go");
}
