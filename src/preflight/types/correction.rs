//! Works out the value that was meant. A guess is offered only if it passes the rule.

use super::{check, number, trim, truth};
use crate::policy::{Rule, Type};
use crate::text;

pub fn correction(rule: &Rule, value: &str) -> Option<String> {
    let rewritten = rule.rewrite.iter().filter_map(|rewrite| {
        let mut right = Vec::new();
        rewrite.from.whole().ok()?.captures(value.as_bytes())?.expand(rewrite.to.as_bytes(), &mut right);
        String::from_utf8(right).ok()
    });
    let trimmed = trim(value);
    let bare = ['"', '\''].iter().find_map(|&mark| trimmed.strip_prefix(mark)?.strip_suffix(mark)).unwrap_or(trimmed);
    let by_type = match rule.kind {
        Type::Int | Type::Port => number::whole_float(bare).map(|whole| whole.to_string()),
        Type::Bool => truth(bare, None).map(|truth| truth.to_string()),
        Type::Duration => Some(format!("{bare}s")),
        Type::Enum => text::nearest(bare, rule.values.iter().map(|known| known.0.as_str())).map(str::to_owned),
        Type::List => Some(bare.trim_end_matches(',').to_owned()),
        _ => None,
    };
    rewritten.chain([bare.to_owned()]).chain(by_type).find(|right| !right.is_empty() && check(rule, right).is_ok())
}
