//! The child's last lines, for a report.

use indexmap::IndexMap;

use super::lines;
use crate::text;

const KEPT_BYTES: usize = 32 * 1024;
const QUOTED_LINES: usize = 15;
const QUOTED_LINE_BYTES: usize = 300;

#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    /// `text` starts a line.
    pub fn push(&mut self, text: &[u8]) {
        if self.0.len() + text.len() > 2 * KEPT_BYTES {
            self.0.drain(..self.0.len() - last_lines(&self.0, KEPT_BYTES.saturating_sub(text.len())).len());
        }
        match last_lines(text, KEPT_BYTES) {
            [] => self.0.extend(&text[..text.len().min(KEPT_BYTES)]),
            last => self.0.extend(last),
        }
        if self.0.last().is_some_and(|&last| last != b'\n') {
            self.0.push(b'\n');
        }
    }

    pub fn lines(&self) -> Vec<String> {
        lines::plain(&self.0).map(|line| String::from_utf8_lossy(&line).into_owned()).collect()
    }

    /// The last lines with repeats folded. `fatal` is among them however long ago it came.
    pub fn quote(&self, unfinished: &[&[u8]], fatal: Option<&[u8]>, mask: impl Fn(&str) -> String) -> Vec<String> {
        let mut folded: IndexMap<String, (String, usize)> = IndexMap::new();
        for line in [self.0.as_slice()].iter().chain(unfinished).flat_map(|text| lines::plain(text)) {
            let line = String::from_utf8_lossy(&line);
            if !line.trim().is_empty() {
                let count = folded.shift_remove(without_time(&line)).map_or(0, |(_, count)| count);
                folded.insert(without_time(&line).to_owned(), (line.into_owned(), count + 1));
            }
        }
        let mut last = folded.split_off(folded.len().saturating_sub(QUOTED_LINES));
        if let Some(fatal) = fatal.map(String::from_utf8_lossy).filter(|fatal| !last.contains_key(without_time(fatal)))
        {
            last.shift_insert(0, String::new(), (fatal.into_owned(), 1));
        }
        let quote = |(line, count): (String, usize)| {
            let line = text::escape(&text::clip(&mask(&line).replace('\t', "    "), QUOTED_LINE_BYTES));
            if count > 1 { format!("{line}  [{count} times]") } else { line }
        };
        last.into_values().map(quote).collect()
    }
}

/// The whole lines in the last `limit` bytes.
fn last_lines(text: &[u8], limit: usize) -> &[u8] {
    match text.len().checked_sub(limit + 1) {
        None => text,
        Some(start) => memchr::memchr(b'\n', &text[start..]).map_or(&[], |at| &text[start + at + 1..]),
    }
}

fn without_time(line: &str) -> &str {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit() || "[]-/:.,+TZ ".contains(c));
    if line[..line.len() - rest.len()].contains(':') { rest } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_fold_across_timestamps_and_the_fatal_line_stays() {
        let mut tail = Tail::default();
        tail.push(b"FATAL early\n");
        for second in 0..10_000 {
            tail.push(format!("12:00:{second} retrying\n12:00:{second} refused\n").as_bytes());
        }
        assert!(tail.0.len() <= 2 * KEPT_BYTES);
        let quoted = tail.quote(&[b"prompt> "], Some(b"FATAL early"), str::to_owned);
        let starts: Vec<_> = quoted.iter().map(|line| line.split("  [").next().unwrap()).collect();
        assert_eq!(starts, ["FATAL early", "12:00:9999 retrying", "12:00:9999 refused", "prompt> "]);
    }
}
