//! Works out the value that was meant. A guess is offered only if it passes the rule.

use super::rule::{Rule, Type};
use super::{check, number, trim, truth};
use crate::text;

/// The value that was most likely meant, to suggest to the user.
pub fn correction(rule: &Rule, value: &str) -> Option<String> {
    let bare = bare(value);
    let guess = match rule.kind {
        Type::Int | Type::Port => number::whole_float(bare).map(|whole| whole.to_string()),
        Type::Bool => truth(bare, None).map(|truth| truth.to_string()),
        Type::Duration => Some(format!("{bare}s")),
        Type::Enum => text::nearest(bare, rule.values.iter().map(|known| known.0.as_str())).map(str::to_owned),
        Type::List => Some(bare.trim_end_matches(',').to_owned()),
        _ => None,
    };
    readings(rule, value).map(|(right, _)| right).chain(guess.filter(|right| passes(rule, right))).next()
}

/// The right value and what was done to get it, if there is only one way to read the wrong one.
pub fn repair(rule: &Rule, value: &str) -> Option<(String, &'static str)> {
    let mut readings = readings(rule, value);
    let first = readings.next()?;
    readings.all(|(other, _)| other == first.0).then_some(first)
}

/// The corrections that pass the rule, and that change only how `value` is written.
fn readings(rule: &Rule, value: &str) -> impl Iterator<Item = (String, &'static str)> {
    let trimmed = trim(value);
    let bare = bare(value);
    let rewritten = rule.rewrite.iter().filter_map(move |rewrite| {
        let mut right = Vec::new();
        let from = rewrite.from.whole().ok()?;
        from.captures(value.as_bytes())
            .or_else(|| from.captures(bare.as_bytes()))?
            .expand(rewrite.to.as_bytes(), &mut right);
        Some((String::from_utf8(right).ok()?, "rewrote it as its rule says"))
    });
    let unwrapped = match bare == trimmed {
        true if value.trim_end_matches(['\r', '\n']) == bare => "removed a trailing newline",
        true => "removed the white space around it",
        false => "removed the quotes around it",
    };
    let is_float = matches!(rule.kind, Type::Int | Type::Port) && !passes(rule, bare);
    // Only an exponent or a final ".0" is rewritten, since "1.000" may mean a thousand and "010" may mean
    // eight.
    let whole = number::whole_float(bare).filter(|_| is_float && (bare.contains(['e', 'E']) || bare.ends_with(".0")));
    let whole = whole.map(|whole| (whole.to_string(), "wrote it as an integer"));
    rewritten.chain([(bare.to_owned(), unwrapped)]).chain(whole).filter(|(right, _)| passes(rule, right))
}

fn bare(value: &str) -> &str {
    let trimmed = trim(value);
    ['"', '\''].iter().find_map(|&mark| trimmed.strip_prefix(mark)?.strip_suffix(mark)).unwrap_or(trimmed)
}

fn passes(rule: &Rule, value: &str) -> bool {
    !value.is_empty() && check(rule, value).is_ok()
}
