//! Reads YAML text as a series of events with spans. This is the only caller of the parser, libyaml-safer.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use libyaml_safer::{Encoding, EventData, MappingStyle, Parser, ScalarStyle, SequenceStyle};

use super::mask::{BOM, Masked};
use super::{refusal, scalar};
use crate::document::{Flaw, Problem, Span, json};

/// libyaml-safer panics where a text ends inside a block scalar or after a backslash, so this line break
/// is added to every text. It is not a line feed, so that it can be told from the scalar's own breaks.
const LAST_BREAK: &str = "\u{2028}";
const BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
/// For each tag, the parser searches all `%TAG` directives and copies one.
const MAX_TAG_DIRECTIVE_BYTES: usize = 4096;

/// Numbers the anchors of a document, since one name may be defined several times.
pub type AnchorId = usize;

pub struct Event {
    pub kind: Kind,
    /// It leaves out any anchor and tag. It is empty for the start of a list or map, and for a value
    /// that is not written at all.
    pub span: Span,
    pub anchor: Option<AnchorId>,
}

pub enum Kind {
    Scalar(String, Typing),
    Alias(AnchorId),
    List {
        is_flow: bool,
    },
    Map {
        is_flow: bool,
    },
    /// The innermost open list or map ends.
    End,
    /// kubectl refuses the scalar before this, although YAML allows it.
    NotForKubectl(Box<Problem>),
}

/// How a scalar gets its type.
pub enum Typing {
    /// Its text decides whether it is null, a boolean, a number or a string.
    Inferred,
    String,
    /// A block scalar that the text ends in, with no line break. kubectl adds one.
    Unterminated,
    /// It has a tag that only the program that reads the file understands.
    Custom,
}

/// Gives each event to `take`, and stops at the first problem.
pub fn read(text: &str, mut take: impl FnMut(Event) -> Result<(), Problem>) -> Result<(), Problem> {
    // kubectl reads JSON with a JSON parser. That takes more than YAML does, such as `"\ud83d\ude00"`.
    if text.trim_ascii_start().starts_with(['{', '[']) && json::is_valid(text) {
        return json::events(text).try_for_each(take);
    }
    limit_tag_directives(text)?;
    let masked = Masked::new(text);
    let mut parser = Parser::new();
    parser.set_encoding(Encoding::Utf8);
    parser.set_input(BufReader::new(masked.text.as_bytes().chain(LAST_BREAK.as_bytes())));
    let mut reader = Reader { text, masked: &masked, anchors: HashMap::new(), anchor_count: 0 };
    let mut flow_depth = 0_usize;
    loop {
        // An event is large, so it is used where it lies.
        let mut outcome = parser.parse();
        let parsed = outcome.as_mut().map_err(|error| refusal::explain(error, text, &masked))?;
        if matches!(parsed.data, EventData::StreamEnd) {
            return Ok(());
        }
        let (style, misfit) = match &parsed.data {
            EventData::Scalar { style, tag, value, .. } => (Some(*style), !scalar::fits_tag(value, tag.as_deref())),
            _ => (None, false),
        };
        let Some(event) = reader.event(parsed)? else { continue };
        let span = event.span;
        match event.kind {
            Kind::List { is_flow: true } | Kind::Map { is_flow: true } => flow_depth += 1,
            Kind::End => flow_depth = flow_depth.saturating_sub(1),
            _ => {}
        }
        take(event)?;
        let misfit = misfit.then(|| Problem::new(Flaw::NotForKubectl, span, "the value is not what its tag says"));
        if let Some(problem) = style.and_then(|style| refusal::of_kubectl(text, span, style, flow_depth > 0)).or(misfit)
        {
            take(Event { kind: Kind::NotForKubectl(problem.into()), span, anchor: None })?;
        }
    }
}

fn limit_tag_directives(text: &str) -> Result<(), Problem> {
    let mut bytes = 0;
    for at in memchr::memmem::find_iter(text.as_bytes(), "%TAG") {
        if at == 0 || text[..at].ends_with(BREAKS) || text[..at].ends_with(BOM) {
            bytes += line_end(text, at) - at;
        }
        if bytes > MAX_TAG_DIRECTIVE_BYTES {
            let message = format!("its %TAG directives are longer than the limit of {MAX_TAG_DIRECTIVE_BYTES} bytes");
            return Err(Problem::new(Flaw::Limit, Span::new(at, at), message));
        }
    }
    Ok(())
}

struct Reader<'a> {
    text: &'a str,
    masked: &'a Masked<'a>,
    /// The latest anchor of each name.
    anchors: HashMap<String, AnchorId>,
    anchor_count: usize,
}

impl Reader<'_> {
    /// Returns None for the events that mark where a stream or a document starts or ends.
    fn event(&mut self, parsed: &mut libyaml_safer::Event) -> Result<Option<Event>, Problem> {
        let marks = [parsed.start_mark, parsed.end_mark];
        let [start, end] = marks.map(|mark| self.masked.original_offset(mark.index as usize).min(self.text.len()));
        let text = &self.text[..end];
        let (kind, span, anchor) = match parsed.data {
            EventData::Scalar { ref mut anchor, ref tag, ref mut value, style, .. } => {
                let mut value = std::mem::take(value);
                let has_last_break = parsed.end_mark.index as usize > self.masked.text.len();
                let is_open = has_last_break && value.ends_with(LAST_BREAK);
                if is_open {
                    value.pop();
                }
                if tag.as_deref() == Some(scalar::BINARY_TAG) {
                    value = scalar::binary(&value).and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(value);
                }
                let start = past_properties(text, start, anchor.as_deref(), tag.is_some());
                let typing = match typing(tag.as_deref(), style, &text[start..]) {
                    Typing::String if is_open && !self.text.ends_with(BREAKS) => Typing::Unterminated,
                    typing => typing,
                };
                (Kind::Scalar(self.masked.restore(value), typing), scalar_span(text, start, style), anchor.take())
            }
            EventData::SequenceStart { ref mut anchor, ref tag, style, .. } => {
                let mut start = past_properties(text, start, anchor.as_deref(), tag.is_some());
                // A list whose dashes are level with its key is reported at its first item.
                if text[start..].starts_with('-') {
                    start = past_spaces_and_comment(self.text, end);
                }
                (Kind::List { is_flow: style == SequenceStyle::Flow }, opening(self.text, start), anchor.take())
            }
            EventData::MappingStart { ref mut anchor, ref tag, style, .. } => {
                let start = past_properties(text, start, anchor.as_deref(), tag.is_some());
                (Kind::Map { is_flow: style == MappingStyle::Flow }, opening(self.text, start), anchor.take())
            }
            EventData::SequenceEnd | EventData::MappingEnd => (Kind::End, Span::new(start, end), None),
            EventData::Alias { ref anchor } => {
                let span = Span::new(start, end);
                let id = self.anchors.get(anchor).ok_or_else(|| refusal::unknown_anchor(span))?;
                (Kind::Alias(*id), span, None)
            }
            _ => return Ok(None),
        };
        let Some(name) = anchor else { return Ok(Some(Event { kind, span, anchor: None })) };
        self.anchor_count += 1;
        self.anchors.insert(name, self.anchor_count);
        Ok(Some(Event { kind, span, anchor: Some(self.anchor_count) }))
    }
}

fn typing(tag: Option<&str>, style: ScalarStyle, written: &str) -> Typing {
    match tag.map(|tag| (tag, tag.strip_prefix("tag:yaml.org,2002:"))) {
        Some((_, Some("bool" | "int" | "float" | "null"))) => Typing::Inferred,
        Some(("!", _) | (_, Some(_))) => Typing::String,
        Some(_) => Typing::Custom,
        // This is a tag that was hidden from the parser.
        None if written.starts_with('!') => Typing::Custom,
        None if style == ScalarStyle::Plain => Typing::Inferred,
        None => Typing::String,
    }
}

/// Steps over a node's anchor and tag, which come in either order. `text` ends where the node's event does.
fn past_properties(text: &str, mut at: usize, anchor: Option<&str>, has_tag: bool) -> usize {
    for _ in 0..usize::from(anchor.is_some()) + usize::from(has_tag) {
        let rest = text[at..].trim_start_matches(BOM);
        let length = match anchor {
            Some(name) if rest.starts_with('&') => "&".len() + name.len(),
            _ => rest.find(char::is_whitespace).unwrap_or(rest.len()),
        };
        at = past_spaces_and_comment(text, text.len() - rest.len() + length);
        while text[at..].starts_with(BREAKS) {
            at = past_spaces_and_comment(text, text.len() - text[at..].trim_start_matches(BREAKS).len());
        }
    }
    at
}

fn past_spaces_and_comment(text: &str, at: usize) -> usize {
    let at = text.len() - text[at..].trim_start_matches([' ', '\t', BOM]).len();
    if text[at..].starts_with('#') { line_end(text, at) } else { at }
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(BREAKS).map_or(text.len(), |length| at + length)
}

fn opening(text: &str, at: usize) -> Span {
    let at = text.len() - text[at..].trim_start_matches(BOM).len();
    Span::new(at, at)
}

/// `text` ends where the scalar does.
fn scalar_span(text: &str, start: usize, style: ScalarStyle) -> Span {
    // A value that is left out of a map is reported at its colon.
    if start == text.len() && text.ends_with(':') {
        return Span::new(start - 1, start - 1);
    }
    // A block scalar is reported at its first word, or at its `|` or `>` if it has none.
    if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
        let content = text[line_end(text, start)..].trim_ascii_start();
        if !content.is_empty() {
            return Span::new(text.len() - content.len(), text.len());
        }
    }
    Span::new(start, text.len())
}
