//! Gives each key name a number, and spells the paths by which a problem names a key.

use std::rc::Rc;

use indexmap::IndexMap;

use crate::document::{Problem, Span};
use crate::text::clip;

pub type Key = u32;

#[derive(Default)]
pub struct Keys(IndexMap<String, u32>);

/// The field that a value is written in.
pub struct Owner {
    pub parent: Option<Rc<Owner>>,
    pub keys: Vec<Key>,
    pub span: Span,
    /// The field to name in a problem instead of this one. It is set if this key may really be the tail of
    /// that earlier field's value, which must not be printed.
    pub stand_in: Option<Rc<Owner>>,
}

impl Owner {
    pub fn path(&self) -> Vec<Key> {
        let mut path = self.parent.as_deref().map(Self::path).unwrap_or_default();
        path.extend(&self.keys);
        path
    }
}

impl Keys {
    pub fn add_path(&mut self, names: impl IntoIterator<Item = String>) -> Vec<Key> {
        let mut path = Vec::new();
        for name in names {
            path.push(self.add(name));
        }
        path
    }

    fn add(&mut self, name: String) -> Key {
        let hash = name.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        self.0.insert_full(name, hash ^ (hash >> 16)).0 as Key
    }

    /// The hash that `java.util.HashMap` uses for the key.
    pub fn java_hash(&self, key: Key) -> u32 {
        self.0[key as usize]
    }

    pub fn name(&self, key: Key) -> &str {
        self.0.get_index(key as usize).map_or("", |(name, _)| name)
    }

    /// The path as it could be written in a document.
    pub fn spell(&self, path: &[Key]) -> String {
        let spell = |&key| {
            let name = clip(self.name(key), 200);
            let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_');
            if is_plain { name } else { format!("{name:?}") }
        };
        clip(&path.iter().map(spell).collect::<Vec<_>>().join("."), 400)
    }

    pub fn about(&self, mut problem: Box<Problem>, owner: Option<&Owner>) -> Box<Problem> {
        if let Some(owner) = owner {
            let owner = owner.stand_in.as_deref().unwrap_or(owner);
            *problem = problem.about(self.spell(&owner.path()), owner.span);
        }
        problem
    }

    /// The items of an object that is joined to a list: those whose keys are numbers, in that order.
    pub fn numbered<T>(&self, fields: impl IntoIterator<Item = (Key, T)>) -> Option<Vec<T>> {
        let number = |key| self.name(key).parse::<i32>().ok().filter(|number| *number >= 0);
        let items: std::collections::BTreeMap<i32, T> =
            fields.into_iter().filter_map(|(key, item)| Some((number(key)?, item))).collect();
        (!items.is_empty()).then(|| items.into_values().collect())
    }
}
