//! Mistakes in a policy: which key is wrong, on which line, and what was probably meant.

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};

use crate::text;

/// A mistake, worded and placed, ready to print.
#[derive(Debug, PartialEq)]
pub struct PolicyError(pub String);

/// A mistake at a key path, not yet traced to the layer that made it.
#[derive(Debug)]
pub struct Fault {
    pub path: Vec<String>,
    pub message: String,
}

impl Fault {
    pub fn new(path: &[&str], message: impl Into<String>) -> Self {
        Self { path: path.iter().map(|&step| step.to_owned()).collect(), message: message.into() }
    }

    pub fn under(mut self, parents: &[&str]) -> Self {
        self.path.splice(..0, parents.iter().map(|&step| step.to_owned()));
        self
    }
}

/// Deserializes, keeping the path to a mistake and suggesting the nearest known word.
pub fn from_table<T: DeserializeOwned>(table: impl Into<toml::Value>) -> Result<T, Fault> {
    serde_path_to_error::deserialize(table.into()).map_err(|error| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            Segment::Enum { .. } | Segment::Unknown => None,
        };
        Fault { path: error.path().iter().filter_map(step).collect(), message: reword(error.inner().message()) }
    })
}

/// serde says "unknown field `x`, expected one of `a`, `b`".
fn reword(message: &str) -> String {
    let words: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match words.split_first() {
        Some((word, known)) if message.starts_with("unknown field") => {
            format!("unknown key `{word}`; {}", text::suggest(word, known))
        }
        Some((word, known)) if message.starts_with("unknown variant") => {
            format!("unknown value `{word}`; {}", text::suggest(word, known))
        }
        _ => message.replace("missing field", "missing key").replace("struct ", "a table for "),
    }
}

/// How many steps of `path` the document holds, and the offset of the last of them.
pub fn locate(document: &str, path: &[String]) -> (usize, usize) {
    let Ok(root) = DeTable::parse(document) else { return (0, 0) };
    let root = DeValue::Table(root.into_inner());
    let (mut node, mut found) = (&root, (0, 0));
    for step in path {
        let next = match node {
            DeValue::Table(table) => {
                table.iter().find(|(key, _)| key.get_ref() == step).map(|(key, value)| (key.span(), value))
            }
            DeValue::Array(items) => step.parse().ok().and_then(|i: usize| items.get(i)).map(|v| (v.span(), v)),
            _ => None,
        };
        let Some((span, value)) = next else { break };
        (node, found) = (value.get_ref(), (found.0 + 1, span.start));
    }
    found
}

pub fn line_at(document: &str, offset: usize) -> usize {
    1 + document.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
