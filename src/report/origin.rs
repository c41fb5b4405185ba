//! When and where a JSON report was written, so that one which is filed away still says what it is about.

use std::time::SystemTime;

use serde::Serialize;

use super::Report;
use crate::sys::proc::Task;
use crate::sys::status::lines;

const NAMESPACE_FILE: &str = "root/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The place in a cluster, as far as a process shows it.
#[derive(Debug, Default, Clone, Serialize)]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<String>,
}

#[derive(Serialize)]
struct Stamped<'a> {
    time: String,
    version: &'static str,
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    report: &'a Report,
}

impl Origin {
    /// It reads files, so it may block.
    pub fn of(task: Task) -> Self {
        let environment = task.environment().unwrap_or_default();
        let variable = |name: &str| {
            environment.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        };
        let container = lines(&task.path("mountinfo")).find_map(|mount| container_in(&mount));
        let is_in_a_pod = container.is_some() || variable("KUBERNETES_SERVICE_HOST").is_some();
        // A pod on the host's network has the node's name.
        let has_own_host_name =
            || is_in_a_pod && !lines(&task.path("root/etc/hosts")).take(1).any(|it| it.contains("host network"));
        let namespace = || is_in_a_pod.then(|| lines(&task.path(NAMESPACE_FILE)).next()).flatten();
        Self {
            namespace: variable("POD_NAMESPACE").or_else(namespace).filter(|name| is_a_name(name)),
            pod: variable("POD_NAME")
                .or(variable("HOSTNAME").filter(|_| has_own_host_name()))
                .filter(|name| is_a_name(name)),
            container,
        }
    }
}

impl Report {
    pub fn json(&self, origin: &Origin) -> String {
        let time = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
        let stamped = Stamped { time, version: env!("CARGO_PKG_VERSION"), origin, report: self };
        serde_json::to_string_pretty(&stamped).unwrap_or_default() + "\n"
    }
}

/// The kubelet mounts each container's termination message from `pods/UID/containers/NAME/ID`.
fn container_in(mount: &str) -> Option<String> {
    let source = Vec::from_iter(mount.split(' ').nth(3)?.split('/'));
    let [.., "pods", _, "containers", name, _] = source[..] else { return None };
    is_a_name(name).then(|| name.to_owned())
}

/// These come from variables, whose values may be printed only if they are no more than a name.
fn is_a_name(text: &str) -> bool {
    (1..=253).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::container_in;

    #[test]
    fn the_mount_of_the_termination_message_names_the_container() {
        let mount = |source| format!("9 8 254:0 {source} /dev/termination-log rw - ext4 /dev/vda rw");
        assert_eq!(container_in(&mount("/var/lib/kubelet/pods/5e1f/containers/web/0a1b")).as_deref(), Some("web"));
        assert_eq!(container_in(&mount("/var/lib/docker/containers/0a1b/hosts")), None);
    }
}
