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

/// Items to put at the front of some lists of one map.
pub struct Addition {
    /// The JSON pointer of the map.
    pub map: String,
    /// The key that new keys are put beside.
    pub neighbour: &'static str,
    pub lists: Vec<(&'static str, Vec<Value>)>,
}

pub struct Removal {
    pub map: String,
    /// For each list: its key, the indices of the items to remove, and what it was before they were added.
    pub lists: Vec<(&'static str, Vec<usize>, Option<Origin>)>,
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

    pub fn add(&self, additions: &[Addition]) -> Option<String> {
        let mut intended = self.tree.clone();
        for Addition { map, lists, .. } in additions {
            for (key, items) in lists {
                let list = intended.pointer_mut(map)?.as_object_mut()?.entry(*key).or_insert(Value::Null);
                let old = if list.is_null() { &[][..] } else { list.as_array()? };
                *list = [items, old].concat().into();
            }
        }
        let attempt = |has_block_scalars| {
            let mut layout = Layout::new(&self.lines, &self.syntax);
            layout.style.has_block_scalars = has_block_scalars;
            for addition in additions {
                self.cut_addition(&mut layout, addition)?;
            }
            layout.splice.verified(self.added_ending(), |reread| is_same(reread, &intended))
        };
        // A block scalar reads better, but it swallows indented comments after it and needs a final line break.
        attempt(true).or_else(|| attempt(false))
    }

    fn cut_addition(&self, layout: &mut Layout, addition: &Addition) -> Option<()> {
        let map = self.syntax.at(&addition.map)?;
        let mut entries = Vec::new();
        for (key, items) in &addition.lists {
            // A list that is written elsewhere is copied here, so that its other users do not get the new items.
            let all = || [items, self.items(&addition.map, key)].concat();
            match (map.own(key), self.origin(&addition.map, key)) {
                (Some(pair), None) => layout.prepend(pair, items)?,
                (Some(pair), Some(_)) => layout.set(map, pair, &all()),
                (None, _) => entries.push((*key, all().into())),
            }
        }
        if entries.is_empty() { Some(()) } else { layout.add_entries(map, addition.neighbour, &entries) }
    }

    pub fn remove(&self, removals: &[Removal]) -> Option<String> {
        let mut intended = self.tree.clone();
        for Removal { map, lists } in removals {
            for (key, indices, _) in lists {
                let list = intended.pointer_mut(map)?.get_mut(key)?.as_array_mut()?;
                for index in indices.iter().rev() {
                    list.remove(*index);
                }
            }
        }
        let attempt = |as_written, added_ending| {
            let mut layout = Layout::new(&self.lines, &self.syntax);
            for removal in removals {
                self.cut_removal(&mut layout, removal, as_written)?;
            }
            layout.splice.verified(added_ending, |reread| is_same(reread, &intended))
        };
        // The first attempt restores each origin as it was written. If another program has reformatted the
        // text since, that may no longer fit, and the text may even need a final line break that it lacked.
        let ending = self.added_ending();
        attempt(true, ending).or_else(|| attempt(false, ending)).or_else(|| attempt(false, ""))
    }

    fn cut_removal(&self, layout: &mut Layout, removal: &Removal, as_written: bool) -> Option<()> {
        let map = self.syntax.at(&removal.map)?;
        let mut entries = Vec::new();
        for (key, indices, origin) in &removal.lists {
            // A list that is written elsewhere changes when its anchor does.
            let Some(pair) = map.own(key).filter(|pair| matches!(pair.value.kind, Kind::List)) else { continue };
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
