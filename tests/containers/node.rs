//! A kubelet of a test's own, with one pod on it.

use std::fs::{self, File};
use std::io::read_to_string;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{IMAGES, eventually, output, source};

/// A manifest as JSON.
pub fn parse(yaml: &str) -> Value {
    serde_json::from_str(&unwedge(&["show", "--as", "yaml"], yaml)).unwrap()
}

/// What unwedge prints for these arguments and a file.
pub fn unwedge(args: &[&str], text: &str) -> String {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    fs::write(&file, text).unwrap();
    output(Command::new(env!("CARGO_BIN_EXE_unwedge")).args(args).arg(file.path()))
}

/// The pod's init containers and containers, from its spec or its status.
fn containers<'a>(parent: &'a Value, lists: [&str; 2]) -> impl Iterator<Item = &'a Value> {
    lists.map(|list| parent[list].as_array()).into_iter().flatten().flatten()
}

fn assert_is_locked_down(spec: &Value) {
    for container in containers(spec, ["initContainers", "containers"]) {
        let context = &container["securityContext"];
        let non_root = context.get("runAsNonRoot").unwrap_or(&spec["securityContext"]["runAsNonRoot"]);
        assert_eq!(non_root, true, "{container:#}");
        assert_eq!(context["readOnlyRootFilesystem"], true, "{container:#}");
        assert_eq!(context["allowPrivilegeEscalation"], false, "{container:#}");
        assert_eq!(context["capabilities"], json!({"drop": ["ALL"]}), "{container:#}");
    }
}

pub struct Node {
    process: Child,
    directory: TempDir,
}

impl Node {
    /// Starts a pod, each container of which must be non-root, read-only and without capabilities.
    pub fn run(mut pod: Value) -> Self {
        assert_is_locked_down(&pod["spec"]);
        pod["spec"]["hostNetwork"] = true.into();
        let images = &*IMAGES;
        let directory = TempDir::new_in("/var/tmp").unwrap();
        fs::create_dir(directory.path().join("manifests")).unwrap();
        fs::write(directory.path().join("manifests/pod.json"), pod.to_string()).unwrap();
        let log = File::create(directory.path().join("node.log")).unwrap();
        let mut node = Command::new(source("tests/containers/node"));
        node.arg(directory.path()).arg(images).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        let mut node = Self { process: node.spawn().unwrap(), directory };
        // Only from then on is the process in the node's network namespace for certain.
        eventually("the kubelet to start", || {
            assert_eq!(node.process.try_wait().unwrap(), None, "the node has ended");
            node.directory.path().join("kubelet.log").exists().then_some(())
        });
        node
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    fn ask_kubelet(&self, path: &str) -> String {
        let mut curl = Command::new("nsenter");
        curl.args(["--net", "--target", &self.process.id().to_string()]);
        curl.args(["curl", "--silent", "--noproxy", "*", "--max-time", "30", &format!("127.0.0.1:10255{path}")]);
        String::from_utf8(curl.output().unwrap().stdout).unwrap()
    }

    fn pods(&self) -> Option<Value> {
        serde_json::from_str(&self.ask_kubelet("/pods")).ok()
    }

    /// Waits until `look` finds something in a container's status.
    #[track_caller]
    fn find<T>(&self, name: &str, what: &str, look: impl Fn(&Value) -> Option<T>) -> T {
        eventually(&format!("{name} {what}"), || {
            let pods = self.pods()?;
            let mut statuses = containers(&pods["items"][0]["status"], ["initContainerStatuses", "containerStatuses"]);
            look(statuses.find(|status| status["name"] == name)?)
        })
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.find(name, "to have a status", |status| Some(status.clone()))
    }

    #[track_caller]
    pub fn wait_until_ready(&self, name: &str) -> Value {
        self.find(name, "to be ready", |status| (status["ready"] == true).then(|| status.clone()))
    }

    /// The exit code and the termination message, as `kubectl describe pod` would show them.
    #[track_caller]
    pub fn wait_for_end(&self, name: &str) -> (i64, String) {
        self.find(name, "to end", |status| {
            let end = status["lastState"].get("terminated").or(status["state"].get("terminated"))?;
            Some((end["exitCode"].as_i64()?, end["message"].as_str().unwrap_or_default().to_owned()))
        })
    }

    #[track_caller]
    pub fn wait_for_restarts(&self, name: &str, count: u64) {
        self.find(name, "to be restarted", |status| (status["restartCount"].as_u64()? >= count).then_some(()));
    }

    /// The log of a container's first run, if it has begun.
    fn open_log(&self, name: &str) -> Option<File> {
        let pod = fs::read_dir(self.directory.path().join("logs")).ok()?.next()?.ok()?;
        File::open(pod.path().join(name).join("0.log")).ok()
    }

    pub fn log(&self, name: &str) -> Option<String> {
        read_to_string(self.open_log(name)?).ok()
    }

    #[track_caller]
    pub fn wait_for_log(&self, name: &str, text: &str) -> String {
        eventually(text, || self.log(name).filter(|log| log.contains(text)))
    }

    /// How many liveness probes the kubelet has seen succeed.
    pub fn liveness_successes(&self) -> Option<u64> {
        let metrics = self.ask_kubelet("/metrics/probes");
        let is_wanted = |line: &&str| {
            line.starts_with("prober_probe_total") && line.contains(r#"probe_type="Liveness",result="successful""#)
        };
        metrics.lines().find(is_wanted)?.rsplit(' ').next()?.parse().ok()
    }

    fn wait_for_event(&self, topic: &str, container: &str) -> Value {
        eventually(topic, || {
            let events = self.read("events.log");
            let mut events = events.lines().filter_map(|line| serde_json::from_str(line.split_once(topic)?.1).ok());
            events.find(|event: &Value| event["id"] == container.trim_start_matches("containerd://"))
        })
    }

    /// Deletes the pod and waits until it is gone. The kubelet then forgets it, so this gives a
    /// container's exit code as containerd saw it, and its log.
    pub fn delete(&self, name: &str) -> (i64, String) {
        let id = self.find(name, "to have an id", |status| Some(status["containerID"].as_str()?.to_owned()));
        let log = self.open_log(name).unwrap();
        fs::remove_file(self.directory.path().join("manifests/pod.json")).unwrap();
        let exit = self.wait_for_event("/tasks/exit", &id);
        self.wait_for_event("/containers/delete", &id);
        eventually("the pod to go", || self.pods().filter(|pods| pods["items"][0].is_null()));
        // An event leaves out a field that is zero.
        (exit["exit_status"].as_i64().unwrap_or(0), read_to_string(log).unwrap())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:#}", self.pods().unwrap_or_default()["items"][0]["status"]);
            let logs = glob::glob(&format!("{}/logs/*/*/*.log", self.directory.path().display())).unwrap().flatten();
            let logs = logs.map(|path| path.display().to_string());
            for name in logs.chain(["node.log", "containerd.log", "kubelet.log"].map(String::from)) {
                let log = self.read(&name);
                let lines = Vec::from_iter(log.lines());
                eprintln!("--- {name}\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
            }
        }
        // This closes its stdin, which ends the node.
        let _ = self.process.wait();
    }
}
