use super::*;
use crate::policy::{Layer, Layers};

const LOCK: &str = "version = 1\n[images.web]\ndigest = 'sha256:1'\nentrypoint = ['/web']\n";

fn injector(uses_image_volume: bool) -> Injector {
    let layers = Layers::new(vec![Layer::from_setting("--auto", "auto", true.into()).unwrap()]).unwrap();
    let variables = [("UNWEDGE_AUTO".to_owned(), "true".to_owned())].into();
    let config = Config { variables, policy: layers.resolve(|_| None).unwrap(), layers };
    Injector::new("unwedge:1".into(), None, uses_image_volume, config, |_, _| Err("it is wrong".into())).unwrap()
}

fn pod(containers: Value) -> Value {
    json!({ "metadata": { "generateName": "p-" }, "spec": { "containers": containers } })
}

/// Applies the patch as RFC 6902 says, and panics where the API server would refuse it.
fn mutate(injector: &Injector, pod: &mut Value) -> Mutation {
    let mutation = injector.mutate(pod, &Lock::parse(LOCK).unwrap());
    for operation in &mutation.patch {
        let (path, value) = (operation["path"].as_str().unwrap(), operation["value"].clone());
        let (parent, last) = path.rsplit_once('/').unwrap();
        match (operation["op"].as_str().unwrap(), pod.pointer_mut(parent).unwrap()) {
            ("add", Value::Array(items)) => items.insert(last.parse().unwrap(), value),
            ("add", Value::Object(map)) => _ = map.insert(last.replace("~1", "/"), value),
            ("replace", Value::Array(items)) => items[last.parse::<usize>().unwrap()] = value,
            other => panic!("{other:?}"),
        }
    }
    mutation
}

#[test]
fn the_settings_can_be_shared_between_threads() {
    let injector = injector(false);
    let needed = std::thread::scope(|scope| scope.spawn(|| injector.needed_images(&json!(null))).join().unwrap());
    assert_eq!(needed, []);
}

#[test]
fn only_the_images_of_containers_that_may_be_wrapped_are_needed() {
    let mut pod = pod(json!([
        { "name": "a", "image": "web", "command": ["run"] },
        { "name": "b", "image": "web" },
        { "name": "c", "image": "tool", "command": ["run"] },
        { "name": "d", "image": "ours", "command": ["/unwedge", "--", "run"] },
    ]));
    pod["spec"]["initContainers"] = json!([{ "name": "e", "image": "setup" }]);
    let needed = |image: &str, is_essential| Needed { image: image.into(), is_essential };
    assert_eq!(injector(false).needed_images(&pod), [needed("web", true), needed("tool", false)]);
    mutate(&injector(false), &mut pod);
    assert_eq!(injector(false).needed_images(&pod), []);
}

#[test]
fn a_container_that_cannot_be_wrapped_does_not_stop_the_others() {
    let mut pod = pod(json!([{ "name": "a", "image": "private" }, { "name": "b", "image": "web", "args": ["$(A)"] }]));
    let mutation = mutate(&injector(false), &mut pod);
    assert_eq!((mutation.wrapped, mutation.skipped, mutation.was_injected), (1, 1, false));
    let warning = "unwedge: container a: left alone, as it has no command, and its image \"private\" was not looked up";
    assert_eq!(mutation.warnings, [warning]);
    assert_eq!(pod["spec"]["containers"][0], json!({ "name": "a", "image": "private" }));
    assert_eq!(pod["spec"]["containers"][1]["command"], json!(["/.unwedge/unwedge", "--", "/web"]));
    assert_eq!(pod["metadata"]["annotations"][EVICTABLE], "unwedge");
    assert!(!pod.to_string().contains("STOP_TIMEOUT"));
}

#[test]
fn a_second_call_wraps_only_what_another_injector_has_added() {
    for injector in [injector(false), injector(true)] {
        let mut pod = pod(json!([{ "name": "app", "image": "web", "env": [{ "name": "A", "value": "1" }] }]));
        mutate(&injector, &mut pod);
        assert_eq!(mutate(&injector, &mut pod).patch, [Value::Null; 0]);
        let app = pod["spec"]["containers"][0].clone();
        let containers = pod["spec"]["containers"].as_array_mut().unwrap();
        containers.insert(0, json!({ "name": "proxy", "image": "web", "volumeMounts": app["volumeMounts"] }));
        containers.push(
            json!({ "name": "odd", "image": "web", "volumeMounts": [{ "name": "x", "mountPath": "/.unwedge" }] }),
        );
        let mutation = mutate(&injector, &mut pod);
        assert_eq!((mutation.wrapped, mutation.skipped, mutation.was_injected), (1, 1, true));
        let spec = &pod["spec"];
        assert_eq!(spec["containers"][1], app);
        assert_eq!(spec["containers"][0]["command"], app["command"]);
        assert_eq!(spec["containers"][0]["volumeMounts"], app["volumeMounts"]);
        assert_eq!(items(spec, "volumes").len(), 1);
        assert_eq!(Record::find(spec).unwrap().unwrap().containers.len(), 2);
        assert_eq!(mutate(&injector, &mut pod).patch, [Value::Null; 0]);
    }
}

#[test]
fn the_installer_has_names_and_figures_that_the_api_server_admits() {
    let resources = json!({ "requests": { "cpu": "2", "memory": "1Gi" }, "limits": { "memory": "1Gi" } });
    let mut pod = pod(json!([{ "name": "unwedge-install", "image": "web", "resources": resources }]));
    pod["spec"]["volumes"] = json!([{ "name": "unwedge", "emptyDir": {} }]);
    pod["metadata"]["annotations"] = json!({ EVICTABLE: "unwedge" });
    mutate(&injector(false), &mut pod);
    let installer = &pod["spec"]["initContainers"][0];
    assert_eq!((name_of(installer), &installer["resources"]), ("unwedge-install-2", &resources));
    assert_eq!(pod["metadata"]["annotations"][EVICTABLE], "unwedge,unwedge-2");
}

#[test]
fn a_containers_own_variables_outrank_the_clusters_and_are_never_quoted() {
    let env = [("AUTO", "false"), ("STOP_TIMEOUT", "4242s"), ("LISTEN", ":4243")]
        .map(|(name, value)| json!({ "name": format!("UNWEDGE_{name}"), "value": value }));
    let mut pod = pod(json!([
        { "name": "a", "image": "web", "env": env[..2] },
        { "name": "b", "image": "web", "env": env[2..] },
        { "name": "c", "image": "web", "ports": [{ "containerPort": 4243 }] },
    ]));
    let mutation = mutate(&injector(false), &mut pod);
    assert_eq!(pod["spec"]["containers"][0]["env"], json!(env[..2]));
    assert_eq!((mutation.wrapped, mutation.warnings.len()), (2, 2));
    assert!(!mutation.warnings.concat().contains("42") && !mutation.warnings.concat().contains("70m"));
}

#[test]
fn a_pod_that_is_not_ours_to_change_gets_no_patch_and_a_reason() {
    let damaged = json!([{ "name": "i", "env": [{ "name": VARIABLE, "value": "{" }] }]);
    for (part, key, value, reason) in [
        ("metadata", "annotations", json!({ MIRROR: "1" }), "mirrors a static pod"),
        ("metadata", "annotations", json!({ "unwedge/end-on": "x" }), "it is wrong"),
        ("metadata", "labels", json!({ "unwedge/inject": "false" }), "the label"),
        ("spec", "initContainers", json!(vec![json!({}); 128]), "more than 128"),
        ("spec", "containers", json!([{ "resources": { "limits": { "ephemeral-storage": "1Mi" } } }]), "under 32Mi"),
        ("spec", "os", json!({ "name": "windows" }), "Windows"),
        ("spec", "initContainers", damaged, "damaged"),
        ("spec", "volumes", json!("x"), "not a list"),
    ] {
        let mut pod = pod(json!([{ "name": "app", "image": "web" }]));
        pod[part][key] = value;
        let mutation = mutate(&injector(false), &mut pod);
        assert_eq!((mutation.patch.len(), mutation.wrapped, mutation.skipped), (0, 0, 1), "{reason}");
        assert!(mutation.warnings[0].contains(reason), "{:?}", mutation.warnings);
    }
}
