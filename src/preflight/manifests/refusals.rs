//! Values of the wrong type in an object's metadata, selectors and variables, for which the API server refuses it.

use super::objects::{REFUSED, not_string};
use crate::document::{Node, Place, Value};
use crate::kube::{self, Object};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::preflight::files::Reading;

/// Finds labels, annotations and names that are not strings.
pub fn check_metadata(reading: &Reading, object: &Object, findings: &mut Vec<Finding>) {
    // Kustomize and the cluster's own programs have config files in the shape of an object.
    if object.group.ends_with("config.k8s.io") {
        return;
    }
    let mut holders: Vec<&[&str]> = vec![&[]];
    let mut maps: Vec<Vec<&str>> = Vec::new();
    if object.is_built_in() {
        holders.extend([
            &["spec", "template"][..],
            &["spec", "jobTemplate"],
            &["spec", "jobTemplate", "spec", "template"],
        ]);
        let is_flat = matches!(object.kind, "Service" | "ReplicationController");
        maps.push(if is_flat { vec!["spec", "selector"] } else { vec!["spec", "selector", "matchLabels"] });
        if let Some(pod) = kube::pod_spec(object) {
            check_map(reading, &pod, &["nodeSelector"], findings);
        }
    }
    for holder in holders {
        maps.extend(["labels", "annotations"].map(|map| [holder, &["metadata", map]].concat()));
    }
    for path in maps {
        check_map(reading, &object.place, &path, findings);
    }
    for key in ["name", "namespace"] {
        if object.place.node.at(&["metadata", key]).is_some_and(is_other_scalar) {
            let place = object.place.get("metadata").and_then(|metadata| metadata.get(key));
            findings.extend(place.and_then(|place| not_string(reading, &place, None)));
        }
    }
}

/// A template such as `{{ x }}` is read as a map, so only numbers and booleans count.
fn is_other_scalar(node: &Node) -> bool {
    matches!(node.value, Value::Bool(_) | Value::Int(_) | Value::Float(_))
}

fn check_map(reading: &Reading, from: &Place, path: &[&str], findings: &mut Vec<Finding>) {
    // Places cost an allocation each, so they are made only for a map that has a fault.
    if !from.node.at(path).is_some_and(|map| map.entries().any(|(_, entry)| is_other_scalar(&entry.node))) {
        return;
    }
    let Some(map) = path.iter().try_fold(from.clone(), |place, key| place.get(key)) else { return };
    let wrong = map.children().filter(|place| is_other_scalar(place.node));
    findings.extend(wrong.filter_map(|place| not_string(reading, &place, None)));
}

/// Checks one entry of a container's `env`.
pub fn check_variable(reading: &Reading, variable: &Place) -> Option<Finding> {
    if variable.node.get("name").is_some_and(is_other_scalar) {
        return not_string(reading, &variable.get("name")?, None);
    }
    // An empty value may stand beside a source.
    variable.node.get("valueFrom")?.as_map()?;
    let value = variable.get("value").filter(|value| value.node.text().is_some_and(|text| !text.is_empty()))?;
    let name = variable.node.str_at(&["name"]).unwrap_or(&variable.path);
    let finding = Finding::new(RuleId::EnvTwoSources, name, "has both value and valueFrom");
    Some(finding.at(reading.point_at(&value)).cause(REFUSED).fix("remove one of them"))
}
