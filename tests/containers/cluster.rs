//! A one-node cluster with the chart installed, which the tests share.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{IMAGES, eventually, output, source};

pub const REGISTRY: &str = "10.0.1.1";
/// The model operator, the monitor deadlock and the stuck web server, in a registry that needs a password.
pub const PRIVATE_IMAGE: &str = "10.0.1.1:5000/team/app:1";

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

pub struct Cluster {
    /// The cluster ends when the tests do, since that closes its stdin.
    _process: Child,
    directory: PathBuf,
}

impl Cluster {
    fn start() -> Self {
        let images = &*IMAGES;
        let directory = tempfile::Builder::new().prefix("unwedge-cluster-").tempdir_in("/var/tmp").unwrap().keep();
        let log = File::create(directory.join("cluster.log")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", r#""$@" && rm -rf "$2""#, "sh"]).arg(source("tools/cluster")).arg(&directory).arg(images);
        let mut process = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        eventually("the cluster", || {
            assert_eq!(process.try_wait().unwrap(), None, "it has ended; see {}", directory.display());
            directory.join("ready").exists().then_some(())
        });
        let cluster = Self { _process: process, directory };
        let archive = images.with_file_name("app.tar");
        let mut crane = cluster.command(&["env", &format!("DOCKER_CONFIG={}", cluster.path("docker")), "crane"]);
        output(crane.env("SSL_CERT_FILE", cluster.path("ca.pem")).arg("push").arg(archive).arg(PRIVATE_IMAGE));
        cluster.restricted_namespace("unwedge", &[]);
        cluster.install(&[]);
        cluster
    }

    fn path(&self, name: &str) -> String {
        self.directory.join(name).display().to_string()
    }

    /// A command in the cluster's network, as its administrator.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(self.path("enter"));
        command.args(words);
        command
    }

    /// Installs or upgrades the chart, as the README does.
    pub fn install(&self, options: &[&str]) {
        let ca = format!("--set-file=registries.ca={}", self.path("ca.pem"));
        let mut helm = self.command(&["helm", "upgrade", "--install", "unwedge", "-n", "unwedge", "--wait", &ca]);
        let done = helm.arg(source("images/chart")).arg("--set=pullSecrets.read=true").args(options).output().unwrap();
        assert!(done.status.success(), "{}{}", String::from_utf8_lossy(&done.stderr), self.webhook_log());
    }

    pub fn webhook_log(&self) -> String {
        self.kubectl("-n unwedge logs -l app.kubernetes.io/component=webhook")
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        output(self.command(&["kubectl"]).args(line.split(' ')))
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).unwrap()
    }

    /// Runs `kubectl unwedge`, which kubectl finds on PATH.
    pub fn plugin(&self, line: &str) -> Output {
        let directory = PathBuf::from(env!("CARGO_BIN_EXE_kubectl-unwedge")).with_file_name("");
        let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
        self.command(&["kubectl", "unwedge"]).args(line.split(' ')).env("PATH", path).output().unwrap()
    }

    /// Returns the object as the API server took it, and the warnings.
    #[track_caller]
    pub fn create(&self, options: &str, object: &Value) -> (Value, String) {
        let mut kubectl = self.command(&["kubectl", "create", "-f", "-", "-o", "json"]);
        let kubectl = kubectl.args(options.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut running = kubectl.stderr(Stdio::piped()).spawn().unwrap();
        running.stdin.take().unwrap().write_all(object.to_string().as_bytes()).unwrap();
        let done = running.wait_with_output().unwrap();
        let warnings = String::from_utf8(done.stderr).unwrap();
        assert!(done.status.success(), "{warnings}");
        (serde_json::from_slice(&done.stdout).unwrap(), warnings)
    }

    /// The namespace enforces the restricted Pod Security level, and its service account has the registry's password.
    pub fn restricted_namespace(&self, name: &str, labels: &[&str]) {
        self.kubectl(&format!("create namespace {name}"));
        let labels = [&["pod-security.kubernetes.io/enforce=restricted"], labels].concat().join(" ");
        self.kubectl(&format!("label namespace {name} {labels}"));
        let config = fs::read_to_string(self.path("docker/config.json")).unwrap();
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "pull" },
            "type": "kubernetes.io/dockerconfigjson", "stringData": { ".dockerconfigjson": config } });
        self.create(&format!("-n {name}"), &secret);
        eventually("a service account", || self.get(&format!("-n {name} serviceaccounts"))["items"].get(0).map(drop));
        let patch = json!({ "imagePullSecrets": [{ "name": "pull" }] });
        self.kubectl(&format!("-n {name} patch serviceaccount default -p {patch}"));
    }

    /// Waits until `look` finds something in the pod with the label `app=NAME`.
    #[track_caller]
    pub fn find<T>(&self, namespace: &str, name: &str, look: impl Fn(&Value) -> Option<T>) -> T {
        let pods = format!("-n {namespace} pods -l app={name}");
        eventually(&format!("pod {name} in {}", self.directory.display()), || look(self.get(&pods)["items"].get(0)?))
    }

    /// Waits for `text` in the log of the pod with the label `app=NAME`, and returns the pod.
    #[track_caller]
    pub fn wait_for_log(&self, namespace: &str, name: &str, text: &str) -> Value {
        self.find(namespace, name, |pod| {
            pod["status"]["containerStatuses"][0]["state"].get("running")?;
            let log = self.kubectl(&format!("-n {namespace} logs {} -c app", pod["metadata"]["name"].as_str()?));
            log.contains(text).then(|| pod.clone())
        })
    }
}
