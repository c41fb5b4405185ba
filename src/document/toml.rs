//! Reads TOML, with the spans that the toml crate gives.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Document, Entry, Flaw, MAX_DEPTH, Node, Problem, Source, Span, Value};

pub fn parse(source: Source) -> Document {
    let table = DeTable::parse(&source.text).map_err(|error| refusal(&error, &source.text));
    match table.and_then(|table| node(Spanned::new(0..0, DeValue::Table(table.into_inner())), 0)) {
        Ok(root) => Document::new(source, Some(root), Vec::new()),
        Err(problem) => Document::new(source, None, vec![problem]),
    }
}

fn refusal(error: &toml::de::Error, text: &str) -> Problem {
    let range = error.span().unwrap_or_default();
    let span = Span::new(range.start, range.end);
    let message = error.message().trim();
    let problem = Problem::new(Flaw::Syntax, span, format!("not valid TOML: {message}"));
    // The crate tells its errors apart only by their text.
    match text.get(range) {
        Some(key) if message == "duplicate key" => problem.about(key, span),
        _ if message.contains("recurs") => Problem::new(Flaw::Limit, span, "it is nested past the limit"),
        _ => problem,
    }
}

fn node(spanned: Spanned<DeValue>, depth: usize) -> Result<Node, Problem> {
    let span = Span::new(spanned.span().start, spanned.span().end);
    let value = match spanned.into_inner() {
        _ if depth > MAX_DEPTH => return Err(Problem::too_deep(span)),
        DeValue::String(text) => Value::String(text.into_owned()),
        DeValue::Boolean(truth) => Value::Bool(truth),
        DeValue::Datetime(time) => Value::String(time.to_string()),
        DeValue::Integer(whole) => {
            let refusal = |_| Problem::new(Flaw::Syntax, span, "not valid TOML: this is not a whole number that fits");
            Value::Int(i128::from_str_radix(whole.as_str(), whole.radix()).map_err(refusal)?)
        }
        DeValue::Float(real) => real.as_str().parse().map_or(Value::Unknown, Value::Float),
        DeValue::Array(items) => {
            Value::List(items.into_iter().map(|item| node(item, depth + 1)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| {
                let entry = Entry { key: Span::new(key.span().start, key.span().end), node: node(value, depth + 1)? };
                Ok((key.into_inner().into_owned(), entry))
            });
            Value::Map(entries.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node::new(value, span))
}
