//! Policy and environment in, findings out.

mod compare;
mod environment;
mod finding;
pub mod host;
mod location;
mod near_miss;
pub mod suspicions;
pub mod types;
mod variables;

#[cfg(test)]
mod tests;

pub use environment::{Environment, Variable};
pub use finding::Finding;
pub use location::Location;

use crate::policy::{Policy, RuleId, Severity};
use crate::text;

/// Whether the policy asks for any check at all.
pub fn has_rules(policy: &Policy) -> bool {
    !policy.check.skip && (!policy.env.is_empty() || policy.startup.log_level.is_some())
}

/// Everything that is wrong with `env`, before `--allow` and `--strict`.
pub fn check_environment(policy: &Policy, env: &Environment) -> Vec<Finding> {
    let mut findings = variables::check(policy, env);
    findings.extend(policy.compare.iter().flat_map(|comparison| compare::check(comparison, policy, env)));
    findings.extend(hidden_markers(policy, env));
    findings
}

/// Applies `--no-check`, `--allow` and `--strict`.
pub fn settle(policy: &Policy, mut findings: Vec<Finding>) -> Vec<Finding> {
    let check = &policy.check;
    findings.retain(|found| !check.skip && !check.allow.iter().any(|allow| allow.covers(found.rule, &found.subject)));
    if check.strict {
        findings.iter_mut().for_each(|finding| finding.severity = Severity::Error);
    }
    findings
}

/// A start-up deadline would kill a healthy child that logs too little to meet it.
fn hidden_markers(policy: &Policy, env: &Environment) -> Option<Finding> {
    policy.limits().startup?;
    let level = policy.startup.log_level.as_ref()?;
    let variable = env.get(&level.var)?;
    let value = variable.value.as_deref()?;
    if level.shows.iter().any(|shows| shows.eq_ignore_ascii_case(value.trim())) {
        return None;
    }
    let finding = Finding::new(RuleId::MarkersHidden, &level.var, "this log level hides the ready and standby lines")
        .at(variable.location.clone())
        .fix(format!("set it to {}, or drop the start-up timeout", text::list(&level.shows, "or")));
    Some(if policy.startup.ready.is_empty() {
        finding.cause("the start-up timeout would kill a healthy program")
    } else {
        finding.cause("only the probe can meet the start-up timeout, in standby too").severity(Severity::Warning)
    })
}
