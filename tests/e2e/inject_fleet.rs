//! `unwedge inject` for pods that nobody has looked at: a lock, `--auto`, annotations and image volumes.

use serde_json::{Value, json};

use crate::harness::{Done, Sandbox};
use crate::inject::{case, inject, pod, spec, variable};

const LOCK: &str = r#"version = 1

[images."docker.io/library/web:latest"]
digest = "sha256:1"
entrypoint = ["/entry", "$(HOME)"]
cmd = ["serve"]
stop_signal = "SIGQUIT"

[images.bare]
digest = "sha256:2"
entrypoint = [""]
cmd = ["sh"]
stop_signal = "SIGTERM"

[images.mixed]
digest = "sha256:3"
platforms."linux/amd64" = { entrypoint = ["/run"], cmd = ["amd"] }
platforms."linux/arm64/v8" = { entrypoint = ["/run"], cmd = ["arm"] }

[images]
s6 = { digest = "sha256:4", entrypoint = ["/init"] }
systemd = { digest = "sha256:5", cmd = ["/start"], stop_signal = "SIGRTMIN+3" }
wrapped = { digest = "sha256:6", entrypoint = ["/usr/bin/unwedge", "--"], cmd = ["run"] }
windows = { digest = "sha256:7", platforms."windows/amd64".cmd = ["cmd.exe"] }
empty = { digest = "sha256:8" }
"#;

fn with_lock(lock: &str, options: &str, manifest: &str) -> Done {
    Sandbox::new().file("in", manifest).file("l", lock).run(&format!("unwedge inject --image u --lock l {options} <in"))
}

fn of_image(image: &str, spec: Value, mut container: Value) -> String {
    container["image"] = image.into();
    container["command"] = container["command"].take();
    pod(spec, container)
}

fn container(done: &Done) -> Value {
    spec(done)["containers"][0].take()
}

fn command(done: &Done) -> Vec<String> {
    serde_json::from_value::<Vec<String>>(container(done)["command"].take()).unwrap().split_off(2)
}

fn annotated(annotations: Value) -> String {
    let containers = ["app", "side"].map(|name| json!({ "name": name, "image": "app", "command": ["run"] }));
    let template = json!({ "metadata": { "annotations": annotations }, "spec": { "containers": containers } });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "d" }, "spec": { "template": template } })
        .to_string()
}

#[test]
fn a_lock_gives_the_command_that_the_runtime_would_have_run() {
    for (image, own, expected) in [
        ("web", json!({}), &["/entry", "$$(HOME)", "serve"][..]),
        ("docker.io/web:latest", json!({ "args": ["$(A)"] }), &["/entry", "$$(HOME)"]),
        ("web", json!({ "command": ["own"] }), &["own"]),
        ("bare", json!({}), &["sh"]),
        ("bare", json!({ "args": ["ls"] }), &[]),
        ("mixed", json!({ "args": ["x"] }), &["/run"]),
    ] {
        let manifest = of_image(image, json!({}), own);
        let done = with_lock(LOCK, "", &manifest).quietly();
        assert_eq!(command(&done), expected);
        assert_eq!(container(&done)["image"], image);
        assert_eq!(variable(&container(&done), "UNWEDGE_STOP_SIGNAL"), image.contains("web").then_some("SIGQUIT"));
        with_lock(LOCK, "", &done.stdout).prints(&done.stdout);
        inject("--undo", &done.stdout).prints(&manifest);
    }
    let done = with_lock(LOCK, "--entrypoint /given --stop-signal INT", &of_image("web", json!({}), json!({})));
    assert_eq!(command(&done), ["/given"]);
    assert_eq!(variable(&container(&done), "UNWEDGE_STOP_SIGNAL"), Some("INT"));
}

#[test]
fn where_platforms_differ_the_pod_must_fix_its_own() {
    let test = json!({ "key": "kubernetes.io/arch", "operator": "NotIn", "values": ["arm64"] });
    let required = json!({ "nodeSelectorTerms": [{ "matchExpressions": [test] }] });
    let affinity =
        json!({ "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } } });
    for (fixed, cmd) in [(json!({ "nodeSelector": { "kubernetes.io/arch": "arm64" } }), "arm"), (affinity, "amd")] {
        assert_eq!(command(&with_lock(LOCK, "", &of_image("mixed", fixed, json!({})))), ["/run", cmd]);
    }
}

#[test]
fn what_cannot_be_wrapped_is_refused_or_with_skip_unknown_left_alone() {
    for (image, reason) in
        [("other", "does not have its image"), ("mixed", "depends on the platform"), ("empty", "neither")]
    {
        let manifest = of_image(image, json!({}), json!({}));
        with_lock(LOCK, "", &manifest).exits(125).says(reason).prints("");
        with_lock(LOCK, "--skip-unknown", &manifest).exits(0).says("left alone").says(reason).prints(&manifest);
    }
    let both =
        pod(json!({ "containers": [{ "name": "a", "image": "x" }, { "name": "b", "command": ["run"] }] }), json!({}));
    let containers = spec(&inject("--skip-unknown", &both).says("container a: left alone"))["containers"].take();
    assert_eq!([&containers[0]["command"], &containers[1]["command"][1]], [&Value::Null, &json!("--")]);
    inject("--skip-unknown", "a: [").exits(125).prints("");
}

#[test]
fn a_looked_up_command_is_held_against_the_hazards() {
    for (image, reason) in [
        ("s6", "must be PID 1"),
        ("systemd", "must be PID 1"),
        ("wrapped", "unwedge already"),
        ("windows", "not for Linux"),
    ] {
        let manifest = of_image(image, json!({}), json!({}));
        with_lock(LOCK, "", &manifest).exits(0).says(reason).prints(&manifest);
    }
}

#[test]
fn a_lock_is_read_however_it_was_saved_and_a_wrong_one_is_named() {
    let manifest = of_image("web", json!({}), json!({}));
    let saved = format!("\u{feff}\n{LOCK}\n\n").replace('\n', " \r\n");
    with_lock(&saved, "", &manifest).prints(&with_lock(LOCK, "", &manifest).exits(0).stdout);
    for (lock, reason) in [
        (LOCK.replace("version = 1", "version = 2\nnew = 1"), "a later release"),
        (LOCK.replacen("cmd", "Cmd", 1), "line 6: unknown field `Cmd`"),
        (LOCK.replace("images.bare", "images.web"), "twice"),
        (String::new(), "no `version = 1`"),
    ] {
        with_lock(&lock, "", &manifest).exits(125).says(reason).prints("");
    }
}

#[test]
fn auto_copies_the_grace_period_and_the_probes_and_sets_no_stop_timeout() {
    let headers = json!([{ "name": "X-Key", "value": "it's $(A)" }]);
    let own = json!({
        "ports": [{ "name": "web", "containerPort": 8443 }],
        "lifecycle": { "preStop": { "sleep": { "seconds": 5 } } },
        "livenessProbe": {
            "httpGet": { "scheme": "HTTPS", "port": "web", "path": "a b?c=d", "httpHeaders": headers },
            "periodSeconds": 20, "failureThreshold": 6,
        },
        "startupProbe": { "grpc": { "port": 9000, "service": "shop.Cart" }, "periodSeconds": 1, "timeoutSeconds": 4 },
        "readinessProbe": { "tcpSocket": { "port": 1 } },
    });
    let manifest = pod(json!({ "terminationGracePeriodSeconds": 60 }), own);
    let expected = [
        ("AUTO", "true"),
        ("GRACE_PERIOD", "55s"),
        ("DIAGNOSE_ON", "https://127.0.0.1:8443/a%20b?c=d -H \"X-Key: it's \"'$$(A)'\ngrpc://127.0.0.1:9000/shop.Cart"),
        ("PROBE_INTERVAL", "20s"),
        ("PROBE_TIMEOUT", "4s"),
        ("PROBE_FAILURES", "6"),
    ];
    let expected = expected.map(|(name, value)| json!({ "name": format!("UNWEDGE_{name}"), "value": value }));
    assert_eq!(container(&inject("--image u --auto", &manifest).quietly())["env"], json!(expected));
    // The kubelet's pace must not become that of a probe that kills.
    let with_live = container(&inject("--auto --live tcp://127.0.0.1:1 --stop-timeout 9s", &manifest));
    assert_eq!(
        ["PROBE_TIMEOUT", "STOP_TIMEOUT"].map(|name| variable(&with_live, &format!("UNWEDGE_{name}"))),
        [None, Some("9s")]
    );
}

#[test]
fn a_probe_that_cannot_be_copied_safely_is_left_out_with_a_warning() {
    let address = json!([{ "name": "IP", "valueFrom": { "fieldRef": { "fieldPath": "status.podIP" } } }]);
    for (probe, reason) in [
        (json!({ "exec": { "command": ["true"] } }), "runs a command"),
        (json!({ "tcpSocket": { "port": "other" } }), "its port"),
        (json!({ "tcpSocket": { "port": 80, "host": "db.example" } }), "another host"),
        (json!({ "httpGet": { "port": 80, "host": "127.0.0.1" } }), "another host"),
        (json!({ "httpGet": { "port": 80, "httpHeaders": [{ "name": "A", "value": "b\nexec:c" }] } }), "a header"),
        (json!({ "httpGet": { "port": 8081 } }), "the pod's address alone"),
    ] {
        let own = json!({ "livenessProbe": probe, "env": address, "args": ["--bind=$(IP):8081"] });
        let done = inject("--auto", &pod(json!({}), own)).says("livenessProbe is not copied").says(reason);
        assert_eq!(variable(&container(&done), "UNWEDGE_DIAGNOSE_ON"), None);
    }
}

#[test]
fn annotations_outrank_the_options_and_a_containers_outrank_the_pods() {
    let manifest = annotated(json!({
        "unwedge/side.end-on": "deadlock", "unwedge/end-on": "all", "unwedge/require": "B", "unwedge/report": "",
        "unwedge/side.auto": "False",
    }));
    let done = inject("--image u --auto --end-on no-accept --require A", &manifest).quietly();
    let containers = spec(&done)["template"]["spec"]["containers"].take();
    let values = |name| [0, 1].map(|index| variable(&containers[index], name));
    assert_eq!(values("UNWEDGE_END_ON"), [Some("all"), Some("deadlock")]);
    assert_eq!(values("UNWEDGE_REQUIRE"), [Some("A\nB"); 2]);
    assert_eq!(values("UNWEDGE_GRACE_PERIOD"), [Some("30s"), None]);
    assert_eq!(values("UNWEDGE_STOP_TIMEOUT"), [None; 2]);
    inject("--undo", &done.stdout).prints(&manifest);
}

#[test]
fn a_pod_or_a_container_can_opt_out() {
    let manifest = annotated(json!({ "unwedge/inject": "false" })).replace("annotations", "labels");
    inject("", &manifest).exits(0).says("the label unwedge/inject").prints(&manifest);
    let done = inject("", &annotated(json!({ "unwedge/side.inject": "false" }))).says("container side: left alone");
    assert_eq!(done.stdout.matches("\"--\"").count(), 1);
    let misplaced = annotated(json!({})).replace(r#""name":"d""#, r#""name":"d","labels":{"unwedge/inject":"false"}"#);
    inject("", &misplaced).says("counts only in the labels of its pod's template");
}

#[test]
fn a_bad_annotation_leaves_the_pod_unwrapped_and_is_never_acted_on_or_quoted() {
    for (key, value, reason) in [
        ("end-no", "hunter2", "did you mean end-on?"),
        ("end-on", "hunter2", "is not what --end-on takes"),
        ("ap.end-on", "all", "names no container"),
        ("image", "hunter2", "is not a setting"),
        ("inject", "hunter2", "neither true nor false"),
        ("startup-timeout", "5s", "nothing could meet"),
        ("var", "hunter2=hunter2", "do not fit together"),
        ("policy", "p.toml", "names a file"),
        ("app.report", "hunter2", "names a file"),
        ("profile", "kapp,./p.toml", "built-in profile"),
        ("profile", "kapp@/../p.toml", "built-in profile"),
        ("policy-toml", "profile = './p.toml'", "is not a setting"),
        ("live", "tcp://127.0.0.1:1\nEXEC:hunter2", "runs a command"),
        ("ready-log", r"\w{200}", "too complex"),
        ("fatal-log", &"a\n".repeat(65), "more than 64 lines"),
    ] {
        let manifest = annotated(json!({ format!("unwedge/{key}"): value }));
        let done = inject("", &manifest).exits(0).says("left alone").says(reason).prints(&manifest);
        assert!(!done.stderr.contains("hunter2"), "{}", done.stderr);
    }
}

#[test]
fn a_file_that_a_containers_own_policy_names_is_not_read() {
    let manifest =
        pod(json!({}), json!({ "env": [{ "name": "UNWEDGE_POLICY_TOML", "value": "profile = './p.toml'" }] }));
    let done = Sandbox::new().file("in", &manifest).file("p.toml", "stop.timeout = '5s'").run("unwedge inject in");
    assert_eq!(variable(&container(&done), "UNWEDGE_STOP_TIMEOUT"), Some("27s"));
}

#[test]
fn an_image_volume_takes_the_installers_place_and_can_be_undone_or_replaced() {
    let options = "--image u:1 --entrypoint /entry";
    let with_volume = format!("{options} --image-volume");
    let plain = spec(&inject(&with_volume, &pod(json!({}), json!({}))));
    assert_eq!(
        plain["volumes"],
        json!([{ "name": "unwedge", "image": { "reference": "u:1", "pullPolicy": "IfNotPresent" } }])
    );
    assert_eq!(plain["initContainers"], Value::Null);
    let original = case("inject/shapes.yaml");
    let injected = inject(&with_volume, &original).exits(0).quietly().stdout;
    inject(&with_volume, &injected).prints(&injected);
    inject("--undo", &injected).prints(&original);
    inject(options, &injected).prints(&inject(options, &original).stdout);
    inject(&with_volume, &case("inject/version-1.yaml")).prints(&injected);
}
