//! Checks an environment and documents against a policy, and returns findings.

mod arguments;
mod compare;
pub mod files;
mod finding;
mod flags;
pub mod host;
pub mod inputs;
mod manifests;
mod near_miss;
mod repair;
mod runtimes;
pub mod suspicions;
mod values;
mod variables;
mod wiring;

#[cfg(test)]
mod tests;

pub use finding::Finding;
pub use near_miss::is_link;
pub use repair::repairs;

use std::path::Path;

use indexmap::IndexMap;
use indexmap::map::Entry;

use self::values::Values;
use crate::document::{Environment, Location};
use crate::kube::Word;
use crate::policy::{Policy, RuleId, Severity};
use crate::text;

/// Whether the policy asks for any check at all.
pub fn has_rules(policy: &Policy) -> bool {
    !policy.check.skip && (!policy.env.is_empty() || !policy.flag.is_empty() || policy.startup.log_level.is_some())
}

/// Everything that is wrong with `env`, before `--allow` and `--strict`.
pub fn check_environment(policy: &Policy, env: &Environment) -> Vec<Finding> {
    let mut findings = variables::check(policy, env);
    findings.extend(compare::of_variables(&Values::new(policy, env)));
    findings.extend(hidden_markers(policy, env));
    findings
}

/// Everything that is wrong with the command line that we are to run.
pub fn check_command(policy: &Policy, env: &Environment, command: Vec<String>) -> Vec<Finding> {
    let mut values = Values::new(policy, env);
    let findings =
        flags::check(policy, &Vec::from_iter(command.into_iter().map(Word::from)), true, &mut values).findings;
    [findings, compare::of_others(&values)].concat()
}

/// What the policy asks of this machine: its host rules, and its files where they lie. Any path
/// may be on a mount that hangs, so `visiting` is told of each before it is touched.
/// The keys of the files may be compared with the flags of `command`.
pub fn check_machine(
    policy: &Policy,
    env: &Environment,
    command: Option<Vec<String>>,
    visiting: &dyn Fn(&Path),
) -> Vec<Finding> {
    if policy.check.skip {
        return Vec::new();
    }
    let mut values = Values::new(policy, env);
    if let Some(command) = command {
        flags::check(policy, &Vec::from_iter(command.into_iter().map(Word::from)), true, &mut values);
    }
    [host::check(&policy.host, env, visiting), files::check_declared(&mut values, visiting)].concat()
}

/// Applies `--no-check`, `--allow` and `--strict`, and removes duplicates. Two containers that share a
/// ConfigMap, or two rules that say the same, give only the more severe of their two findings.
pub fn settle(policy: &Policy, findings: Vec<Finding>) -> Vec<Finding> {
    let mut distinct = IndexMap::<_, Finding>::new();
    for finding in findings {
        let Location { file, line, column, .. } = finding.location.clone();
        match distinct.entry((finding.rule, finding.subject.clone(), finding.message.clone(), file, line, column)) {
            Entry::Occupied(mut first) if finding.is_error() && !first.get().is_error() => {
                first.insert(finding);
            }
            Entry::Occupied(_) => {}
            Entry::Vacant(place) => {
                place.insert(finding);
            }
        }
    }
    apply_settings(policy, distinct.into_values().map(reword).collect())
}

fn apply_settings(policy: &Policy, mut findings: Vec<Finding>) -> Vec<Finding> {
    let check = &policy.check;
    findings.retain(|found| !check.skip && !check.allow.iter().any(|allow| allow.covers(found.rule, &found.subject)));
    if check.strict {
        for finding in &mut findings {
            finding.severity = Severity::Error;
        }
    }
    findings
}

fn reword(mut finding: Finding) -> Finding {
    if let Some(first) = finding.earlier_line.take() {
        finding.message += &finding
            .location
            .line
            .filter(|again| *again > first)
            .map_or_else(String::new, |again| format!(", on lines {first} and {again}"));
    }
    if !finding.within.is_empty() {
        finding.message += &format!(" ({})", std::mem::take(&mut finding.within));
    }
    finding
}

/// Finds a log level that hides the ready line, since the start-up deadline would then kill a healthy
/// child.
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
