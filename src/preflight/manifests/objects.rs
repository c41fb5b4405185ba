//! Rules on one object: what the API server would refuse, and a policy's `[[object]]` rules.

use super::refusals;
use crate::document::edit::Edit;
use crate::document::{KeyPath, Place, Reach, Span, Value};
use crate::kube::{self, Object};
use crate::policy::{ObjectRule, Policy, RuleId};
use crate::preflight::Finding;
use crate::preflight::files::{Reading, expect};

pub const REFUSED: &str = "the API server refuses the object";

pub fn check(policy: &Policy, reading: &Reading, object: &Object) -> Vec<Finding> {
    let mut findings = Vec::new();
    refusals::check_metadata(reading, object, &mut findings);
    if object.is_built_in() {
        if let Some(pod) = kube::pod_spec(object) {
            check_pod(reading, &pod, &mut findings);
        }
        check_data(reading, object, &mut findings);
    }
    for rule in policy.object.iter().filter(|rule| is_for(rule, object)) {
        let root = [KeyPath::default()];
        for under in if rule.under.is_empty() { &root } else { &*rule.under } {
            for reach in under.follow(object.place.clone(), false) {
                match reach {
                    Reach::Whole(place) => findings.extend(check_rule(rule, reading, &place)),
                    Reach::Short { at, .. } => {
                        findings.extend(null(rule, reading, &at).filter(|_| !rule.no_null.is_empty()))
                    }
                }
            }
        }
    }
    let title = if findings.is_empty() { String::new() } else { object.title() };
    findings.into_iter().map(|finding| finding.within(&title)).collect()
}

pub fn is_for(rule: &ObjectRule, object: &Object) -> bool {
    let lists = |list: &[String], word: &str| list.is_empty() || list.iter().any(|listed| listed == word);
    lists(&rule.kinds, object.kind)
        && lists(&rule.groups, object.group)
        && rule.name.as_ref().is_none_or(|name| name.matches(object.name))
        && rule.label.as_ref().is_none_or(|label| object.has_label(label))
}

fn check_rule(rule: &ObjectRule, reading: &Reading, under: &Place) -> Vec<Finding> {
    let reached = rule.no_null.iter().flat_map(|path| path.follow(under.clone(), false));
    let nulls =
        reached.filter_map(|(Reach::Whole(place) | Reach::Short { at: place, .. })| null(rule, reading, &place));
    nulls.chain(expect::check(reading, &rule.expect, under, false)).collect()
}

fn null(rule: &ObjectRule, reading: &Reading, place: &Place) -> Option<Finding> {
    let finding = is_null(reading, place)?.severity(rule.severity).or_advice(&rule.cause, &None);
    Some(finding.fix("remove it; --fix does so").edit(Edit::RemoveNull(place.head())))
}

fn is_null(reading: &Reading, place: &Place) -> Option<Finding> {
    let location = || reading.locate(Span { end: place.node.span.end, ..place.head() }, None).public(true);
    place.node.is_null().then(|| Finding::new(RuleId::KeyNull, &place.path, "is null").at(location()))
}

fn items<'a>(place: &Place<'a>, key: &str) -> Vec<Place<'a>> {
    place.get(key).map(|list| list.children().collect()).unwrap_or_default()
}

fn check_pod(reading: &Reading, pod: &Place, findings: &mut Vec<Finding>) {
    let mut needed: Vec<Place> = pod.get("containers").into_iter().chain(items(pod, "volumes")).collect();
    for container in ["containers", "initContainers"].into_iter().flat_map(|key| items(pod, key)) {
        let variables = items(&container, "env");
        for value in
            variables.iter().filter_map(|variable| Some((variable.node.str_at(&["name"]), variable.get("value")?)))
        {
            findings.extend(not_string(reading, &value.1, value.0));
        }
        findings.extend(variables.iter().filter_map(|variable| refusals::check_variable(reading, variable)));
        let words = ["command", "args"].into_iter().flat_map(|key| items(&container, key));
        findings.extend(words.filter_map(|word| not_string(reading, &word, None)));
        needed.extend(variables.into_iter().chain(items(&container, "envFrom")).chain([container]));
    }
    let nulls = needed.iter().filter_map(|place| is_null(reading, place));
    findings.extend(nulls.map(|finding| finding.cause(REFUSED).fix("write what is missing here, or remove the line")));
}

pub fn not_string(reading: &Reading, place: &Place, name: Option<&str>) -> Option<Finding> {
    if matches!(place.node.value, Value::String(_) | Value::Null | Value::Unknown) {
        return None;
    }
    let what = if name.is_some() { "its value is" } else { "is" };
    let message = format!("{what} read as {}, and not as a string", place.node.kind());
    let finding = Finding::new(RuleId::ManifestType, name.unwrap_or(&place.path), message);
    Some(finding.at(reading.point_at(place)).cause(REFUSED).fix("put it in quotes; in a chart, use `| quote`"))
}

fn check_data(reading: &Reading, object: &Object, findings: &mut Vec<Finding>) {
    let (plain, encoded) = match object.kind {
        "ConfigMap" => ("data", "binaryData"),
        "Secret" => ("stringData", "data"),
        _ => return,
    };
    for (section, values) in [plain, encoded].into_iter().filter_map(|key| Some((key, object.place.get(key)?))) {
        for place in values.children() {
            findings.extend(not_string(reading, &place, None));
            // SOPS, envsubst and Vault plugins all replace their own placeholders before kubectl runs.
            let is_placeholder = |text: &str| text.starts_with("ENC[") || text.contains(['$', '<', '{', '%']);
            if section == encoded
                && place.node.as_str().is_some_and(|text| kube::decode_secret(text).is_none() && !is_placeholder(text))
            {
                let finding =
                    Finding::new(RuleId::ManifestType, &place.path, "is not base64").at(reading.point_at(&place));
                findings.push(finding.cause(REFUSED).fix(format!("encode it, or move it under {plain}")));
            }
        }
    }
}
