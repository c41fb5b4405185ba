//! Reads JSON. serde_json decides whether the text is valid, and a walk over its tokens then adds the spans.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::{Document, Entry, Flaw, MAX_DEPTH, Map, Node, Problem, Source, Span, Value, keypath};
use crate::text;

pub fn parse(source: Source) -> Document {
    let mut walk = Walk { tokens: Tokens::new(&source.text), problems: Vec::new() };
    let root = match serde_json::from_str::<IgnoredAny>(&source.text) {
        Ok(_) => walk.value(&mut String::new(), 0),
        Err(error) => Err(refusal(&error, &source.text)),
    };
    let mut problems = walk.problems;
    problems.extend(root.as_ref().err().cloned());
    Document::new(source, root.ok(), problems)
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
pub struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = (&'a str, Span);

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = self.text.as_bytes();
        while let Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':') = bytes.get(self.at) {
            self.at += 1;
        }
        let start = self.at;
        let rest = &bytes[start..];
        let length = match rest.first()? {
            b'"' => string_length(rest),
            b'{' | b'}' | b'[' | b']' => Some(1),
            _ => rest.iter().position(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',' | b'}' | b']')),
        };
        self.at += length.unwrap_or(rest.len());
        Some((&self.text[start..self.at], Span::new(start, self.at)))
    }
}

struct Walk<'a> {
    tokens: Tokens<'a>,
    problems: Vec<Problem>,
}

impl Walk<'_> {
    fn value(&mut self, path: &mut String, depth: usize) -> Result<Node, Problem> {
        let (token, span) = self.tokens.next().unwrap_or_default();
        self.value_from(token, span, path, depth)
    }

    fn value_from(&mut self, token: &str, span: Span, path: &mut String, depth: usize) -> Result<Node, Problem> {
        let value = match token {
            "[" | "{" if depth >= MAX_DEPTH => return Err(Problem::too_deep(span)),
            "[" => Value::List(self.list(path, depth + 1)?),
            "{" => Value::Map(self.map(path, depth + 1)?),
            "null" => Value::Null,
            "true" | "false" => Value::Bool(token == "true"),
            _ if token.starts_with('"') => Value::String(string(token).into_owned()),
            _ => token.parse().map(Value::Int).or_else(|_| token.parse().map(Value::Float)).unwrap_or(Value::Unknown),
        };
        Ok(Node::new(value, span))
    }

    fn list(&mut self, path: &mut String, depth: usize) -> Result<Vec<Node>, Problem> {
        let mut items = Vec::new();
        let path_length = path.len();
        while let Some((token, span)) = self.tokens.next()
            && token != "]"
        {
            keypath::push_index(path, items.len());
            items.push(self.value_from(token, span, path, depth)?);
            path.truncate(path_length);
        }
        Ok(items)
    }

    fn map(&mut self, path: &mut String, depth: usize) -> Result<Map, Problem> {
        let mut map = Map::new();
        let path_length = path.len();
        while let Some((token, span)) = self.tokens.next()
            && token != "}"
        {
            let key = string(token);
            keypath::push(path, &key);
            let node = self.value(path, depth)?;
            if let Some(first) = map.insert(key.into_owned(), Entry { key: span, node }) {
                self.problems.push(Problem::duplicate(text::clip(path, keypath::MAX_SHOWN), first.key, span));
            }
            path.truncate(path_length);
        }
        Ok(map)
    }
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
pub fn string(token: &str) -> Cow<'_, str> {
    match token.get(1..token.len() - 1) {
        Some(inner) if !inner.as_bytes().contains(&b'\\') => inner.into(),
        _ => serde_json::from_str(token).map_or_else(|_| token.trim_matches('"').into(), Cow::Owned),
    }
}
