//! A `$(NAME)` that the kubelet did not expand.

use super::Suspect;
use crate::document::{Environment, Lookup};
use crate::kube;
use crate::policy::RuleId;
use crate::preflight::Finding;

/// Shorter names are ignored, since most are make's variables, such as `$(CC)` and `$(PWD)`.
const SHORTEST: usize = 4;

pub fn check(suspect: &Suspect, env: &Environment, is_manifest: bool) -> Option<Finding> {
    if !suspect.value.contains('$')
        || suspect.is_escaped
        || suspect.value.trim().contains('\n')
        || suspect.is_named(&["FLAGS"])
    {
        return None;
    }
    let is_one_word = !suspect.value.trim().contains(char::is_whitespace);
    let name = references(suspect.value).find(|name| match env.get(name) {
        _ if is_manifest && kube::may_be_link(name) && env.get(name).is_none() => false,
        Some(_) => true,
        // In a password such text may be there by chance, and quoting it would give part of the password
        // away.
        None => env.lookup(name) == Lookup::Unset && is_one_word && !suspect.seems_secret(),
    })?;
    let fix = match env.get(name) {
        _ if name == suspect.name => "write the whole value; the kubelet cannot see what the image sets".to_owned(),
        Some(_) => format!("{name} is set, but must come earlier in the env list than {}", suspect.name),
        None => format!("{name} is not set; define it earlier in the env list"),
    };
    let message = format!("the value holds $({name}), which was not expanded");
    Some(Finding::new(RuleId::ValueUnexpanded, suspect.name, message).fix(fix))
}

/// A shell's `$(command)` is in lower case, or has arguments. `$$(NAME)` is escaped on purpose.
pub fn references(value: &str) -> impl Iterator<Item = &str> {
    value.match_indices("$(").filter(|(at, _)| !value[..*at].ends_with(['$', '\\'])).filter_map(|(at, _)| {
        let rest = &value[at + 2..];
        let (name, after) = rest.split_at(rest.find(|c| !matches!(c, 'A'..='Z' | '0'..='9' | '_'))?);
        (after.starts_with(')') && name.len() >= SHORTEST && name.starts_with(char::is_alphabetic)).then_some(name)
    })
}
