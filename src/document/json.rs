//! JSON. serde_json judges the text, and a walk over what it has accepted adds the spans.

use std::borrow::Cow;

use super::{Document, Entry, Flaw, MAX_DEPTH, Map, Node, Problem, Source, Span, Value, keypath};

pub fn parse(source: Source) -> Document {
    let mut walk = Walk { text: &source.text, at: 0, problems: Vec::new() };
    let root =
        serde_json::from_str::<serde::de::IgnoredAny>(&source.text).map_err(|error| refusal(&error, &source.text));
    let root = root.and_then(|_| walk.value(&mut String::new(), 0)).map_err(|problem| walk.problems.push(problem));
    let problems = walk.problems;
    Document::new(source, root.ok(), problems)
}

fn refusal(error: &serde_json::Error, text: &str) -> Problem {
    let before: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let at = (before + error.column()).saturating_sub(1).min(text.trim_end().len());
    let message = error.to_string();
    let reason = message.split(" at line ").next().unwrap_or_default();
    Problem::new(Flaw::Syntax, Span::new(at, at), format!("not valid JSON: {reason}"))
}

struct Walk<'a> {
    text: &'a str,
    at: usize,
    problems: Vec<Problem>,
}

impl<'a> Walk<'a> {
    /// The next bracket or scalar. In valid text, commas and colons say nothing more.
    fn token(&mut self) -> (&'a str, Span) {
        let bytes = self.text.as_bytes();
        while let Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':') = bytes.get(self.at) {
            self.at += 1;
        }
        let (start, rest) = (self.at, &bytes[self.at..]);
        let length = match rest.first() {
            Some(b'"') => string_length(rest),
            Some(b'{' | b'}' | b'[' | b']') => Some(1),
            _ => rest.iter().position(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',' | b'}' | b']')),
        };
        self.at += length.unwrap_or(rest.len());
        (&self.text[start..self.at], Span::new(start, self.at))
    }

    fn value(&mut self, path: &mut String, depth: usize) -> Result<Node, Problem> {
        let (token, span) = self.token();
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
        let (mut items, own) = (Vec::new(), path.len());
        loop {
            let (token, span) = self.token();
            if matches!(token, "]" | "") {
                return Ok(items);
            }
            keypath::push_index(path, items.len());
            items.push(self.value_from(token, span, path, depth)?);
            path.truncate(own);
        }
    }

    fn map(&mut self, path: &mut String, depth: usize) -> Result<Map, Problem> {
        let (mut map, own) = (Map::new(), path.len());
        loop {
            let (token, span) = self.token();
            if matches!(token, "}" | "") {
                return Ok(map);
            }
            let key = string(token);
            keypath::push(path, &key);
            let node = self.value(path, depth)?;
            if let Some(first) = map.insert(&*key, Entry { key: span, node }) {
                self.problems.push(Problem::duplicate(crate::text::clip(path, keypath::MAX_SHOWN), first.key, span));
            }
            path.truncate(own);
        }
    }
}

/// With both its quotes.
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

/// Half a surrogate pair is valid JSON but no Rust string, so it stays as written.
fn string(token: &str) -> Cow<'_, str> {
    match token.get(1..token.len() - 1) {
        Some(inner) if !inner.as_bytes().contains(&b'\\') => inner.into(),
        _ => serde_json::from_str(token).map_or_else(|_| token.trim_matches('"').into(), Cow::Owned),
    }
}
