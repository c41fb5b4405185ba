//! The changes of `inject`: it adds items to the lists of a document, and takes them out again.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout::Layout;
use super::syntax::{self, Kind, Syntax};
use crate::document::Document;

/// What a key held before items were added to it, unless it held a list with items. This is serialised
/// into users' manifests, so its names must not change.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Absent,
    /// A merge key gave the map this list.
    Merged,
    /// A null or an empty list, as written after the colon.
    Empty(String),
    Alias(String),
}

/// One change to a list, described without regard to how the document is written.
#[derive(Debug)]
pub struct Change {
    pub path: ListPath,
    pub operation: Operation,
}

#[derive(Debug)]
pub struct ListPath {
    /// The JSON pointer of the map that has the list.
    pub parent: String,
    pub key: &'static str,
}

#[derive(Debug)]
pub enum Operation {
    /// Puts these items at the front of the list, and creates the list if there is none.
    Prepend(Vec<Value>),
    /// Removes the items at these ascending indices. `origin` is what the key held before they were added.
    Remove { indices: Vec<usize>, origin: Option<Origin> },
}

impl Change {
    pub fn new(parent: &str, key: &'static str, operation: Operation) -> Self {
        Self { path: ListPath { parent: parent.to_owned(), key }, operation }
    }
}

/// Changes are made in the order given, so a change inside an item must come before a change to its list.
pub struct Editor<'a> {
    pub tree: Value,
    text: &'a str,
    /// The text with a final line break.
    lines: String,
    syntax: Rc<Syntax>,
}

impl<'a> Editor<'a> {
    pub fn new(document: &'a Document) -> Option<Self> {
        let text = &document.sources[0].text;
        let tree = serde_json::to_value(document.root.as_ref()?).ok()?;
        let mut lines = text.clone();
        if !text.ends_with('\n') {
            lines += if text.contains("\r\n") { "\r\n" } else { "\n" };
        }
        Some(Self { tree, text, syntax: syntax::parse(&lines)?, lines })
    }

    pub fn origin(&self, map: &str, key: &str) -> Option<Origin> {
        let Some(pair) = self.syntax.at(map)?.own(key) else {
            return Some(if self.items(map, key).is_empty() { Origin::Absent } else { Origin::Merged });
        };
        let written = || self.lines[pair.value_range(&self.lines)].to_owned();
        match pair.value.kind {
            _ if self.items(map, key).is_empty() => Some(Origin::Empty(written())),
            Kind::Alias(_) => Some(Origin::Alias(written())),
            _ => None,
        }
    }

    fn items(&self, map: &str, key: &str) -> &[Value] {
        self.tree.pointer(map).and_then(|map| map.get(key)?.as_array()).map_or(&[], Vec::as_slice)
    }

    /// The tree as the changes leave it.
    fn intended(&self, changes: &[Change]) -> Option<Value> {
        let mut tree = self.tree.clone();
        for Change { path, operation } in changes {
            let list = tree.pointer_mut(&path.parent)?.as_object_mut()?.entry(path.key).or_insert(Value::Null);
            match operation {
                Operation::Prepend(items) if list.is_null() => *list = items.clone().into(),
                Operation::Prepend(items) => *list = [&items[..], list.as_array()?].concat().into(),
                Operation::Remove { indices, .. } => {
                    for index in indices.iter().rev() {
                        list.as_array_mut()?.remove(*index);
                    }
                }
            }
        }
        Some(tree)
    }

    /// Makes changes that all prepend. `neighbour` gives, for a new key, the key that it is put beside.
    pub fn add(&self, changes: &[Change], neighbour: fn(&str) -> &'static str) -> Option<String> {
        let intended = self.intended(changes)?;
        let attempt = |has_block_scalars| {
            let mut layout = Layout::new(&self.lines, &self.syntax);
            layout.style.has_block_scalars = has_block_scalars;
            for of_one_map in changes.chunk_by(has_same_map) {
                self.cut_addition(&mut layout, of_one_map, neighbour(of_one_map[0].path.key))?;
            }
            layout.splice.verified(self.added_ending(), |reread| is_same(reread, &intended))
        };
        // A block scalar reads better, but it swallows indented comments after it and needs a final line break.
        attempt(true).or_else(|| attempt(false))
    }

    fn cut_addition(&self, layout: &mut Layout, changes: &[Change], neighbour: &str) -> Option<()> {
        let map = self.syntax.at(&changes[0].path.parent)?;
        let mut entries = Vec::new();
        for Change { path: ListPath { parent, key }, operation } in changes {
            let Operation::Prepend(items) = operation else { return None };
            // A list that is written elsewhere is copied here, so that its other users do not get the new items.
            let all = || [items, self.items(parent, key)].concat();
            match (map.own(key), self.origin(parent, key)) {
                (Some(pair), None) => layout.prepend(pair, items)?,
                (Some(pair), Some(_)) => layout.set(map, pair, &all()),
                (None, _) => entries.push((*key, all().into())),
            }
        }
        if entries.is_empty() { Some(()) } else { layout.add_entries(map, neighbour, &entries) }
    }

    /// Makes changes that all remove.
    pub fn remove(&self, changes: &[Change]) -> Option<String> {
        let intended = self.intended(changes)?;
        let attempt = |as_written, added_ending| {
            let mut layout = Layout::new(&self.lines, &self.syntax);
            for of_one_map in changes.chunk_by(has_same_map) {
                self.cut_removal(&mut layout, of_one_map, as_written)?;
            }
            layout.splice.verified(added_ending, |reread| is_same(reread, &intended))
        };
        // The first attempt restores each origin as it was written. If another program has reformatted the
        // text since, that may no longer fit, and the text may even need a final line break that it lacked.
        let ending = self.added_ending();
        attempt(true, ending).or_else(|| attempt(false, ending)).or_else(|| attempt(false, ""))
    }

    fn cut_removal(&self, layout: &mut Layout, changes: &[Change], as_written: bool) -> Option<()> {
        let map = self.syntax.at(&changes[0].path.parent)?;
        let mut entries = Vec::new();
        for Change { path, operation } in changes {
            let Operation::Remove { indices, origin } = operation else { return None };
            // A list that is written elsewhere changes when its anchor does.
            let Some(pair) = map.own(path.key).filter(|pair| matches!(pair.value.kind, Kind::List)) else { continue };
            match (origin, indices.len() == pair.value.children.len()) {
                (Some(Origin::Absent), true) => entries.push(pair),
                (Some(Origin::Merged), _) if as_written => entries.push(pair),
                (Some(Origin::Empty(old)), true) | (Some(Origin::Alias(old)), _) if as_written => {
                    layout.restore(pair, old);
                }
                (_, true) => layout.restore(pair, " []"),
                (_, false) => layout.remove_items(pair.value, |index| indices.binary_search(&index).is_ok()),
            }
        }
        layout.remove_entries(map, &entries);
        Some(())
    }

    /// The line break that `lines` has and the original text lacks, if any.
    fn added_ending(&self) -> &str {
        &self.lines[self.text.len()..]
    }
}

fn has_same_map(left: &Change, right: &Change) -> bool {
    left.path.parent == right.path.parent
}

/// Compares two trees as Kubernetes does, to which a missing key, a null and an empty list are the same.
pub fn is_same(left: &Value, right: &Value) -> bool {
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    match (left, right) {
        (Value::Object(own), Value::Object(other)) => {
            own.iter().all(|(key, value)| is_same(value, &right[key]))
                && other.iter().all(|(key, value)| own.contains_key(key) || is_empty(value))
        }
        (Value::Array(own), Value::Array(other)) => {
            own.len() == other.len() && own.iter().zip(other).all(|(own, other)| is_same(own, other))
        }
        _ => left == right || is_empty(left) && is_empty(right),
    }
}
