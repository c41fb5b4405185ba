//! Collects cuts in a text, makes them all at once, and verifies the result.

use std::ops::Range;

use serde_json::Value;

use crate::document::{Source, json, yaml};

pub struct Splice<'a> {
    pub text: &'a str,
    cuts: Vec<(Range<usize>, String)>,
}

impl<'a> Splice<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, cuts: Vec::new() }
    }

    pub fn replace(&mut self, range: Range<usize>, new: impl Into<String>) {
        self.cuts.push((range, new.into()));
    }

    pub fn insert(&mut self, at: usize, new: String) {
        self.replace(at..at, new);
    }

    pub fn delete(&mut self, range: Range<usize>) {
        self.replace(range, "");
    }

    /// Makes the cuts, and takes `added_ending` off the end. Returns None if two cuts overlap, if the tree
    /// that the new text reads as fails `is_intended`, or if the text was JSON and no longer is.
    pub fn verified(mut self, added_ending: &str, is_intended: impl Fn(&Value) -> bool) -> Option<String> {
        self.cuts.sort_by_key(|(range, _)| (range.start, range.end));
        // A node that is also reached through an alias yields the same cut twice.
        self.cuts.dedup();
        let mut new = String::new();
        let mut copied = 0;
        for (range, replacement) in self.cuts {
            new += self.text.get(copied..range.start)?;
            new += &replacement;
            copied = range.end;
        }
        new += self.text.get(copied..)?;
        new.truncate(new.strip_suffix(added_ending)?.len());
        let reread = serde_json::to_value(yaml::parse(Source::new("", None, new.clone())).root?).ok()?;
        let breaks_json = json::is_valid(self.text) && !json::is_valid(&new);
        (is_intended(&reread) && !breaks_json).then_some(new)
    }
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

pub fn next_line(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |end| at + end + 1)
}

pub fn column(text: &str, at: usize) -> usize {
    at - line_start(text, at)
}

pub fn past_space(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_ascii_start().len()
}

/// The offset after the colon that follows a key. A key in braces may have no colon, and then it is `key_end`.
pub fn past_colon(text: &str, key_end: usize) -> usize {
    let next = past_space(text, key_end);
    if text[next..].starts_with(':') { next + 1 } else { key_end }
}
