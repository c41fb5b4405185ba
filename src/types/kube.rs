//! Kubernetes names and label selectors, and image references.

use std::sync::LazyLock;

use regex::Regex;

use super::Mismatch;
use super::rule::Dialect;

/// Whether the text begins and ends with a letter or digit, and has only letters, digits and `inner` between.
fn is_word(word: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    word.starts_with(is_plain) && word.ends_with(is_plain) && word.chars().all(|c| is_plain(c) || inner.contains(c))
}

fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && !name.contains(char::is_uppercase) && name.split('.').all(|label| is_word(label, "-"))
}

pub fn name(value: &str, dialect: Option<Dialect>) -> Result<(), Mismatch> {
    match dialect {
        None if is_subdomain(value) => Ok(()),
        Some(_) if is_subdomain(value) && value.len() <= 63 && !value.contains('.') => Ok(()),
        None => Err(Mismatch::not(value, "a Kubernetes name: up to 253 lower-case letters, digits, dots and hyphens")),
        Some(_) => Err(Mismatch::not(value, "a DNS label: up to 63 lower-case letters, digits and hyphens")),
    }
}

fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= 63 && is_word(value, "-_.")
}

fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

/// The empty selector is valid, and selects everything.
pub fn is_selector(value: &str) -> bool {
    let mut in_set = false;
    let is_separator = |c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    };
    value.trim().is_empty() || value.split(is_separator).all(|requirement| is_requirement(requirement.trim()))
}

fn is_requirement(requirement: &str) -> bool {
    if let Some(key) = requirement.strip_prefix('!') {
        return is_label_key(key.trim());
    }
    let end = requirement.find(|c: char| c.is_whitespace() || "=!<>".contains(c)).unwrap_or(requirement.len());
    let key = &requirement[..end];
    let test = requirement[end..].trim();
    let operand = |operators: &[&str]| operators.iter().find_map(|operator| test.strip_prefix(operator)).map(str::trim);
    let set = operand(&["in", "notin"]).and_then(|set| set.strip_prefix('(')?.strip_suffix(')'));
    is_label_key(key)
        && (test.is_empty()
            || operand(&["==", "!=", "="]).is_some_and(is_label_value)
            || operand(&["<", ">"]).is_some_and(|number| number.parse::<u64>().is_ok())
            || set.is_some_and(|set| set.split(',').map(str::trim).all(is_label_value)))
}

pub fn is_image(value: &str) -> bool {
    static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let label = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let host = format!(r"({label}(\.{label})*|\[[0-9a-fA-F:]+\])(:[0-9]+)?");
        let part = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*";
        let tag = ":[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
        let digest = "@(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})";
        Regex::new(&format!("^({host}/)?{part}(/{part})*({tag})?({digest})?$")).ok()
    });
    REFERENCE.as_ref().is_some_and(|reference| reference.is_match(value))
}
