//! Settings of one container that defeat each other, or leave it no room to start.

use std::collections::HashMap;

use super::names::name_at;
use super::pod::Pod;
use crate::document::{Node, Value};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::{text, types};

/// No container runtime can start a process in less. The value decides, and not the unit, because the API
/// server itself writes 1.2Gi as 1288490188800m.
const MIN_MEMORY_BYTES: u64 = 64 << 10;

pub fn check(pod: &Pod) -> Vec<Finding> {
    let mut findings = Vec::from_iter(tiny_limit(pod, pod.spec));
    for container in pod.containers() {
        let found = repeated_variables(pod, container).into_iter();
        let found = found.chain(forbidden_root(pod, container)).chain(tiny_limit(pod, container));
        findings.extend(found.map(|finding| finding.within(&pod.title_of(container))));
    }
    findings
}

fn repeated_variables(pod: &Pod, container: &Node) -> Vec<Finding> {
    let setting = |entry: &Node| serde_json::to_string(&[entry.get("value"), entry.get("valueFrom")]).ok();
    let mut unread = HashMap::new();
    let mut findings = Vec::new();
    for entry in container.items_at(&["env"]) {
        // A value that a later one builds on, as in `$(OPTS) -v`, is not lost.
        for reference in entry.str_at(&["value"]).unwrap_or_default().split("$(").skip(1) {
            unread.remove(reference.split(')').next().unwrap_or_default());
        }
        let Some((name, _)) = name_at(entry, "name") else { continue };
        if let Some(earlier) = unread.insert(name, entry).filter(|earlier| setting(earlier) != setting(entry)) {
            let message = "is set twice, to different values".to_owned();
            let mut finding = pod.error(RuleId::EnvRepeated, name, message, entry, "name").suspicion();
            finding.earlier_line = pod.object.locate(earlier.span, None).line;
            findings.push(finding.cause("only the last counts, and a later apply may remove both").fix("keep one"));
        }
    }
    findings
}

fn forbidden_root(pod: &Pod, container: &Node) -> Option<Finding> {
    // Each field of the container's context overrides the same field of the pod's.
    let context_with = |key| {
        let contexts = [container, pod.spec].into_iter().filter_map(|holder| holder.get("securityContext"));
        contexts
            .filter_map(|context| Some((context, &context.get(key)?.value)))
            .find(|(_, value)| **value != Value::Null)
    };
    let (context, user) = context_with("runAsUser")?;
    let is_windows = pod.spec.str_at(&["os", "name"]) == Some("windows");
    if *user != Value::Int(0) || *context_with("runAsNonRoot")?.1 != Value::Bool(true) || is_windows {
        return None;
    }
    let message = "runAsUser is 0, but runAsNonRoot is true".to_owned();
    let name = name_at(container, "name").map_or("runAsUser", |(name, _)| name);
    let finding = pod.error(RuleId::RootForbidden, name, message, context, "runAsUser");
    let fix = "give it another user, or set runAsNonRoot: false in this container's securityContext";
    Some(pod.as_sure_as_it_is(finding).cause("the kubelet refuses to start the container").fix(fix))
}

/// `holder` is a container, or the pod's spec.
fn tiny_limit(pod: &Pod, holder: &Node) -> Option<Finding> {
    let limits = holder.at(&["resources", "limits"])?;
    let written = limits.get("memory")?.text()?;
    // A limit of zero is no limit.
    let is_zero = !written.contains(|c| matches!(c, '1'..='9'));
    types::bytes(&written).filter(|bytes| *bytes < MIN_MEMORY_BYTES && !is_zero)?;
    let written = text::clip(&written, 30);
    let number = written.trim_end_matches(char::is_alphabetic);
    let message = match &written[number.len()..] {
        "m" => format!("{written} is {number} millibytes, and not megabytes"),
        "" => format!("{written} has no unit, so it counts bytes"),
        _ => format!("{written} is too little for any process"),
    };
    let finding = pod.error(RuleId::MemoryLimit, "resources.limits.memory", message, limits, "memory");
    Some(pod.as_sure_as_it_is(finding).cause("the container cannot be created").fix(format!("write {number}Mi")))
}
