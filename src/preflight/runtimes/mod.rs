//! The options that a language's runtime reads for itself, before any of the program runs.

mod go;
pub mod jvm;
mod node;

use super::Finding;
use super::suspicions::Setting;
use crate::document::{Environment, Variable};
use crate::policy::Severity;

/// A finding is an error if the runtime is sure to refuse what it is about.
pub fn check(env: &Environment, setting: &Setting) -> Vec<Finding> {
    let mut findings = jvm::check(env, setting);
    for (name, check) in
        [("GOMEMLIMIT", go::memory_limit as Check), ("GOGC", go::gc_percent), ("NODE_OPTIONS", node::check)]
    {
        let Some(variable) = env.get(name) else { continue };
        let Some(value) = variable.value.as_deref() else { continue };
        let Some(finding) = check(&Given { name, value, is_secret: variable.is_secret }) else { continue };
        let finding = finding.at(variable.location.clone());
        findings.push(if is_final(name, variable, setting) { finding } else { finding.severity(Severity::Warning) });
    }
    findings
}

type Check = fn(&Given) -> Option<Finding>;

/// A variable that a runtime reads.
struct Given<'a> {
    name: &'a str,
    value: &'a str,
    is_secret: bool,
}

/// Whether the runtime gets this very value. The command may set another, and a manifest may be a template.
fn is_final(name: &str, variable: &Variable, setting: &Setting) -> bool {
    let is_template = setting.is_manifest && variable.value.as_deref().is_some_and(is_template);
    !is_template && !setting.command.iter().any(|word| word.text.contains(name))
}

fn is_template(text: &str) -> bool {
    text.contains('$') || text.contains("{{")
}

/// Whether a value that should be a number or a size may be printed. A longer one may have swallowed the
/// next option, and with it a password.
fn may_show(value: &str, is_secret: bool) -> bool {
    !is_secret && value.len() <= 24 && value.chars().all(|c| c.is_ascii_alphanumeric() || ".,%+- \n".contains(c))
}

/// Reads a size as people write it, such as `1.5 Gi` or `512mb`, in bytes. Every unit is a power of 1024.
fn intended_bytes(value: &str) -> Option<u64> {
    let value = value.trim().trim_matches(['"', '\'', '=']);
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = value[number.len()..].to_ascii_lowercase();
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches(['i', 'b']))?;
    let bytes = number.trim().parse::<f64>().ok()? * 1024_f64.powi(power as i32);
    (1.0..1e18).contains(&bytes).then_some(bytes as u64)
}

/// Writes a size in the largest of `units`, from bytes upward, that keeps it exact or nearly so.
fn spelled(bytes: u64, units: [&str; 4]) -> String {
    let fits = |power: &usize| bytes.is_multiple_of(1 << (10 * power)) || bytes >> (10 * power) >= 100;
    let power = (1..units.len()).rev().find(fits).unwrap_or(0);
    format!("{}{}", bytes >> (10 * power), units[power])
}
