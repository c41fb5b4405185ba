//! `unwedge inject` does not break what it wraps.

use serde_json::{Value, json};

use crate::harness::{Done, Sandbox};
use crate::inject::{case, inject, pod, spec, tree, variable};

/// Injects, and checks that a second run changes nothing and that undoing gives the manifest back.
fn injected(options: &str, manifest: &str) -> Done {
    let options = format!("--image i {options}");
    let done = inject(&options, manifest).exits(0);
    inject(&options, &done.stdout).exits(0).prints(&done.stdout);
    inject("--undo", &done.stdout).exits(0).prints(manifest);
    done
}

fn is_wrapped(done: &Done) -> bool {
    spec(done)["containers"][0]["command"][0] == "/.unwedge/unwedge"
}

fn env(name: &str, value: &str) -> Value {
    json!([{ "name": name, "value": value }])
}

#[test]
fn a_container_that_would_lose_a_file_capability_is_left_alone() {
    let manifest = |pod_user: Option<u32>, user: Option<u32>, escalation: Option<bool>, add: &[&str]| {
        let capabilities = json!({ "add": add, "drop": ["ALL"] });
        let context =
            json!({ "runAsUser": user, "allowPrivilegeEscalation": escalation, "capabilities": capabilities });
        pod(json!({ "securityContext": { "runAsUser": pod_user } }), json!({ "securityContext": context }))
    };
    let bind = &["NET_BIND_SERVICE"];
    for (pod_user, user) in [(None, Some(101)), (Some(101), None), (Some(0), Some(101)), (None, None)] {
        let manifest = manifest(pod_user, user, Some(false), bind);
        for options in ["", "--exec", "--container app"] {
            inject(options, &manifest).exits(0).says("left alone").says("NET_BIND_SERVICE").prints(&manifest);
        }
        assert!(is_wrapped(&injected("--container p/app", &manifest).says("wrapped as you asked")));
    }
    for fine in [
        manifest(Some(0), None, Some(false), bind),
        manifest(Some(101), Some(0), Some(false), bind),
        manifest(None, Some(101), None, bind),
        manifest(None, Some(101), Some(true), bind),
        manifest(None, Some(101), Some(false), &[]),
    ] {
        assert!(is_wrapped(&injected("", &fine).quietly()), "{fine}");
    }
}

#[test]
fn an_init_that_must_be_pid_1_is_left_alone() {
    let manifest = |command: Value| pod(json!({}), json!({ "command": command }));
    for command in [
        json!(["/init"]),
        json!(["/sbin/init", "--log-level=info"]),
        json!(["/usr/lib/systemd/systemd"]),
        json!(["env", "container=oci", "/usr/sbin/init"]),
        json!(["/usr/local/bin/entrypoint", "/sbin/init"]),
        json!(["bash", "-euo", "pipefail", "-c", "prepare\nif true; then exec \"/init\" app; fi"]),
        json!(["sh", "-c", "prepare && exec \"$@\"", "sh", "/init"]),
    ] {
        let manifest = manifest(command);
        inject("", &manifest).exits(0).says("must be PID 1").says("--container p/app").prints(&manifest);
        assert!(is_wrapped(&injected("--exec", &manifest).quietly()));
    }
    let bare = manifest(Value::Null);
    inject("--entrypoint /init", &bare).exits(0).says("must be PID 1").prints(&bare);
    for command in [
        json!(["terraform", "init"]),
        json!(["/app/init"]),
        json!(["run.sh", "init"]),
        json!(["tini", "--", "app"]),
        json!(["sh", "-c", "cp -r /init /data # exec /init\necho 'a; exec /init'; exec app"]),
    ] {
        assert!(is_wrapped(&injected("", &manifest(command.clone())).quietly()), "{command}");
    }
}

#[test]
fn the_cause_goes_to_the_termination_message_path() {
    let manifest = |path: &str, env: Value| pod(json!({}), json!({ "terminationMessagePath": path, "env": env }));
    let log = |done: Done| variable(&spec(&done)["containers"][0], "UNWEDGE_TERMINATION_LOG").map(str::to_owned);
    let moved = manifest("last-words", json!([]));
    let sandbox = Sandbox::new().env("UNWEDGE_TERMINATION_LOG", &log(injected("", &moved).quietly()).unwrap());
    sandbox.run("unwedge absent").exits(127);
    assert!(sandbox.read("last-words").contains("cannot execute absent"));

    assert_eq!(log(injected("", &manifest("/dev/termination-log", json!([])))), None);
    assert_eq!(log(injected("--termination-log /mine", &moved).says("kubelet reads")).unwrap(), "/mine");
    assert_eq!(log(injected("", &manifest("/a", env("UNWEDGE_TERMINATION_LOG", "/own")))).unwrap(), "/own");
    assert_eq!(log(injected("", &manifest("/a", env("UNWEDGE_POLICY_TOML", "output.termination_log = '/own'")))), None);
}

#[test]
fn the_stop_signal_of_a_container_becomes_its_setting() {
    let manifest = |name: &str, env: Value| pod(json!({}), json!({ "lifecycle": { "stopSignal": name }, "env": env }));
    let signal = |done: Done| variable(&spec(&done)["containers"][0], "UNWEDGE_STOP_SIGNAL").map(str::to_owned);
    for name in ["SIGQUIT", "SIGWINCH", "SIGRTMIN+3", "SIGRTMAX-1"] {
        assert_eq!(signal(injected("", &manifest(name, json!([]))).quietly()).unwrap(), name);
        Sandbox::new().env("UNWEDGE_STOP_SIGNAL", name).run("unwedge true").exits(0).quietly();
    }
    let quit = manifest("SIGQUIT", json!([]));
    assert_eq!(signal(injected("--stop-signal USR1", &quit).says("in place of")).unwrap(), "SIGQUIT");
    injected("--stop-signal 3", &quit).quietly();
    let own = manifest("SIGQUIT", env("UNWEDGE_STOP_SIGNAL", "INT"));
    assert_eq!(signal(injected("", &own).says("is kept")).unwrap(), "INT");
    assert_eq!(signal(injected("", &manifest("SIGNONE", json!([]))).says("not one that")), None);
}

/// A pod with containers called c0, c1 and so on, each with more keys.
fn pod_of(spec_keys: Value, containers: &[Value]) -> String {
    let mut all: Value = serde_json::from_str(&pod(spec_keys, json!({}))).unwrap();
    let container = |(index, keys): (usize, &Value)| {
        let mut own = json!({ "name": format!("c{index}"), "image": "app", "command": ["run"] });
        own.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        own
    };
    all["spec"]["containers"] = containers.iter().enumerate().map(container).collect();
    format!("{all:#}\n")
}

fn addresses(done: &Done) -> String {
    let spec = spec(done);
    let containers = spec["containers"].as_array().unwrap().iter();
    Vec::from_iter(containers.map(|one| variable(one, "UNWEDGE_LISTEN").unwrap_or("-"))).join(" ")
}

#[test]
fn each_container_listens_on_a_port_that_is_free_in_the_pod() {
    let plain = || json!({});
    let port = |number: u16, protocol: &str| json!({ "ports": [{ "containerPort": number, "protocol": protocol }] });
    let probe = |port: u16, path: &str| json!({ "livenessProbe": { "httpGet": { "port": port, "path": path } } });
    for (containers, wanted) in [
        (vec![plain(), plain(), plain()], ":9090 :9091 :9092"),
        (vec![port(9090, "TCP")], ":9091"),
        (vec![port(9090, "UDP")], ":9090"),
        (vec![plain(), port(9091, "TCP")], ":9090 :9092"),
        (vec![probe(9090, "/healthz")], ":9091"),
        (vec![json!({ "args": ["--metrics=0.0.0.0:9090"], "env": env("PORT", "9091") })], ":9092"),
        (vec![json!({ "args": ["--peer=prometheus:9090"] })], ":9090"),
        (vec![plain(), json!({ "env": env("UNWEDGE_LISTEN", ":9090") })], ":9091 :9090"),
        (vec![plain(), probe(9090, "/livez")], ":9091 :9090"),
        (vec![json!({ "ports": [{ "name": "unwedge", "containerPort": 9090 }] })], ":9090"),
    ] {
        assert_eq!(addresses(&injected("--listen :9090", &pod_of(plain(), &containers))), wanted, "{containers:?}");
    }
    let two = pod_of(plain(), &[plain(), plain()]);
    assert_eq!(addresses(&injected("--listen [::1]:9090", &two).says("port 9091")), "[::1]:9090 [::1]:9091");
    let sandbox = Sandbox::new().file("in", &two).file("p.toml", "output.listen = 9090");
    assert_eq!(addresses(&sandbox.run("unwedge inject --policy p.toml in")), "- :9091");

    let init = |policy: Value| {
        let side = json!({ "name": "side", "restartPolicy": policy, "ports": [{ "containerPort": 9090 }] });
        addresses(&injected("--listen :9090", &pod_of(json!({ "initContainers": [side] }), &[plain()])))
    };
    assert_eq!([init("Always".into()), init(Value::Null)], [":9091", ":9090"]);

    let mut probed: Value = serde_json::from_str(&injected("--listen :9090", &two).stdout).unwrap();
    probed["spec"]["containers"][1]["livenessProbe"] = probe(9091, "/livez")["livenessProbe"].take();
    assert_eq!(addresses(&inject("--listen :9090", &probed.to_string())), ":9090 :9091");
}

#[test]
fn a_port_that_cannot_be_moved_is_refused() {
    let on_host = pod_of(json!({ "hostNetwork": true }), &[json!({}), json!({})]);
    inject("--listen :9090", &on_host).exits(125).says("host's network").prints("");
    let own = json!({ "env": env("UNWEDGE_LISTEN", ":9090") });
    inject("", &pod_of(json!({}), &[own.clone(), own])).exits(125).says("which container c1 uses too").prints("");
    inject("--listen :65535", &pod_of(json!({}), &[json!({}), json!({})])).exits(125).says("no port from 65535");
}

#[test]
fn the_init_container_asks_for_the_least_that_keeps_quota_and_class() {
    let large = json!({ "cpu": 4, "memory": "8Gi" });
    let least = json!({ "cpu": "50m", "memory": "32Mi" });
    let tiny = json!({ "cpu": "0.01", "memory": "2e7" });
    let storage = |size: &str| json!({ "requests": { "ephemeral-storage": size } });
    let asked = |options: &str, spec_keys: Value, resources: &Value| {
        spec(&injected(options, &pod(spec_keys, json!({ "resources": resources }))))["initContainers"][0]["resources"]
            .take()
    };
    for (own, wanted) in [
        (json!({ "requests": large, "limits": large }), json!({ "requests": least, "limits": least })),
        (json!({ "limits": large }), json!({ "limits": least })),
        (json!({ "requests": large }), json!({ "requests": least, "limits": least })),
        (json!({ "requests": tiny, "limits": large }), json!({ "requests": tiny, "limits": least })),
        (json!({ "requests": tiny, "limits": tiny }), json!({ "requests": tiny, "limits": tiny })),
        (json!({ "requests": { "cpu": "0" } }), json!({ "requests": { "cpu": "0" } })),
        (storage("9Gi"), storage("32Mi")),
        (json!({}), Value::Null),
    ] {
        assert_eq!(asked("", json!({}), &own), wanted, "{own}");
    }
    let requests = json!({ "requests": large });
    assert_eq!(asked("", json!({ "resources": { "limits": large } }), &requests), json!({ "requests": least }));
    let raised = asked("--init-resources cpu=200m,memory=1Ti", json!({}), &json!({ "limits": large }));
    assert_eq!(raised, json!({ "limits": { "cpu": "200m", "memory": "8Gi" } }));
    inject("--init-resources cpu=much", &case("inject/server.yaml")).exits(125).says("as in cpu=200m");

    let range = "apiVersion: v1\nkind: LimitRange\nspec:\n  limits:\n  - {type: Container, min: {memory: 100Mi}}\n";
    let done = injected("--entrypoint /proxy", &format!("{}---\n{range}", case("inject/server.yaml")));
    let resources = &tree(&done.stdout)[0]["spec"]["template"]["spec"]["initContainers"][0]["resources"];
    assert_eq!(resources["requests"], json!({ "cpu": "50m", "memory": "100Mi" }));
}

#[test]
fn only_a_sleep_that_surely_runs_shortens_the_stop_timeout() {
    for (flags, script, seconds) in [
        ("-c", "test -f /drain && sleep 20", 0),
        ("-c", "test -f /drain &&\n  sleep 20", 0),
        ("-c", "test -f /drain || sleep 20", 0),
        ("-c", "sleep 2 && drain && sleep 20", 2),
        ("-c", "sleep 2 || sleep 20", 2),
        ("-c", "sleep 20 && drain & sleep 2", 2),
        ("-c", "sleep 20 &>/dev/null", 0),
        ("-c", "test -f /drain || exit 0; sleep 20", 0),
        ("-c", "if idle; then exit; fi; sleep 20", 0),
        ("-c", "exec drain; sleep 20", 0),
        ("-c", ": ${DRAIN:?}; sleep 20", 0),
        ("-ec", "sleep 2; drain; sleep 20", 2),
        ("-c", "set -o errexit\ndrain\nsleep 20", 0),
        ("-uc", "echo $DRAIN; sleep 20", 0),
        ("-c", "later() {\n  drain\n  sleep 20\n}\nsleep 2", 2),
        ("-c", "function later { drain; sleep 20; }", 0),
        ("-c", "busy && { drain; sleep 20; }; sleep 2", 2),
        ("-c", "(drain; sleep 20; true) & sleep 2", 2),
        ("-c", "drain | while read a; do log; sleep 20; done; sleep 2", 2),
        ("-c", "case a in b) log; sleep 20;; esac; sleep 2", 2),
        ("-c", "echo 'a; sleep 20; b' \"$(busy && sleep 20; :)\" # ; sleep 20", 0),
        ("-c", "cat <<END\nsleep 20\nEND", 0),
        ("-c", "echo \\\n sleep 20", 0),
        ("-c", "drain; sleep 5", 5),
        ("-ec", "drain || true; echo going && sleep '5' >/dev/null 2>&1", 5),
        ("-c", "sh -c 'sleep 2'; exec sleep 3", 5),
    ] {
        let hook = json!({ "exec": { "command": ["bash", flags, script] } });
        let done = inject("", &pod(json!({}), json!({ "lifecycle": { "preStop": hook } })));
        let wanted = format!("{}s", 27 - seconds);
        assert_eq!(variable(&spec(&done)["containers"][0], "UNWEDGE_STOP_TIMEOUT"), Some(&*wanted), "{script}");
    }
}

/// Never rewrite server-0.1.0.yaml: that release wrote it, and users have stored its like.
#[test]
fn injecting_again_mends_what_the_first_release_wrote() {
    let stored = case("inject/server-0.1.0.yaml");
    let original = case("inject/server.yaml");
    inject("--undo", &stored).exits(0).prints(&original);
    let fresh = injected("--listen :9090 --entrypoint proxy=/proxy", &original).stdout;
    assert!(fresh.contains(":9091") && !stored.contains(":9091"));
    inject("--image i --listen :9090", &stored).exits(0).prints(&fresh);
}
