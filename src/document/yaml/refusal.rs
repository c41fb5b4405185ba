//! Rewrites the parser's errors for the person who has to fix the file.

use libyaml_safer::{Error, Mark, ScalarStyle};

use super::mask::Masked;
use crate::document::{Flaw, Problem, Span};

const QUOTE_IT: &str = "put the value in quotes";

/// libyaml tells its errors apart only by their text. One that is not listed here keeps that text.
pub fn explain(error: &Error, text: &str, masked: &Masked) -> Problem {
    let last = text.trim_end().len();
    let offset = |mark: Mark| masked.original_offset(mark.index as usize).min(text.len());
    // Only the error for a control character comes without a place.
    let found = error.problem_mark().map_or_else(|| text.find(is_forbidden).unwrap_or(last), offset);
    // This is where the quote, bracket or key that was being read begins.
    let opened = error.context_mark().map_or(found, offset);
    let is_unclosed = |open, close| text[opened..].matches(open).count() > text[opened..].matches(close).count();
    let (at, cause, fix) = match error.problem() {
        "control characters are not allowed" => {
            (found, "it has a control character", r#"remove it, or write it in double quotes as in "\e""#)
        }
        "found character that cannot start any token"
        | "found a tab character that violates indentation"
        | "found a tab character where an indentation space is expected"
            if text[found..].starts_with('\t') =>
        {
            (found, "a tab is used for indentation", "replace the tab with spaces")
        }
        "found character that cannot start any token" => (found, "a value cannot begin with this character", QUOTE_IT),
        "found unexpected end of stream" | "found unexpected document indicator" => {
            (opened, "the quote that opens here is never closed", "end the value with the same quote")
        }
        "found unknown escape character" => {
            (found, "a backslash starts no valid escape", r"write `\\` for a backslash, or use single quotes")
        }
        "did not find expected ',' or ']'" if is_unclosed('[', ']') => {
            (opened, "the `[` that opens here is never closed", "end the list with `]`")
        }
        "did not find expected ',' or '}'" if is_unclosed('{', '}') => {
            (opened, "the `{` that opens here is never closed", "end the map with `}`")
        }
        "could not find expected ':'" => (
            opened,
            "this line is not `key: value`",
            "put a colon and a space after the key, or indent the line if it continues a value",
        ),
        "mapping values are not allowed in this context" => (
            found,
            "a key cannot stand here",
            "line the key up with the others of its map, or put a value that contains `: ` in quotes",
        ),
        "did not find expected key"
        | "did not find expected '-' indicator"
        | "did not find expected <document start>" => (
            found,
            "this does not belong to the list or map above it",
            "correct its indentation, or put the whole value in quotes",
        ),
        "did not find expected alphabetic or numeric character" => (
            opened,
            "the name after `&` or `*` must be letters, digits, `-` and `_`",
            "if it is text, put it in quotes",
        ),
        problem => return invalid(found.min(last), format!("{problem} {}", error.context().unwrap_or("")).trim_end()),
    };
    // An error at the very end is shown on the last line with text, unless a tab on a later line is the cause.
    invalid(if text[at..].starts_with('\t') { at } else { at.min(last) }, cause).fix(fix)
}

/// kubectl's parser descends from an older libyaml, which took less.
pub fn of_kubectl(text: &str, span: Span, style: ScalarStyle, is_in_brackets: bool) -> Option<Problem> {
    let written = text.get(span.range())?;
    let (at, message, fix) = match style {
        ScalarStyle::Plain if is_in_brackets => {
            (written.find('?')?, "kubectl refuses an unquoted `?` in brackets", QUOTE_IT)
        }
        ScalarStyle::DoubleQuoted if written.contains('\\') => {
            let is_escape = |at: &usize| (at - written[..*at].trim_end_matches('\\').len()).is_multiple_of(2);
            let at = written.match_indices(r"\/").map(|(at, _)| at).find(is_escape)?;
            (at, r"kubectl refuses the escape `\/`", "remove the backslash")
        }
        _ => return None,
    };
    let at = span.start as usize + at;
    Some(Problem::new(Flaw::NotForKubectl, Span::new(at, at), message).fix(fix))
}

pub fn not_json(span: Span, what: &str) -> Problem {
    Problem::new(Flaw::NotForKubectl, span, format!("kubectl refuses {what}")).fix("put it in quotes")
}

pub fn crowded_separator(text: &str) -> Option<Problem> {
    let at = memchr::memmem::find_iter(text.as_bytes(), "---").find(|&at| at == 0 || text[..at].ends_with('\n'))?;
    let rest = text[at + 3..].split(['\n', '\r']).next()?.trim();
    let problem = Problem::new(Flaw::NotForKubectl, Span::new(at, at), "kubectl takes only a comment after `---`");
    (!rest.is_empty() && !rest.starts_with('#')).then(|| problem.fix("begin the document on the next line"))
}

pub fn overridden_key(key: Span) -> Problem {
    Problem::new(
        Flaw::Surprise,
        key,
        "a later `<<` has this key too; kubectl and Helm take the merged value, and most readers this one",
    )
    .fix("move the `<<` above the map's own keys")
}

pub fn unknown_anchor(alias: Span) -> Problem {
    invalid(alias.start as usize, "this alias names no anchor")
        .fix("define the anchor earlier in the same document, or put the value in quotes")
}

/// Like kubectl, `Stream` cuts a file only at a `---` that follows a line feed. Any other `---` leaves two
/// documents in one text, of which one would go unchecked.
pub fn second_document(root: Span) -> Problem {
    Problem::new(Flaw::Syntax, root, "a second document begins here, but no line feed comes before its `---`")
        .fix("save the file with LF or CRLF line endings")
}

fn invalid(at: usize, cause: &str) -> Problem {
    Problem::new(Flaw::Syntax, Span::new(at, at), format!("not valid YAML: {cause}"))
}

fn is_forbidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')) || matches!(c, '\u{fffe}' | '\u{ffff}')
}
