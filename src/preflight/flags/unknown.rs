//! Flags that the policy has no rule for.

use super::names::{Names, bare};
use super::scan::{Line, Stray};
use crate::policy::{Parser, Policy, RuleId, UnknownFlags};
use crate::preflight::Finding;
use crate::preflight::suspicions::is_secret_name;
use crate::text;

/// Parsers answer to these without always listing them.
const BUILT_IN: [&str; 6] = ["h", "help", "help-long", "help-man", "version", "completion-bash"];
/// Go programs get these flags from klog, and often hide them from their help.
const LOGGING: &str = "v vmodule logtostderr alsologtostderr stderrthreshold log-dir log-file log-file-max-size \
    log-backtrace-at log-flush-frequency add-dir-header skip-headers skip-log-headers one-output";

pub fn check(policy: &Policy, names: &Names, line: &Line, stray: &Stray) -> Option<Finding> {
    let command = &policy.command;
    let written = stray.written.as_str();
    if BUILT_IN.contains(&bare(written)) {
        return None;
    }
    let dashed = written.replace('_', "-");
    let is_pflag = command.parser == Some(Parser::Pflag);
    let first_word = written.split_whitespace().next().filter(|first| *first != written);
    let crowded = first_word.and_then(|first| names.find(first));
    let is_near = names.misspelt(written).is_some() || crowded.is_some();
    let is_refused = match command.unknown_flags {
        _ if stray.is_beyond => false,
        UnknownFlags::Allow => false,
        // cobra lets the flags of a subcommand come before its name.
        UnknownFlags::Refuse if !(is_pflag && line.has_subcommand) => true,
        UnknownFlags::Refuse | UnknownFlags::RefuseMisspelt => is_near,
    };
    if !is_refused && !is_near {
        return None;
    }
    let subject = if stray.word.is_secret { "a flag from a Secret".to_owned() } else { printable(policy, written) };
    let new = |message: &str| Finding::new(RuleId::FlagUnknown, &subject, message).at(stray.word.location.clone());
    let finding = match (crowded, names.nearest(written)) {
        (Some(flag), _) => new("has its value in the same argument, after a space")
            .fix(format!("write {}=VALUE, or give the value as the next argument", flag.name)),
        (None, Some(near)) if !is_refused => new(&format!("looks like a misspelling of {near}")),
        (None, Some(near)) => new(&format!("is not a known flag; did you mean `{near}`?")),
        (None, None) => new("is not a known flag"),
    };
    // Kubernetes' own programs read an underscore as a dash.
    let may_be_hidden =
        is_pflag && (names.exact(&dashed).is_some() || LOGGING.split_whitespace().any(|name| name == bare(&dashed)));
    let advice = Some(format!("if the program does take it, add [flag.{}] to the policy", text::quote(&subject)));
    let finding = finding.or_advice(&None, &advice);
    Some(if is_refused && !may_be_hidden { finding } else { finding.suspicion() })
}

/// The part of an unknown word that is surely a name, since a value may have been joined to it.
fn printable(policy: &Policy, written: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let name = &written[..written.find(|c| !is_in_name(c)).unwrap_or(written.len())];
    let declared =
        policy.flag.iter().flat_map(|(name, rule)| rule.aliases.iter().chain([name]).map(move |own| (name, own)));
    let joined = declared.filter(|(flag, own)| is_secret_name(flag) && name.starts_with(*own));
    let name = match joined.map(|(_, own)| own).max_by_key(|own| own.len()) {
        Some(own) if name.len() > own.len() + 1 && !name[own.len()..].starts_with(['-', '.']) => own,
        _ if !name.starts_with("--") && name.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()) => {
            name.get(..2).unwrap_or(name)
        }
        _ => name,
    };
    text::clip(name, 100) + if name.len() < written.len() { "..." } else { "" }
}
