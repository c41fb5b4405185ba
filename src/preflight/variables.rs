//! Checks each variable against its rule.

use super::{Finding, near_miss, suspicions};
use crate::document::{Environment, Lookup, Variable};
use crate::policy::{Condition, Empty, Policy, Rule, RuleId, Severity, Type};
use crate::{text, types};

pub fn check(policy: &Policy, env: &Environment) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, rule) in &policy.env {
        match present(name, policy, env) {
            None if env.lookup(name) == Lookup::Unknown => {}
            None => findings.extend(absence(name, rule, policy, env)),
            Some(variable) => {
                let found =
                    [mismatch(name, rule, policy, env), conflict(name, rule, policy, env), deprecation(name, rule)];
                let place = || variable.location.clone().public(is_public(rule, variable));
                findings.extend(found.into_iter().flatten().map(|finding| finding.at(place())));
            }
        }
    }
    findings
}

pub fn is_public(rule: &Rule, variable: &Variable) -> bool {
    rule.public && !variable.is_secret
}

/// The variable, unless it is unset, or empty under a rule for which that means unset.
pub fn present<'a>(name: &str, policy: &Policy, env: &'a Environment) -> Option<&'a Variable> {
    let empty_is_unset = policy.env.get(name).is_some_and(|rule| rule.empty == Empty::Unset);
    env.get(name).filter(|variable| !(empty_is_unset && variable.value.as_deref() == Some("")))
}

/// The value that the program will use, if it can be known.
pub fn effective<'a>(name: &str, policy: &'a Policy, env: &'a Environment) -> Option<&'a str> {
    match present(name, policy, env) {
        Some(variable) => variable.value.as_deref(),
        None if env.lookup(name) == Lookup::Unknown => None,
        None => Some(&policy.env.get(name)?.default.as_ref()?.0),
    }
}

pub fn holds(condition: &Condition, policy: &Policy, env: &Environment) -> bool {
    let Some(actual) = effective(&condition.var, policy, env) else { return false };
    match (&condition.value, policy.env.get(&condition.var)) {
        (None, _) => !actual.is_empty(),
        (Some(wanted), Some(rule)) if rule.kind == Type::Bool => {
            types::truth(actual, rule.dialect).is_some_and(|truth| Some(truth) == types::truth(wanted, None))
        }
        (Some(wanted), _) => wanted.eq_ignore_ascii_case(actual),
    }
}

fn absence(name: &str, rule: &Rule, policy: &Policy, env: &Environment) -> Option<Finding> {
    let state = if env.get(name).is_some() { "is empty" } else { "is not set" };
    let near = near_miss::find(name, policy, env);
    let rename = |wrong: &str| format!("rename {wrong} to {name}");
    let message = match &rule.required_if {
        _ if rule.required => format!("is required, and {state}"),
        Some(condition) if holds(condition, policy, env) => format!("is required when {condition}, and {state}"),
        _ => {
            let (wrong, variable) = near.filter(|_| rule.deprecated.is_none())?;
            let finding =
                Finding::new(RuleId::EnvNearMiss, wrong, format!("looks like a misspelling of {name}, which {state}"));
            return Some(finding.suspicion().at(variable.location.clone()).fix(rename(wrong)));
        }
    };
    let finding = Finding::new(RuleId::EnvRequired, name, message).severity(rule.severity);
    Some(match near {
        Some((wrong, variable)) => finding
            .at(variable.location.clone())
            .cause(format!("{wrong} is set, which is nearly that name"))
            .fix(rename(wrong)),
        None => finding.or_advice(&rule.cause, &rule.fix),
    })
}

fn mismatch(name: &str, rule: &Rule, policy: &Policy, env: &Environment) -> Option<Finding> {
    let variable = env.get(name)?;
    let value = variable.value.as_deref()?;
    let mismatch = types::check(rule, value).err()?;
    let is_public = is_public(rule, variable);
    let mut finding = Finding::new(RuleId::EnvType, name, mismatch.describe(is_public)).severity(rule.severity);
    let right = types::correction(rule, value);
    if is_public && let Some(right) = &right {
        finding = finding.fix(format!("{name}={}", text::quote(right)));
        finding.cause = value.ends_with('\n').then(|| "the value has a trailing newline".to_owned());
    }
    // Quotes or an exponent are given as the cause only if the value would pass without them.
    let is_the_reason =
        |damage: &Finding| right.is_some() || !matches!(damage.rule, RuleId::ValueQuoted | RuleId::ValueExponent);
    if let Some(damage) = suspicions::explain(name, policy, env).filter(is_the_reason) {
        finding.fix = finding.fix.filter(|_| damage.rule == RuleId::ValueQuoted).or(damage.fix);
        finding.cause = Some(damage.message);
    }
    Some(finding.or_advice(&rule.cause, &rule.fix).or_advice(&None, &mismatch.hint(is_public)))
}

fn conflict(name: &str, rule: &Rule, policy: &Policy, env: &Environment) -> Option<Finding> {
    // Helm charts render an unused setting as an empty variable, so that conflicts with nothing.
    let is_in_use = |name: &str| env.value(name).is_some_and(|value| !value.is_empty());
    // If two rules name each other, only the first reports the conflict.
    let has_spoken = |other: &str| {
        policy.env.get_index_of(other) < policy.env.get_index_of(name)
            && policy.env.get(other).is_some_and(|theirs| theirs.conflicts_with.iter().any(|named| named == name))
    };
    let others = rule.conflicts_with.iter().filter(|other| *other != name && is_in_use(other) && !has_spoken(other));
    let others = text::list(others, "and");
    (is_in_use(name) && !others.is_empty()).then(|| {
        let finding = Finding::new(RuleId::EnvConflict, name, format!("cannot be set together with {others}"));
        finding.severity(rule.severity).fix("set only one of them")
    })
}

fn deprecation(name: &str, rule: &Rule) -> Option<Finding> {
    let message = rule.deprecation()?;
    Some(Finding::new(RuleId::EnvDeprecated, name, message).severity(Severity::Warning).or_advice(&None, &rule.fix))
}
