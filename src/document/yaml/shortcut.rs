//! Reads the plain YAML that most manifests are, several times as fast as the full parser.
//!
//! It judges nothing: at an anchor, a tag, a repeated key, a mistake or any doubt it gives up, and
//! the full parser reads the document. What it does read, it reads to the same tree and spans.

use granit_parser::Event;
use memchr::{memchr, memchr3, memrchr};
use smol_str::SmolStr;

use super::{events, gap, scalar, span_of};
use crate::document::{Entry, MAX_DEPTH, Map, Node, Span, Value};

/// Short of the 1024 characters that YAML allows.
const MAX_KEY_BYTES: usize = 1000;
/// How many children the open maps of a usual object have between them. musl makes each growth costly.
const USUAL_CHILDREN: usize = 40;

pub fn read(text: &str) -> Option<Node> {
    if !is_ordinary(text) {
        return None;
    }
    let (pairs, items) = (Vec::with_capacity(USUAL_CHILDREN), Vec::with_capacity(USUAL_CHILDREN));
    let mut reader = Reader { text, bytes: text.as_bytes(), pairs, items, ..Reader::default() };
    reader.next_line(0);
    if reader.indent == Some(0) && text[reader.at..].starts_with("---") {
        reader.at += 3;
        reader.end_line()?;
    }
    let root = reader.block(None)?;
    reader.indent.is_none().then_some(root)
}

/// No control character but tab and line feed, and nothing that YAML may take for a break or a mark.
fn is_ordinary(text: &str) -> bool {
    let is_odd = |c| matches!(c, '\u{80}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let is_control = |byte: &u8| (*byte < b' ') & (*byte != b'\n') & (*byte != b'\t') | (*byte == 0x7f);
    !text.as_bytes().iter().any(is_control) && (text.is_ascii() || !text.contains(is_odd))
}

/// Each method that reads a node in block style leaves it at the first token of a later line.
#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    bytes: &'a [u8],
    at: usize,
    /// Where the current line starts.
    line: usize,
    /// Of the current line. None at the end, which is less than any.
    indent: Option<usize>,
    depth: usize,
    /// The children of every open map and list, so that each is allocated once, at its size.
    pairs: Vec<(SmolStr, Entry)>,
    items: Vec<Node>,
}

impl<'a> Reader<'a> {
    /// Zero past the end.
    fn byte(&self, at: usize) -> u8 {
        if at < self.bytes.len() { self.bytes[at] } else { 0 }
    }

    fn is_blank(&self, at: usize) -> bool {
        matches!(self.byte(at), b' ' | b'\n' | 0)
    }

    fn is_dash(&self) -> bool {
        self.byte(self.at) == b'-' && self.is_blank(self.at + 1)
    }

    fn past_spaces(&self, mut at: usize) -> usize {
        while self.bytes.get(at..at + 8) == Some(b"        ") {
            at += 8;
        }
        while self.byte(at) == b' ' {
            at += 1;
        }
        at
    }

    fn line_end(&self, at: usize) -> usize {
        memchr(b'\n', &self.bytes[at..]).map_or(self.bytes.len(), |length| at + length)
    }

    /// Goes to the first token on the line that starts at `line`, or on a later one.
    fn next_line(&mut self, mut line: usize) {
        while line < self.bytes.len() {
            let at = self.past_spaces(line);
            if !matches!(self.byte(at), b'\n' | b'#' | 0) {
                (self.line, self.at, self.indent) = (line, at, Some(at - line));
                return;
            }
            line = self.line_end(at) + 1;
        }
        (self.at, self.indent) = (self.bytes.len(), None);
    }

    /// Goes on to the next line, unless this one has another token. Returns where this one ends.
    fn end_line(&mut self) -> Option<usize> {
        let at = self.past_spaces(self.at);
        let end = match self.byte(at) {
            b'\n' | 0 => at,
            b'#' if self.bytes[at - 1] == b' ' => self.line_end(at),
            _ => return None,
        };
        self.next_line(end + 1);
        Some(end)
    }

    fn enter(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then_some(())
    }

    fn close_map(&mut self, start: usize, first: usize) -> Option<Node> {
        self.depth -= 1;
        let map = Map::of_distinct(self.pairs.drain(first..).collect())?;
        Some(Node::new(Value::Map(map), Span::new(start, start)))
    }

    fn close_list(&mut self, start: usize, first: usize) -> Option<Node> {
        self.depth -= 1;
        Some(Node::new(Value::List(self.items.drain(first..).collect()), Span::new(start, start)))
    }

    /// A node that begins a line or follows a dash, in a map or list whose column is `parent`.
    fn block(&mut self, parent: Option<usize>) -> Option<Node> {
        if self.is_dash() {
            return self.list(false);
        }
        let start = self.at;
        match self.key(false) {
            Some(key) => self.map(key),
            None => {
                self.at = start;
                self.value(parent?)
            }
        }
    }

    fn map(&mut self, (mut name, mut key): (&'a str, Span)) -> Option<Node> {
        self.enter()?;
        let (start, first) = (key.start as usize, self.pairs.len());
        let column = start - self.line;
        loop {
            let node = match self.end_line() {
                None => self.value(column)?,
                Some(_) if self.indent > Some(column) => self.block(Some(column))?,
                Some(_) if self.indent == Some(column) && self.is_dash() => self.list(true)?,
                Some(_) => Node::new(Value::Null, Span { start: key.end, ..key }),
            };
            self.pairs.push((name.into(), Entry { key, node }));
            if self.indent != Some(column) {
                return self.close_map(start, first).filter(|_| self.indent < Some(column));
            }
            (name, key) = self.key(false)?;
        }
    }

    /// One that `is_level` with its key starts past its first dash.
    fn list(&mut self, is_level: bool) -> Option<Node> {
        self.enter()?;
        let (column, first) = (self.at - self.line, self.items.len());
        let mut start = (!is_level).then_some(self.at);
        while {
            self.at = self.past_spaces(self.at + 1);
            let end = self.end_line();
            start = start.or(end).or(Some(self.at));
            let node = match end {
                Some(end) if self.indent <= Some(column) => Node::new(Value::Null, gap(self.text, Span::new(end, end))),
                _ => self.block(Some(column))?,
            };
            self.items.push(node);
            self.indent == Some(column) && self.is_dash()
        } {}
        self.close_list(start?, first).filter(|_| self.indent <= Some(column))
    }

    /// With its colon.
    fn key(&mut self, is_flow: bool) -> Option<(&'a str, Span)> {
        let start = self.at;
        let name = if matches!(self.byte(start), b'"' | b'\'') { self.quoted()? } else { self.plain(is_flow)? };
        let (end, has_colon) = (self.at, self.byte(self.at) == b':' && self.is_blank(self.at + 1));
        self.at += 1;
        (has_colon && name.len() <= MAX_KEY_BYTES && name != "<<").then(|| (name, Span::new(start, end)))
    }

    /// Anything but a map or list in block style.
    fn value(&mut self, parent: usize) -> Option<Node> {
        let start = self.past_spaces(self.at);
        self.at = start;
        let node = match self.byte(start) {
            b'|' | b'>' => return self.literal(parent).or_else(|| self.delegated(start)),
            b'"' | b'\'' => match self.flow() {
                Some(node) => node,
                None => return self.delegated(start),
            },
            b'[' | b'{' => self.flow()?,
            _ => return self.folded_plain(parent),
        };
        self.end_line().map(|_| node)
    }

    /// On one line, with no escape.
    fn quoted(&mut self) -> Option<&'a str> {
        let (mark, start) = (self.byte(self.at), self.at + 1);
        let end = start + memchr3(mark, b'\\', b'\n', &self.bytes[start..])?;
        self.at = end + 1;
        (self.byte(end) == mark && self.byte(end + 1) != mark).then(|| &self.text[start..end])
    }

    /// The first line of an unquoted scalar.
    fn plain(&mut self, is_flow: bool) -> Option<&'a str> {
        let is_start = match self.byte(self.at) {
            b'-' | b'.' if self.at == self.line => !matches!(self.byte(self.at + 1), b'-' | b'.' | b' ' | b'\n' | 0),
            b'-' => !self.is_blank(self.at + 1) && !matches!(self.byte(self.at + 1), b',' | b'[' | b']' | b'{' | b'}'),
            b'?' | b':' | b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' | b'|' | b'>' => false,
            b'%' | b'@' | b'`' | b'\n' | 0 => false,
            _ => true,
        };
        if is_start { self.words(is_flow) } else { None }
    }

    /// Up to the end of the line, a comment, or a key's colon.
    fn words(&mut self, is_flow: bool) -> Option<&'a str> {
        let (bytes, start, mut end) = (self.bytes, self.at, self.at);
        while end < bytes.len() {
            match bytes[end] {
                b'a'..=b'z' => {}
                b'\n' => break,
                b'\t' => return None,
                b'#' if bytes[end - 1] == b' ' => break,
                b':' if self.is_blank(end + 1) => break,
                b',' | b'[' | b']' | b'{' | b'}' if is_flow => break,
                _ => {}
            }
            end += 1;
        }
        while end > start && bytes[end - 1] == b' ' {
            end -= 1;
        }
        self.at = end;
        self.text.get(start..end).filter(|_| end > start && !(is_flow && matches!(bytes[end - 1], b':' | b'-')))
    }

    fn folded_plain(&mut self, parent: usize) -> Option<Node> {
        let start = self.at;
        let mut text = std::borrow::Cow::from(self.plain(false)?);
        loop {
            let end = self.at;
            self.end_line()?;
            if self.indent <= Some(parent) {
                return Some(Node::new(scalar::resolve(&text), Span::new(start, end)));
            }
            let between = &self.bytes[end..self.at];
            if between.contains(&b'#') {
                return None;
            }
            match memchr::memchr_iter(b'\n', between).count() {
                1 => text.to_mut().push(' '),
                breaks => text.to_mut().extend(std::iter::repeat_n('\n', breaks - 1)),
            }
            text.to_mut().push_str(self.words(false)?);
        }
    }

    /// A `|` or `|-` block whose first line has text.
    fn literal(&mut self, parent: usize) -> Option<Node> {
        let header = ["|\n", "|-\n"].into_iter().find(|header| self.text[self.at..].starts_with(header))?;
        let mut line = self.at + header.len();
        let start = self.past_spaces(line);
        let indent = start - line;
        if indent <= parent || matches!(self.byte(start), b'\n' | b'\t' | 0) {
            return None;
        }
        let (mut text, mut length) = (String::new(), 0);
        let end = loop {
            let at = self.past_spaces(line).min(line + indent);
            if line == self.bytes.len() || at < line + indent && !matches!(self.byte(at), b'\n' | 0) {
                break at;
            }
            line = self.line_end(at) + 1;
            text.push_str(self.text.get(at..line)?);
            if line > at + 1 {
                length = text.len();
            }
        };
        text.truncate(length - usize::from(header == "|-\n"));
        self.next_line(line);
        Some(Node::new(Value::String(text), Span::new(start, end)))
    }

    /// Any other quoted or block scalar. The full parser reads it alone, from the key or dash before it.
    fn delegated(&mut self, start: usize) -> Option<Node> {
        if self.line + self.indent? == start {
            return None;
        }
        let (line, is_block) = (self.line, matches!(self.byte(start), b'|' | b'>'));
        let (text, span) = events(&self.text[line..]).map_while(Result::ok).find_map(|(event, place)| {
            let Event::Scalar { value, .. } = event else { return None };
            let span = span_of(&place).range();
            (line + span.start >= start).then(|| (value.into_owned(), line + span.start..line + span.end))
        })?;
        if is_block {
            let last = memrchr(b'\n', &self.bytes[..span.end])? + 1;
            (last > span.start && self.past_spaces(last) >= span.end).then(|| self.next_line(last))?;
        } else {
            self.at = span.end;
            self.end_line()?;
        }
        Some(Node::new(Value::String(text), Span::new(span.start, span.end)))
    }

    /// A node in flow style, on one line.
    fn flow(&mut self) -> Option<Node> {
        let start = self.past_spaces(self.at);
        self.at = start;
        let value = match self.byte(start) {
            b'"' | b'\'' => Value::String(self.quoted()?.to_owned()),
            b'[' => {
                let first = self.items.len();
                self.each(b']', |reader| reader.flow().map(|item| reader.items.push(item)))?;
                return self.close_list(start, first);
            }
            b'{' => {
                let first = self.pairs.len();
                self.each(b'}', |reader| {
                    let ((name, key), node) = (reader.key(true)?, reader.flow()?);
                    reader.pairs.push((name.into(), Entry { key, node }));
                    Some(())
                })?;
                return self.close_map(start, first);
            }
            _ => scalar::resolve(self.plain(true)?),
        };
        Some(Node::new(value, Span::new(start, self.at)))
    }

    /// What stands between the commas, from an opening bracket to past `closing`.
    fn each(&mut self, closing: u8, child: fn(&mut Self) -> Option<()>) -> Option<()> {
        self.enter()?;
        self.at = self.past_spaces(self.at + 1);
        while self.byte(self.at) != closing {
            child(self)?;
            self.at = self.past_spaces(self.at);
            match self.byte(self.at) {
                b',' => self.at = self.past_spaces(self.at + 1),
                other if other != closing => return None,
                _ => {}
            }
        }
        self.at += 1;
        Some(())
    }
}
