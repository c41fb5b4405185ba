//! Works out what the writer of a broken document meant, and explains the mistake without quoting any value.

use super::expr::{Expr, Form, Substitution};
use super::keys::Keys;
use super::lexer::{Kind, Lexer, QUOTE_IT, Token, is_space};
use super::syntax;
use crate::document::{Flaw, Problem, Span};
use crate::text::some_of;

/// Explains a token that cannot be part of a value.
pub fn stray(token: &Token) -> Box<Problem> {
    match token.kind {
        Kind::Malformed(&(message, fix)) => syntax(token.span, message, fix),
        Kind::Reserved('$') => {
            syntax(token.span, "has a `$` outside quotes", format!("write `${{NAME}}` for a variable, or {QUOTE_IT}"))
        }
        Kind::Mark(',') => syntax(token.span, "has a `,` with no value before it", "remove the comma"),
        Kind::Reserved(mark) | Kind::Mark(mark) => {
            syntax(token.span, format!("has a `{mark}` outside quotes"), QUOTE_IT)
        }
        _ => syntax(
            token.span,
            "goes on where a field should end",
            "put a comma or a new line before this, or remove it",
        ),
    }
}

pub fn after_value(lexer: Lexer) -> Box<Problem> {
    let token = lexer.peek();
    let mut problem = stray(&token);
    if matches!(token.kind, Kind::Mark('=' | ':')) && lexer.text[token.span.end as usize..].starts_with(' ') {
        problem.fix = Some(format!("start each field on a line of its own, or {QUOTE_IT}"));
    }
    problem
}

/// Explains a token that stands where a key should start.
pub fn no_key(token: &Token) -> Box<Problem> {
    let (message, fix) = match token.kind {
        Kind::Mark('{') => ("has a `{` where a key should be", "add the key; if this is a template, render it first"),
        Kind::Mark('[') => ("has a `[` where a key should be", "give the list a key, or move it up to its key's line"),
        Kind::Mark(']') => ("has a `]` that closes nothing", "remove it, or add its `[`"),
        Kind::Mark('=' | ':' | '+') => ("has a value with no key", "add the key, or remove the line"),
        Kind::Substitution => ("has a substitution where a key should be", "write the key out"),
        Kind::Reserved(mark) => return reserved_in_key(token.span, mark),
        _ => return stray(token),
    };
    syntax(token.span, message, fix)
}

/// Explains a key that is followed by `next`, and not by `=`, `:` or `{`.
pub fn no_mark(key: Span, next: &Token) -> Box<Problem> {
    match next.kind {
        Kind::Reserved(mark) => reserved_in_key(next.span, mark),
        Kind::Malformed(_) => stray(next),
        _ => syntax(key, "has text that is not followed by `=`, `:` or `{`", "write it as `key = value`, or remove it"),
    }
}

fn reserved_in_key(span: Span, mark: char) -> Box<Problem> {
    let fix = "put the key in double quotes; a comment starts with `#` or `//`";
    syntax(span, format!("has a `{mark}` outside quotes, where a key should be"), fix)
}

/// Explains a substitution in which `found` stands where the path or the `}` should.
pub fn bad_substitution(open: Span, found: &Token) -> Box<Problem> {
    let (message, fix) = match found.kind {
        Kind::Mark('}') => ("has an empty substitution", "name a key or a variable in it"),
        Kind::Newline | Kind::End => ("has a `${` that is not closed on its line", "end the substitution with `}`"),
        Kind::Mark(':') => (
            "has a `:` in a substitution, which cannot have a default",
            "set the default first, and then `key = ${?NAME}` on the next line",
        ),
        Kind::Substitution => ("has a substitution inside another", "write the path out"),
        _ => ("has a substitution that holds more than a path", "write `${NAME}` or `${?NAME}`, or quote the value"),
    };
    syntax(open, message, fix)
}

/// If a field starts here, returns the mark after its key, and whether the mark touches the key.
pub fn field_mark(mut lexer: Lexer) -> Option<(Token, bool)> {
    let mut last = Some(lexer.next()).filter(Token::is_text)?;
    loop {
        let token = lexer.next();
        if !token.is_text() {
            let touches = last.span.end == token.span.start;
            return matches!(token.kind, Kind::Mark('=' | ':' | '+' | '{')).then_some((token, touches));
        }
        last = token;
    }
}

/// Whether the line here is a field of its own, and not a value for `key` that lacks its quotes.
pub fn is_next_field(lexer: Lexer, key: Span) -> bool {
    let Some((mark, touches)) = field_mark(lexer) else { return false };
    let after = &lexer.text[mark.span.end as usize..];
    let is_value = match mark.kind {
        Kind::Mark(':') if after.starts_with("//") => return false,
        Kind::Mark(':') => !after.starts_with(is_space),
        Kind::Mark('=') => true,
        _ => false,
    };
    !(is_value && touches && indent(lexer.text, lexer.at) > indent(lexer.text, key.start as usize))
}

pub fn is_include(mut lexer: Lexer) -> bool {
    lexer.eat("include") && {
        let rest = lexer.rest().trim_start_matches([' ', '\t']);
        ["\"", "required(", "file(", "url(", "classpath("].iter().any(|start| rest.starts_with(start))
    }
}

/// Whether a `]` further on closes the list that is open here.
pub fn list_is_closed(mut lexer: Lexer) -> bool {
    let mut depth = 0usize;
    loop {
        match lexer.next().kind {
            Kind::End => return false,
            Kind::Mark('[') => depth += 1,
            Kind::Mark(']') if depth == 0 => return true,
            Kind::Mark(']') => depth -= 1,
            // After a broken quote, or the colon of a URL, the lexer would take a `]` on this line for part of a
            // string or a comment.
            Kind::Malformed(_) | Kind::Mark(':') if depth == 0 && closes_on_line(lexer.rest()) => return true,
            _ => {}
        }
    }
}

fn closes_on_line(rest: &str) -> bool {
    rest.bytes().take(LOOK_AROUND).find(|byte| b"[]\n".contains(byte)) == Some(b']')
}

/// Whether the `}` at `close` starts a line that is indented less than the line of its `{`.
pub fn closes_outer(text: &str, open: Span, close: usize) -> bool {
    text[..close].trim_end_matches([' ', '\t']).ends_with('\n')
        && indent(text, close) < indent(text, open.start as usize)
}

/// How far a guess looks along a line, so that one very long line costs no more than short ones.
const LOOK_AROUND: usize = 1000;

fn indent(text: &str, at: usize) -> usize {
    let before = &text.as_bytes()[at.saturating_sub(LOOK_AROUND)..at];
    let line = &before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..];
    line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

pub fn undefined(span: Span, substitution: &Substitution, keys: &Keys) -> Problem {
    let path = keys.spell(&substitution.path[substitution.prefix..]);
    let (why, fix) = if substitution.looks_back {
        ("has no earlier value here", "define it earlier")
    } else {
        ("neither the document nor the environment defines", "define it by its whole path, set the variable")
    };
    let problem = Problem::new(Flaw::Unresolved, span, format!("refers to `${{{path}}}`, which {why}"))
        .fix(format!("{fix}, or write `${{?{path}}}` if it may be absent"));
    *keys.about(Box::new(problem), substitution.owner.as_deref())
}

/// Explains a cycle, at whichever of its substitutions is written first.
pub fn cycle(members: &[&Expr], keys: &Keys) -> Box<Problem> {
    let mut members: Vec<(Span, &Substitution)> = members
        .iter()
        .filter_map(|expr| if let Form::Substitution(it) = &expr.form { Some((expr.span, &**it)) } else { None })
        .collect();
    members.sort_by_key(|(span, _)| *span);
    let paths: Vec<_> = members.iter().map(|(_, it)| format!("`${{{}}}`", keys.spell(&it.path[it.prefix..]))).collect();
    let (span, owner) = members.first().map(|(span, first)| (*span, first.owner.as_deref())).unwrap_or_default();
    let message = format!("needs its own value, through {}", some_of(&paths, 5));
    keys.about(syntax(span, message, "replace a substitution in this cycle with a value"), owner)
}

/// The specification allows what this message describes, but the library throws `BugOrBroken` on it.
pub fn redefined_in_piece(span: Span) -> Box<Problem> {
    syntax(
        span,
        "redefines a field by substitution inside a joined value, which Lightbend Config 1.4.3 fails on",
        "write `key = ${base}` and then `key { ... }` as two fields, or define the inner field only once",
    )
}
