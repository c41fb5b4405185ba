//! A map that keeps the order of its keys. Most have a few short ones, and then cost one allocation
//! and no hashing.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::Entry;

/// Up to this many keys are searched in turn.
const FEW: usize = 16;

#[derive(Debug, Clone)]
pub struct Map<V = Entry> {
    pairs: Vec<(SmolStr, V)>,
    #[expect(clippy::box_collection, reason = "most maps have none, and stay small")]
    index: Option<Box<HashMap<SmolStr, usize>>>,
}

impl<V> Map<V> {
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Self { pairs: Vec::with_capacity(capacity), index: None }
    }

    /// None if a key is given twice.
    pub fn of_distinct(pairs: Vec<(SmolStr, V)>) -> Option<Self> {
        let mut map = Self { pairs, index: None };
        map.reindex();
        let is_distinct = match &map.index {
            Some(index) => index.len() == map.len(),
            None => (1..map.len()).all(|at| map.position(&map.pairs[at].0) == Some(at)),
        };
        is_distinct.then_some(map)
    }

    fn reindex(&mut self) {
        let places = || self.pairs.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect();
        self.index = (self.len() > FEW).then(|| Box::new(places()));
    }

    fn position(&self, key: &str) -> Option<usize> {
        match &self.index {
            Some(index) => index.get(key).copied(),
            None => self.pairs.iter().position(|(own, _)| own.len() == key.len() && own == key),
        }
    }

    fn push(&mut self, key: SmolStr, value: V) -> usize {
        let at = self.len();
        if let Some(index) = &mut self.index {
            index.insert(key.clone(), at);
        }
        self.pairs.push((key, value));
        if at == FEW {
            self.reindex();
        }
        at
    }

    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        Some(&self.pairs[self.position(key)?].1)
    }

    /// A key that is given again keeps its place. Returns that place, and the value that it had.
    pub fn insert_full(&mut self, key: impl Into<SmolStr>, value: V) -> (usize, Option<V>) {
        let key = key.into();
        match self.position(&key) {
            Some(at) => (at, Some(std::mem::replace(&mut self.pairs[at].1, value))),
            None => (self.push(key, value), None),
        }
    }

    pub fn insert(&mut self, key: impl Into<SmolStr>, value: V) -> Option<V> {
        self.insert_full(key, value).1
    }

    pub fn get_or_insert(&mut self, key: &str, value: impl FnOnce() -> V) -> &mut V {
        let at = self.position(key).unwrap_or_else(|| self.push(key.into(), value()));
        &mut self.pairs[at].1
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&str, &V) -> bool) {
        self.pairs.retain(|(key, value)| keeps(key, value));
        self.reindex();
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut V)> {
        self.pairs.iter_mut().map(|(key, value)| (key.as_str(), value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.pairs.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.pairs.iter_mut().map(|(_, value)| value)
    }
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: PartialEq> PartialEq for Map<V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}

impl<V> IntoIterator for Map<V> {
    type Item = (SmolStr, V);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.pairs.into_iter()
    }
}

impl<K: Into<SmolStr>, V> FromIterator<(K, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut map = Self::new();
        pairs.into_iter().for_each(|(key, value)| _ = map.insert(key, value));
        map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_and_keep_their_order_at_every_size() {
        for size in 1..3 * FEW {
            let pairs: Vec<(SmolStr, usize)> = (0..size).map(|at| (format!("k{at}").into(), at)).collect();
            let mut map: Map<usize> = pairs.iter().cloned().collect();
            assert_eq!(Map::of_distinct(pairs.clone()).as_ref(), Some(&map));
            assert_eq!(Map::of_distinct([&pairs[..], &pairs[size - 1..]].concat()), None);
            assert_eq!(map.insert_full("k0", 0), (0, Some(0)));
            map.retain(|_, value| value % 3 != 1);
            assert!(map.values().is_sorted());
            for (key, value) in &pairs {
                assert_eq!(map.get(key), (value % 3 != 1).then_some(value));
            }
        }
    }
}
