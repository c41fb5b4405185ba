//! The images and the Compose file under podman.

use std::process::Command;

use serde_json::{Value, json};

use crate::{IMAGES, assert_has, command, eventually, output, source};

fn podman(line: &str) -> Command {
    std::sync::LazyLock::force(&IMAGES);
    let mut podman = command("podman");
    podman.args(line.split_whitespace());
    podman
}

struct Container(String);

impl Container {
    fn start<S: AsRef<std::ffi::OsStr>>(args: impl IntoIterator<Item = S>) -> Self {
        let mut run = podman("run --detach --pull never --network none --log-driver k8s-file");
        run.args(["--read-only", "--cap-drop", "all", "--security-opt", "no-new-privileges"]);
        Self(output(run.args(args)).trim().to_owned())
    }

    /// A service of images/compose.yaml, as Compose itself reads it.
    fn of_service(name: &str) -> Self {
        let mut compose = Command::new("docker-compose");
        compose.arg("--file").arg(source("images/compose.yaml")).args(["config", "--format", "json"]);
        let project: Value = serde_json::from_str(&output(&mut compose)).unwrap();
        let service = &project["services"][name];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let env = service["environment"].as_object().into_iter().flatten();
        let env = env.map(|(name, value)| format!("--env={name}={}", text(value)));
        let words = service["command"].as_array().into_iter().flatten().map(text);
        Self::start(env.chain([text(&service["image"])]).chain(words))
    }

    fn log(&self) -> String {
        let done = podman("logs").arg(&self.0).output().unwrap();
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    }

    fn wait_for_log(&self, text: &str) {
        eventually(text, || self.log().contains(text).then_some(()));
    }

    fn stop(&self, options: &str) {
        output(podman(&format!("stop {options}")).arg(&self.0));
    }

    /// Waits for the container to end with `code`, and gives its log.
    #[track_caller]
    fn exits(&self, code: i64) -> String {
        let state = eventually("the container to end", || {
            let all: Value = serde_json::from_str(&output(podman("inspect").arg(&self.0))).unwrap();
            Some(all[0]["State"].clone()).filter(|state| state["Status"] == "exited")
        });
        let log = self.log();
        assert_eq!(state["ExitCode"], code, "{log}");
        log
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = podman("rm --force --time 0").arg(&self.0).output();
    }
}

#[test]
#[ignore = "needs root and podman; see tests/run"]
fn the_scratch_image_is_non_root_and_installs_itself() {
    let image: Value = serde_json::from_str(&output(&mut podman("image inspect localhost/unwedge"))).unwrap();
    assert_eq!(image[0]["Config"]["User"], "65532");
    assert_eq!(image[0]["Config"]["Entrypoint"], json!(["/unwedge"]));

    let volume = tempfile::tempdir().unwrap();
    let mount = format!("--volume={}:/tools:U,z", volume.path().display());
    assert_eq!(Container::start([&mount, "localhost/unwedge", "install", "/tools"]).exits(0), "");
    assert_has(&output(Command::new(volume.path().join("unwedge")).arg("--version")), &[env!("CARGO_PKG_VERSION")]);
}

#[test]
#[ignore = "needs root and podman; see tests/run"]
fn podman_stop_on_a_stuck_hook_logs_the_cause_before_the_sigkill() {
    let container = Container::of_service("stuck-hook");
    container.wait_for_log("ready");
    container.stop("");
    assert_has(&container.exits(137), &["cause:", "flush-hook", "StuckHook.java"]);
}

#[test]
#[ignore = "needs root and podman; see tests/run"]
fn podman_stop_on_a_healthy_program_is_quiet() {
    let container = Container::start(["localhost/unwedge-demo"]);
    container.wait_for_log("verticle started");
    container.stop("--time 300");
    let log = container.exits(143);
    assert!(log.ends_with("Shutdown hook completed\n"), "{log}");
}

#[test]
#[ignore = "needs root and podman; see tests/run"]
fn the_refused_service_never_starts_its_jvm() {
    let log = Container::of_service("refused").exits(78);
    assert_has(&log, &["STRIMZI_KUBERNETES_VERSION"]);
    assert!(!log.contains("ClusterOperator is starting"), "{log}");
}

#[test]
#[ignore = "needs root and podman; see tests/run"]
fn the_wedged_service_ends_with_the_cause() {
    assert_has(&Container::of_service("wedged").exits(122), &["cause:", "leader-elector", "shutdown-hook"]);
}
