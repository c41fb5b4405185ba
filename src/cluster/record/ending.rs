//! One end of one container, with its cause. A termination message is the pod's own text, and is not trusted.

use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::pod::{Container, Pod, Status, Terminated};
use crate::diagnose::MAX_CAUSE_BYTES;
use crate::text;

const MAX_SUMMARY_BYTES: usize = 300;
/// A CronJob names each Job after the minute that it is for, counted from 1970.
const DIGITS_OF_A_SCHEDULE: usize = 8;

/// It is stored in an Event, so a field may be added and none may change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub namespace: String,
    /// The kind and name of what made the pod, as in `Deployment/web`.
    pub workload: String,
    pub pod: String,
    pub pod_uid: String,
    pub container: String,
    pub container_id: String,
    pub restarts: u32,
    pub finished_at: Option<Timestamp>,
    pub exit_code: i32,
    pub outcome: Outcome,
    /// unwedge's first line, if it left one.
    pub summary: Option<String>,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    DependencyTimeout,
    OutputLost,
    Rejected,
    StartupStall,
    StuckShutdown,
    FatalLog,
    Unhealthy,
    Usage,
    ExecFailed,
    /// Somebody else ended it, and unwedge had said why it was stuck.
    DiagnosedKill,
    OutOfMemory,
    Evicted,
    /// It ended with a failure code, and unwedge had nothing to say.
    #[serde(other)]
    Failed,
}

impl Outcome {
    /// The outcome that one of unwedge's own exit codes stands for.
    fn of_verdict(code: i32) -> Option<Self> {
        Some(match code {
            69 => Self::DependencyTimeout,
            74 => Self::OutputLost,
            78 => Self::Rejected,
            121 => Self::StartupStall,
            122 => Self::StuckShutdown,
            123 => Self::FatalLog,
            124 => Self::Unhealthy,
            125 => Self::Usage,
            126 | 127 => Self::ExecFailed,
            _ => return None,
        })
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Whether the cause is unwedge's.
    pub fn is_diagnosed(self) -> bool {
        !matches!(self, Self::OutOfMemory | Self::Evicted | Self::Failed)
    }
}

impl Ending {
    /// The last two ends of each container, which is all that a pod's status keeps, less those that went well.
    pub fn all_of(pod: &Pod) -> Vec<Self> {
        let Some(status) = &pod.status else { return Vec::new() };
        let containers = [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
        let mut all = Vec::new();
        for container in containers {
            let ends = [&container.last_state, &container.state].into_iter().filter_map(|it| it.terminated.as_ref());
            all.extend(ends.filter_map(|end| Self::of(&pod.metadata, status, container, end)));
        }
        all.dedup_by(|one, other| one.identity() == other.identity());
        all
    }

    /// It tells this end from every other.
    pub fn identity(&self) -> (&str, &str, &str, Option<Timestamp>) {
        (&self.pod_uid, &self.container, &self.container_id, self.finished_at)
    }

    fn of(pod: &ObjectMeta, status: &Status, container: &Container, end: &Terminated) -> Option<Self> {
        let ours = our_message(&end.message);
        let last_line = end.message.lines().rfind(|line| !line.trim().is_empty());
        let (outcome, cause) = match (&ours, Outcome::of_verdict(end.exit_code)) {
            _ if end.reason == "OOMKilled" => (Outcome::OutOfMemory, "it ran out of memory".to_owned()),
            (Some((_, cause)), verdict) => (verdict.unwrap_or(Outcome::DiagnosedKill), cause.clone()),
            // Many programs end with 143 when they are told to stop, as each is whose pod is deleted.
            _ if end.exit_code == 0 || end.exit_code == 143 && pod.deletion_timestamp.is_some() => return None,
            _ if status.reason.as_deref() == Some("Evicted") => (Outcome::Evicted, status.message.clone()?),
            _ => (Outcome::Failed, last_line.map_or_else(|| with_no_message(end.exit_code), str::to_owned)),
        };
        Some(Self {
            namespace: pod.namespace.clone().unwrap_or_default(),
            workload: workload(pod),
            pod: pod.name.clone().unwrap_or_default(),
            pod_uid: pod.uid.clone().unwrap_or_default(),
            container: container.name.clone(),
            container_id: end.container_id.clone(),
            restarts: container.restart_count,
            finished_at: end.finished_at,
            exit_code: end.exit_code,
            outcome,
            summary: ours.map(|(summary, _)| text::clip(&text::escape(summary), MAX_SUMMARY_BYTES)),
            cause: text::clip(&text::escape(cause.trim()), MAX_CAUSE_BYTES),
        })
    }
}

/// The summary and the cause of unwedge's part of a termination message, which follows whatever the program wrote.
fn our_message(message: &str) -> Option<(&str, String)> {
    let lines: Vec<&str> = message.lines().collect();
    let start = lines.iter().rposition(|line| line.starts_with("unwedge: "))?;
    let summary = lines[start].strip_prefix("unwedge: ")?;
    let rest = &lines[start + 1..];
    let cause = match rest.first().and_then(|line| line.strip_prefix("  cause: ")) {
        Some(cause) => cause.to_owned(),
        // A refusal lists its findings in place of a cause.
        None if !rest.is_empty() => Vec::from_iter(rest.iter().map(|line| line.trim())).join("; "),
        None => summary.to_owned(),
    };
    Some((summary, cause))
}

fn with_no_message(code: i32) -> String {
    match code {
        129..=192 => format!("it was ended by {}, and left no message", crate::sys::signal::name(code - 128)),
        _ => "it left no message; its log may say why".to_owned(),
    }
}

/// The owner's name gives that of the Deployment or CronJob above it, so nothing more has to be read.
fn workload(pod: &ObjectMeta) -> String {
    let owners = pod.owner_references.iter().flatten();
    let Some(owner) = owners.filter(|owner| owner.kind != "Node").max_by_key(|owner| owner.controller) else {
        return format!("Pod/{}", pod.name.as_deref().unwrap_or_default());
    };
    let hash = pod.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
    let is_schedule = |end: &str| end.len() == DIGITS_OF_A_SCHEDULE && end.bytes().all(|byte| byte.is_ascii_digit());
    let workload = match (owner.kind.as_str(), owner.name.rsplit_once('-')) {
        ("ReplicaSet", Some((name, end))) if hash.is_some_and(|hash| hash == end) => format!("Deployment/{name}"),
        ("Job", Some((name, end))) if is_schedule(end) => format!("CronJob/{name}"),
        (kind, _) => format!("{kind}/{}", owner.name),
    };
    // The API server does not check what an owner is called, and the name becomes the label of a metric.
    workload.chars().filter(|&c| c.is_ascii_alphanumeric() || "/-._:".contains(c)).take(MAX_SUMMARY_BYTES).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn endings(metadata: Value, end: Value) -> Vec<Ending> {
        let status = json!({ "containerStatuses": [{ "name": "app", "lastState": { "terminated": end } }] });
        Ending::all_of(&serde_json::from_value(json!({ "metadata": metadata, "spec": {}, "status": status })).unwrap())
    }

    fn told(code: i32, message: &str) -> Option<(Outcome, String)> {
        let ending = endings(json!({}), json!({ "exitCode": code, "message": message })).pop()?;
        Some((ending.outcome, ending.cause))
    }

    #[test]
    fn a_cause_is_unwedges_if_it_left_one_and_else_the_programs_last_line() {
        let ours = "bye\nunwedge: stuck shutdown: java\n  cause: a waits for b\n  thread a";
        assert_eq!(told(122, ours), Some((Outcome::StuckShutdown, "a waits for b".into())));
        assert_eq!(told(0, ours), Some((Outcome::DiagnosedKill, "a waits for b".into())));
        assert_eq!(told(78, "unwedge: preflight\n  A: unset\n"), Some((Outcome::Rejected, "A: unset".into())));
        assert_eq!(told(122, "one\ntwo\n\n"), Some((Outcome::Failed, "two".into())));
        assert_eq!(told(137, ""), Some((Outcome::Failed, "it was ended by SIGKILL, and left no message".into())));
        assert_eq!(told(0, "all done"), None);
    }

    #[test]
    fn a_message_cannot_drive_a_terminal() {
        let (_, cause) = told(1, "\x1b]0;title\x07\rred").unwrap();
        assert!(!cause.contains(char::is_control) && cause.ends_with("red"), "{cause:?}");
    }

    #[test]
    fn a_workload_is_what_the_user_made() {
        let workload = |kind: &str, name: &str| {
            let owner = json!({ "apiVersion": "v1", "uid": "1", "kind": kind, "name": name, "controller": true });
            let metadata =
                json!({ "name": "p", "labels": { "pod-template-hash": "5d9c" }, "ownerReferences": [owner] });
            endings(metadata, json!({ "exitCode": 1 })).remove(0).workload
        };
        assert_eq!(workload("ReplicaSet", "my-web-5d9c"), "Deployment/my-web");
        assert_eq!(workload("ReplicaSet", "my-web"), "ReplicaSet/my-web");
        assert_eq!(workload("Job", "backup-29974560"), "CronJob/backup");
        assert_eq!(workload("Job", "migrate-2"), "Job/migrate-2");
        assert_eq!(workload("Node", "node"), "Pod/p");
        assert_eq!(workload("Odd", "a\"} 1\nb"), "Odd/a1b");
    }
}
