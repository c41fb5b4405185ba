//! Resolved values. They share their parts, so that adding to a long list, text or object costs
//! only what is added, and they live in one store, so that dropping them never recurses.

use super::expr::{Style, cannot_join};
use super::keys::{Key, Keys};
use super::{Fallible, limit};
use crate::document::Span;

/// The limit on nested calls while resolving. That many fit a 2 MiB stack in a debug build.
const MAX_NESTING: usize = 1000;
/// The work that any document may take, and what each key or value adds to that.
const BASE_STEPS: usize = 4_000_000;
const STEPS_PER_VALUE: usize = 16;
const BITS: u32 = 3;
const BRANCHES: usize = 1 << BITS;

#[derive(Clone, Copy)]
pub struct Resolved<'a> {
    pub shape: Shape<'a>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Scalar(&'a str, Style),
    Text(Rope),
    List(Rope),
    Object { fields: Trie, is_sealed: bool },
    Unknown,
}

/// A sequence of bytes or items, kept as a tree of the pieces (strands) that were joined to make it.
#[derive(Clone, Copy)]
pub struct Rope {
    strand: u32,
    pub length: u32,
}

pub enum Strand<'a> {
    Text(&'a str),
    Items(Vec<Resolved<'a>>),
    Pair(u32, u32),
}

/// An object's fields, found by the bits of their keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Trie {
    Empty,
    Leaf(u32),
    Fork(u32),
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: Key,
    pub key: Span,
    pub order: u32,
    pub value: Resolved<'a>,
}

pub struct Store<'a> {
    pub keys: &'a Keys,
    strands: Vec<Strand<'a>>,
    members: Vec<Member<'a>>,
    forks: Vec<[Trie; BRANCHES]>,
    steps_left: usize,
    nesting: usize,
}

fn branch(name: Key, level: u32) -> usize {
    (name >> (level * BITS)) as usize % BRANCHES
}

impl<'a> Store<'a> {
    pub fn new(keys: &'a Keys, values: usize) -> Self {
        let steps_left = BASE_STEPS + values * STEPS_PER_VALUE;
        Self { keys, strands: Vec::new(), members: Vec::new(), forks: Vec::new(), steps_left, nesting: 0 }
    }

    pub fn spend(&mut self, steps: usize, span: Span) -> Fallible<()> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.ok_or_else(|| limit(span, "has substitutions that take too much work to resolve"))?;
        Ok(())
    }

    /// Must be called on the way into each recursive step, and `leave` on the way out.
    pub fn enter(&mut self, span: Span) -> Fallible<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(limit(span, format!("has substitutions chained deeper than the limit of {MAX_NESTING}")));
        }
        self.spend(1, span)
    }

    pub fn leave(&mut self) {
        self.nesting -= 1;
    }

    fn rope(&mut self, length: usize, strand: Strand<'a>) -> Rope {
        self.strands.push(strand);
        Rope { strand: self.strands.len() as u32 - 1, length: length.try_into().unwrap_or(u32::MAX) }
    }

    pub fn list(&mut self, items: Vec<Resolved<'a>>) -> Shape<'a> {
        Shape::List(self.rope(items.len(), Strand::Items(items)))
    }

    fn pair(&mut self, left: Rope, right: Rope) -> Rope {
        // With no empty strand in a pair, a rope's length bounds the cost of walking it.
        match (left.length as usize, right.length as usize) {
            (0, _) => right,
            (_, 0) => left,
            (first, second) => self.rope(first.saturating_add(second), Strand::Pair(left.strand, right.strand)),
        }
    }

    /// The strands of a rope in order, with each pair replaced by its parts.
    pub fn strands(&self, rope: Rope) -> impl Iterator<Item = &Strand<'a>> {
        let mut waiting = vec![rope.strand];
        std::iter::from_fn(move || {
            loop {
                match &self.strands[waiting.pop()? as usize] {
                    Strand::Pair(left, right) => waiting.extend([right, left]),
                    strand => return Some(strand),
                }
            }
        })
    }

    pub fn trie(&mut self, members: &mut [Member<'a>], level: u32) -> Trie {
        match members {
            [] => Trie::Empty,
            [member] => {
                self.members.push(*member);
                Trie::Leaf(self.members.len() as u32 - 1)
            }
            _ => {
                let mut fork = [Trie::Empty; BRANCHES];
                members.sort_unstable_by_key(|member| branch(member.name, level));
                for group in members.chunk_by_mut(|a, b| branch(a.name, level) == branch(b.name, level)) {
                    let index = branch(group[0].name, level);
                    fork[index] = self.trie(group, level + 1);
                }
                self.fork(fork)
            }
        }
    }

    fn fork(&mut self, branches: [Trie; BRANCHES]) -> Trie {
        self.forks.push(branches);
        Trie::Fork(self.forks.len() as u32 - 1)
    }

    fn branches(&self, trie: Trie, level: u32) -> [Trie; BRANCHES] {
        let mut branches = [Trie::Empty; BRANCHES];
        match trie {
            Trie::Empty => {}
            Trie::Leaf(index) => branches[branch(self.members[index as usize].name, level)] = trie,
            Trie::Fork(index) => branches = self.forks[index as usize],
        }
        branches
    }

    pub fn get(&self, mut trie: Trie, name: Key) -> Option<Resolved<'a>> {
        let mut level = 0;
        while let Trie::Fork(index) = trie {
            trie = self.forks[index as usize][branch(name, level)];
            level += 1;
        }
        let Trie::Leaf(index) = trie else { return None };
        Some(self.members[index as usize]).filter(|member| member.name == name).map(|member| member.value)
    }

    /// The fields of an object, in the order in which they were first written.
    pub fn members(&self, trie: Trie) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        let mut waiting = vec![trie];
        while let Some(trie) = waiting.pop() {
            match trie {
                Trie::Empty => {}
                Trie::Leaf(index) => members.push(self.members[index as usize]),
                Trie::Fork(index) => waiting.extend(self.forks[index as usize]),
            }
        }
        members.sort_by_key(|member| member.order);
        members
    }

    /// What a key holds when it is defined twice.
    pub fn merge(&mut self, earlier: Resolved<'a>, later: Resolved<'a>) -> Fallible<Resolved<'a>> {
        let Shape::Object { fields: added, is_sealed: false } = later.shape else { return Ok(later) };
        let shape = match earlier.shape {
            Shape::Object { fields, is_sealed } => {
                Shape::Object { fields: self.unite(fields, added, 0, later.span)?, is_sealed }
            }
            Shape::Unknown => Shape::Unknown,
            _ => Shape::Object { fields: added, is_sealed: true },
        };
        Ok(Resolved { shape, ..later })
    }

    fn unite(&mut self, earlier: Trie, later: Trie, level: u32, span: Span) -> Fallible<Trie> {
        if earlier == Trie::Empty || earlier == later {
            return Ok(later);
        } else if later == Trie::Empty {
            return Ok(earlier);
        }
        self.enter(span)?;
        let united = if let (Trie::Leaf(old), Trie::Leaf(new)) = (earlier, later)
            && let (old, new) = (self.members[old as usize], self.members[new as usize])
            && old.name == new.name
        {
            let value = self.merge(old.value, new.value)?;
            self.trie(&mut [Member { value, order: old.order, ..new }], level)
        } else {
            let mut fork = self.branches(earlier, level);
            for (old, new) in fork.iter_mut().zip(self.branches(later, level)) {
                *old = self.unite(*old, new, level + 1, span)?;
            }
            self.fork(fork)
        };
        self.leave();
        Ok(united)
    }

    /// Concatenates two values that are written side by side.
    pub fn join(&mut self, left: Resolved<'a>, right: Resolved<'a>) -> Fallible<Resolved<'a>> {
        let mismatch = || cannot_join(right.span, left.kind(), right.kind());
        let shape = match (left.shape, right.shape) {
            (Shape::Unknown, _) | (_, Shape::Unknown) => Shape::Unknown,
            (Shape::Object { .. }, Shape::Object { .. }) => return self.merge(left, right),
            (Shape::Object { .. } | Shape::List(_), Shape::Scalar(_, Style::Unquoted)) => return Ok(left),
            (Shape::List(_), _) | (_, Shape::List(_)) => {
                let first = self.items(left)?.ok_or_else(mismatch)?;
                let second = self.items(right)?.ok_or_else(mismatch)?;
                Shape::List(self.pair(first, second))
            }
            _ => {
                let first = self.text(left).ok_or_else(mismatch)?;
                let second = self.text(right).ok_or_else(mismatch)?;
                Shape::Text(self.pair(first, second))
            }
        };
        Ok(Resolved { shape, ..left })
    }

    fn text(&mut self, value: Resolved<'a>) -> Option<Rope> {
        match value.shape {
            Shape::Scalar(text, _) => Some(self.rope(text.len(), Strand::Text(text))),
            Shape::Text(rope) => Some(rope),
            _ => None,
        }
    }

    fn items(&mut self, value: Resolved<'a>) -> Fallible<Option<Rope>> {
        Ok(match value.shape {
            Shape::List(rope) => Some(rope),
            Shape::Object { fields, .. } => {
                let members = self.members(fields);
                self.spend(members.len(), value.span)?;
                let numbered = self.keys.numbered(members.into_iter().map(|member| (member.name, member.value)));
                let Some(items) = numbered else { return Ok(None) };
                Some(self.rope(items.len(), Strand::Items(items)))
            }
            _ => None,
        })
    }
}

impl Resolved<'_> {
    fn kind(&self) -> &'static str {
        match self.shape {
            Shape::List(_) => "a list",
            Shape::Object { .. } => "an object",
            _ => "text",
        }
    }
}
