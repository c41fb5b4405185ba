//! The .env format: `NAME=value` lines, with `export`, quotes and comments. Nothing is expanded.

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub line: usize,
    pub name: String,
    /// None for a bare `NAME`, which Docker fills in from its own environment.
    pub value: Option<String>,
}

/// Never quotes the line, which may hold a secret.
#[derive(Debug, PartialEq)]
pub struct SyntaxError {
    pub line: usize,
    pub message: &'static str,
}

pub fn parse(text: &str) -> Vec<Result<Entry, SyntaxError>> {
    let mut lines = text.lines().zip(1..);
    let mut entries = Vec::new();
    while let Some((content, line)) = lines.next() {
        let content = content.trim_start();
        if !content.is_empty() && !content.starts_with('#') {
            let entry = assignment(content, &mut lines.by_ref().map(|(more, _)| more));
            entries.push(
                entry.map(|(name, value)| Entry { line, name, value }).map_err(|message| SyntaxError { line, message }),
            );
        }
    }
    entries
}

fn assignment<'a>(
    content: &'a str,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<(String, Option<String>), &'static str> {
    let content = content.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(content);
    let (name, value) = content.split_once('=').map_or((content, None), |(name, value)| (name, Some(value)));
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
        return Err("expected NAME=value");
    }
    let Some(value) = value else { return Ok((name.to_owned(), None)) };
    let value = match value.trim_start().split_at_checked(1) {
        Some(("\"", rest)) => quoted('"', rest, more)?,
        Some(("'", rest)) => quoted('\'', rest, more)?,
        _ => value.split(" #").flat_map(|part| part.split("\t#")).next().unwrap_or_default().trim().to_owned(),
    };
    Ok((name.to_owned(), Some(value)))
}

/// Reads on to the closing quote, over several lines if need be.
fn quoted<'a>(quote: char, first: &'a str, more: &mut impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let mut value = String::new();
    for line in std::iter::once(first).chain(more) {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            match c {
                _ if c == quote => {
                    let rest = chars.as_str().trim();
                    let is_finished = rest.is_empty() || rest.starts_with('#');
                    return if is_finished { Ok(value) } else { Err("there is text after the closing quote") };
                }
                '\\' if quote == '"' => match chars.next() {
                    Some('n') => value.push('\n'),
                    Some('r') => value.push('\r'),
                    Some('t') => value.push('\t'),
                    Some(literal @ ('"' | '\\' | '$')) => value.push(literal),
                    other => value.extend(['\\'].into_iter().chain(other)),
                },
                _ => value.push(c),
            }
        }
        value.push('\n');
    }
    Err("the quote that opens here is never closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<(usize, String, Option<String>)> {
        parse(text).into_iter().map(|entry| entry.unwrap()).map(|e| (e.line, e.name, e.value)).collect()
    }

    #[test]
    fn reads_each_way_of_writing_a_value() {
        for (line, value) in [
            ("A=b c", "b c"),
            ("export A = b # note", "b"),
            ("A=b#c", "b#c"),
            ("A= # note", ""),
            ("A=$HOME", "$HOME"),
            (r#"A="x\n\"y\" \d" # note"#, "x\n\"y\" \\d"),
            (r"A='x\n #y'", r"x\n #y"),
            ("A=major=1, minor=33", "major=1, minor=33"),
            ("A=é", "é"),
        ] {
            assert_eq!(values(line), [(1, "A".to_owned(), Some(value.to_owned()))], "{line}");
        }
    }

    #[test]
    fn crlf_and_blank_lines_change_no_value() {
        let found = values("# note\r\n\r\nA=\"1\r\n2\"\r\nB=3\r\nC\r\n");
        assert_eq!(
            found,
            [(3, "A".into(), Some("1\n2".into())), (5, "B".into(), Some("3".into())), (6, "C".into(), None)]
        );
    }

    #[test]
    fn every_bad_line_is_reported_where_it_starts() {
        let lines: Vec<_> = parse("A=1\nnot a line\nB='x'y\nC=\"open\nD=1\n")
            .iter()
            .filter_map(|e| Some(e.as_ref().err()?.line))
            .collect();
        assert_eq!(lines, [2, 3, 4]);
    }
}
