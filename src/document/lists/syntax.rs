//! A YAML document as it is written: where each node ends, its style, and its aliases unexpanded.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, ScalarStyle, StructureStyle};

use crate::document::yaml;

pub const MERGE: &str = "<<";

pub struct Syntax {
    pub start: usize,
    /// Just after its last character that is not white space.
    pub end: usize,
    pub kind: Kind,
    pub is_flow: bool,
    /// A list's items, or a map's keys and values by turns.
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

/// Only for a text that [`yaml::parse`] accepts, which bounds its depth.
pub fn parse(text: &str) -> Option<Rc<Syntax>> {
    let (mut open, mut anchors) = (Vec::<(Syntax, usize)>::new(), HashMap::new());
    for event in yaml::events(text) {
        let (event, place) = event.ok()?;
        let range = place.byte_range().unwrap_or_default();
        let written = text.get(range.clone()).unwrap_or_default();
        let end = range.start + written.trim_ascii_end().len();
        let node = |kind, is_flow| Syntax { start: range.start, end, kind, is_flow, children: Vec::new() };
        let (done, anchor) = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, anchor_id, .. }
                if value.is_empty() || value == "~" && written != "~" =>
            {
                (node(Kind::Absent, false), anchor_id)
            }
            Event::Scalar { value, anchor_id, .. } => (node(Kind::Scalar(value.into_owned()), false), anchor_id),
            Event::Alias { anchor_id, .. } => (node(Kind::Alias(Rc::clone(anchors.get(&anchor_id)?)), false), 0),
            Event::SequenceStart { style, anchor_id, .. } => {
                open.push((node(Kind::List, matches!(style, StructureStyle::Flow)), anchor_id));
                continue;
            }
            Event::MappingStart { style, anchor_id, .. } => {
                open.push((node(Kind::Map, matches!(style, StructureStyle::Flow)), anchor_id));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (mut whole, anchor) = open.pop()?;
                let last = whole.children.iter().rfind(|child| !matches!(child.kind, Kind::Absent));
                whole.end = if whole.is_flow { range.start + 1 } else { last.map_or(whole.end, |last| last.end) };
                (whole, anchor)
            }
            _ => continue,
        };
        let done = Rc::new(done);
        if anchor != 0 {
            anchors.insert(anchor, Rc::clone(&done));
        }
        match open.last_mut() {
            Some((parent, _)) => parent.children.push(done),
            None => return Some(done),
        }
    }
    None
}

impl Syntax {
    pub fn pairs(&self) -> impl DoubleEndedIterator<Item = Pair<'_>> {
        let children = if matches!(self.kind, Kind::Map) { self.children.as_slice() } else { &[] };
        children.chunks_exact(2).map(|pair| Pair { key: &pair[0], value: &pair[1] })
    }

    /// The entry that the map itself has. Of two, the later one counts.
    pub fn own(&self, key: &str) -> Option<Pair<'_>> {
        self.pairs().rfind(|pair| matches!(&pair.key.kind, Kind::Scalar(own) if own == key))
    }

    /// Where the node at a JSON pointer is written, through any alias or merge key.
    pub fn at(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |node, step| match step.parse::<usize>() {
            Ok(index) => Some(node.children.get(index)?.target()),
            Err(_) => node.get(step),
        })
    }

    fn get(&self, key: &str) -> Option<&Self> {
        if let Some(pair) = self.own(key) {
            return Some(pair.value.target());
        }
        let merged = self.own(MERGE)?.value.target();
        match merged.kind {
            Kind::List => merged.children.iter().find_map(|map| map.target().get(key)),
            _ => merged.get(key),
        }
    }

    fn target(&self) -> &Self {
        if let Kind::Alias(target) = &self.kind { target } else { self }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.kind, Kind::List | Kind::Map) && !self.is_flow
    }
}

impl Pair<'_> {
    /// All that follows the colon, to the value's end.
    pub fn value_range(&self, text: &str) -> std::ops::Range<usize> {
        let after_key = text[self.key.end..].trim_ascii_start();
        let start = after_key.strip_prefix(':').map_or(self.key.end, |rest| text.len() - rest.len());
        start..if matches!(self.value.kind, Kind::Absent) { start } else { self.value.end }
    }
}
