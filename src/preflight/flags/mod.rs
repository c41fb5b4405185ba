//! Checks a command line against the `[flag]` rules.

mod names;
mod program;
mod scan;
mod unknown;

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use self::names::Names;
use self::scan::{Given, Line, Use};
use super::values::Values;
use super::{Finding, suspicions};
use crate::document::Variable;
use crate::kube::Word;
use crate::policy::{Empty, Parser, Policy, Rule, RuleId, Severity, Takes};
use crate::{text, types};

/// How sure it is that a command line is that of the policy's program.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    #[default]
    None,
    SomeFlags,
    MostFlags,
    Named,
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    pub likeness: Likeness,
    /// The file name of what the command line runs, if it tells.
    pub program: Option<String>,
}

/// Also records each flag's value in `values`, for the comparisons. `words` lack the program if they are the
/// `args` of a container with no `command`.
pub fn check(policy: &Policy, words: &[Word], has_program: bool, values: &mut Values) -> Checked {
    if policy.flag.is_empty() {
        return Checked::default();
    }
    let arguments = program::arguments(policy, words, has_program);
    let names = Names::of(policy);
    let line = scan::scan(&policy.command, &names, &arguments.words);
    if line.is_for_another {
        return Checked::default();
    }
    let asks_for_help = line.uses.iter().map(|one| one.flag.name).chain(line.strays.iter().map(|one| &*one.written));
    let asks_for_help = { asks_for_help }.any(|name| matches!(names::bare(name), "help" | "version"));
    let may_be_hidden = |name: &str| {
        let may_add = |script: &String| script.contains(names::bare(name)) || script.replace("$@", "").contains('$');
        line.is_partial || asks_for_help || arguments.script.as_ref().is_some_and(may_add)
    };
    for name in policy.flag.keys().filter(|name| !may_be_hidden(name)) {
        values.set(name, None);
    }
    let mut findings = Vec::new();
    let mut seen = HashSet::new();
    for one in &line.uses {
        let is_repeated = !seen.insert(one.flag.name);
        let found = [value(policy, one), repetition(one).filter(|_| is_repeated), deprecation(one)];
        // Only cobra and kingpin hand a command's flags on to its subcommands.
        let is_inherited =
            line.has_subcommand && matches!(policy.command.parser, Some(Parser::Pflag | Parser::Kingpin));
        for finding in found.into_iter().flatten() {
            let is_sure = !one.is_beyond || is_inherited && finding.rule == RuleId::FlagType;
            findings.push(if is_sure { finding } else { finding.suspicion() });
        }
        values.set(one.flag.name, variable(one));
    }
    findings.extend(line.strays.iter().filter_map(|stray| unknown::check(policy, &names, &line, stray)));
    for (name, rule) in &policy.flag {
        findings.extend(conflict(name, rule, values));
        let absent = absence(name, rule, values);
        findings.extend(absent.map(|finding| match has_program || !words.is_empty() {
            true => finding,
            false => {
                finding.severity(Severity::Warning).cause("the container has no args, so only its image can give it")
            }
        }));
    }
    let is_named = arguments.program.is_some() && arguments.program.as_deref() == policy.command.name();
    Checked {
        findings,
        likeness: if is_named { Likeness::Named } else { likeness(&names, &line) },
        program: arguments.program,
    }
}

fn likeness(names: &Names, line: &Line) -> Likeness {
    let misspelt = line.strays.iter().filter(|stray| names.misspelt(&stray.written).is_some()).count();
    match line.uses.len() + misspelt {
        0 => Likeness::None,
        known if known >= line.strays.len() - misspelt => Likeness::MostFlags,
        _ => Likeness::SomeFlags,
    }
}

/// What the flag is set to, or None if that means that it is not set.
fn variable(one: &Use) -> Option<Variable> {
    let (text, word) = match one.value {
        Given::Value("", _) if one.flag.rule.empty == Empty::Unset => return None,
        Given::Value(text, word) => (Some(text).filter(|_| word.is_known), word),
        Given::Nothing => (Some(if one.flag.is_negated { "false" } else { "true" }), one.word),
        Given::Missing | Given::Doubtful => (None, one.word),
    };
    Some(Variable { is_secret: word.is_secret, ..Variable::new(text.map(str::to_owned), word.location.clone()) })
}

fn value(policy: &Policy, one: &Use) -> Option<Finding> {
    let (name, rule) = (one.flag.name, one.flag.rule);
    let new = |message: &str| {
        Finding::new(RuleId::FlagValue, name, message).at(one.word.location.clone()).severity(rule.severity)
    };
    let give_it = format!("write {name}=VALUE");
    match one.value {
        Given::Missing if one.next.is_some() => {
            Some(new("needs a value, and is followed by another flag").fix(give_it))
        }
        Given::Missing => Some(new("needs a value, and is the last argument").fix(give_it)),
        Given::Doubtful => {
            Some(new("takes the next argument as its value, but that looks like a flag").fix(give_it).suspicion())
        }
        Given::Value(..) if rule.takes() == Takes::Nothing => {
            let off = format!(", or --no-{} to turn it off", names::bare(name));
            let off = if policy.command.parser == Some(Parser::Kingpin) { &off } else { "" };
            Some(new("takes no value").fix(format!("write {name} alone{off}")))
        }
        Given::Value(text, word) => mismatch(one, text, word),
        Given::Nothing => {
            let next =
                one.next.filter(|_| rule.takes() == Takes::Attached && rule.kind == crate::policy::Type::Bool)?;
            let cause = match (next.text.as_str(), policy.command.parser) {
                ("true" | "false", Some(Parser::Go)) => "the switch is turned on, and no later flag is read",
                ("false", Some(Parser::Pflag)) => "the switch is turned on",
                _ => return None,
            };
            Some(new("does not take the next argument as its value").cause(cause).fix(give_it).suspicion())
        }
    }
}

fn mismatch(one: &Use, text: &str, word: &Word) -> Option<Finding> {
    let (name, rule) = (one.flag.name, one.flag.rule);
    let mismatch = types::check(rule, text).err().filter(|_| word.is_known)?;
    let is_public = rule.public && !word.is_secret;
    let mut finding = Finding::new(RuleId::FlagType, name, mismatch.describe(is_public)).at(word.location.clone());
    let right = types::correction(rule, text);
    finding.fix = right
        .as_ref()
        .filter(|_| is_public)
        .map(|right| format!("{name}={}", shlex::try_quote(right).unwrap_or_default()));
    // Quotes or an exponent are given as the cause only if the value would pass without them.
    let is_the_reason =
        |damage: &Finding| right.is_some() || !matches!(damage.rule, RuleId::ValueQuoted | RuleId::ValueExponent);
    if let Some(damage) = suspicions::explain_argument(name, text, word).filter(is_the_reason) {
        finding = finding.cause(damage.message).or_advice(&None, &damage.fix);
    }
    Some(finding.severity(rule.severity).or_advice(&rule.cause, &rule.fix).or_advice(&None, &mismatch.hint(is_public)))
}

fn repetition(one: &Use) -> Option<Finding> {
    let finding = Finding::new(RuleId::FlagRepeated, one.flag.name, "is given more than once");
    let finding = finding.at(one.word.location.clone()).severity(one.flag.rule.severity).fix("keep only one");
    (one.flag.rule.repeats == Some(false)).then_some(finding)
}

fn deprecation(one: &Use) -> Option<Finding> {
    let finding = Finding::new(RuleId::FlagDeprecated, one.flag.name, one.flag.rule.deprecation()?);
    Some(finding.at(one.word.location.clone()).severity(Severity::Warning).or_advice(&None, &one.flag.rule.fix))
}

fn absence(name: &str, rule: &Rule, values: &Values) -> Option<Finding> {
    let message = match &rule.required_if {
        _ if !values.is_absent(name) => return None,
        _ if rule.required => "is required, and is not given".to_owned(),
        Some(condition) if values.holds(condition) => format!("is required when {condition}, and is not given"),
        _ => return None,
    };
    Some(Finding::new(RuleId::FlagRequired, name, message).severity(rule.severity).or_advice(&rule.cause, &rule.fix))
}

fn conflict(name: &str, rule: &Rule, values: &Values) -> Option<Finding> {
    let location = values.given(name).filter(|_| values.is_in_use(name))?.location.clone();
    // If two rules name each other, only the first reports the conflict.
    let flags = &values.policy.flag;
    let has_spoken = |other: &str| {
        flags.get_index_of(other) < flags.get_index_of(name)
            && flags.get(other).is_some_and(|theirs| theirs.conflicts_with.iter().any(|named| named == name))
    };
    let others =
        rule.conflicts_with.iter().filter(|other| *other != name && values.is_in_use(other) && !has_spoken(other));
    let others = Some(text::list(others, "and")).filter(|others| !others.is_empty())?;
    let finding = Finding::new(RuleId::FlagConflict, name, format!("cannot be given together with {others}"));
    Some(finding.at(location).severity(rule.severity).fix("give only one of them"))
}
