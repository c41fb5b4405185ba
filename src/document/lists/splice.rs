//! The cuts in the text that add and remove entries and items. Each removal undoes its addition
//! byte for byte.

use std::ops::Range;

use serde_json::Value;

use super::style::{Style, column, dash, line_start, next_line};
use super::syntax::{Kind, MERGE, Pair, Syntax};

pub struct Cuts<'a> {
    /// It ends with a line break.
    pub text: &'a str,
    pub style: Style<'a>,
    pub made: Vec<(Range<usize>, String)>,
}

impl<'a> Cuts<'a> {
    fn insert(&mut self, at: usize, new: String) {
        self.made.push((at..at, new));
    }

    fn space_before(&self, at: usize) -> &'a str {
        &self.text[self.text[..at].trim_ascii_end().len()..at]
    }

    fn past_space(&self, at: usize) -> usize {
        self.text.len() - self.text[at..].trim_ascii_start().len()
    }

    /// What follows a comma that we put before or after the child at `at`.
    fn gap(&self, at: usize) -> &'a str {
        Some(self.space_before(at)).filter(|space| space.contains('\n')).unwrap_or(" ")
    }

    /// Before the first item of a list that has one.
    pub fn prepend(&mut self, pair: Pair, items: &[Value]) -> Option<()> {
        if pair.value.is_flow {
            let at = self.past_space(pair.value.start + 1);
            let gap = self.gap(at);
            self.insert(at, items.iter().map(|item| format!("{},{gap}", self.style.flow(item, gap))).collect());
        } else {
            let (_, column) = dash(self.text, pair.value.children.first()?)?;
            self.insert(next_line(self.text, pair.key.end), self.style.block_items(items, column));
        }
        Some(())
    }

    /// In the place of a null, an empty list or an alias.
    pub fn set(&mut self, map: &Syntax, pair: Pair, items: &[Value]) {
        let old = pair.value_range(self.text);
        if map.is_flow {
            self.made.push((old, format!(" {}", self.style.flow(&items.into(), self.gap(pair.key.start)))));
        } else {
            let lines = self.style.block_items(items, column(self.text, pair.key.start) + self.style.dash_indent);
            self.insert(next_line(self.text, old.end), lines);
            self.made.push((old, String::new()));
        }
    }

    /// Puts `old` after the colon, in the place of a list.
    pub fn restore(&mut self, pair: Pair, old: &str) {
        let mut value = pair.value_range(self.text);
        if pair.value.is_block() {
            self.remove_items(pair.value, |_| true);
            value.end = value.start;
        }
        self.made.push((value, old.to_owned()));
    }

    /// Adds entries beside the key `neighbour`: after a scalar, and else before it.
    pub fn add_entries(&mut self, map: &Syntax, neighbour: &str, entries: &[(&str, Value)]) -> Option<()> {
        // Some readers let a merge key override what comes before it.
        let merge = map.own(MERGE);
        let beside = [map.own(neighbour), merge].into_iter().flatten().max_by_key(|pair| pair.key.start);
        let beside = beside.or(map.pairs().next_back())?;
        let end = beside.value_range(self.text).end;
        if map.is_flow {
            let gap = self.gap(beside.key.start);
            let entry = |(key, value): &(&str, Value)| format!(",{gap}\"{key}\": {}", self.style.flow(value, gap));
            self.insert(end, entries.iter().map(entry).collect());
            return Some(());
        }
        let column = column(self.text, beside.key.start);
        let goes_before = matches!(beside.value.kind, Kind::List)
            && merge.is_none_or(|merge| merge.key.start < beside.key.start)
            && self.space_before(beside.key.start).contains('\n');
        let at = if goes_before { self.above_comments(beside.key.start) } else { next_line(self.text, end) };
        self.insert(at, entries.iter().map(|(key, value)| self.style.block_entry(key, value, column)).collect());
        Some(())
    }

    /// The first of the comment lines that introduce a key.
    fn above_comments(&self, key: usize) -> usize {
        let start = line_start(self.text, key);
        let lead = format!("{}#", &self.text[start..key]);
        let above = self.text[..start].split_inclusive('\n').rev();
        start - above.take_while(|line| line.starts_with(&lead)).map(str::len).sum::<usize>()
    }

    pub fn remove_items(&mut self, list: &Syntax, is_doomed: impl Fn(usize) -> bool) {
        let items = list.children.iter().enumerate();
        if list.is_flow {
            return self.remove_flow(items.map(|(index, item)| (item.start..item.end, is_doomed(index))));
        }
        for (_, item) in items.filter(|(index, _)| is_doomed(*index)) {
            let start = dash(self.text, item).map(|(line, _)| line);
            self.made.extend(start.map(|start| (start..next_line(self.text, item.end), String::new())));
        }
    }

    pub fn remove_entries(&mut self, map: &Syntax, doomed: &[Pair]) {
        let text = self.text;
        let entries = map.pairs().map(|pair| {
            (pair.key.start..pair.value_range(text).end, doomed.iter().any(|one| one.key.start == pair.key.start))
        });
        if map.is_flow {
            return self.remove_flow(entries);
        }
        // The first entry may share its line with a dash, which the next one then takes over.
        let mut after_dash = None;
        for (entry, _) in entries.filter(|(_, is_doomed)| *is_doomed) {
            let (start, end) = (line_start(text, entry.start), next_line(text, entry.end));
            if after_dash == Some(entry.start) || !text[start..entry.start].trim_ascii().is_empty() {
                let next = text.len() - text[end..].trim_start_matches(' ').len();
                self.made.push((entry.start..next, String::new()));
                after_dash = Some(next);
            } else {
                self.made.push((start..end, String::new()));
            }
        }
    }

    /// Those at the front go with the comma after them, and the others with the one before.
    fn remove_flow(&mut self, children: impl Iterator<Item = (Range<usize>, bool)>) {
        let mut last_end = None;
        for (child, is_doomed) in children {
            match last_end {
                None if is_doomed => {
                    let comma = self.past_space(child.end);
                    let end = if self.text[comma..].starts_with(',') { self.past_space(comma + 1) } else { child.end };
                    self.made.push((child.start..end, String::new()));
                    continue;
                }
                Some(start) if is_doomed => self.made.push((start..child.end, String::new())),
                _ => {}
            }
            last_end = Some(child.end);
        }
    }
}
