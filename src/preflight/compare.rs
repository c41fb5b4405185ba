//! Checks rules between two variables, such as that a lease lasts longer than its renewal takes.

use std::cmp::Ordering;

use super::Finding;
use super::variables::{effective, holds, is_public, present};
use crate::document::Environment;
use crate::policy::{Comparison, Policy, RuleId};
use crate::types::{self, Number};

/// Gives a finding for each of the two variables that is set, since either may be the one to change.
pub fn check(comparison: &Comparison, policy: &Policy, env: &Environment) -> Vec<Finding> {
    let Some(message) = violation(comparison, policy, env) else { return vec![] };
    let finding = |name: &String| {
        let location = present(name, policy, env)?.location.clone();
        Some(Finding::new(RuleId::EnvCompare, name, &message).at(location).or_advice(&comparison.cause, &None))
    };
    [&comparison.var, &comparison.above.0].into_iter().filter_map(finding).collect()
}

fn violation(comparison: &Comparison, policy: &Policy, env: &Environment) -> Option<String> {
    if comparison.when.as_ref().is_some_and(|when| !holds(when, policy, env)) {
        return None;
    }
    let side = |name: &str| -> Option<(Number, String)> {
        let rule = policy.env.get(name)?;
        let value = effective(name, policy, env)?;
        let number = types::check(rule, value).ok()??;
        let is_public = env.get(name).map_or(rule.public, |variable| is_public(rule, variable));
        Some((number, if is_public { format!("{name} ({value})") } else { name.to_owned() }))
    };
    let (left, left_name) = side(&comparison.var)?;
    let above = &comparison.above.0;
    let (right, right_name) = match types::bound(policy.env.get(&comparison.var)?, above) {
        Some(number) => (number, above.clone()),
        None => side(above)?,
    };
    let (right, times) =
        comparison.factor.map_or((right, String::new()), |by| (right.times(by), format!("{by} times ")));
    (left.compare(right)? != Ordering::Greater).then(|| format!("{left_name} must be greater than {times}{right_name}"))
}
