//! A place in a file that the user gave, with as much of its line as may be shown.

use serde::Serialize;
use smol_str::SmolStr;

use super::{Source, Span};
use crate::text;

const MASK: &str = "***";
/// Only this much of a line is read on either side of a place, so that a minified file is not slow.
const CONTEXT_BYTES: usize = 200;
const MAX_FOCUS_BYTES: usize = 100;

#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Location {
    pub file: Option<SmolStr>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
    /// Whether the text at the place itself may be printed.
    #[serde(skip)]
    pub is_public: bool,
}

/// One line, masked on either side of its focus.
#[derive(Debug, Clone, PartialEq)]
pub struct Excerpt {
    text: String,
    focus: std::ops::Range<usize>,
}

impl Location {
    pub fn of_file(name: &str) -> Self {
        Self { file: Some(name.into()), ..Self::default() }
    }

    /// Locates the start of `span`. `key` is shown if it is on the same line, and the rest of the line is masked.
    pub fn new(source: &Source, span: Span, key: Option<Span>) -> Self {
        let text = source.text.as_str();
        let start = text.floor_char_boundary(span.start as usize);
        let (line, whole) = source.line_at(start);
        let start = start.min(whole.end);
        let first = text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES)).max(whole.start);
        let end = text.floor_char_boundary((span.end as usize).min(start + CONTEXT_BYTES)).clamp(start, whole.end);
        let last = text.floor_char_boundary(end + CONTEXT_BYTES).min(whole.end);

        let named = key.filter(|key| key.source == span.source && key.start as usize >= first && key.end <= span.start);
        let parts = named.and_then(|key| {
            Some((text.get(first..key.start as usize)?, text.get(key.range())?, text.get(key.end as usize..start)?))
        });
        let (lead, name, gap) = parts.unwrap_or((&text[first..start], "", ""));
        let mut shown = String::with_capacity(last - first);
        mask(lead, &mut shown);
        shown += name;
        mask(gap, &mut shown);
        let from = shown.len();
        shown += &text::clip(&text[start..end], MAX_FOCUS_BYTES);
        let focus = from..shown.len();
        mask(&text[end..last], &mut shown);
        let column = if first == whole.start { text[first..start].chars().count() } else { start - whole.start };
        Self {
            file: Some(source.name.clone()),
            line: Some(line),
            column: Some(column + 1),
            excerpt: Some(Excerpt { text: shown, focus }),
            is_public: key == Some(span),
        }
    }

    pub fn public(self, is_public: bool) -> Self {
        Self { is_public: self.is_public || is_public, ..self }
    }

    /// The line as it may be printed, and the carets that go under it.
    pub fn quoted(&self) -> Option<(String, String)> {
        let Excerpt { text: line, focus } = self.excerpt.as_ref()?;
        let (rest, after) = line.split_at(focus.end);
        let (before, focus) = rest.split_at(focus.start);
        let focus = if self.is_public || focus.is_empty() { focus } else { MASK };
        let [before, focus, after] = [before, focus, after].map(|part| text::escape(&part.replace('\t', " ")));
        let after = if focus == MASK { after.trim_start_matches(MASK) } else { &after };
        let carets = " ".repeat(before.chars().count()) + &"^".repeat(focus.chars().count().max(1));
        Some((format!("{before}{focus}{after}").trim_end().to_owned(), carets))
    }
}

/// Keeps the indentation and the punctuation at either end, and hides what lies between.
fn mask(part: &str, shown: &mut String) {
    let is_frame = |c: char| c.is_whitespace() || matches!(c, '-' | ':' | '=' | '{' | '}' | '[' | ']' | ',');
    let inner = part.trim_start_matches(is_frame);
    let lead = &part[..part.len() - inner.len()];
    let tail = &inner[inner.trim_end_matches(is_frame).len()..];
    shown.push_str(lead);
    if !inner.is_empty() {
        shown.extend([MASK, tail]);
    }
}
