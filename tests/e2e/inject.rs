//! `unwedge inject`: what it adds, what it refuses, and that it can always be undone.

use serde_json::{Value, json};

use crate::harness::{Done, Sandbox, source};

const OPTIONS: &str = "--image example/unwedge:1 --entrypoint /entry --policy p.toml";
const POLICY: &str = "# Ours.\n[env.PORT]\ntype = \"port\"\n\n[fatal]\nlog = 'gave up$'\n";

pub fn case(name: &str) -> String {
    std::fs::read_to_string(source(&format!("tests/cases/{name}"))).unwrap()
}

pub fn inject(options: &str, manifest: &str) -> Done {
    Sandbox::new().file("in", manifest).file("p.toml", POLICY).run(&format!("unwedge inject {options} <in"))
}

pub fn tree(manifest: &str) -> Value {
    serde_json::from_str(&Sandbox::new().file("m.yaml", manifest).run("unwedge show m.yaml").exits(0).stdout).unwrap()
}

/// A pod with one container, and more keys for each.
pub fn pod(spec: Value, container: Value) -> String {
    let mut own = json!({ "name": "app", "image": "app", "command": ["run"] });
    own.as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    let mut pod =
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "p" }, "spec": { "containers": [own] } });
    pod["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    format!("{pod:#}\n")
}

fn plain_pod() -> String {
    pod(json!({}), json!({}))
}

pub fn spec(done: &Done) -> Value {
    assert_eq!(done.code, 0, "{}", done.stderr);
    serde_json::from_str::<Value>(&done.stdout).unwrap()["spec"].take()
}

pub fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    container["env"].as_array()?.iter().find(|one| one["name"] == name)?["value"].as_str()
}

/// As the API server leaves a tree: no null and no empty list.
fn tidy(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let kept = map.iter().filter(|(_, value)| !value.is_null() && **value != json!([]));
            kept.map(|(key, value)| (key.clone(), tidy(value))).collect()
        }
        Value::Array(items) => items.iter().map(tidy).collect(),
        other => other.clone(),
    }
}

#[test]
fn every_way_of_writing_a_manifest_is_injected_once_and_comes_back_byte_for_byte() {
    let shapes = case("inject/shapes.yaml");
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": tree(&shapes) });
    let commands = |tree: &Value| tree.to_string().matches(r#"/unwedge","--""#).count();
    let forms = [
        shapes.replace('\n', "\r\n"),
        format!("\u{feff}{shapes}"),
        shapes.trim_end().to_owned(),
        shapes.trim_end().replace('\n', "\r\n"),
        format!("{list}"),
        format!("{list:#}\n").replace("  ", "\t"),
        shapes,
    ];
    for form in forms {
        let injected = inject(OPTIONS, &form).exits(0).quietly().stdout;
        assert_eq!(commands(&tree(&injected)), 8, "{injected}");
        assert_eq!(
            form.contains('\r'),
            injected.matches("\r\n").count() == injected.matches('\n').count() && injected.contains('\n')
        );
        assert_eq!(serde_json::from_str::<Value>(&injected).is_ok(), form.starts_with('{'));
        inject(OPTIONS, &injected).exits(0).prints(&injected);
        inject("--undo", &injected).exits(0).quietly().prints(&form);
    }
}

#[test]
fn what_is_added_follows_the_style_around_it() {
    let shapes = case("inject/shapes.yaml");
    let indented = shapes.split("\n---").nth(1).unwrap().split_once('\n').unwrap().1;
    insta::assert_snapshot!(inject(OPTIONS, &format!("{indented}\n")).exits(0).stdout);
}

/// Never rewrite version-1.yaml: users have stored what it stands for.
#[test]
fn an_injection_by_the_first_release_can_be_undone_and_replaced() {
    let (stored, original) = (case("inject/version-1.yaml"), case("inject/shapes.yaml"));
    inject("--undo", &stored).exits(0).prints(&original);
    let other = "--image other --entrypoint /entry --stop-timeout 9s";
    inject(other, &stored).exits(0).prints(&inject(other, &original).stdout);
    let later = stored.replace(r#""version":1"#, r#""version":99"#);
    inject("--undo", &later).exits(125).says("a later release").prints("");
}

#[test]
fn undo_survives_another_program_rewriting_the_manifest() {
    let (original, mut injected) = (tree(&case("inject/shapes.yaml")), tree(&case("inject/version-1.yaml")));
    injected.sort_all_objects();
    for (injected, original) in injected.as_array().unwrap().iter().zip(original.as_array().unwrap()) {
        for rewritten in [injected.clone(), tidy(injected)] {
            let undone = inject("--undo", &format!("{rewritten:#}")).exits(0).stdout;
            assert_eq!(tidy(&serde_json::from_str(&undone).unwrap()), tidy(original));
        }
    }
    // As kubectl prints it: sorted, so that our keys share the line of the dash, with defaults.
    let from_cluster = case("inject/from-cluster.yaml");
    let wanted = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - image: app\n    name: app\n    \
                  volumeMounts:\n    - mountPath: /token\n      name: token\n  volumes:\n  - name: token\n    projected: {}\n";
    inject("--undo", &from_cluster).exits(0).prints(wanted);
}

#[test]
fn undo_keeps_what_the_user_added_since() {
    let mut edited: Value = serde_json::from_str(&inject("", &plain_pod()).stdout).unwrap();
    let (mine, container) = (json!({ "name": "MINE", "value": "1" }), &mut edited["spec"]["containers"][0]);
    container["env"].as_array_mut().unwrap().insert(0, mine.clone());
    container["command"].as_array_mut().unwrap().push("--fast".into());
    let wanted =
        json!({ "containers": [{ "name": "app", "image": "app", "command": ["run", "--fast"], "env": [mine] }] });
    assert_eq!(spec(&inject("--undo", &edited.to_string())), wanted);
    edited["spec"]["containers"][0]["name"] = "renamed".into();
    inject("--undo", &edited.to_string()).exits(125).says("\"renamed\" mounts unwedge's volume");
}

#[test]
fn an_anchor_is_never_changed_under_a_node_that_is_not_wrapped() {
    inject(&format!("{OPTIONS} --container first"), &case("inject/shapes.yaml")).exits(125).says("anchor").prints("");
    let done = inject(&format!("{OPTIONS} --container second"), &case("inject/shapes.yaml")).exits(0);
    let containers = &tree(&done.stdout)[3]["spec"]["template"]["spec"]["containers"];
    let sizes = [0, 1, 2].map(|index| containers[index]["env"].as_array().unwrap().len());
    assert_eq!(sizes, [1, 3, 1]);
}

#[test]
fn the_command_is_never_guessed() {
    let bare = pod(json!({}), json!({ "command": null, "args": ["-v"] }));
    inject("", &bare).exits(125).says("<stdin>:1: Pod p: container app").says("--entrypoint app=COMMAND").prints("");
    for (option, words) in [
        (r#"'/bin/app "a b" $(X)'"#, json!(["/bin/app", "a b", "$$(X)"])),
        (r#"'["/my app"]'"#, json!(["/my app"])),
        ("app=/own --entrypoint /other", json!(["/own"])),
        ("''", json!([])),
    ] {
        let done = inject(&format!("--entrypoint {option}"), &bare);
        let container = &spec(&done)["containers"][0];
        assert_eq!(container["command"].as_array().unwrap()[2..], words.as_array().unwrap()[..]);
        assert_eq!(container["args"], json!(["-v"]));
        inject("", &done.stdout).exits(0).prints(&done.stdout);
    }
    inject("--entrypoint ''", &pod(json!({}), json!({ "command": [] }))).exits(125).says("ENTRYPOINT and CMD");
    let two = format!("{bare}---\n{}", bare.replace(r#""image": "app""#, r#""image": "other""#));
    inject("--entrypoint /own", &two).exits(0).says("the same --entrypoint as another image");
    inject("--entrypoint ap=/own", &plain_pod()).exits(125).says("no container called \"ap\"");
}

#[test]
fn strimzi_works_through_its_profile_which_is_for_no_other_container() {
    let deployment = case("strimzi/deployment.yaml");
    inject("", &deployment).exits(125).says("give --profile strimzi");
    let done = inject("--profile strimzi@0.46", &format!("{deployment}---\n{}", plain_pod())).exits(0);
    assert!(done.stdout.ends_with(&plain_pod()));
    let container = &tree(&done.stdout)[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["command"], json!(["/.unwedge/unwedge", "--"]));
    assert_eq!(container["args"], json!(["/opt/strimzi/bin/cluster_operator_run.sh"]));
    assert_eq!(variable(container, "UNWEDGE_PROFILE"), Some("strimzi@0.46"));
    inject("--profile strimzi", &plain_pod()).exits(125).says("name one with --container");
}

#[test]
fn the_injected_commands_and_variables_run_and_enforce_every_policy() {
    let sandbox = Sandbox::new()
        .file("in", pod(json!({}), json!({ "command": ["echo", "ran"] })))
        .file("a.toml", "\u{feff}[env.A]\r\nrequired = true\r\n")
        .file("b.toml", "require = 'B'")
        .file("c.toml", "require = 'C'")
        .env("UNWEDGE_REQUIRE", "D");
    let spec = spec(&sandbox.run("unwedge inject --policy a.toml --policy b.toml --profile ./c.toml --require E in"));
    let line = |container: &Value| {
        let words = container["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        Vec::from_iter(words.map(|word| word.strip_prefix('/').unwrap_or(word))).join(" ")
    };
    let (installer, app) = (&spec["initContainers"][0], &spec["containers"][0]);
    let variables = app["env"].as_array().unwrap().iter();
    let pod = variables
        .fold(Sandbox::new(), |pod, one| pod.env(one["name"].as_str().unwrap(), one["value"].as_str().unwrap()));
    pod.run(&line(installer)).exits(0);
    let refusal = pod.run(&line(app)).exits(78).stderr;
    assert!(["A", "B", "C", "D", "E"].iter().all(|name| refusal.contains(&format!("] {name}:"))), "{refusal}");
    pod.run(&format!("env A=1 B=1 C=1 D=1 E=1 {}", line(app))).exits(0).quietly().prints("ran\n");
}

#[test]
fn a_setting_stays_text_for_yaml_and_for_the_kubelet() {
    let pattern = "'a: #\"$(HOME)$$ b$\u{85}'";
    let manifest = case("strimzi/deployment.yaml");
    let done = inject(&format!("--entrypoint x --fatal-log {pattern} --fatal-log no --report 1e3 --strict"), &manifest);
    let container = &tree(&done.exits(0).stdout)["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(variable(container, "UNWEDGE_FATAL_LOG"), Some("a: #\"$$(HOME)$$$ b$\u{85}\nno"));
    assert_eq!(variable(container, "UNWEDGE_REPORT"), Some("1e3"));
    assert_eq!(variable(container, "UNWEDGE_STRICT"), Some("true"));
}

#[test]
fn a_mistake_is_refused_before_anything_is_printed() {
    for (options, message) in [
        ("--stop-timeout 20", "has no unit"),
        ("--startup-timeout 1m", "nothing could meet"),
        ("--ready-log ' '", "blank value"),
        ("--profile ./p.toml@1", "cannot travel"),
        ("--container ap", "no container called \"ap\""),
        ("--image ''", "not the name of an image"),
        ("--write -", "--write replaces a file"),
    ] {
        inject(options, &plain_pod()).exits(125).says(message).prints("");
    }
    inject("", &format!("{}---\na: [", plain_pod())).exits(125).says("not valid YAML").prints("");
    inject("", &pod(json!({}), json!({ "env": { "A": "b" } }))).exits(125).says("`env` is not a list");
    inject("--profile strimzi", &case("strimzi/deployment.yaml").replace('\n', "\r")).exits(125).says("CR alone");
}

#[test]
fn the_stop_timeout_fits_in_the_grace_period_less_the_sleep() {
    let exec = |words: Value| json!({ "exec": { "command": words } });
    let script = |text: &str| exec(json!(["/bin/sh", "-ec", text]));
    for (grace, hook, options, timeout, note) in [
        (None, Value::Null, "", Some("27s"), ""),
        (Some(60), json!({ "sleep": { "seconds": 10 } }), "", Some("47s"), ""),
        (None, exec(json!(["/bin/sleep", "2.5"])), "", Some("24s"), ""),
        (Some(600), script("sleep 1m && sleep 5;"), "", Some("532s"), ""),
        (None, script("sleep 5; nginx -s quit"), "", Some("22s"), "cannot tell"),
        (None, script("if a; then sleep 9; else sleep 8; fi; a || sleep 7; sleep 6 &"), "", Some("27s"), "cannot tell"),
        (None, json!({ "httpGet": { "port": 80 } }), "", Some("27s"), "cannot tell"),
        (None, script("sleep 28"), "", None, "no stop timeout fits"),
        (Some(0), Value::Null, "", None, "no stop timeout fits"),
        (None, Value::Null, "--stop-timeout 10s", Some("10s"), ""),
        (None, Value::Null, "--stop-timeout never", Some("never"), ""),
        (None, script("sleep 5"), "--stop-timeout 1m", Some("22s"), "does not fit"),
        (None, Value::Null, "--exec", None, ""),
    ] {
        let manifest =
            pod(json!({ "terminationGracePeriodSeconds": grace }), json!({ "lifecycle": { "preStop": hook } }));
        let done = inject(&format!("--image i {options}"), &manifest);
        assert_eq!(variable(&spec(&done)["containers"][0], "UNWEDGE_STOP_TIMEOUT"), timeout, "{hook} {options}");
        assert!(done.stderr.contains(note) && note.is_empty() == done.stderr.is_empty(), "{hook}: {}", done.stderr);
    }
}

#[test]
fn a_containers_own_settings_are_kept() {
    let env = json!([{ "name": "UNWEDGE_STOP_TIMEOUT", "value": "2m" }]);
    let manifest = pod(json!({}), json!({ "env": env }));
    let done = inject("", &manifest).says("is its own and is kept");
    assert_eq!(spec(&done)["containers"][0]["env"], env);
    inject("--undo", &done.stdout).prints(&manifest);
    inject("--stop-timeout 5s", &manifest).exits(125).says("sets UNWEDGE_STOP_TIMEOUT to something else");
}

#[test]
fn the_init_container_is_restricted_and_is_charged_no_more_than_the_pod_was() {
    let resources = json!({ "limits": { "cpu": 1, "memory": "1Gi", "nvidia.com/gpu": 1 } });
    let installer = |spec_keys, container| spec(&inject("", &pod(spec_keys, container)))["initContainers"][0].take();
    let plain = installer(json!({}), json!({}));
    let restricted = json!({
        "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "readOnlyRootFilesystem": true,
        "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" },
    });
    assert_eq!((&plain["securityContext"], plain.get("resources")), (&restricted, None));
    let limited = installer(json!({}), json!({ "resources": resources, "securityContext": { "runAsUser": 7 } }));
    assert_eq!(limited["resources"], json!({ "limits": { "cpu": "50m", "memory": "32Mi" } }));
    assert_eq!(limited["securityContext"]["runAsUser"], 7);
    let under_root = installer(json!({ "securityContext": { "runAsUser": 0 } }), json!({}));
    assert_eq!(under_root["securityContext"]["runAsUser"], 65532);
}

#[test]
fn what_must_not_be_wrapped_passes_through_with_a_word() {
    let rollout = case("strimzi/deployment.yaml").replace("apps/v1", "argoproj.io/v1").replace("Deployment", "Rollout");
    let command = |words: Value| pod(json!({}), json!({ "command": words }));
    for (manifest, why) in [
        (pod(json!({ "os": { "name": "windows" } }), json!({})), "Windows"),
        (pod(json!({ "nodeSelector": { "kubernetes.io/os": "windows" } }), json!({})), "Windows"),
        (command(json!(["/opt/unwedge", "--", "run"])), "runs unwedge already"),
        (command(json!(["tini", "--", "unwedge", "run"])), "runs unwedge already"),
        (command(json!(["sh", "-c", "cd /a\nunwedge run"])), "runs unwedge already"),
        (command(json!(["sh", "-xc", "A=1 /opt/unwedge run"])), "runs unwedge already"),
        (pod(json!({}), json!({ "command": null, "image": "a/unwedge:1", "args": ["watch"] })), "runs unwedge already"),
        (rollout.clone(), "custom resource"),
        ("a: 1\n".to_owned(), "no workload"),
    ] {
        inject("", &manifest).exits(0).says(why).prints(&manifest);
    }
    assert!(inject("", &command(json!(["run", "--namespace", "unwedge"]))).stdout.contains("emptyDir"));
    let named = "--profile strimzi --container strimzi-cluster-operator/strimzi-cluster-operator";
    assert!(inject(named, &rollout).stdout.contains("unwedge-install"));
}

#[test]
fn a_sidecar_is_wrapped_only_by_name_and_comes_after_the_installer() {
    let sidecar = json!({ "name": "side", "image": "side", "command": ["side"], "restartPolicy": "Always" });
    let manifest = pod(json!({ "initContainers": [sidecar] }), json!({}));
    let all = inject("", &manifest);
    assert_eq!(spec(&all)["initContainers"][1], sidecar);
    let named = inject("--container side", &all.stdout);
    assert_eq!(spec(&named)["initContainers"][1]["command"], json!(["/.unwedge/unwedge", "--", "side"]));
    assert_eq!(spec(&named)["containers"][0]["command"], json!(["run"]));
    inject("--undo", &named.stdout).prints(&manifest);
}

#[test]
fn write_replaces_the_file_and_a_failure_leaves_it() {
    let sandbox = Sandbox::new().file("pod.json", plain_pod());
    sandbox.run("unwedge inject --write --container other pod.json").exits(125);
    assert_eq!(sandbox.read("pod.json"), plain_pod());
    sandbox.run("unwedge inject --write pod.json").exits(0).says("no --image").prints("");
    assert_eq!(sandbox.json("pod.json")["spec"]["initContainers"][0]["image"], "localhost/unwedge");
    sandbox.run("unwedge inject --undo --write pod.json").exits(0);
    assert_eq!(sandbox.read("pod.json"), plain_pod());
}
