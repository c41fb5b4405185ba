//! Replaces `$NAME`, `${NAME}` and `${NAME:-default}` and their like, as Compose does.

use crate::document::{Flaw, MAX_DEPTH};

type Refusal = (Flaw, &'static str);

const MALFORMED: Refusal = (Flaw::Syntax, "Compose cannot read this `${`; write `$$` for a dollar sign");

struct Expander<'a> {
    rest: &'a str,
    lookup: &'a dyn Fn(&str) -> Option<String>,
    is_unknown: &'a dyn Fn(&str) -> bool,
    budget: &'a mut usize,
}

/// Returns None if the value needs a variable that is not set here, since it may be set where Compose runs.
/// `budget` is the number of bytes that references may still add.
pub fn expand(
    text: &str,
    lookup: &dyn Fn(&str) -> Option<String>,
    is_unknown: &dyn Fn(&str) -> bool,
    budget: &mut usize,
) -> Result<Option<String>, Refusal> {
    Expander { rest: text, lookup, is_unknown, budget }.text(0)
}

impl<'a> Expander<'a> {
    /// Reads to the end or, inside braces, past the closing one.
    fn text(&mut self, depth: usize) -> Result<Option<String>, Refusal> {
        if depth > MAX_DEPTH {
            return Err((Flaw::Limit, "its references are nested past the limit"));
        }
        let mut value = Some(String::new());
        // A default may have braces of its own, as JSON does.
        let mut open_braces = 0;
        while let Some(c) = self.rest.chars().next() {
            let (own, rest) = self.rest.split_at(c.len_utf8());
            self.rest = rest;
            let expanded;
            let part = match c {
                '}' if depth > 0 && open_braces == 0 => return Ok(value),
                '$' => {
                    expanded = self.reference(depth)?;
                    expanded.as_deref()
                }
                _ => Some(own),
            };
            open_braces += i64::from(c == '{') - i64::from(c == '}');
            value = value.zip(part).map(|(value, part)| value + part);
        }
        if depth > 0 { Err(MALFORMED) } else { Ok(value) }
    }

    fn skip(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn name(&mut self) -> Option<&'a str> {
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &self.rest[..self.rest.len() - after.len()];
        name.starts_with(|c: char| !c.is_ascii_digit()).then(|| self.rest = after).map(|()| name)
    }

    fn value(&mut self, name: &str) -> Result<Option<String>, Refusal> {
        let value = (self.lookup)(name);
        let left = self.budget.checked_sub(value.as_ref().map_or(0, String::len));
        *self.budget = left.unwrap_or_default();
        left.map(|_| value).ok_or((Flaw::Limit, "its references expand past the limit"))
    }

    /// Reads what follows a `$`.
    fn reference(&mut self, depth: usize) -> Result<Option<String>, Refusal> {
        if self.skip('$') {
            return Ok(Some("$".to_owned()));
        }
        if !self.skip('{') {
            return self.name().map_or(Ok(Some("$".to_owned())), |name| self.value(name));
        }
        let name = self.name().ok_or(MALFORMED)?;
        let value = self.value(name)?;
        if self.skip('}') {
            return Ok(value);
        }
        let empty_is_unset = self.skip(':');
        let operator = ['-', '+', '?'].into_iter().find(|mark| self.skip(*mark)).ok_or(MALFORMED)?;
        let other = self.text(depth + 1)?;
        let value = value.filter(|value| !(empty_is_unset && value.is_empty()));
        Ok(match operator {
            _ if value.is_none() && (self.is_unknown)(name) => None,
            '-' => value.or(other),
            '+' => value.map_or(Some(String::new()), |_| other),
            _ => value,
        })
    }
}
