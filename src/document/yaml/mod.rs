//! Reads one YAML document into a tree, with its aliases expanded and its merge keys applied.

pub(super) mod events;
mod mask;
mod refusal;
mod scalar;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use super::{Document, Entry, Flaw, MAX_DEPTH, MAX_EXPANSION, Map, Node, Problem, Source, Span, Value, keypath};
use events::{AnchorId, Event, Kind, Typing};

pub(super) const MERGE_KEY: &str = "<<";

/// Aliases may add `FREE_EXPANSION` bytes, plus `EXPANSION_FACTOR` times the document's own size. If the
/// allowance did not follow the size, each tiny document of a stream could spend all of `MAX_EXPANSION`.
const FREE_EXPANSION: usize = 4 << 20;
const EXPANSION_FACTOR: usize = 1000;
/// What a copy of a node is charged, besides its text and its children.
const SCALAR_BYTES: usize = 64;
const COLLECTION_BYTES: usize = 136;

type Take<'a> = &'a mut dyn FnMut(Event) -> Result<(), Problem>;

pub fn parse(source: Source) -> Document {
    build(source, |text, take| events::read(text, take))
}

/// Builds the tree from the events that `read` finds in the text. JSON's tree is built here too.
pub(super) fn build(source: Source, read: fn(&str, Take) -> Result<(), Problem>) -> Document {
    let budget = MAX_EXPANSION.min(FREE_EXPANSION + EXPANSION_FACTOR * source.text.len());
    let mut builder = Builder { budget, ..Builder::default() };
    let root = match read(&source.text, &mut |event| builder.take(event)) {
        Ok(()) => Some(builder.root.unwrap_or(Node::new(Value::Null, Span::default()))),
        Err(problem) => {
            builder.problems.push(problem);
            None
        }
    };
    Document::new(source, root, builder.problems)
}

/// A finished node, with what a copy of it costs.
#[derive(Clone)]
struct Built {
    node: Node,
    bytes: usize,
    height: usize,
}

/// A list or map that is still being read.
struct Open {
    built: Built,
    anchor: Option<AnchorId>,
    /// The key whose value comes next.
    key: Option<(String, Span)>,
    merges: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<AnchorId, Built>,
    /// The bytes that copies for anchors and aliases may still take.
    budget: usize,
    root: Option<Node>,
    problems: Vec<Problem>,
}

impl Builder {
    fn take(&mut self, Event { kind, span, anchor }: Event) -> Result<(), Problem> {
        match kind {
            Kind::Scalar(text, typing) => {
                let bytes = SCALAR_BYTES + text.len();
                let value = match typing {
                    _ if self.wants_key() => Value::String(text),
                    Typing::Inferred => scalar::resolve(text),
                    Typing::String => Value::String(text),
                    Typing::Custom => Value::Unknown,
                };
                self.add(Built { node: Node::new(value, span), bytes, height: 0 }, anchor)
            }
            Kind::Alias(target) => self.alias(target, span),
            Kind::List { .. } => self.begin(Value::List(Vec::new()), span, anchor),
            Kind::Map { .. } => self.begin(Value::Map(Map::new()), span, anchor),
            Kind::End => self.end(),
        }
    }

    fn wants_key(&self) -> bool {
        self.open.last().is_some_and(|open| open.key.is_none() && open.built.node.as_map().is_some())
    }

    fn begin(&mut self, value: Value, span: Span, anchor: Option<AnchorId>) -> Result<(), Problem> {
        if self.wants_key() {
            let problem = Problem::new(Flaw::Syntax, span, "a list or map stands where a key should be");
            return Err(problem.fix("if this is {{ a template }}, render it or put it in quotes"));
        }
        if self.open.len() >= MAX_DEPTH {
            return Err(Problem::too_deep(span));
        }
        let built = Built { node: Node::new(value, span), bytes: COLLECTION_BYTES, height: 1 };
        self.open.push(Open { built, anchor, key: None, merges: Vec::new() });
        Ok(())
    }

    fn end(&mut self) -> Result<(), Problem> {
        let Some(Open { mut built, anchor, merges, .. }) = self.open.pop() else { return Ok(()) };
        if let Value::Map(map) = &mut built.node.value {
            for merged in merges {
                let Value::Map(inherited) = merged.value else {
                    return Err(Problem::new(Flaw::Syntax, merged.span, "a merge key takes a map or a list of maps"));
                };
                for (key, entry) in inherited {
                    map.entry(key).or_insert(entry);
                }
            }
        }
        self.add(built, anchor)
    }

    fn alias(&mut self, target: AnchorId, span: Span) -> Result<(), Problem> {
        let cyclic = || Problem::new(Flaw::Syntax, span, "this alias is inside the node that it refers to");
        let mut built = self.anchors.get(&target).ok_or_else(cyclic)?.clone();
        self.spend(built.bytes, span)?;
        if self.open.len() + built.height > MAX_DEPTH {
            return Err(Problem::too_deep(span));
        }
        built.node.span = span;
        self.add(built, None)
    }

    fn spend(&mut self, bytes: usize, span: Span) -> Result<(), Problem> {
        let refusal = || Problem::new(Flaw::Limit, span, "its aliases expand past the limit");
        self.budget = self.budget.checked_sub(bytes).ok_or_else(refusal)?;
        Ok(())
    }

    /// Puts a finished node into the innermost open list or map, or makes it the root.
    fn add(&mut self, built: Built, anchor: Option<AnchorId>) -> Result<(), Problem> {
        if let Some(anchor) = anchor {
            self.spend(built.bytes, built.node.span)?;
            self.anchors.insert(anchor, built.clone());
        }
        let Built { node, bytes, height } = built;
        let Some(parent) = self.open.last_mut() else {
            if self.root.is_some() {
                self.problems.push(refusal::second_document(node.span));
            }
            self.root = Some(node);
            return Ok(());
        };
        parent.built.bytes += bytes;
        parent.built.height = parent.built.height.max(height + 1);
        let pending_key = parent.key.take();
        match (&mut parent.built.node.value, pending_key) {
            (Value::List(items), _) => items.push(node),
            (_, None) => parent.key = Some(key_of(node)?),
            // In quotes, `<<` is an ordinary key, and its span is longer.
            (_, Some((key, span))) if key == MERGE_KEY && span.range().len() == key.len() => match node.value {
                Value::List(maps) => parent.merges.extend(maps),
                _ => parent.merges.push(node),
            },
            (Value::Map(map), Some((key, span))) => {
                if let (index, Some(first)) = map.insert_full(key, Entry { key: span, node }) {
                    let key = map.keys()[index].clone();
                    self.problems.push(Problem::duplicate(keypath::join(&self.path(), &key), first.key, span));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The key path of the innermost open map.
    fn path(&self) -> String {
        let outer = self.open.split_last().map_or(&[][..], |(_, outer)| outer);
        outer.iter().fold(String::new(), |path, open| match &open.key {
            Some((key, _)) => keypath::join(&path, key),
            None => format!("{path}[{}]", open.built.node.items().len()),
        })
    }
}

fn key_of(node: Node) -> Result<(String, Span), Problem> {
    if let Value::String(key) = node.value {
        return Ok((key, node.span));
    }
    let key = node.text().ok_or_else(|| Problem::new(Flaw::Syntax, node.span, "this alias cannot be a key"))?;
    Ok((key.into_owned(), node.span))
}
