//! Adds items to the lists of a YAML or JSON document and takes them out again, and leaves every
//! other byte as it is. No text is returned unless it reads as exactly the intended tree.

mod splice;
mod style;
mod syntax;

use std::rc::Rc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Document, Source, edit, yaml};
use splice::Cuts;
use style::Style;
use syntax::{Kind, Syntax};

/// What stood where a list is to be, if not a list with items. It is stored in users' manifests.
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

/// New first items for some lists of one map.
pub struct Addition {
    /// A JSON pointer.
    pub map: String,
    /// The key that new keys are put beside.
    pub neighbour: &'static str,
    pub lists: Vec<(&'static str, Vec<Value>)>,
}

pub struct Removal {
    pub map: String,
    /// The key of each list, the items to remove, and what it was before they were added.
    pub lists: Vec<(&'static str, Vec<usize>, Option<Origin>)>,
}

/// Changes are made in the order given, so those inside a list's items come before those to the list.
pub struct Editor<'a> {
    pub tree: Value,
    text: &'a str,
    /// The text with a final line break.
    lines: String,
    syntax: Rc<Syntax>,
}

impl<'a> Editor<'a> {
    pub fn new(document: &'a Document) -> Option<Self> {
        let (text, tree) = (&document.sources[0].text, serde_json::to_value(document.root.as_ref()?).ok()?);
        let lines = match text.ends_with('\n') {
            true => text.clone(),
            false => format!("{text}{}", if text.contains("\r\n") { "\r\n" } else { "\n" }),
        };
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
        // A block scalar takes in the indented comments after it, and needs a final line break.
        [true, false].into_iter().find_map(|has_block_scalars| {
            let mut cuts = self.cuts();
            cuts.style.has_block_scalars = has_block_scalars;
            additions.iter().try_for_each(|addition| self.cut_addition(&mut cuts, addition))?;
            self.verified(cuts, &intended, true)
        })
    }

    fn cut_addition(&self, cuts: &mut Cuts, addition: &Addition) -> Option<()> {
        let (map, mut entries) = (self.syntax.at(&addition.map)?, Vec::new());
        for (key, items) in &addition.lists {
            // A list that is written elsewhere is copied here, so that its other users keep theirs.
            let all = || [items, self.items(&addition.map, key)].concat();
            match (map.own(key), self.origin(&addition.map, key)) {
                (Some(pair), None) => cuts.prepend(pair, items)?,
                (Some(pair), Some(_)) => cuts.set(map, pair, &all()),
                (None, _) => entries.push((*key, all().into())),
            }
        }
        if entries.is_empty() { Some(()) } else { cuts.add_entries(map, addition.neighbour, &entries) }
    }

    pub fn remove(&self, removals: &[Removal]) -> Option<String> {
        let mut intended = self.tree.clone();
        for Removal { map, lists } in removals {
            for (key, doomed, _) in lists {
                let list = intended.pointer_mut(map)?.get_mut(key)?.as_array_mut()?;
                doomed.iter().rev().for_each(|index| _ = list.remove(*index));
            }
        }
        // Once another program has rewritten the text, what was written before may no longer fit.
        [(true, true), (false, true), (false, false)].into_iter().find_map(|(as_written, keeps_ending)| {
            let mut cuts = self.cuts();
            removals.iter().try_for_each(|removal| self.cut_removal(&mut cuts, removal, as_written))?;
            self.verified(cuts, &intended, keeps_ending)
        })
    }

    fn cut_removal(&self, cuts: &mut Cuts, removal: &Removal, as_written: bool) -> Option<()> {
        let (map, mut entries) = (self.syntax.at(&removal.map)?, Vec::new());
        for (key, doomed, origin) in &removal.lists {
            // A list that is written elsewhere changes when its anchor does.
            let Some(pair) = map.own(key).filter(|pair| matches!(pair.value.kind, Kind::List)) else { continue };
            match (origin, doomed.len() == pair.value.children.len()) {
                (Some(Origin::Absent), true) => entries.push(pair),
                (Some(Origin::Merged), _) if as_written => entries.push(pair),
                (Some(Origin::Empty(old)), true) | (Some(Origin::Alias(old)), _) if as_written => {
                    cuts.restore(pair, old);
                }
                (_, true) => cuts.restore(pair, " []"),
                (_, false) => cuts.remove_items(pair.value, |index| doomed.binary_search(&index).is_ok()),
            }
        }
        cuts.remove_entries(map, &entries);
        Some(())
    }

    fn cuts(&self) -> Cuts<'_> {
        Cuts { text: &self.lines, style: Style::of(&self.lines, &self.syntax), made: Vec::new() }
    }

    fn verified(&self, cuts: Cuts, intended: &Value, keeps_ending: bool) -> Option<String> {
        let mut new = edit::splice(&self.lines, cuts.made)?;
        if keeps_ending {
            new.truncate(new.strip_suffix(&self.lines[self.text.len()..])?.len());
        }
        let is_json = |text| serde_json::from_str::<IgnoredAny>(text).is_ok();
        let reread = serde_json::to_value(yaml::parse(Source::new("", None, new.clone())).root?).ok()?;
        (is_same(&reread, intended) && (!is_json(self.text) || is_json(&new))).then_some(new)
    }
}

/// A key that is missing, null or an empty list is all one to Kubernetes.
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
