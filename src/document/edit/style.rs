//! Writes new values in the style of the text around them.

use serde_json::Value;

use super::splice::{column, line_start, next_line};
use super::syntax::{Kind, Syntax};

/// The words that YAML 1.1 does not read as text.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub newline: &'a str,
    /// How far a nested map is indented from its key.
    map_indent: usize,
    /// How far a list's dashes are indented from its key.
    pub dash_indent: usize,
    /// The indentation of each level of a list or map in brackets that takes several lines.
    flow_indent: &'a str,
    /// Whether text of several lines is written as a block scalar.
    pub has_block_scalars: bool,
}

/// Finds the dash of an item of a block list. Returns the start of the dash's line, and its column.
pub fn dash(text: &str, item: &Syntax) -> Option<(usize, usize)> {
    let mut end = item.start;
    loop {
        let start = line_start(text, end);
        let rest = text[start..end].trim_start_matches(' ');
        if rest.starts_with('-') {
            return Some((start, end - start - rest.len()));
        }
        end = start.checked_sub(1)?;
    }
}

/// How far the first block list (or, unless `of_list`, the first block map) in `map` is indented from its key.
fn first_indent(text: &str, map: &Syntax, of_list: bool) -> Option<usize> {
    map.pairs().filter(|pair| pair.value.is_block()).find_map(|pair| {
        let first = pair.value.children.first()?;
        let inner = match pair.value.kind {
            Kind::List if of_list => dash(text, first)?.1,
            Kind::Map if !of_list => column(text, first.start),
            _ => return first_indent(text, pair.value, of_list),
        };
        inner.checked_sub(column(text, pair.key.start))
    })
}

impl<'a> Style<'a> {
    pub fn of(text: &'a str, root: &Syntax) -> Self {
        let mut indents = text.lines().map(|line| &line[..line.len() - line.trim_ascii_start().len()]);
        Self {
            newline: if text[..next_line(text, root.start)].ends_with("\r\n") { "\r\n" } else { "\n" },
            map_indent: first_indent(text, root, false).unwrap_or(2).max(1),
            dash_indent: first_indent(text, root, true).unwrap_or(0),
            flow_indent: indents.find(|indent| !indent.is_empty()).filter(|_| root.is_flow).unwrap_or("  "),
            has_block_scalars: true,
        }
    }

    /// Writes whole lines, with their dashes at `column`.
    pub fn block_items(&self, items: &[Value], column: usize) -> String {
        let item = |item: &Value| match item {
            Value::Object(map) if !map.is_empty() => {
                let lines: String = map.iter().map(|(key, value)| self.block_entry(key, value, column + 2)).collect();
                format!("{:column$}- {}", "", &lines[column + 2..])
            }
            _ => format!("{:column$}- {}{}", "", inline(item), self.newline),
        };
        items.iter().map(item).collect()
    }

    /// Writes whole lines, with the key at `column`.
    pub fn block_entry(&self, key: &str, value: &Value, column: usize) -> String {
        let newline = self.newline;
        let inner = column + self.map_indent;
        let (head, body) = match value {
            Value::Array(items) if !items.is_empty() => {
                (String::new(), self.block_items(items, column + self.dash_indent))
            }
            Value::Object(map) if !map.is_empty() => {
                (String::new(), map.iter().map(|(key, value)| self.block_entry(key, value, inner)).collect())
            }
            Value::String(text) if self.has_block_scalars && suits_a_block(text) => {
                let line = |line: &str| format!("{:1$}{line}{newline}", "", if line.is_empty() { 0 } else { inner });
                (if text.ends_with('\n') { " |" } else { " |-" }.to_owned(), text.lines().map(line).collect())
            }
            _ => (format!(" {}", inline(value)), String::new()),
        };
        format!("{:column$}{}:{head}{newline}{body}", "", scalar(key))
    }

    /// Writes JSON, which is also valid flow style. `gap` is the white space before the value. If that has
    /// a line break, the value is spread over several lines too.
    pub fn flow(&self, value: &Value, gap: &str) -> String {
        let (inner, outer) = match gap.rfind('\n') {
            Some(end) => {
                let outer = format!("{}{}", self.newline, &gap[end + 1..]);
                (format!("{outer}{}", self.flow_indent), outer)
            }
            None => Default::default(),
        };
        json(value, &inner, &outer, &|value| self.flow(value, &inner))
    }
}

fn json(value: &Value, inner: &str, outer: &str, child: &dyn Fn(&Value) -> String) -> String {
    let (open, parts, close): (_, Vec<_>, _) = match value {
        Value::Array(items) if !items.is_empty() => ('[', items.iter().map(child).collect(), ']'),
        Value::Object(map) if !map.is_empty() => {
            ('{', map.iter().map(|(key, value)| format!("{}: {}", quoted(key), child(value))).collect(), '}')
        }
        Value::String(text) => return quoted(text),
        _ => return value.to_string(),
    };
    let comma = format!(",{}", if inner.is_empty() { " " } else { inner });
    format!("{open}{inner}{}{outer}{close}", parts.join(&comma))
}

fn inline(value: &Value) -> String {
    value.as_str().map_or_else(|| json(value, "", "", &one_line), scalar)
}

fn one_line(value: &Value) -> String {
    json(value, "", "", &one_line)
}

/// YAML readers refuse these characters, or take them for line breaks.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_a_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    body.contains('\n') && body.trim() == body && !body.contains(|c| c != '\n' && needs_escape(c))
}

fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_./-:@".contains(c))
        && !text.ends_with(':');
    if is_word && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text)) {
        text.to_owned()
    } else if text.contains(['"', '\\']) && !text.contains(needs_escape) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        quoted(text)
    }
}

fn quoted(text: &str) -> String {
    let escape = |c| if needs_escape(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    Value::from(text).to_string().chars().map(escape).collect()
}
