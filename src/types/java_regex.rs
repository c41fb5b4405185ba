//! Finds the mistakes that Java's Pattern.compile is sure to refuse. Java's dialect has lookaround and possessive
//! quantifiers, so we cannot just compile the pattern with the regex crate.

use super::Mismatch;

pub fn check(value: &str) -> Result<(), Mismatch> {
    problem(value).map_or(Ok(()), |problem| Err(Mismatch::not(value, &format!("a Java regular expression: {problem}"))))
}

fn problem(pattern: &str) -> Option<&'static str> {
    let mut groups = 0_usize;
    let mut classes = 0_usize;
    let mut rest = pattern;
    let mut can_repeat = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' if rest.starts_with('Q') => rest = rest.split_once(r"\E").map_or("", |(_, after)| after),
            '\\' => match rest.chars().next() {
                Some(escaped) => rest = &rest[escaped.len_utf8()..],
                None => return Some("it ends in a backslash"),
            },
            '[' => {
                classes += 1;
                rest = rest.strip_prefix("^]").or(rest.strip_prefix(']')).unwrap_or(rest);
            }
            ']' => classes = classes.saturating_sub(1),
            _ if classes > 0 => {}
            // With the x flag, a comment can hold anything.
            '#' if pattern.contains("(?") => return None,
            '(' => {
                groups += 1;
                rest = rest.strip_prefix('?').unwrap_or(rest);
            }
            ')' if groups == 0 => return Some("a `)` closes no group"),
            ')' => groups -= 1,
            '*' | '+' | '?' if !can_repeat => return Some("a quantifier has nothing to repeat"),
            _ => {}
        }
        can_repeat = !matches!(c, '(' | '|');
    }
    match (groups, classes) {
        (_, 1..) => Some("a `[` is never closed"),
        (1.., _) => Some("a `(` is never closed"),
        _ => None,
    }
}
