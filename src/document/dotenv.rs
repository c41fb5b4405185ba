//! The .env format: `NAME=value` lines, with `export`, quotes and comments. Nothing is expanded.

use super::{Document, Entry, Flaw, Map, Node, Problem, Source, Span, Value};

/// Gives a map of strings. A bare `NAME`, which Docker fills in from its own environment, is null.
pub fn parse(source: Source) -> Document {
    let text = source.text.as_str();
    let mut map = Map::new();
    let mut problems = Vec::new();
    let span_of = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        Span::new(start, start + part.len())
    };
    let mut lines = text.lines();
    while let Some(line) = lines.next().map(str::trim_start) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match assignment(line, &mut lines) {
            Ok((name, written, value)) => {
                let entry = Entry { key: span_of(name), node: Node::new(value, span_of(written)) };
                if let Some(first) = map.insert(name.to_owned(), entry) {
                    problems.push(Problem::duplicate(name, first.key, span_of(name)));
                }
            }
            Err(message) => problems.push(Problem::new(Flaw::Syntax, span_of(line), message)),
        }
    }
    Document::new(source, Some(Node::new(Value::Map(map), Span::default())), problems)
}

/// Returns the name, the value's first line as it is written, and the value.
fn assignment<'a>(
    content: &'a str,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<(&'a str, &'a str, Value), &'static str> {
    let content = content.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(content);
    let (name, value) = content.split_once('=').map_or((content, None), |(name, value)| (name, Some(value)));
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
        return Err("expected NAME=value");
    }
    let Some(written) = value else { return Ok((name, name, Value::Null)) };
    let (written, value) = match written.trim_start().split_at_checked(1) {
        Some((mark @ ("\"" | "'"), rest)) => {
            let quote = if mark == "'" { '\'' } else { '"' };
            let value = quoted(quote, rest, more)?;
            let written = written.trim();
            (written.get(..value.len() + 2).filter(|closed| closed.ends_with(quote)).unwrap_or(&written[..1]), value)
        }
        _ => {
            let bare = written.split(" #").flat_map(|part| part.split("\t#")).next().unwrap_or(written).trim();
            (bare, bare.to_owned())
        }
    };
    Ok((name, written, Value::String(value)))
}

/// Reads on to the closing quote, over several lines if need be.
fn quoted<'a>(quote: char, first: &'a str, more: &mut impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let mut value = String::new();
    for line in std::iter::once(first).chain(more) {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            match c {
                _ if c == quote => {
                    let rest = chars.as_str().trim();
                    let is_finished = rest.is_empty() || rest.starts_with('#');
                    return if is_finished { Ok(value) } else { Err("there is text after the closing quote") };
                }
                '\\' if quote == '"' => match chars.next() {
                    Some('n') => value.push('\n'),
                    Some('r') => value.push('\r'),
                    Some('t') => value.push('\t'),
                    Some(literal @ ('"' | '\\' | '$')) => value.push(literal),
                    other => value.extend(['\\'].into_iter().chain(other)),
                },
                _ => value.push(c),
            }
        }
        value.push('\n');
    }
    Err("the quote that opens here is never closed")
}
