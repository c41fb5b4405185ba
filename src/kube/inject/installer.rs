//! The init container that copies unwedge into the pod's volume.

use serde_json::{Value, json};

use super::Plan;
use super::record::Record;

/// Our image runs as this user.
const USER: u32 = 65532;

/// The installer takes its user and resources from `wrapped`, since the namespace's rules are known to admit those.
pub fn container(name: &str, plan: &Plan, mount: &Value, record: &Record, pod: &Value, wrapped: &Value) -> Value {
    let mut container = json!({
        "name": name,
        "image": plan.image,
        // By default an image with no tag is pulled at every start, so an outage of the registry would stop the pod.
        "imagePullPolicy": "IfNotPresent",
        "command": ["/unwedge", "install", mount["mountPath"]],
        "env": [record.variable()],
        "securityContext": security_context(&pod["securityContext"], &wrapped["securityContext"]),
        "volumeMounts": [mount],
    });
    let resources = plan.resources.beside(pod, wrapped);
    if !resources.is_empty() {
        container["resources"] = resources.into();
    }
    container
}

/// The context meets the restricted Pod Security level by itself. It names a user only where it has to,
/// because OpenShift assigns its own.
fn security_context(pod: &Value, wrapped: &Value) -> Value {
    let mut context = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] },
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
    });
    for key in ["runAsUser", "runAsGroup"] {
        if wrapped[key].as_u64().is_some_and(|id| id > 0) {
            context[key] = wrapped[key].clone();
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
