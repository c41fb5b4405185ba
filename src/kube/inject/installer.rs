//! The init container that copies unwedge into the pod's volume.

use serde_json::{Value, json};

use super::{Plan, record};

/// The user of our image.
const USER: u32 = 65532;

/// `like` is a container that is being wrapped, which the namespace's rules are known to admit.
pub fn container(name: &str, plan: &Plan, mount: &Value, record: &str, pod: &Value, like: &Value) -> Value {
    let mut container = json!({
        "name": name,
        "image": plan.image,
        // Otherwise an image with no tag is pulled at every start, and a registry's outage stops the pod.
        "imagePullPolicy": "IfNotPresent",
        "command": ["/unwedge", "install", mount["mountPath"]],
        "env": [{ "name": record::VARIABLE, "value": record }],
        "securityContext": security_context(&pod["securityContext"], &like["securityContext"]),
        "volumeMounts": [mount],
    });
    let resources = plan.resources.beside(pod, like);
    if !resources.is_empty() {
        container["resources"] = resources.into();
    }
    container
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
