//! Mistakes in a policy: which key is wrong, on which line, and what was probably meant.

use std::fmt;

use toml::de::{DeTable, DeValue};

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

    #[inline(never)]
    pub fn under(mut self, parents: &[&str]) -> Self {
        self.path.splice(..0, parents.iter().map(|&step| step.to_owned()));
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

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
