//! A YAML document as it is written: where each node ends, its style, and its aliases unexpanded.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::splice::past_colon;
use crate::document::yaml::MERGE_KEY;
use crate::document::yaml::events::{self, AnchorId, Event};

pub struct Syntax {
    pub start: usize,
    /// The offset after its last character that is not white space.
    pub end: usize,
    pub kind: Kind,
    pub is_flow: bool,
    /// A list's items, or a map's keys and values in alternation.
    pub children: Vec<Rc<Syntax>>,
}

pub enum Kind {
    /// A value that is left out, which means null.
    Absent,
    Scalar(String),
    Alias(Rc<Syntax>),
    List,
    Map,
}

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub key: &'a Syntax,
    pub value: &'a Syntax,
}

/// The text must be one that `yaml::parse` accepts, because only that limits the depth and refuses cycles.
pub fn parse(text: &str) -> Option<Rc<Syntax>> {
    let mut builder = Builder::default();
    let read = events::read(text, |event| {
        builder.take(event, text);
        Ok(())
    });
    read.ok().and(builder.root)
}

#[derive(Default)]
struct Builder {
    open: Vec<(Syntax, Option<AnchorId>)>,
    anchors: HashMap<AnchorId, Rc<Syntax>>,
    root: Option<Rc<Syntax>>,
}

impl Builder {
    fn take(&mut self, Event { kind, span, anchor }: Event, text: &str) {
        let start = span.start as usize;
        let end = start + text[span.range()].trim_ascii_end().len();
        let node = |kind, is_flow| Syntax { start, end, kind, is_flow, children: Vec::new() };
        match kind {
            events::Kind::Scalar(..) if start == end => self.add(node(Kind::Absent, false), anchor),
            events::Kind::Scalar(value, _) => self.add(node(Kind::Scalar(value), false), anchor),
            events::Kind::Alias(target) => {
                let kind = self.anchors.get(&target).cloned().map_or(Kind::Absent, Kind::Alias);
                self.add(node(kind, false), None);
            }
            events::Kind::List { is_flow } => self.open.push((node(Kind::List, is_flow), anchor)),
            events::Kind::Map { is_flow } => self.open.push((node(Kind::Map, is_flow), anchor)),
            events::Kind::NotForKubectl(_) => {}
            events::Kind::End => {
                let Some((mut whole, anchor)) = self.open.pop() else { return };
                let last = whole.children.iter().rfind(|child| !matches!(child.kind, Kind::Absent));
                whole.end = if whole.is_flow { start + 1 } else { last.map_or(whole.end, |last| last.end) };
                self.add(whole, anchor);
            }
        }
    }

    fn add(&mut self, node: Syntax, anchor: Option<AnchorId>) {
        let node = Rc::new(node);
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, Rc::clone(&node));
        }
        match self.open.last_mut() {
            Some((parent, _)) => parent.children.push(node),
            None => self.root = Some(node),
        }
    }
}

impl Syntax {
    pub fn pairs(&self) -> impl DoubleEndedIterator<Item = Pair<'_>> {
        let children = if matches!(self.kind, Kind::Map) { self.children.as_slice() } else { &[] };
        children.chunks_exact(2).map(|pair| Pair { key: &pair[0], value: &pair[1] })
    }

    /// Finds a key that is written in this map, and that no later key or merge key overrides.
    pub fn own(&self, key: &str) -> Option<Pair<'_>> {
        self.pairs().rfind(|pair| pair.gives(key).is_some()).filter(|pair| pair.has_key(key))
    }

    /// Finds where the node at a JSON pointer is written, following aliases and merge keys.
    pub fn at(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |node, step| match step.parse::<usize>() {
            Ok(index) => Some(node.children.get(index)?.target()),
            Err(_) => node.get(step),
        })
    }

    fn get(&self, key: &str) -> Option<&Self> {
        self.pairs().rev().find_map(|pair| pair.gives(key))
    }

    fn target(&self) -> &Self {
        if let Kind::Alias(target) = &self.kind { target } else { self }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.kind, Kind::List | Kind::Map) && !self.is_flow
    }
}

impl<'a> Pair<'a> {
    fn has_key(&self, key: &str) -> bool {
        matches!(&self.key.kind, Kind::Scalar(own) if own == key)
    }

    /// The value that this pair gives `key`, by being that key or by merging it in.
    fn gives(&self, key: &str) -> Option<&'a Syntax> {
        let value = self.value.target();
        match value.kind {
            _ if self.has_key(key) => Some(value),
            _ if !self.has_key(MERGE_KEY) => None,
            Kind::List => value.children.iter().find_map(|map| map.target().get(key)),
            _ => value.get(key),
        }
    }

    /// The text from after the colon to the end of the value.
    pub fn value_range(&self, text: &str) -> Range<usize> {
        let start = past_colon(text, self.key.end);
        start..if matches!(self.value.kind, Kind::Absent) { start } else { self.value.end }
    }
}
