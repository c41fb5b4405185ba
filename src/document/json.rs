//! Reads JSON. serde_json decides whether the text is valid, and the tree is then built from its tokens.

use serde::de::IgnoredAny;

use super::yaml::events::{Event, Kind, Typing};
use super::{Document, Flaw, Problem, Source, Span, yaml};

pub fn parse(source: Source) -> Document {
    yaml::build(source, |text, take| match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => events(text).try_for_each(take),
        Err(error) => Err(refusal(&error, text)),
    })
}

pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn refusal(error: &serde_json::Error, text: &str) -> Problem {
    let before: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let at = (before + error.column()).saturating_sub(1).min(text.trim_end().len());
    let message = error.to_string();
    let reason = message.split(" at line ").next().unwrap_or_default();
    Problem::new(Flaw::Syntax, Span::new(at, at), format!("not valid JSON: {reason}"))
}

/// The brackets and scalars of a valid text. Its commas and colons add nothing, so they are skipped.
pub fn events(text: &str) -> impl Iterator<Item = Event> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = text[end..].trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let start = text.len() - rest.len();
        let length = match rest.as_bytes().first()? {
            b'"' => string_length(rest.as_bytes()),
            b'{' | b'}' | b'[' | b']' => Some(1),
            _ => rest.find([' ', '\t', '\r', '\n', ',', '}', ']']),
        };
        end = start + length.unwrap_or(rest.len());
        Some(event(&text[start..end], Span::new(start, end)))
    })
}

fn event(token: &str, span: Span) -> Event {
    let opening = Span { end: span.start, ..span };
    let (kind, span) = match token {
        "[" => (Kind::List { is_flow: true }, opening),
        "{" => (Kind::Map { is_flow: true }, opening),
        "]" | "}" => (Kind::End, span),
        _ if token.starts_with('"') => (Kind::Scalar(string(token), Typing::String), span),
        _ => (Kind::Scalar(token.to_owned(), Typing::Inferred), span),
    };
    Event { kind, span, anchor: None }
}

/// The length of the string that `bytes` begins with, including both of its quotes.
fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut length = 1;
    loop {
        length += memchr::memchr2(b'"', b'\\', bytes.get(length..)?)? + 1;
        if bytes[length - 1] == b'"' {
            return Some(length);
        }
        length += 1;
    }
}

/// Decodes a string token. Half a surrogate pair is valid JSON but cannot be in a Rust string, so a token
/// that has one stays as written.
fn string(token: &str) -> String {
    serde_json::from_str(token).unwrap_or_else(|_| token.trim_matches('"').to_owned())
}
