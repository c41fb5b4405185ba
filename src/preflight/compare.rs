//! Checks rules between two settings, such as that a lease lasts longer than its renewal takes.

use std::cmp::Ordering;

use super::Finding;
use super::files::Compared;
use super::values::Values;
use super::variables::is_public;
use crate::policy::{Comparison, RuleId};
use crate::types::{self, Number};

/// Checks the comparisons that need nothing but the environment.
pub fn of_variables(values: &Values) -> Vec<Finding> {
    let all = values.policy.compare.iter().filter(|comparison| is_of_variables(comparison, values));
    all.flat_map(|comparison| check(comparison, values)).collect()
}

/// Checks the comparisons that name a flag or a file's key.
pub fn of_others(values: &Values) -> Vec<Finding> {
    let all = values.policy.compare.iter().filter(|comparison| !is_of_variables(comparison, values));
    all.flat_map(|comparison| check(comparison, values)).collect()
}

/// Adds the keys of a document that has just been read, and checks the comparisons that name one of them.
pub fn with_keys(values: &mut Values, keys: &[Compared]) -> Vec<Finding> {
    for (name, variable) in keys {
        values.set(name, variable.clone());
    }
    let has_key = |comparison: &&Comparison| comparison.names().any(|name| keys.iter().any(|(key, _)| key == name));
    values.policy.compare.iter().filter(has_key).flat_map(|comparison| check(comparison, values)).collect()
}

fn is_of_variables(comparison: &Comparison, values: &Values) -> bool {
    comparison.names().all(|name| values.policy.is_variable(name))
}

/// Gives a finding for each of the two settings that is given, since either may be the one to change.
fn check(comparison: &Comparison, values: &Values) -> Vec<Finding> {
    let Some(message) = violation(comparison, values) else { return vec![] };
    let finding = |name: &String| {
        let rule = match name {
            _ if values.policy.is_variable(name) => RuleId::EnvCompare,
            _ if values.policy.flag.contains_key(name) => RuleId::FlagCompare,
            _ => RuleId::KeyCompare,
        };
        let location = values.given(name)?.location.clone();
        Some(Finding::new(rule, name, &message).at(location).or_advice(&comparison.cause, &None))
    };
    [&comparison.var, &comparison.above.0].into_iter().filter_map(finding).collect()
}

fn violation(comparison: &Comparison, values: &Values) -> Option<String> {
    if comparison.when.as_ref().is_some_and(|when| !values.holds(when)) {
        return None;
    }
    let side = |name: &str| -> Option<(Number, String)> {
        let rule = values.policy.rule_for(name)?;
        let value = values.effective(name)?;
        let number = types::check(rule, value).ok().flatten().or_else(|| values.policy.key_number(name, value))?;
        let is_public = values.given(name).map_or(rule.public, |variable| is_public(rule, variable));
        Some((number, if is_public { format!("{name} ({value})") } else { name.to_owned() }))
    };
    let (left, left_name) = side(&comparison.var)?;
    let above = &comparison.above.0;
    let (right, right_name) = match types::bound(values.policy.rule_for(&comparison.var)?, above) {
        Some(number) => (number, above.clone()),
        None => side(above)?,
    };
    let (right, times) =
        comparison.factor.map_or((right, String::new()), |by| (right.times(by), format!("{by} times ")));
    (left.compare(right)? != Ordering::Greater).then(|| format!("{left_name} must be greater than {times}{right_name}"))
}
