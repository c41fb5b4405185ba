//! Docker's own registry, with a password and a private certificate authority or with neither.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::images::Blobs;
use super::{Home, PASSWORD, docker_config, pod, pull_secret};

struct Registry {
    server: Child,
    home: Home,
    host: String,
    certificate: String,
}

impl Registry {
    fn start(is_private: bool) -> Self {
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let mut config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": "data" } },
            "http": { "addr": "127.0.0.1:0" },
        });
        if is_private {
            config["http"]["tls"] = json!({ "certificate": "ca.pem", "key": "key.pem" });
            config["auth"] = json!({ "htpasswd": { "realm": "test", "path": "htpasswd" } });
        }
        let home = Home::new().file("config.yml", config).file("ca.pem", pair.cert.pem());
        let home = home.file("key.pem", pair.signing_key.serialize_pem());
        home.run(&format!("htpasswd -Bbc htpasswd user '{PASSWORD}'")).exits(0);
        let log = home.0.path().join("log");
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config.yml"]).current_dir(&home.0).stdout(std::process::Stdio::null());
        let server = command.stderr(File::create(&log).unwrap()).spawn().expect("tests/run installs docker-registry");
        let mut registry = Self { server, home, host: String::new(), certificate: pair.cert.pem() };
        let deadline = Instant::now() + Duration::from_secs(60);
        let listening = regex::Regex::new(r"listening on (127[.\d]+:\d+)\D").unwrap();
        while registry.host.is_empty() {
            let text = std::fs::read_to_string(&log).unwrap();
            assert!(Instant::now() < deadline, "{text}");
            registry.host.extend(listening.captures(&text).map(|found| found[1].to_owned()));
            std::thread::sleep(Duration::from_millis(20));
        }
        std::fs::write(registry.home.0.path().join("config.json"), docker_config(&registry.host, PASSWORD).to_string())
            .unwrap();
        registry
    }

    /// Returns the image's name.
    fn push(&self, name: &str, blobs: &Blobs, root: &Value) -> String {
        blobs.write(&self.home.0.path().join("layout"), root);
        let image = format!("{}/{name}", self.host);
        self.home.run(&format!("DOCKER_CONFIG=. SSL_CERT_FILE=ca.pem crane push layout {image}")).exits(0);
        image
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn a_lock_has_each_image_and_injecting_from_it_is_the_same_as_looking_up() {
    let registry = Registry::start(false);
    let mut blobs = Blobs::default();
    let config = json!({ "Entrypoint": ["/entry", "$(A)"], "Cmd": ["serve"], "StopSignal": "SIGQUIT" });
    let [amd, arm] = ["linux/amd64", "linux/arm64"].map(|platform| blobs.image(platform, config.clone()));
    let attestation = blobs.image("unknown/unknown", json!({}));
    let odd = blobs.image("linux/arm64", json!({ "Entrypoint": ["/arm"] }));
    let (alike, differing) = (blobs.index(&[amd.clone(), attestation, arm]), blobs.index(&[amd, odd]));
    let web = registry.push("web:1", &blobs, &alike);
    let mixed = registry.push("mixed:1", &blobs, &differing);
    let pinned = format!("{}/web:gone@{}", registry.host, alike["digest"].as_str().unwrap());
    let missing = format!("{}/missing:1", registry.host);
    let home = Home::new().file("app/pod.json", pod(&[&web, &mixed, &pinned, &missing], json!({})));

    let done = home
        .run("kubectl-unwedge lock app")
        .says(&format!("cannot read {missing}: {} has no such image", registry.host));
    let entry = json!({ "digest": alike["digest"], "entrypoint": ["/entry", "$(A)"], "cmd": ["serve"], "stop_signal": "SIGQUIT" });
    assert_eq!([done.entry(&web), done.entry(&pinned), done.entry(&missing)], [entry.clone(), entry, Value::Null]);
    assert_eq!(done.entry(&mixed)["platforms"]["linux/arm64"], json!({ "entrypoint": ["/arm"] }));
    assert_eq!(home.run("kubectl-unwedge lock --strict app").exits(69).stdout, "");

    let online =
        home.run("kubectl-unwedge inject app/pod.json").exits(0).says("depends on the platform").says("no such image");
    drop(registry);
    let home = home.file("lock", done.stdout);
    assert_eq!(
        home.run("unwedge inject --auto --skip-unknown --lock lock app/pod.json").exits(0).stdout,
        online.stdout
    );
    let container = serde_json::from_str::<Value>(&online.stdout).unwrap()["spec"]["containers"][0].take();
    assert_eq!(container["command"], json!(["/.unwedge/unwedge", "--", "/entry", "$$(A)", "serve"]));
    assert_eq!(container["image"], web);
    let unchanged = home.run("kubectl-unwedge inject app/pod.json | cmp - app/pod.json");
    unchanged.exits(0).says("cannot reach");
}

#[test]
fn a_private_registry_needs_its_authority_and_one_credential_that_is_right() {
    let registry = Registry::start(true);
    let mut blobs = Blobs::default();
    let root = blobs.image("linux/amd64", json!({ "Cmd": ["run"] }));
    let image = registry.push("team/app:1", &blobs, &root);
    let home = || Home::new().file("ca.pem", format!("\u{feff}{}", registry.certificate.replace('\n', "\r\n")));
    let logged_in = |password| home().file(".docker/config.json", docker_config(&registry.host, password));
    logged_in(PASSWORD).lock(&image, "").exits(69).says("--registry-ca");
    home().lock(&image, "--registry-ca ca.pem").exits(69).says("wants a credential");
    logged_in("hunter2").lock(&image, "--registry-ca ca.pem").exits(69).says("refused 1 credential");
    assert_eq!(logged_in(PASSWORD).lock(&image, "--registry-ca ca.pem").entry(&image)["digest"], root["digest"]);

    let mut broken = pull_secret("broken", "", "");
    broken["data"][".dockerconfigjson"] = "hunter2=".into();
    let metadata = json!({ "name": "app" });
    let objects = [
        pod(
            &[&image],
            json!({ "serviceAccountName": "app", "imagePullSecrets": [{ "name": "broken" }, { "name": "old" }] }),
        ),
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": [{ "name": "new" }] }),
        broken,
        pull_secret("old", &registry.host, "hunter2"),
        pull_secret("new", &format!("https://{}/v2/", registry.host), PASSWORD),
    ];
    let run = |objects: &[Value]| {
        let manifest = Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n");
        home().file("all.yaml", manifest).run("kubectl-unwedge lock --registry-ca ca.pem all.yaml")
    };
    assert_eq!(run(&objects).says("cannot use the pull secret \"broken\"").entry(&image)["cmd"], json!(["run"]));
    // A secret that the pod does not name is not for it.
    run(&[&objects[..1], &objects[2..]].concat()).exits(69).says("refused 1 credential");
}
