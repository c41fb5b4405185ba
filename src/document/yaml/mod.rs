//! One YAML document, with its aliases expanded and its merge keys applied.

mod scalar;
mod shortcut;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::{Document, Entry, Flaw, MAX_DEPTH, MAX_EXPANSION, Map, Node, Problem, Source, Span, Value, keypath};

/// Aliases may add this much, and so many times the document's own size. Without the second, a
/// stream of tiny documents could each spend the whole limit.
const FREE_EXPANSION: usize = 4 << 20;
const EXPANSION_FACTOR: usize = 1000;
/// What a list or map counts for, besides its children.
const MAP_BYTES: usize = 72;

pub fn parse(source: Source) -> Document {
    if let Some(root) = shortcut::read(&source.text) {
        return Document::new(source, Some(root), Vec::new());
    }
    let budget = MAX_EXPANSION.min(FREE_EXPANSION + EXPANSION_FACTOR * source.text.len());
    let mut builder = Builder { budget, ..Builder::default() };
    let root = builder.build(&source.text).map_err(|problem| builder.problems.push(problem)).ok();
    Document::new(source, root, builder.problems)
}

pub(super) fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, granit_parser::Span), ScanError>> {
    let options = granit_parser::options! {
        emit_comments: false,
        bom_inside_document_as_content: true,
        block_scalar_eof_without_line_feed: true,
    };
    Parser::new_from_str_with_options(text, options)
}

fn span_of(place: &granit_parser::Span) -> Span {
    place.byte_range().map_or_else(Span::default, |range| Span::new(range.start, range.end))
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
    anchor: usize,
    /// The key whose value comes next.
    key: Option<(String, Span)>,
    merges: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    budget: usize,
    root: Option<Node>,
    problems: Vec<Problem>,
}

impl Builder {
    fn build(&mut self, text: &str) -> Result<Node, Problem> {
        for event in events(text) {
            let (event, place) = event.map_err(|error| refusal(&error, text))?;
            let span = span_of(&place);
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    // An absent value comes as `~`, with the span of some token near it.
                    let is_absent =
                        matches!(style, ScalarStyle::Plain { .. }) && text.get(span.range()) != Some(&value);
                    let span = if is_absent && matches!(&*value, "~" | "") { gap(text, span) } else { span };
                    let bytes = size_of::<Node>() + value.len();
                    let meaning = if self.wants_key() {
                        // Helm joins files that each begin with a byte order mark.
                        Value::String(value.trim_start_matches('\u{feff}').to_owned())
                    } else {
                        meaning(value, style, tag.as_deref())
                    };
                    self.add(Built { node: Node::new(meaning, span), bytes, height: 0 }, anchor_id)?;
                }
                Event::SequenceStart { anchor_id, .. } => self.begin(Value::List(Vec::new()), span, anchor_id)?,
                Event::MappingStart { anchor_id, .. } => self.begin(Value::Map(Map::new()), span, anchor_id)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end()?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, span)?,
                _ => {}
            }
        }
        Ok(self.root.take().unwrap_or(Node::new(Value::Null, Span::default())))
    }

    fn wants_key(&self) -> bool {
        self.open.last().is_some_and(|open| open.key.is_none() && open.built.node.as_map().is_some())
    }

    fn begin(&mut self, value: Value, span: Span, anchor: usize) -> Result<(), Problem> {
        if self.wants_key() {
            let problem = Problem::new(Flaw::Syntax, span, "a list or map stands where a key should be");
            return Err(problem.fix("if this is {{ a template }}, render it or put it in quotes"));
        }
        if self.open.len() >= MAX_DEPTH {
            return Err(Problem::too_deep(span));
        }
        let node = Node::new(value, Span { end: span.start, ..span });
        let built = Built { node, bytes: size_of::<Node>() + MAP_BYTES, height: 1 };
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
                inherited.into_iter().for_each(|(key, entry)| _ = map.get_or_insert(&key, || entry));
            }
        }
        self.add(built, anchor)
    }

    fn alias(&mut self, anchor: usize, span: Span) -> Result<(), Problem> {
        let cyclic = || Problem::new(Flaw::Syntax, span, "this alias is inside the node that it refers to");
        let mut built = self.anchors.get(&anchor).ok_or_else(cyclic)?.clone();
        self.spend(built.bytes, span)?;
        if self.open.len() + built.height > MAX_DEPTH {
            return Err(Problem::too_deep(span));
        }
        built.node.span = span;
        self.add(built, 0)
    }

    fn spend(&mut self, bytes: usize, span: Span) -> Result<(), Problem> {
        let refusal = || Problem::new(Flaw::Limit, span, "its aliases expand past the limit");
        self.budget = self.budget.checked_sub(bytes).ok_or_else(refusal)?;
        Ok(())
    }

    fn add(&mut self, built: Built, anchor: usize) -> Result<(), Problem> {
        if anchor != 0 {
            self.spend(built.bytes, built.node.span)?;
            self.anchors.insert(anchor, built.clone());
        }
        let Built { node, bytes, height } = built;
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(node);
            return Ok(());
        };
        parent.built.bytes += bytes;
        parent.built.height = parent.built.height.max(height + 1);
        match (&mut parent.built.node.value, parent.key.take()) {
            (Value::List(items), _) => items.push(node),
            (_, None) => {
                let span = node.span;
                let key = if let Value::String(key) = node.value { Some(key) } else { node.text().map(Into::into) };
                parent.key =
                    Some((key.ok_or_else(|| Problem::new(Flaw::Syntax, span, "this alias cannot be a key"))?, span));
            }
            (_, Some((key, span))) if key == "<<" && span.range().len() == 2 => match node.value {
                Value::List(maps) => parent.merges.extend(maps),
                _ => parent.merges.push(node),
            },
            (Value::Map(map), Some((key, span))) => {
                if let Some(first) = map.insert(key.as_str(), Entry { key: span, node }) {
                    self.problems.push(Problem::duplicate(keypath::join(&self.path(), &key), first.key, span));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Of the innermost open map.
    fn path(&self) -> String {
        let outer = self.open.split_last().map_or(&[][..], |(_, outer)| outer);
        outer.iter().fold(String::new(), |path, open| match &open.key {
            Some((key, _)) => keypath::join(&path, key),
            None => format!("{path}[{}]", open.built.node.items().len()),
        })
    }
}

/// Where an absent value would be. After a dash, the parser puts it past any comment.
fn gap(text: &str, near: Span) -> Span {
    let (before, at) = (&text[..near.start as usize], near.start as usize);
    let is_line_end = text[at..].starts_with(['\r', '\n']) || at == text.len();
    let start = if is_line_end { before.rfind('\n').map_or(0, |end| end + 1) } else { at };
    let at = before[start..].split_once("- #").map_or(at, |(lead, _)| start + lead.len() + 1);
    Span::new(at, at)
}

fn meaning(text: std::borrow::Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    match tag.map(|tag| (tag.is_custom() && tag.original() != "!", tag.core_suffix())) {
        Some((_, Some("bool" | "int" | "float" | "null"))) => scalar::resolve(&text),
        Some((true, _)) if tag.is_some_and(|tag| tag.original_handle() != "!!") => Value::Unknown,
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(&text),
        _ => Value::String(text.into_owned()),
    }
}

fn refusal(error: &ScanError, text: &str) -> Problem {
    let at = error.marker().byte_offset().unwrap_or(text.len()).min(text.trim_end().len());
    let span = Span::new(at, at);
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Problem::too_deep(span),
        _ => Problem::new(Flaw::Syntax, span, format!("not valid YAML: {}", error.info())),
    }
}
