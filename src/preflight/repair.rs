//! `--repair`: the values that can stand in for ones that would be refused.

use super::{Finding, check_environment, settle, variables};
use crate::document::Environment;
use crate::policy::{Policy, RuleId};
use crate::{text, types};

pub struct Repair {
    pub name: String,
    pub value: String,
    /// A description of the change. It shows the values only if they are public.
    pub account: String,
}

pub fn repairs(policy: &Policy, env: &Environment) -> Vec<Repair> {
    let repair = |finding: Finding| {
        let rule = policy.env.get(&finding.subject)?;
        let variable = env.get(&finding.subject)?;
        // A value that is not UTF-8 is left alone, since rewriting it would lose bytes.
        let old = variable.value.as_deref().filter(|old| !old.contains(char::REPLACEMENT_CHARACTER))?;
        let (value, how) = types::repair(rule, old)?;
        let account = match variables::is_public(rule, variable) {
            true => format!("{} is now {}", text::quote(old), text::quote(&value)),
            false => how.to_owned(),
        };
        Some(Repair { name: finding.subject, value, account })
    };
    let refused = settle(policy, check_environment(policy, env)).into_iter().filter(Finding::is_error);
    refused.filter(|finding| finding.rule == RuleId::EnvType).filter_map(repair).collect()
}
