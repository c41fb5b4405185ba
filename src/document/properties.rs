//! Java properties, as `java.util.Properties` reads them from UTF-8 text: a flat map of strings.

use super::{Document, Entry, Flaw, Map, Node, Problem, Source, Span, Value};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];
const LINE_ENDS: [char; 2] = ['\n', '\r'];

pub fn parse(source: Source) -> Document {
    let mut reader = Reader { text: &source.text, at: 0 };
    let mut map = Map::default();
    let mut first_keys = Vec::new();
    let mut problems = Vec::new();
    while reader.find_entry() {
        let (name, entry) = match reader.entry() {
            Ok(entry) => entry,
            Err(problem) => return Document::new(source, None, vec![*problem]),
        };
        let key = entry.key;
        match map.insert_full(name.clone(), entry) {
            (_, None) => first_keys.push(key),
            (index, Some(_)) => problems.push(
                Problem::new(Flaw::Duplicate(first_keys[index]), key, "is given again, and only the last value counts")
                    .about(name, key)
                    .fix("remove one of them"),
            ),
        }
    }
    let root = Node::new(Value::Map(map), Span::new(0, source.text.len()));
    Document::new(source, Some(root), problems)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn rest(&self) -> &str {
        &self.text[self.at..]
    }

    fn skip(&mut self, skipped: impl Fn(char) -> bool) {
        self.at = self.text.len() - self.rest().trim_start_matches(skipped).len();
    }

    /// Steps over blank lines and comments. Returns false at the end of the text.
    fn find_entry(&mut self) -> bool {
        loop {
            self.skip(|c| BLANKS.contains(&c) || LINE_ENDS.contains(&c));
            // Java takes a lone backslash at the very end for an entry with an empty key.
            if matches!(self.rest(), "\\" | "\\\n" | "\\\r") {
                return true;
            } else if self.rest().starts_with(['#', '!']) {
                self.skip(|c| !LINE_ENDS.contains(&c));
            } else if !self.join_line() {
                return !self.rest().is_empty();
            }
        }
    }

    /// Steps over a backslash that ends a line, and over the next line's indentation.
    fn join_line(&mut self) -> bool {
        let length = match self.rest().as_bytes() {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', b'\r' | b'\n', ..] => 2,
            [b'\\'] => 1,
            _ => return false,
        };
        self.at += length;
        self.skip(|c| BLANKS.contains(&c));
        true
    }

    /// The next character of this entry, which may go on over several lines.
    fn peek(&mut self) -> Option<char> {
        while self.join_line() {}
        self.rest().chars().next().filter(|c| !LINE_ENDS.contains(c))
    }

    fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let next = self.peek().filter(|&c| wanted(c))?;
        self.at += next.len_utf8();
        Some(next)
    }

    fn entry(&mut self) -> Result<(String, Entry), Box<Problem>> {
        let (name, key) = self.string(|c| c != '=' && c != ':' && !BLANKS.contains(&c)).map_err(bad_escape)?;
        while self.take_if(|c| BLANKS.contains(&c)).is_some() {}
        self.take_if(|c| c == '=' || c == ':');
        while self.take_if(|c| BLANKS.contains(&c)).is_some() {}
        let (text, span) = self.string(|_| true).map_err(|span| bad_escape(span).about(&name, key))?;
        Ok((name, Entry { key, node: Node::new(Value::String(text), span) }))
    }

    /// Reads the characters that pass `belongs`, and decodes escapes. The error is the span of a malformed one.
    fn string(&mut self, belongs: impl Fn(char) -> bool) -> Result<(String, Span), Span> {
        let start = self.at;
        self.skip(|c| !matches!(c, '\\' | '\n' | '\r') && belongs(c));
        let mut end = self.at;
        let literal = &self.text[start..end];
        if !self.rest().starts_with('\\') {
            return Ok((literal.to_owned(), Span::new(start, end)));
        }
        // Two escapes may be the halves of one character.
        let mut units: Vec<u16> = literal.encode_utf16().collect();
        while let Some(c) = self.take_if(&belongs) {
            if c == '\\' {
                self.escape(&mut units)?;
            } else {
                units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
            }
            end = self.at;
        }
        Ok((String::from_utf16_lossy(&units), Span::new(start, end)))
    }

    fn escape(&mut self, units: &mut Vec<u16>) -> Result<(), Span> {
        let Some(letter) = self.rest().chars().next() else { return Ok(()) };
        let span = Span::new(self.at - 1, self.at + letter.len_utf8());
        self.at += letter.len_utf8();
        let meant = match letter {
            't' => '\t',
            'n' => '\n',
            'r' => '\r',
            'f' => '\x0c',
            'u' => {
                let mut unit = 0;
                for _ in 0..4 {
                    let digit = self.take_if(|_| true).and_then(|c| c.to_digit(16)).ok_or(span)?;
                    unit = unit * 16 + digit as u16;
                }
                units.push(unit);
                return Ok(());
            }
            other => other,
        };
        units.extend_from_slice(meant.encode_utf16(&mut [0; 2]));
        Ok(())
    }
}

fn bad_escape(span: Span) -> Problem {
    Problem::new(Flaw::Syntax, span, r"has a `\u` that is not followed by four hex digits")
        .fix(r"write `\\` for a backslash")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Document {
        parse(Source::new("a.properties", None, text.to_owned()))
    }

    #[test]
    fn it_reads_what_java_reads() {
        for (text, expected) in [
            ("a=1\nb : 2\r\nc 3\rd\n e = = 5 ", json!({"a": "1", "b": "2", "c": "3", "d": "", "e": "= 5 "})),
            ("# a\\\nb=1\n ! c\nd=#e", json!({"b": "1", "d": "#e"})),
            ("a=1\\\r\n   2\\\n#3\\\\\nb=\\\n\nc=\\", json!({"a": "12#3\\", "b": "", "c": ""})),
            ("a\\ b\\:c=\\t\\q\\ud83d\\ude00\\u00\\\n  e9é", json!({"a b:c": "\tq😀éé"})),
            ("\\\n#a\n\\\n\nb.c=1", json!({"b.c": "1"})),
        ] {
            assert_eq!(json!(read(text).root), expected, "{text:?}");
        }
    }

    #[test]
    fn a_repeated_key_points_at_its_first_use_and_the_last_wins() {
        let document = read("a=1\na=2\na=3");
        assert_eq!(json!(document.root), json!({"a": "3"}));
        let found: Vec<_> = document.problems.iter().map(|problem| (problem.flaw, problem.span.start)).collect();
        let first = Flaw::Duplicate(Span::new(0, 1));
        assert_eq!(found, [(first, 4), (first, 8)]);
    }

    #[test]
    fn a_malformed_escape_is_refused() {
        let document = read("dir=c:\\users");
        assert_eq!(document.root, None);
        assert_eq!((document.problems[0].flaw, document.problems[0].span), (Flaw::Syntax, Span::new(6, 8)));
    }

    fn random_text(random: &mut fastrand::Rng) -> String {
        let letters: Vec<char> = "ab0u =:#!\\\\\t\n\r\x0cé😀".chars().collect();
        (0..random.usize(1..20)).map(|_| letters[random.usize(..letters.len())]).collect()
    }

    fn written(text: &str, random: &mut fastrand::Rng) -> String {
        let write = |c: char| match random.u8(..4) {
            0 if c.is_alphanumeric() => format!("{c}\\\r\n  "),
            1 | 2 if c.is_alphanumeric() => c.to_string(),
            1 | 2 if !LINE_ENDS.contains(&c) => format!("\\{c}"),
            _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        text.chars().map(write).collect()
    }

    #[test]
    fn a_random_entry_in_a_random_style_reads_back_equal() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (key, value) = (random_text(random), random_text(random));
            let separator = ["=", ":", " = ", "\t:"][random.usize(..4)];
            let text = format!("# note\n {}{separator}{}\n", written(&key, random), written(&value, random));
            assert_eq!(json!(read(&text).root), json!({key: value}), "{text:?}");
        }
    }

    #[test]
    fn any_text_gives_spans_within_it() {
        let random = &mut fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let text = random_text(random);
            let document = read(&text);
            let entries = document.root.iter().flat_map(Node::entries);
            let spans = entries.flat_map(|(_, entry)| [entry.key, entry.node.span]);
            for span in spans.chain(document.problems.iter().map(|problem| problem.span)) {
                assert!(text.get(span.range()).is_some(), "{text:?}");
            }
        }
    }
}
