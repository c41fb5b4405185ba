//! Cuts text into tokens, one at a time, so that the parser can look ahead by copying the lexer.

use crate::document::Span;

const RESERVED: &str = "$\"{}[]:=,+#`^?!@*&\\";
pub const QUOTE_IT: &str = "put the value in double quotes";

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Word,
    /// A number, a boolean or null.
    Literal,
    Quoted(String),
    /// The `${` that opens a substitution.
    Substitution,
    /// One of `{ } [ ] , : =`, or `+` for `+=`.
    Mark(char),
    Newline,
    End,
    Reserved(char),
    /// A malformed quoted string, with the message and the fix.
    Malformed(&'static (&'static str, &'static str)),
}

#[derive(Debug, Clone)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

impl Token {
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Literal | Kind::Quoted(_))
    }
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    pub text: &'a str,
    pub source: u32,
    pub at: usize,
}

/// White space as Java defines it, and also the no-break spaces and the byte order mark.
pub fn is_space(c: char) -> bool {
    matches!(c, '\x1c'..='\x1f' | '\u{feff}') || (c.is_whitespace() && c != '\u{85}')
}

impl<'a> Lexer<'a> {
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn span_from(&self, start: usize) -> Span {
        Span { source: self.source, ..Span::new(start, self.at) }
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        self.at += if found { prefix.len() } else { 0 };
        found
    }

    fn skip(&mut self, skipped: impl Fn(char) -> bool) {
        self.at = self.text.len() - self.rest().trim_start_matches(skipped).len();
    }

    /// The text of a comment that starts right here, and all that follows it.
    pub fn comment(&self) -> Option<&'a str> {
        self.rest().strip_prefix('#').or_else(|| self.rest().strip_prefix("//"))
    }

    fn skip_to_token(&mut self) {
        self.skip(|c| c != '\n' && is_space(c));
        if self.comment().is_some() {
            self.skip(|c| c != '\n');
        }
    }

    /// Steps over spaces, comments and line ends. Returns whether a line ended.
    pub fn skip_lines(&mut self) -> bool {
        let mut ended = false;
        loop {
            self.skip_to_token();
            if !self.eat("\n") {
                return ended;
            }
            ended = true;
        }
    }

    pub fn peek(&self) -> Token {
        { *self }.next()
    }

    pub fn next(&mut self) -> Token {
        self.skip_to_token();
        let start = self.at;
        let kind = self.kind();
        Token { kind, span: self.span_from(start) }
    }

    fn kind(&mut self) -> Kind {
        let Some(first) = self.rest().chars().next() else { return Kind::End };
        if first.is_ascii_digit() || first == '-' {
            return self.number();
        } else if first != '\n' && !RESERVED.contains(first) {
            return self.word();
        }
        if self.eat(r#"""""#) {
            return self.triple_quoted();
        } else if self.eat("${") {
            return Kind::Substitution;
        } else if self.eat("+=") {
            return Kind::Mark('+');
        }
        self.at += 1;
        match first {
            '\n' => Kind::Newline,
            '"' => self.quoted(),
            '{' | '}' | '[' | ']' | ',' | ':' | '=' => Kind::Mark(first),
            _ => Kind::Reserved(first),
        }
    }

    fn word(&mut self) -> Kind {
        if self.eat("true") || self.eat("false") || self.eat("null") {
            return Kind::Literal;
        }
        let rest = self.rest();
        let ends = |&(at, c): &(usize, char)| {
            !c.is_ascii_alphanumeric() && (RESERVED.contains(c) || is_space(c) || rest[at..].starts_with("//"))
        };
        self.at += rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at);
        Kind::Word
    }

    fn number(&mut self) -> Kind {
        let start = self.at;
        self.skip(|c| matches!(c, '0'..='9' | 'e' | 'E' | '+' | '-' | '.'));
        let text = &self.text[start..self.at];
        if text.parse::<i64>().is_ok() || (text.contains(['.', 'e', 'E']) && text.parse::<f64>().is_ok()) {
            Kind::Literal
        } else if text.contains('+') {
            Kind::Reserved('+')
        } else {
            Kind::Word
        }
    }

    fn triple_quoted(&mut self) -> Kind {
        let start = self.at;
        let Some(length) = self.rest().find(r#"""""#) else {
            return Kind::Malformed(&(r#"has a `"""` that is never closed"#, r#"end the string with `"""`"#));
        };
        self.at += length;
        self.skip(|c| c == '"');
        Kind::Quoted(self.text[start..self.at - 3].to_owned())
    }

    fn quoted(&mut self) -> Kind {
        let mut text = String::new();
        loop {
            let start = self.at;
            self.skip(|c| c >= ' ' && c != '"' && c != '\\');
            text.push_str(&self.text[start..self.at]);
            if self.eat("\"") {
                return Kind::Quoted(text);
            } else if self.rest().is_empty() || self.rest().starts_with(['\n', '\r']) {
                return Kind::Malformed(&(
                    "has a double quote that is not closed on its line",
                    r#"end the string with `"`, or use `"""` for several lines"#,
                ));
            } else if !self.rest().starts_with('\\') {
                return Kind::Malformed(&(
                    "has a tab or another control character inside double quotes",
                    r"write it as an escape, such as `\t`",
                ));
            }
            // Two escapes may be the halves of one character.
            let mut units = Vec::new();
            while self.eat("\\") {
                let Some(unit) = self.escape() else {
                    return Kind::Malformed(&(
                        "has a backslash that starts no valid escape",
                        r#"write `\\` for a backslash, or put the value between `"""`"#,
                    ));
                };
                units.push(unit);
            }
            text.push_str(&String::from_utf16_lossy(&units));
        }
    }

    fn escape(&mut self) -> Option<u16> {
        let (unit, length) = match *self.rest().as_bytes().first()? {
            plain @ (b'"' | b'\\' | b'/') => (plain.into(), 1),
            b'b' => (8, 1),
            b't' => (9, 1),
            b'n' => (10, 1),
            b'f' => (12, 1),
            b'r' => (13, 1),
            b'u' => (u16::from_str_radix(self.rest().get(1..5)?, 16).ok()?, 5),
            _ => return None,
        };
        self.at += length;
        Some(unit)
    }
}
