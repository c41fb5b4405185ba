//! Small helpers for wording: escaping, quoting, lists and "did you mean".

use std::fmt::Display;
use std::time::Duration;

/// Makes foreign text safe on one line of a log or a terminal.
pub fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
        if c.is_control() || reorders {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// At most `limit` bytes of `text`, ending in "..." where it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(limit.saturating_sub(3));
    format!("{}...", &text[..end])
}

/// A value in double quotes, escaped and of bounded length.
pub fn quote(text: &str) -> String {
    format!("{:?}", clip(text, 200))
}

/// Whether `word` is `NAME=value`, which only a shell takes for the setting of a variable.
pub fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
    };
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

/// A word of a command line, cut where a value or more arguments may begin, since those may be secret.
pub fn without_values(word: &str) -> String {
    // A short option takes its value with no separator, as in `-pSECRET`.
    if let [b'-', letter, _, ..] = word.as_bytes()
        && letter.is_ascii_alphabetic()
    {
        return format!("{}...", &word[..2]);
    }
    let is_separator = |c: char| c.is_whitespace() || "=:,;?".contains(c);
    match word.split_inclusive(is_separator).next() {
        Some(first) if !word[first.len()..].trim().is_empty() => format!("{first}..."),
        _ => word.to_owned(),
    }
}

/// `message` without the value of any `NAME=value` among `words`, whether it has all of the value or its start.
pub fn without_assigned_values(message: &str, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut message = message.to_owned();
    for word in words.into_iter().filter(|word| is_assignment(word.as_ref())) {
        let (name, value) = word.as_ref().split_once('=').unwrap_or_default();
        let quoted = format!("{value:?}");
        let forms = [value, &quoted[1..quoted.len() - 1]];
        let hide = |rest: &str| {
            let shared = |form: &str| form.bytes().zip(rest.bytes()).take_while(|(own, other)| own == other).count();
            match rest.floor_char_boundary(forms.map(shared).into_iter().max().unwrap_or_default()) {
                0 => format!("{name}={rest}"),
                end => format!("{name}=...{}", &rest[end..]),
            }
        };
        let start = format!("{name}=");
        let mut parts = message.split(&start);
        let first = parts.next().unwrap_or_default();
        message = first.to_owned() + &parts.map(hide).collect::<String>();
    }
    message
}

/// "a, b and c", with `last` as the final word.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>, last: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((end, rest)) if !rest.is_empty() => format!("{} {last} {end}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The first few items, and how many more there are.
pub fn some_of(items: &[impl Display], limit: usize) -> String {
    let more = (items.len() > limit).then(|| format!("{} more", items.len() - limit));
    list(items.iter().take(limit).map(ToString::to_string).chain(more), "and")
}

/// "1 thread", "2 threads".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = clip(word, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

/// What to write after "unknown X": the nearest of `known`, else all of them.
pub fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("expected {}", list(known, "or")),
    }
}

/// A duration as people say it: "500ms", "2.5s", "60s", "10m".
pub fn duration(span: Duration) -> String {
    match span.as_millis() {
        millis @ 1..1000 => format!("{millis}ms"),
        millis @ ..120_000 => format!("{}s", (millis / 100) as f64 / 10.0),
        _ => humantime::format_duration(Duration::from_secs(span.as_secs())).to_string(),
    }
}

/// An error's words, less the "(os error 2)" that says nothing more.
pub fn reason(error: &std::io::Error) -> String {
    error
        .raw_os_error()
        .map_or_else(|| error.to_string(), |code| nix::errno::Errno::from_raw(code).desc().to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_cannot_forge_a_log_line() {
        assert_eq!(escape("a\nb\x1b[2J\u{202e}é"), r"a\nb\u{1b}[2J\u{202e}é");
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip("ééééé", 6), "é...");
        assert_eq!(clip("ééé", 6), "ééé");
    }

    #[test]
    fn durations_read_naturally() {
        let spoken = [0, 250, 2_540, 60_000, 600_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(spoken, ["0s", "250ms", "2.5s", "60s", "10m"]);
    }
}
