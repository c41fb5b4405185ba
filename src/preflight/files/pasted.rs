//! Finds the lines of a properties or .env file that belong to a value which was pasted in with its
//! line breaks, such as a PEM key. The format reads each of them as a key, and keys are printed.

use std::collections::BTreeSet;

use crate::document::{Format, Source};

/// Tools wrap base64 and hex at 60 characters or more, and a name is seldom this long without a separator.
const SHORTEST_WRAPPED_LINE: usize = 20;

pub fn remedy(format: Format) -> &'static str {
    match format {
        Format::DockerEnv => "put the value on one line, since Docker reads no value of several",
        Format::Dotenv | Format::ComposeEnv => "put a value of several lines in double quotes",
        _ => r"end each line of such a value, except the last, with \n\",
    }
}

/// The numbers of those lines. The line on which the value begins has a real key, and is not among them.
pub fn lines(source: &Source, format: Format) -> BTreeSet<usize> {
    let format = format.family();
    if !matches!(format, Format::Properties | Format::Dotenv) {
        return BTreeSet::new();
    }
    let mut lines = Vec::new();
    for line in source.text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let offset = line.as_ptr().addr() - source.text.as_ptr().addr();
        lines.push((source.line_at(offset).0, line));
    }
    let has_separators = lines.iter().any(|(_, line)| line.contains(['=', ':']));
    let mut pasted = BTreeSet::from_iter(inside_pem(&lines).into_iter().chain(inside_brackets_or_quotes(&lines)));
    let mut previous = "";
    for &(number, line) in &lines {
        let is_pasted = match line.split_once(['=', ':']) {
            Some((name, value)) => is_encoded(name, value) || is_last_of_base64(previous, name, value),
            None => !is_key_without_separator(line, format, has_separators),
        };
        if is_pasted {
            pasted.insert(number);
        }
        previous = line;
    }
    pasted
}

fn inside_pem(lines: &[(usize, &str)]) -> Vec<usize> {
    let mut inside = Vec::new();
    let mut begun = None;
    for (index, (_, line)) in lines.iter().enumerate() {
        let begin = line.rfind("----BEGIN ").or(line.rfind("---- BEGIN "));
        let end = line.rfind("----END ").or(line.rfind("---- END "));
        if let (Some(first), Some(_)) = (begun, end) {
            inside.extend(lines[first + 1..=index].iter().map(|(number, _)| number));
        }
        if begin.is_some() || end.is_some() {
            begun = (begin > end).then_some(index);
        }
    }
    inside
}

/// A value that opens a bracket or a quote goes on to the line that closes it, if there is one.
fn inside_brackets_or_quotes(lines: &[(usize, &str)]) -> Vec<usize> {
    let mut inside = Vec::new();
    for (opener, closer) in [('{', '}'), ('[', ']'), ('"', '"'), ('\'', '\''), ('`', '`')] {
        let mut begun = None;
        let mut depth = 0;
        for (index, (_, line)) in lines.iter().enumerate() {
            let value = line.split_once(['=', ':']).map_or("", |(_, value)| value.trim_start());
            if begun.is_none() && !value.starts_with(opener) {
                continue;
            }
            let count = |mark: char| line.matches(mark).count() - line.matches(&format!("\\{mark}")).count();
            depth = if opener == closer {
                (depth + count(opener)) % 2
            } else {
                (depth + count(opener)).saturating_sub(count(closer))
            };
            let first = *begun.get_or_insert(index);
            if depth == 0 {
                inside.extend(lines[first + 1..=index].iter().map(|(number, _)| number));
                begun = None;
            }
        }
    }
    inside
}

fn is_base64(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "+/-_".contains(c))
}

/// Whether a name and its value are rather a line of base64, with its padding taken for `=`.
pub fn is_encoded(name: &str, value: &str) -> bool {
    let is_mixed = name.contains(char::is_lowercase) && name.contains(char::is_uppercase);
    let is_long =
        name.len() >= SHORTEST_WRAPPED_LINE && name.contains(|c: char| c.is_ascii_digit() || "+/".contains(c));
    is_base64(name) && (value == "=" && name.len() % 4 == 2 || value.is_empty() && is_mixed && is_long)
}

/// The last line of base64 may be too short to be told from a name, except by the full line before it.
fn is_last_of_base64(previous: &str, name: &str, value: &str) -> bool {
    let before = previous.split_once(['=', ':']).map_or(previous, |(_, value)| value.trim_start());
    let is_plain_name = !name.contains(char::is_uppercase) || !name.contains(char::is_lowercase);
    before.len() >= SHORTEST_WRAPPED_LINE
        && is_base64(before)
        && is_base64(name)
        && value.is_empty()
        && name.len() % 4 == 3
        && (!is_plain_name || before == previous)
}

/// Java allows `key value`, and Docker a bare `NAME`. Any line of text fits those, so it must look the part.
fn is_key_without_separator(line: &str, format: Format, has_separators: bool) -> bool {
    let line = line.strip_prefix("export ").unwrap_or(line).trim_start();
    let name = line.split_whitespace().next().unwrap_or_default();
    if format == Format::Dotenv {
        let is_wrapped = name.len() >= SHORTEST_WRAPPED_LINE && !name.contains('_');
        return name == line && !is_wrapped && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
    }
    let is_word = |part: &str| part.len() < SHORTEST_WRAPPED_LINE && part.chars().all(char::is_alphanumeric);
    let is_dotted = name.starts_with(char::is_lowercase) && name.trim_end_matches('.').contains('.');
    let value = line[name.len()..].trim_start();
    let is_setting = value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok();
    name.split(['.', '-', '_']).all(is_word) && (is_dotted || is_setting || !has_separators && !value.is_empty())
}
