//! The init container that copies unwedge into the pod's volume.

use serde_json::{Map, Value, json};

use super::record;

/// The user of our image.
const USER: u32 = 65532;

/// `like` is a container that is being wrapped, which the namespace's rules are known to admit.
pub fn container(name: &str, image: &str, mount: &Value, record: &str, pod: &Value, like: &Value) -> Value {
    let mut container = json!({
        "name": name,
        "image": image,
        // Otherwise an image with no tag is pulled at every start, and a registry's outage stops the pod.
        "imagePullPolicy": "IfNotPresent",
        "command": ["/unwedge", "install", mount["mountPath"]],
        "env": [{ "name": record::VARIABLE, "value": record }],
        "securityContext": security_context(&pod["securityContext"], &like["securityContext"]),
        "volumeMounts": [mount],
    });
    let resources = resources(&like["resources"]);
    if !resources.is_empty() {
        container["resources"] = resources.into();
    }
    container
}

/// A pod is charged the greater of an init container and the sum of the others. So the same figures
/// cost nothing, satisfy any quota or LimitRange that the original did, and keep its QoS class.
fn resources(like: &Value) -> Map<String, Value> {
    let part = |kind: &str| {
        let given = ["cpu", "memory", "ephemeral-storage"].into_iter().filter(|name| !like[kind][name].is_null());
        let figures: Map<_, _> = given.map(|name| (name.to_owned(), like[kind][name].clone())).collect();
        (!figures.is_empty()).then(|| (kind.to_owned(), figures.into()))
    };
    ["requests", "limits"].into_iter().filter_map(part).collect()
}

/// It meets the restricted level by itself. No user is made up, since OpenShift assigns its own.
fn security_context(pod: &Value, like: &Value) -> Value {
    let mut context = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] },
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
    });
    for key in ["runAsUser", "runAsGroup"] {
        if like[key].as_u64().is_some_and(|id| id > 0) {
            context[key] = like[key].clone();
        }
    }
    if pod["runAsUser"] == 0 && context.get("runAsUser").is_none() {
        context["runAsUser"] = USER.into();
    }
    if !matches!(pod["seccompProfile"]["type"].as_str(), Some("RuntimeDefault" | "Localhost")) {
        context["seccompProfile"] = json!({ "type": "RuntimeDefault" });
    }
    context
}
