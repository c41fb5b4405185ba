//! Turns resolved values into the tree. The parts that they share are copied, within the limit on expansion.

use super::expr::Style;
use super::values::{Resolved, Rope, Shape, Store, Strand, Trie};
use super::{Fallible, limit, too_deep};
use crate::document::{Entry, MAX_DEPTH, MAX_EXPANSION, Map, Node, Span, Value};

/// Roughly the memory that an item or a field takes, besides its text.
const NODE_BYTES: usize = 64;

/// The `bytes` and `values` that were written in the sources do not count as expansion.
pub fn tree(store: &Store, root: Resolved, bytes: usize, values: usize) -> Fallible<Node> {
    Writer { store, bytes_left: MAX_EXPANSION + bytes + values * NODE_BYTES }.node(root, 1)
}

struct Writer<'a> {
    store: &'a Store<'a>,
    bytes_left: usize,
}

impl Writer<'_> {
    fn spend(&mut self, bytes: usize, span: Span) -> Fallible<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            limit(span, format!("has substitutions that expand past the limit of {} MiB", MAX_EXPANSION >> 20))
        })?;
        Ok(())
    }

    fn node(&mut self, Resolved { shape, span }: Resolved, depth: usize) -> Fallible<Node> {
        let value = match shape {
            Shape::List(_) | Shape::Object { .. } if depth > MAX_DEPTH => return Err(too_deep(span)),
            Shape::List(rope) => self.list(rope, span, depth)?,
            Shape::Object { fields, .. } => self.map(fields, span, depth)?,
            Shape::Scalar(text, style) => {
                self.spend(text.len(), span)?;
                if style == Style::Literal { literal(text) } else { Value::String(text.to_owned()) }
            }
            Shape::Text(rope) => {
                self.spend(rope.length as usize, span)?;
                let strands = self.store.strands(rope);
                Value::String(strands.map(|strand| if let Strand::Text(text) = strand { text } else { "" }).collect())
            }
            Shape::Unknown => Value::Unknown,
        };
        Ok(Node::new(value, span))
    }

    fn list(&mut self, rope: Rope, span: Span, depth: usize) -> Fallible<Value> {
        self.spend((rope.length as usize).saturating_mul(NODE_BYTES), span)?;
        let mut nodes = Vec::with_capacity(rope.length as usize);
        for strand in self.store.strands(rope) {
            let Strand::Items(items) = strand else { continue };
            for item in items {
                nodes.push(self.node(*item, depth + 1)?);
            }
        }
        Ok(Value::List(nodes))
    }

    fn map(&mut self, fields: Trie, span: Span, depth: usize) -> Fallible<Value> {
        let members = self.store.members(fields);
        let mut map = Map::with_capacity_and_hasher(members.len(), Default::default());
        for member in members {
            let name = self.store.keys.name(member.name);
            self.spend(NODE_BYTES + name.len(), span)?;
            map.insert(name.to_owned(), Entry { key: member.key, node: self.node(member.value, depth + 1)? });
        }
        Ok(Value::Map(map))
    }
}

fn literal(text: &str) -> Value {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(whole), _) => Value::Int(whole.into()),
        (_, Ok(real)) if real as i64 as f64 == real => Value::Int((real as i64).into()),
        (_, Ok(real)) => Value::Float(real),
        _ => text.parse().map_or(Value::Null, Value::Bool),
    }
}
