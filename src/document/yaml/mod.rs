//! Reads one YAML document into a tree, with its aliases expanded and its merge keys applied.

pub(super) mod events;
mod mask;
mod refusal;
mod scalar;

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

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
type Read = fn(&str, Take) -> Result<(), Problem>;

/// A manifest is read as kubectl reads it. Any other document follows the specification where the two differ.
pub fn parse(source: Source) -> Document {
    let read: Read = |text, take| events::read(text, take);
    let (mut document, differences) = build_with(source, read, false);
    if !document.root.as_ref().is_some_and(|root| root.get("kind").is_some() && root.get("apiVersion").is_some()) {
        document.problems.retain(|problem| problem.flaw != Flaw::NotForKubectl);
        document.problems.extend(differences.overridden.into_iter().map(refusal::overridden_key));
        return document;
    }
    if differences.has_others || !differences.overridden.is_empty() {
        let source = &document.sources[0];
        let mut theirs = build_with(Source::new("", None, source.text.clone()), read, true).0;
        // The API server would refuse what kubectl makes of it, so it is meant for a tool such as Kustomize.
        if !differences.overridden.is_empty() && theirs.root.as_ref().is_some_and(repeats_a_container) {
            document.problems.extend(differences.overridden.into_iter().map(refusal::overridden_key));
        } else {
            theirs.sources = document.sources;
            document = theirs;
        }
    }
    document.problems.extend(refusal::crowded_separator(&document.sources[0].text));
    document
}

fn repeats_a_container(node: &Node) -> bool {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|key| node.items_at(&[key]));
    let mut names = HashSet::new();
    containers.filter_map(|container| container.str_at(&["name"])).any(|name| !names.insert(name))
        || node.items().iter().chain(node.entries().map(|(_, entry)| &entry.node)).any(repeats_a_container)
}

/// Builds the tree from the events that `read` finds in the text. JSON's tree is built here too.
pub(super) fn build(source: Source, read: Read) -> Document {
    build_with(source, read, false).0
}

fn build_with(source: Source, read: Read, is_for_kubectl: bool) -> (Document, Differences) {
    let budget = MAX_EXPANSION.min(FREE_EXPANSION + EXPANSION_FACTOR * source.text.len());
    let mut builder = Builder { budget, is_for_kubectl, ..Builder::default() };
    let root = match read(&source.text, &mut |event| builder.take(event)) {
        Ok(()) => Some(builder.root.unwrap_or(Node::new(Value::Null, Span::default()))),
        Err(problem) => {
            builder.problems.push(problem);
            None
        }
    };
    (Document::new(source, root, builder.problems), builder.differences)
}

/// What kubectl reads otherwise than the specification says.
#[derive(Default)]
struct Differences {
    /// The keys that come before a merge key which has them too. To kubectl, the merge key overrides them.
    overridden: Vec<Span>,
    has_others: bool,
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
    /// The maps to merge, each with the place of its `<<`.
    merges: Vec<(Span, Node)>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<AnchorId, Built>,
    /// The bytes that copies for anchors and aliases may still take.
    budget: usize,
    is_for_kubectl: bool,
    differences: Differences,
    root: Option<Node>,
    problems: Vec<Problem>,
}

impl Builder {
    fn take(&mut self, Event { kind, span, anchor }: Event) -> Result<(), Problem> {
        match kind {
            Kind::Scalar(text, typing) => {
                let bytes = SCALAR_BYTES + text.len();
                let value = match typing {
                    Typing::Inferred if self.wants_key() => Value::String(self.key(text, span)),
                    _ if self.wants_key() => Value::String(text),
                    Typing::Unterminated => {
                        self.differences.has_others = true;
                        Value::String(if self.is_for_kubectl { text + "\n" } else { text })
                    }
                    Typing::Inferred => scalar::resolve(text),
                    Typing::String => Value::String(text),
                    Typing::Custom => Value::Unknown,
                };
                if matches!(value, Value::Float(real) if !real.is_finite()) {
                    self.problems.push(refusal::not_json(span, "a number that is not finite"));
                }
                self.add(Built { node: Node::new(value, span), bytes, height: 0 }, anchor)
            }
            Kind::Alias(target) => self.alias(target, span),
            Kind::List { .. } => self.begin(Value::List(Vec::new()), span, anchor),
            Kind::Map { .. } => self.begin(Value::Map(Map::default()), span, anchor),
            Kind::End => self.end(),
            Kind::NotForKubectl(problem) => {
                self.problems.push(*problem);
                Ok(())
            }
        }
    }

    /// kubectl gives an unquoted key a type and then prints it again, so that `on` becomes "true".
    fn key(&mut self, text: String, span: Span) -> String {
        let Some(value) = scalar::typed(&text) else { return text };
        let Some(printed) = Node::new(value, span).text().map(String::from) else {
            self.problems.push(refusal::not_json(span, "a key that is null"));
            return text;
        };
        self.differences.has_others |= printed != text;
        if self.is_for_kubectl { printed } else { text }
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
            // Where each key was last set. Of the maps in one merge key's list, the first wins.
            let mut set_at = HashMap::new();
            for (at, merged) in merges {
                let Value::Map(inherited) = merged.value else {
                    return Err(Problem::new(Flaw::Syntax, merged.span, "a merge key takes a map or a list of maps"));
                };
                for (key, entry) in inherited {
                    let own = map.get(&key).map(|own| own.key);
                    let is_earlier = set_at.get(&key).copied().or(own).is_some_and(|set: Span| set.start < at.start);
                    self.differences.overridden.extend(own.filter(|_| is_earlier));
                    if own.is_none() || is_earlier && self.is_for_kubectl {
                        set_at.insert(key.clone(), at);
                        map.insert(key, entry);
                    }
                }
            }
        }
        match &mut built.node.value {
            Value::Map(map) => map.shrink_to_fit(),
            Value::List(items) => items.shrink_to_fit(),
            _ => {}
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
                Value::List(maps) => parent.merges.extend(maps.into_iter().map(|map| (span, map))),
                _ => parent.merges.push((span, node)),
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
