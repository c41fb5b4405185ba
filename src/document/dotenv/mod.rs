//! The .env format, as Docker reads it, as Compose does, or in the way that most readers agree on.

mod expansion;

use super::{Context, Document, Entry, Flaw, Lookup, Map, Node, Problem, Source, Span, Value};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reader {
    /// It takes `export`, quotes and comments, and expands nothing.
    Common,
    /// `docker --env-file` and `kubectl --from-env-file`, to which all that follows the `=` is the value.
    Docker,
    Compose,
}

/// An assignment: its name, its value's first line as it is written, and its value.
struct Assignment<'a> {
    name: &'a str,
    written: &'a str,
    value: Option<String>,
    /// Compose replaces the references in the value.
    expands: bool,
}

/// Gives a map of strings. A bare `NAME`, which the reader fills in from its own environment, is null.
pub fn parse(source: Source, reader: Reader, context: &Context) -> Document {
    let text = source.text.as_str();
    let mut map = Map::default();
    let mut problems = Vec::new();
    let mut budget = super::MAX_EXPANSION;
    let span_of = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        Span::new(start, start + part.len())
    };
    let mut lines = text.lines();
    while let Some(line) = lines.next().map(str::trim_start) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let read = if reader == Reader::Docker { verbatim(line) } else { assignment(line, reader, &mut lines) };
        let Assignment { name, written, value, expands } = match read {
            Ok(read) => read,
            Err(message) => {
                problems.push(Problem::new(Flaw::Syntax, span_of(line), message));
                continue;
            }
        };
        let lookup = |name: &str| match ((context.variable)(name), map.get(name)) {
            (Lookup::Set(value), _) => Some(value.to_owned()),
            (_, earlier) => earlier.and_then(|entry: &Entry| entry.node.as_str().map(str::to_owned)),
        };
        let is_unknown = |name: &str| map.get(name).is_some_and(|entry: &Entry| entry.node.value == Value::Unknown);
        let value = match value {
            Some(value) if expands => match expansion::expand(&value, &lookup, &is_unknown, &mut budget) {
                Ok(expanded) => expanded.map_or(Value::Unknown, Value::String),
                Err((flaw, message)) => {
                    problems.push(Problem::new(flaw, span_of(line), message));
                    continue;
                }
            },
            value => value.map_or(Value::Null, Value::String),
        };
        let entry = Entry { key: span_of(name), node: Node::new(value, span_of(written)) };
        if let Some(first) = map.insert(name.to_owned(), entry) {
            problems.push(Problem::duplicate(name, first.key, span_of(name)));
        }
    }
    Document::new(source, Some(Node::new(Value::Map(map), Span::default())), problems)
}

fn verbatim(line: &str) -> Result<Assignment<'_>, &'static str> {
    let (name, value) = line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value)));
    if name.is_empty() || name.contains([' ', '\t']) {
        return Err("expected NAME=value; Docker takes no `export`, and no space before the `=`");
    }
    Ok(Assignment { name, written: value.unwrap_or(name), value: value.map(str::to_owned), expands: false })
}

fn assignment<'a>(
    content: &'a str,
    reader: Reader,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<Assignment<'a>, &'static str> {
    let is_compose = reader == Reader::Compose;
    let content = content.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(content);
    let parts = content.split_once(|c| c == '=' || c == ':' && is_compose);
    let (name, value) = parts.map_or((content, None), |(name, value)| (name, Some(value)));
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-[]".contains(c)) {
        return Err("expected NAME=value");
    }
    let Some(written) = value else { return Ok(Assignment { name, written: name, value: None, expands: false }) };
    let (written, value, expands) = match written.trim_start().split_at_checked(1) {
        Some((mark @ ("\"" | "'"), rest)) => {
            let quote = if mark == "'" { '\'' } else { '"' };
            let value = quoted(quote, rest, reader, more)?;
            let written = written.trim();
            let closed = written.get(..value.len() + 2).filter(|closed| closed.ends_with(quote));
            (closed.unwrap_or(&written[..1]), value, quote == '"')
        }
        // Compose drops the spaces after the `=` first, so a `#` that follows them begins no comment.
        _ if is_compose => {
            let bare = written.trim_start().split(" #").next().unwrap_or(written).trim_end();
            (bare, bare.to_owned(), true)
        }
        _ => {
            let bare = written.split(" #").flat_map(|part| part.split("\t#")).next().unwrap_or(written).trim();
            (bare, bare.to_owned(), false)
        }
    };
    Ok(Assignment { name, written, value: Some(value), expands: expands && is_compose })
}

/// Reads on to the closing quote, over several lines if need be.
fn quoted<'a>(
    quote: char,
    first: &'a str,
    reader: Reader,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<String, &'static str> {
    let is_compose = reader == Reader::Compose;
    let is_finished = |rest: &str| rest.trim_start().is_empty() || rest.trim_start().starts_with('#');
    let mut value = String::new();
    for line in std::iter::once(first).chain(more) {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            let rest = chars.as_str();
            match c {
                _ if c == quote && is_finished(rest) => return Ok(value),
                _ if c == quote => return Err("there is text after the closing quote"),
                '\\' if quote == '"' => match chars.next() {
                    Some('n') => value.push('\n'),
                    Some('r') => value.push('\r'),
                    Some('t') => value.push('\t'),
                    Some('$') if is_compose => value += "$$",
                    Some(literal @ ('"' | '\\' | '$')) => value.push(literal),
                    other => value.extend(['\\'].into_iter().chain(other)),
                },
                // To a shell, the quote of `'C:\dir\'` ends the value.
                '\\' if rest.strip_prefix('\'').is_some_and(|after| is_compose || !is_finished(after)) => {
                    value.extend(chars.next());
                }
                '\\' if rest.starts_with('\\') => value.extend([c].into_iter().chain(chars.next())),
                _ => value.push(c),
            }
        }
        value.push('\n');
    }
    Err("the quote that opens here is never closed")
}
