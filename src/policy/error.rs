//! Mistakes in a policy: which key is wrong, on which line, and what was probably meant.

use std::fmt;

use crate::document::{Place, Source, toml};
use crate::text;

/// A mistake with its file and line, ready to print.
#[derive(Debug, PartialEq)]
pub struct PolicyError(pub String);

/// A mistake at a key path, not yet traced to the layer that made it.
#[derive(Debug)]
pub struct Fault {
    pub path: Vec<String>,
    pub mistake: Mistake,
}

/// What is wrong with a key or its value.
#[derive(Debug)]
pub enum Mistake {
    UnknownKey { key: String, known: Vec<String> },
    UnknownValue { value: String, known: Vec<String> },
    Other(String),
}

impl Fault {
    pub fn new(path: &[&str], message: impl Into<String>) -> Self {
        Self { path: path.iter().map(|&step| step.to_owned()).collect(), mistake: Mistake::Other(message.into()) }
    }

    pub fn under(mut self, parents: &[&str]) -> Self {
        self.path.splice(..0, parents.iter().map(|&step| step.to_owned()));
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.mistake {
            Mistake::UnknownKey { key, known } => write!(formatter, "unknown key `{key}`; {}", suggest(key, known)),
            Mistake::UnknownValue { value, known } => {
                write!(formatter, "unknown value `{value}`; {}", suggest(value, known))
            }
            Mistake::Other(message) => formatter.write_str(message),
        }
    }
}

pub fn suggest(word: &str, known: &[String]) -> String {
    text::suggest(word, &known.iter().map(String::as_str).collect::<Vec<_>>())
}

/// The offset of the last step of `path` that the document holds.
pub fn locate(document: &str, path: &[String]) -> usize {
    let Some(root) = toml::parse(Source::new("", None, document.to_owned())).root else { return 0 };
    let mut place = Place::new("", &root);
    for step in path {
        let Some(next) = place.get(step).or_else(|| place.item(step.parse().ok()?)) else { break };
        place = next;
    }
    place.head().start as usize
}

pub fn line_at(document: &str, offset: usize) -> usize {
    1 + document.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
