//! The objects and permissions that a policy needs the input to have.

use super::objects::is_for;
use crate::document::{Location, Node};
use crate::kube::Object;
use crate::policy::{Grants, ObjectRule, Policy, RuleId};
use crate::preflight::Finding;
use crate::text;

const RBAC: &str = "rbac.authorization.k8s.io";

pub struct Required<'a> {
    /// What no object has provided so far.
    lacking: Vec<Need<'a>>,
    /// The first file that has an object. With none, the input is not a set of manifests.
    file: Option<Location>,
}

struct Need<'a> {
    rule: &'a ObjectRule,
    /// An API group, a resource in it, and the verbs that are still to be granted on that.
    access: Option<(&'a str, &'a str, Vec<&'a str>)>,
}

impl<'a> Required<'a> {
    pub fn of(policy: &'a Policy) -> Self {
        let mut lacking = Vec::new();
        for rule in &policy.object {
            match &rule.grants {
                Some(Grants { group, resources, verbs }) => lacking.extend(resources.iter().map(|resource| Need {
                    rule,
                    access: Some((group, resource, verbs.iter().map(String::as_str).collect())),
                })),
                None if rule.required => lacking.push(Need { rule, access: None }),
                None => {}
            }
        }
        Self { lacking, file: None }
    }

    pub fn add(&mut self, object: &Object) {
        self.file.get_or_insert_with(|| Location::of_file(&object.source.name));
        self.lacking.retain_mut(|need| match &mut need.access {
            _ if !is_for(need.rule, object) => true,
            None => false,
            Some((group, resource, verbs)) => {
                let rules = if object.group == RBAC { object.place.node.items_at(&["rules"]) } else { &[] };
                verbs.retain(|verb| !rules.iter().any(|rule| grants(rule, group, resource, verb)));
                !verbs.is_empty()
            }
        });
    }

    pub fn finish(&self) -> Vec<Finding> {
        let Some(file) = &self.file else { return Vec::new() };
        let finding = |Need { rule, access }: &Need| {
            let finding = match access {
                Some((group, resource, verbs)) => {
                    let subject = if group.is_empty() { (*resource).to_owned() } else { format!("{resource}.{group}") };
                    let message =
                        format!("no {} in the input grants {} on it", describe(rule, "role"), text::list(verbs, "or"));
                    Finding::new(RuleId::ObjectRequired, &subject, message)
                }
                None => {
                    let kind = describe(rule, "object");
                    let subject = rule.name.as_ref().map_or(kind.as_str(), |name| name.as_str());
                    Finding::new(RuleId::ObjectRequired, subject, format!("is required, and the input has no {kind}"))
                }
            };
            finding.at(file.clone()).severity(rule.severity).or_advice(&rule.cause, &None)
        };
        self.lacking.iter().map(finding).collect()
    }
}

fn describe(rule: &ObjectRule, any: &str) -> String {
    let kind = if rule.kinds.is_empty() { any.to_owned() } else { text::list(rule.kinds.iter(), "or") };
    let name = rule.name.as_ref().map(|name| format!(" called {}", name.as_str()));
    let label = rule.label.as_ref().map(|label| match &label.value {
        Some(value) => format!(" with the label {}={value}", label.key),
        None => format!(" with the label {}", label.key),
    });
    [Some(kind), name, label].into_iter().flatten().collect()
}

/// Whether one rule of a role grants a verb. Its `resourceNames` are taken to be the right ones.
fn grants(rule: &Node, group: &str, resource: &str, verb: &str) -> bool {
    let lists = |key, wanted: &str| {
        rule.items_at(&[key])
            .iter()
            .any(|item| matches!(item.as_str().unwrap_or_default(), own if own == wanted || own == "*"))
    };
    let of_any_resource = resource.split_once('/').is_some_and(|(_, part)| lists("resources", &format!("*/{part}")));
    lists("apiGroups", group) && (lists("resources", resource) || of_any_resource) && lists("verbs", verb)
}
