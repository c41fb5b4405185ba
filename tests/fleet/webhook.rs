//! The webhook as an API server calls it. tests/containers has it on a real cluster.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

const LOCK: &str = "version = 1\n[images.web]\ndigest = 'sha256:1'\nentrypoint = ['/web']\n";

struct Webhook {
    process: Child,
    directory: TempDir,
    port: u16,
}

impl Webhook {
    fn start(options: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        std::fs::write(directory.path().join("lock"), LOCK).unwrap();
        renew(&directory);
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-unwedge"));
        command.args(["webhook", "--image=unwedge:1", "--lock=lock", "--tls-cert=cert.pem", "--tls-key=key.pem"]);
        command.arg(format!("--listen=127.0.0.1:{port}")).args(options).current_dir(&directory).env_clear();
        let process = command.stderr(std::fs::File::create(directory.path().join("log")).unwrap()).spawn().unwrap();
        let mut webhook = Self { process, directory, port };
        webhook.wait_until_it_answers();
        webhook
    }

    fn wait_until_it_answers(&mut self) {
        let began = Instant::now();
        while self.call("/readyz", None).0 != 200 {
            assert!(self.process.try_wait().unwrap().is_none() && began.elapsed().as_secs() < 120, "{}", self.log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    /// The status and the body. It trusts only the certificate that is in the file now.
    fn call(&self, path: &str, body: Option<&[u8]>) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--max-time", "100", "--cacert", "cert.pem", "-w", "%{http_code}"]);
        curl.args(body.iter().flat_map(|_| ["--data-binary", "@-"]))
            .arg(format!("https://127.0.0.1:{}{path}", self.port));
        let mut running =
            curl.current_dir(&self.directory).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        running.stdin.take().unwrap().write_all(body.unwrap_or_default()).unwrap();
        let mut answer = String::from_utf8(running.wait_with_output().unwrap().stdout).unwrap();
        (answer.split_off(answer.len() - 3).parse().unwrap(), answer)
    }

    /// Applies the patch to the request's pod. Returns whether there was one, and the warnings.
    fn admit(&self, request: &mut Value) -> (bool, String) {
        let review = json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request });
        let (_, answer) = self.call("/mutate?timeout=2s", Some(review.to_string().as_bytes()));
        let response = serde_json::from_str::<Value>(&answer).unwrap()["response"].take();
        assert_eq!((&response["allowed"], &response["uid"]), (&true.into(), &request["uid"]));
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut request["object"], &patch).unwrap();
        }
        (response["patch"].is_string(), response["warnings"].to_string())
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn renew(directory: &TempDir) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(directory.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    std::fs::write(directory.path().join("cert.pem"), made.cert.pem()).unwrap();
}

fn creation(image: &str) -> Value {
    let container = json!({ "name": "app", "image": image, "env": [{ "name": "TOKEN", "value": "made-up-secret" }] });
    let pod = json!({ "metadata": { "generateName": "web-" }, "spec": { "containers": [container] } });
    json!({ "uid": "7", "kind": { "group": "", "kind": "Pod" }, "operation": "CREATE", "namespace": "shop", "object": pod })
}

#[test]
fn a_pod_is_wrapped_once_and_only_a_container_that_is_added_later_is_wrapped_again() {
    let webhook = Webhook::start(&["--end-on", "deadlock"]);
    let mut request = creation("web");
    assert!(webhook.admit(&mut request).0);
    let app = request["object"]["spec"]["containers"][0].clone();
    assert_eq!(app["command"], json!(["/.unwedge/unwedge", "--", "/web"]));
    assert!(["UNWEDGE_AUTO", "UNWEDGE_END_ON"].iter().all(|name| app["env"].to_string().contains(name)), "{app}");
    assert!(!app["env"].to_string().contains("UNWEDGE_LISTEN"), "{app}");
    assert!(!webhook.admit(&mut request).0);

    request["object"]["spec"]["containers"].as_array_mut().unwrap().push(json!({ "name": "proxy", "image": "web" }));
    assert!(webhook.admit(&mut request).0);
    let spec = &request["object"]["spec"];
    assert_eq!((&spec["containers"][0], &spec["containers"][1]["command"]), (&app, &app["command"]));
    assert_eq!(spec["initContainers"].as_array().unwrap().len(), 1);

    let mut dry_run = creation("web");
    dry_run["dryRun"] = true.into();
    assert!(webhook.admit(&mut dry_run).0);
    assert!(webhook.call("/metrics", None).1.contains("unwedge_webhook_containers_total{result=\"wrapped\"} 2\n"));
}

#[test]
fn what_is_not_for_us_is_allowed_as_it_is() {
    let webhook = Webhook::start(&[]);
    let changes = [
        json!({ "namespace": "kube-system" }),
        json!({ "operation": "UPDATE" }),
        json!({ "subResource": "ephemeralcontainers" }),
        json!({ "kind": { "kind": "Binding" } }),
        json!({ "object": { "metadata": { "labels": { "app.kubernetes.io/name": "unwedge" } } } }),
        json!({ "object": { "metadata": { "labels": { "unwedge/inject": "false" } } } }),
        json!({ "object": { "metadata": { "annotations": { "kubernetes.io/config.mirror": "1" } } } }),
        json!({ "object": { "spec": { "containers": "none" } } }),
        json!({ "object": 7 }),
    ];
    for change in changes {
        let mut request = creation("web");
        json_patch::merge(&mut request, &change);
        assert!(!webhook.admit(&mut request).0, "{change}");
    }
    for (body, status) in
        [(b"{\"request\": \"made-up-secret\"}".to_vec(), 400), (vec![b'['; 100_000], 400), (vec![b' '; 9 << 20], 413)]
    {
        let (answered, text) = webhook.call("/mutate", Some(&body));
        assert!(answered == status && !text.contains("made-up"), "{answered} {text}");
    }
}

#[test]
fn a_registry_that_never_answers_costs_a_pod_only_its_wrapping() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // Only the API server's own limit can end the wait.
    let webhook = Webhook::start(&["--lookup-timeout=1h"]);
    let (is_patched, warnings) = webhook.admit(&mut creation(&format!("{}/app:1", silent.local_addr().unwrap())));
    assert!(!is_patched && warnings.contains("did not answer in time"), "{warnings}");
    assert!(webhook.call("/metrics", None).1.contains("lookups_total{result=\"late\"} 1\n"));
    let began = Instant::now();
    while !webhook.log().contains("shop/web-: ") {
        assert!(began.elapsed().as_secs() < 120, "{}", webhook.log());
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(!webhook.log().contains("made-up"));
}

#[test]
fn a_certificate_that_is_renewed_in_its_files_is_served() {
    let mut webhook = Webhook::start(&[]);
    renew(&webhook.directory);
    webhook.wait_until_it_answers();
    assert!(webhook.admit(&mut creation("web")).0);
}
