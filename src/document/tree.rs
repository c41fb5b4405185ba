//! The one tree that every format is read into.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

/// A map that keeps its keys in the order in which they were written.
pub type Map<V = Entry> = IndexMap<String, V, foldhash::fast::RandomState>;

/// A range of bytes in one of a document's sources.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// An index into the document's sources. It is 0 unless the span lies in an included file.
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Makes a span in the document's own file. The limit on that file's size keeps offsets within 32 bits.
    pub fn new(start: usize, end: usize) -> Self {
        Self { source: 0, start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    String(String),
    List(Vec<Node>),
    Map(Map),
    /// A value that only the running program knows: a substitution that is unresolved here, or a custom tag.
    Unknown,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: Span,
    pub node: Node,
}

impl Node {
    pub fn new(value: Value, span: Span) -> Self {
        Self { value, span }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.as_map()?.get(key)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.entry(key)?.node)
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn str_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.as_str()
    }

    /// The items of a list. Any other node has none.
    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn items_at(&self, keys: &[&str]) -> &[Self] {
        self.at(keys).map_or(&[], Self::items)
    }

    /// The entries of a map. Any other node has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.as_map().into_iter().flatten().map(|(key, entry)| (key.as_str(), entry))
    }

    /// Whether any string in this node, at any depth, passes `test`.
    pub fn has_string(&self, test: fn(&str) -> bool) -> bool {
        match &self.value {
            Value::String(text) => test(text),
            Value::List(items) => items.iter().any(|item| item.has_string(test)),
            Value::Map(map) => map.values().any(|entry| entry.node.has_string(test)),
            _ => false,
        }
    }

    /// A scalar's value as text.
    pub fn text(&self) -> Option<std::borrow::Cow<'_, str>> {
        match &self.value {
            Value::String(text) => Some(text.into()),
            Value::Bool(truth) => Some(truth.to_string().into()),
            Value::Int(whole) => Some(whole.to_string().into()),
            Value::Float(real) => Some(real.to_string().into()),
            _ => None,
        }
    }

    /// The type of the value as a message names it, such as "a string".
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Int(_) | Value::Float(_) => "a number",
            Value::String(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            Value::Unknown => "unknown",
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null | Value::Unknown => serializer.serialize_unit(),
            Value::Bool(truth) => serializer.serialize_bool(*truth),
            Value::Int(whole) => serializer.serialize_i128(*whole),
            Value::Float(real) if real.is_finite() => serializer.serialize_f64(*real),
            Value::Float(real) => serializer.collect_str(real),
            Value::String(text) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items),
            Value::Map(map) => serializer.collect_map(map.iter().map(|(key, entry)| (key, &entry.node))),
        }
    }
}
