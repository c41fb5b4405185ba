//! Decides where in the text the entries and items of `lists` are added and removed. Each removal undoes
//! its addition byte for byte.

use std::ops::Range;

use serde_json::Value;

use super::splice::{Splice, column, line_start, next_line, past_space};
use super::style::{Style, dash};
use super::syntax::{Kind, Pair, Syntax};
use crate::document::yaml::MERGE_KEY;

pub struct Layout<'a> {
    /// The text must end with a line break.
    text: &'a str,
    pub style: Style<'a>,
    pub splice: Splice<'a>,
}

impl<'a> Layout<'a> {
    pub fn new(text: &'a str, root: &Syntax) -> Self {
        Self { text, style: Style::of(text, root), splice: Splice::new(text) }
    }

    fn space_before(&self, at: usize) -> &'a str {
        &self.text[self.text[..at].trim_ascii_end().len()..at]
    }

    /// The white space to write after a new comma beside the child at `at`: a new line if that child starts one.
    fn gap(&self, at: usize) -> &'a str {
        Some(self.space_before(at)).filter(|space| space.contains('\n')).unwrap_or(" ")
    }

    /// Adds items at the front of a list that is not empty.
    pub fn prepend(&mut self, pair: Pair, items: &[Value]) -> Option<()> {
        if pair.value.is_flow {
            let at = past_space(self.text, pair.value.start + 1);
            let gap = self.gap(at);
            self.splice.insert(at, items.iter().map(|item| format!("{},{gap}", self.style.flow(item, gap))).collect());
        } else {
            let (_, column) = dash(self.text, pair.value.children.first()?)?;
            self.splice.insert(next_line(self.text, pair.key.end), self.style.block_items(items, column));
        }
        Some(())
    }

    /// Writes a list in the place of a null, an empty list or an alias.
    pub fn set(&mut self, map: &Syntax, pair: Pair, items: &[Value]) {
        let old = pair.value_range(self.text);
        if map.is_flow {
            self.splice.replace(old, format!(" {}", self.style.flow(&items.into(), self.gap(pair.key.start))));
        } else {
            let lines = self.style.block_items(items, column(self.text, pair.key.start) + self.style.dash_indent);
            self.splice.insert(next_line(self.text, old.end), lines);
            self.splice.delete(old);
        }
    }

    /// Puts `old` after the colon, in the place of a list.
    pub fn restore(&mut self, pair: Pair, old: &str) {
        let mut value = pair.value_range(self.text);
        if pair.value.is_block() {
            self.remove_items(pair.value, |_| true);
            value.end = value.start;
        }
        self.splice.replace(value, old);
    }

    /// Adds entries beside the key `neighbour`: before it if it holds a list, and otherwise after it.
    pub fn add_entries(&mut self, map: &Syntax, neighbour: &str, entries: &[(&str, Value)]) -> Option<()> {
        // Some readers let a merge key override what comes before it.
        let merge = map.own(MERGE_KEY);
        let beside = [map.own(neighbour), merge].into_iter().flatten().max_by_key(|pair| pair.key.start);
        let beside = beside.or(map.pairs().next_back())?;
        let end = beside.value_range(self.text).end;
        if map.is_flow {
            let gap = self.gap(beside.key.start);
            let entry = |(key, value): &(&str, Value)| format!(",{gap}\"{key}\": {}", self.style.flow(value, gap));
            self.splice.insert(end, entries.iter().map(entry).collect());
            return Some(());
        }
        let column = column(self.text, beside.key.start);
        let goes_before = matches!(beside.value.kind, Kind::List)
            && merge.is_none_or(|merge| merge.key.start < beside.key.start)
            && self.space_before(beside.key.start).contains('\n');
        let at = if goes_before { self.above_comments(beside.key.start) } else { next_line(self.text, end) };
        self.splice.insert(at, entries.iter().map(|(key, value)| self.style.block_entry(key, value, column)).collect());
        Some(())
    }

    /// The start of the comment lines directly above a key, or of the key's own line if there are none.
    fn above_comments(&self, key: usize) -> usize {
        let start = line_start(self.text, key);
        let lead = format!("{}#", &self.text[start..key]);
        let above = self.text[..start].split_inclusive('\n').rev();
        start - above.take_while(|line| line.starts_with(&lead)).map(str::len).sum::<usize>()
    }

    pub fn remove_items(&mut self, list: &Syntax, is_removed: impl Fn(usize) -> bool) {
        let items = list.children.iter().enumerate();
        if list.is_flow {
            return self.remove_flow(items.map(|(index, item)| (item.start..item.end, is_removed(index))));
        }
        for (_, item) in items.filter(|(index, _)| is_removed(*index)) {
            if let Some((start, _)) = dash(self.text, item) {
                self.splice.delete(start..next_line(self.text, item.end));
            }
        }
    }

    pub fn remove_entries(&mut self, map: &Syntax, removed: &[Pair]) {
        let text = self.text;
        let entries = map.pairs().map(|pair| {
            (pair.key.start..pair.value_range(text).end, removed.iter().any(|one| one.key.start == pair.key.start))
        });
        if map.is_flow {
            return self.remove_flow(entries);
        }
        // The first entry may share its line with a dash, and then the next one moves up to that dash.
        let mut after_dash = None;
        for (entry, _) in entries.filter(|(_, is_removed)| *is_removed) {
            let (start, end) = (line_start(text, entry.start), next_line(text, entry.end));
            if after_dash == Some(entry.start) || !text[start..entry.start].trim_ascii().is_empty() {
                let next = text.len() - text[end..].trim_start_matches(' ').len();
                self.splice.delete(entry.start..next);
                after_dash = Some(next);
            } else {
                self.splice.delete(start..end);
            }
        }
    }

    /// Children at the front are removed with the comma after them, and the others with the comma before them.
    fn remove_flow(&mut self, children: impl Iterator<Item = (Range<usize>, bool)>) {
        let mut last_end = None;
        for (child, is_removed) in children {
            match last_end {
                None if is_removed => {
                    let comma = past_space(self.text, child.end);
                    let end =
                        if self.text[comma..].starts_with(',') { past_space(self.text, comma + 1) } else { child.end };
                    self.splice.delete(child.start..end);
                    continue;
                }
                Some(start) if is_removed => self.splice.delete(start..child.end),
                _ => {}
            }
            last_end = Some(child.end);
        }
    }
}
