//! A workload whose selector does not select its own pods.

use super::names::{MAX_NAME_BYTES, is_placeholder};
use super::pod::{Pod, is_true};
use crate::document::Node;
use crate::policy::RuleId;
use crate::preflight::Finding;

pub fn check(pod: &Pod) -> Option<Finding> {
    let spec = pod.object.place.node.get("spec")?;
    let selector = spec.get("selector")?;
    let labels = match pod.object.kind {
        "ReplicationController" => Some(selector),
        // The API server adds labels of its own to any other Job's pods.
        "Job" if !is_true(spec, "manualSelector") => return None,
        _ => selector.get("matchLabels"),
    };
    if pod.labels.into_iter().flat_map(Node::entries).any(|(key, _)| is_placeholder(key)) {
        return None;
    }
    let expressions = selector.items_at(&["matchExpressions"]);
    let finding = labels
        .and_then(|labels| labels.entries().find_map(|(key, _)| unmet_label(pod, labels, key)))
        .or_else(|| expressions.iter().find_map(|expression| unmet_expression(pod, expression)))?;
    Some(
        finding
            .cause("the API server refuses the object")
            .fix("give the template the labels that the selector asks for"),
    )
}

fn final_text(node: &Node) -> Option<&str> {
    node.as_str().filter(|text| text.len() <= MAX_NAME_BYTES && !is_placeholder(text))
}

/// The value that the template gives a label, or no value. The outer option is empty if that is not known.
fn own_label<'a>(pod: &Pod<'a>, key: &str) -> Option<Option<&'a str>> {
    match pod.labels.and_then(|labels| labels.get(key)) {
        _ if key.len() > MAX_NAME_BYTES || is_placeholder(key) => None,
        Some(value) => final_text(value).map(Some),
        None => Some(None),
    }
}

fn what_it_has(key: &str, own: Option<&str>) -> String {
    own.map_or_else(
        || "its pod template has no such label".to_owned(),
        |own| format!("its pod template has {key}={own}"),
    )
}

fn unmet_label(pod: &Pod, labels: &Node, key: &str) -> Option<Finding> {
    let wanted = final_text(labels.get(key)?)?;
    let own = own_label(pod, key).filter(|own| *own != Some(wanted))?;
    let message = format!("the selector asks for {key}={wanted}, but {}", what_it_has(key, own));
    Some(pod.error(RuleId::SelectorMismatch, key, message, labels, key))
}

fn unmet_expression(pod: &Pod, expression: &Node) -> Option<Finding> {
    let key = expression.str_at(&["key"])?;
    let own = own_label(pod, key)?;
    let values: Vec<&str> = expression.items_at(&["values"]).iter().map(final_text).collect::<Option<_>>()?;
    let is_listed = own.is_some_and(|own| values.contains(&own));
    let operator = expression.str_at(&["operator"])?;
    let is_met = match operator {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => own.is_some(),
        "DoesNotExist" => own.is_none(),
        _ => true,
    };
    let message = || format!("the selector's test `{key} {operator}` fails, since {}", what_it_has(key, own));
    (!is_met).then(|| pod.error(RuleId::SelectorMismatch, key, message(), expression, "key"))
}
