//! The changes of `check --fix`: it removes nulls and replaces words, and keeps every comment.

use std::collections::{HashMap, HashSet};

use super::splice::{Splice, line_start, next_line, past_colon};
use crate::document::{Document, Entry, Node, Span, Value};

/// When edits fail together, at most this many are tried one by one, so that the cost stays linear.
const MAX_TRIED_ALONE: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Edit {
    /// Removes the null entry whose key has this span, or the null item that has it.
    RemoveNull(Span),
    /// Replaces a scalar, keeping its quotes, or a part of a comment.
    Replace(Span, String),
}

/// Returns the new text, and the edits that were made. An edit is left out unless the text then reads as
/// exactly the intended tree. For example, removing a null may uncover a merged key.
pub fn apply<'a>(document: &Document, edits: &[&'a Edit]) -> (String, Vec<&'a Edit>) {
    if let Some(text) = try_all(document, edits) {
        return (text, edits.to_vec());
    }
    let tried = edits.iter().copied().take(MAX_TRIED_ALONE);
    let safe: Vec<_> = tried.filter(|edit| try_all(document, &[edit]).is_some()).collect();
    match try_all(document, &safe) {
        Some(text) => (text, safe),
        None => (document.sources[0].text.clone(), Vec::new()),
    }
}

fn try_all(document: &Document, edits: &[&Edit]) -> Option<String> {
    let text = document.sources[0].text.as_str();
    let mut plan = Plan { splice: Splice::new(text), removed: HashSet::new(), words: HashMap::new() };
    for edit in edits {
        match edit {
            Edit::RemoveNull(span) => _ = plan.removed.insert(*span),
            Edit::Replace(span, word) => {
                let quote = usize::from(text.get(span.range())?.starts_with(['"', '\'']));
                plan.splice.replace(span.start as usize + quote..span.end as usize - quote, word);
                plan.words.insert(*span, word);
            }
        }
    }
    let mut intended = document.root.clone()?;
    plan.change(&mut intended);
    let intended = serde_json::to_value(intended).ok()?;
    plan.splice.verified("", |reread| *reread == intended)
}

struct Plan<'a> {
    splice: Splice<'a>,
    removed: HashSet<Span>,
    words: HashMap<Span, &'a String>,
}

/// Where an entry of a map or an item of a list is written. `end` is exact only for a null.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Child {
    start: usize,
    is_removed: bool,
    end: usize,
}

impl Plan<'_> {
    /// Changes the tree as the edits intend, and adds the cuts that should do the same to the text.
    fn change(&mut self, node: &mut Node) {
        let mut children = Vec::new();
        let when_empty = match &mut node.value {
            Value::Map(map) => {
                children.extend(map.values().map(|entry| self.entry(entry)));
                map.retain(|_, entry| !self.removed.contains(&entry.key));
                for entry in map.values_mut() {
                    self.change(&mut entry.node);
                }
                "{}"
            }
            Value::List(items) => {
                children.extend(items.iter().map(|item| self.item(item.span)));
                items.retain(|item| !(item.is_null() && self.removed.contains(&item.span)));
                for item in items {
                    self.change(item);
                }
                "  []"
            }
            scalar => {
                if let Some(&word) = self.words.get(&node.span) {
                    *scalar = Value::String(word.clone());
                }
                return;
            }
        };
        if !children.iter().any(|child| child.is_removed) {
            return;
        }
        children.sort_unstable();
        let text = self.splice.text;
        let is_flow = text[..children[0].start].trim_end().ends_with(['{', '['])
            || text[node.span.start as usize..].starts_with(['{', '[']);
        if is_flow { self.cut_flow(&children) } else { self.cut_block(&children, when_empty) }
    }

    fn entry(&self, &Entry { key, ref node }: &Entry) -> Child {
        let is_unwritten = node.span.range().is_empty();
        let end = if is_unwritten { past_colon(self.splice.text, key.end as usize) } else { node.span.end as usize };
        Child { start: key.start as usize, end, is_removed: self.removed.contains(&key) }
    }

    fn item(&self, span: Span) -> Child {
        let before = self.splice.text[..span.start as usize].trim_end();
        let start = before.strip_suffix('-').map_or(span.start as usize, str::len);
        let end = if span.range().is_empty() { start + 1 } else { span.end as usize };
        Child { start, end, is_removed: self.removed.contains(&span) }
    }

    /// A child is removed with the comma after it. Those at the end are removed with the comma before them.
    fn cut_flow(&mut self, children: &[Child]) {
        let text = self.splice.text;
        let (head, tail) = children.split_at(children.iter().rposition(|child| !child.is_removed).map_or(0, |i| i + 1));
        for pair in head.windows(2).filter(|pair| pair[0].is_removed) {
            self.splice.delete(pair[0].start..pair[1].start);
        }
        if let (Some(first), Some(last)) = (tail.first(), tail.last()) {
            let start = text[..first.start].trim_end().strip_suffix(',').map_or(first.start, str::len);
            let trailing_comma = usize::from(head.is_empty() && text[last.end..].starts_with(','));
            self.splice.delete(start..last.end + trailing_comma);
        }
    }

    /// If every child is removed, `when_empty` takes the place of the first.
    fn cut_block(&mut self, children: &[Child], when_empty: &str) {
        let text = self.splice.text;
        let is_emptied = children.iter().all(|child| child.is_removed);
        for (index, &Child { start, end, .. }) in children.iter().enumerate().filter(|(_, child)| child.is_removed) {
            let line = line_start(text, start)..next_line(text, end);
            let lead = text[line.start..start].trim_end();
            let comment = text[end..line.end].trim_start();
            let next_kept = children.get(index + 1).filter(|next| !next.is_removed);
            if is_emptied && index == 0 {
                self.splice.replace(start..end, when_empty);
            } else if !comment.is_empty() {
                self.splice.delete(start..line.end - comment.len());
            } else if lead.is_empty() {
                self.splice.delete(line);
            } else if let Some(next) = next_kept
                && text.get(end..next.start).is_some_and(|gap| gap.trim().is_empty())
            {
                // The child shares its line with a dash, so the next one moves up to that dash.
                self.splice.delete(start..next.start);
            } else {
                self.splice.delete(line.start + lead.len()..end);
            }
        }
    }
}
