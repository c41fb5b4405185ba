//! What becomes of a value on its way to a chart: Go's os.ExpandEnv, and then Helm's `--set-string`.

use crate::document::{Environment, Lookup};

pub struct Expanded {
    pub text: String,
    /// The variables that gave nothing, as written, with their `$`.
    pub unset: Vec<String>,
}

/// Expands `$VAR` as Go's os.ExpandEnv does. Returns None if the value of a variable cannot be known.
pub fn expand(text: &str, env: &Environment) -> Option<Expanded> {
    let mut done = Expanded { text: String::new(), unset: Vec::new() };
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        done.text += before;
        let word = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        let (name, length) = match after.strip_prefix('{') {
            Some(inner) => inner.split_once('}').map_or(("", 1), |(name, _)| (name, name.len() + 2)),
            None if after.starts_with(|c: char| c.is_ascii_digit() || "*#$@!?-".contains(c)) => (&after[..1], 1),
            None => (&after[..word], word),
        };
        match env.lookup(name) {
            _ if length == 0 => done.text.push('$'),
            Lookup::Set(value) => done.text += value,
            Lookup::Unset => done.unset.push(format!("${}", &after[..length])),
            Lookup::Unknown => return None,
        }
        rest = &after[length..];
    }
    done.text += rest;
    Some(done)
}

#[derive(Debug, PartialEq)]
pub enum Damage {
    /// What follows a comma is no `key=value`, so the whole parse fails.
    BareKey,
    UnclosedList,
    CutAtComma,
    LostBackslash,
}

pub fn damage(value: &str) -> Option<Damage> {
    let mut is_backslash_lost = false;
    // Finds the first of `stops` that is not escaped, and the offset just after it.
    let mut until = |text: &'_ str, stops: &str| -> Option<(char, usize)> {
        let mut chars = text.char_indices();
        while let Some((at, c)) = chars.next() {
            match c {
                '\\' => is_backslash_lost |= chars.next().is_none_or(|(_, next)| !r",\{}=".contains(next)),
                _ if stops.contains(c) => return Some((c, at + 1)),
                _ => {}
            }
        }
        None
    };
    let mut rest = value;
    let mut is_cut = false;
    loop {
        rest = match (rest.starts_with('{'), until(rest, if rest.starts_with('{') { "}" } else { "," })) {
            (true, None) => return Some(Damage::UnclosedList),
            (true, Some((_, end))) => rest[end..].strip_prefix(',').unwrap_or(&rest[end..]),
            (false, None) => break,
            (false, Some((_, end))) => {
                is_cut = true;
                &rest[end..]
            }
        };
        match until(rest, "=,") {
            None if rest.is_empty() => break,
            Some(('=', end)) => {
                rest = &rest[end..];
                is_cut = true;
            }
            _ => return Some(Damage::BareKey),
        }
    }
    if is_cut { Some(Damage::CutAtComma) } else { is_backslash_lost.then_some(Damage::LostBackslash) }
}

/// The steps of a key such as `annotations.example\.com/team`.
pub fn steps(key: &str) -> Vec<String> {
    key.replace("\\.", "\0").split('.').map(|step| step.replace('\0', ".")).collect()
}
