//! `kubectl unwedge lock` and `inject`, against Docker's registry and against mocks of what that cannot show.

mod images;
mod mock;
mod protocol;
mod real;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

const PASSWORD: &str = "hunter2:$x";

/// A user's home directory, which is also on PATH and the place where commands run.
struct Home(TempDir);

struct Done {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(self, name: &str, text: impl ToString) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text.to_string()).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
        self
    }

    fn run(&self, script: &str) -> Done {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_kubectl-unwedge")).parent().unwrap();
        let home = self.0.path();
        let path = format!("{}:{}:{}", programs.display(), home.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(home).env_clear().env("PATH", path).env("HOME", home);
        let output = shell.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        for secret in ["hunter2", &login(PASSWORD)] {
            assert!(!stderr.contains(secret), "{stderr}");
        }
        Done { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// Locks a pod with this one image.
    fn lock(self, image: &str, options: &str) -> Done {
        self.file("pod.json", pod(&[image], json!({}))).run(&format!("kubectl-unwedge lock {options} pod.json"))
    }
}

impl Done {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    /// What the lock on stdout has for an image.
    #[track_caller]
    fn entry(&self, image: &str) -> Value {
        assert_eq!(self.code, 0, "{}", self.stderr);
        toml::from_str::<Value>(&self.stdout).unwrap()["images"][image].take()
    }
}

fn pod(images: &[&str], mut spec: Value) -> Value {
    let container = |(index, image)| json!({ "name": format!("c{index}"), "image": image });
    spec["containers"] = images.iter().enumerate().map(container).collect();
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "p" }, "spec": spec })
}

fn login(password: &str) -> String {
    BASE64_STANDARD.encode(format!("user:{password}"))
}

fn docker_config(host: &str, password: &str) -> Value {
    json!({ "auths": { host: { "auth": login(password) } } })
}

fn pull_secret(name: &str, host: &str, password: &str) -> Value {
    let data = json!({ ".dockerconfigjson": BASE64_STANDARD.encode(docker_config(host, password).to_string()) });
    let kind = "kubernetes.io/dockerconfigjson";
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "type": kind, "data": data })
}
