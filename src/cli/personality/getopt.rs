//! Reads flags and numbers as C programs do. Flags end at `--` or at the first other word.

use std::ffi::CStr;

use crate::text;

pub struct Getopt<'a> {
    /// The letters, each with a `:` after it if it takes a value.
    short: &'static str,
    long: &'static [(&'static str, char)],
    /// The words that have not been read.
    pub rest: &'a [&'static CStr],
    /// What is left of a word such as `-sg`.
    cluster: &'static [u8],
    pub has_met_dashes: bool,
}

/// A flag's letter and value, or a mistake in getopt's words.
type Item = Result<(char, &'static [u8]), String>;

impl<'a> Getopt<'a> {
    pub fn new(short: &'static str, long: &'static [(&'static str, char)], args: &'a [&'static CStr]) -> Self {
        Self { short, long, rest: args, cluster: b"", has_met_dashes: false }
    }

    /// None for an unknown letter.
    fn takes_value(&self, letter: char) -> Option<bool> {
        self.short.split_once(letter).filter(|_| letter != ':').map(|(_, after)| after.starts_with(':'))
    }

    fn word(&mut self) -> Option<&'static [u8]> {
        self.rest.split_off_first().map(|word| word.to_bytes())
    }

    fn short(&mut self, letter: u8) -> Item {
        let mistake = |what| format!("{what} -- '{}'", letter.escape_ascii());
        let value = match self.takes_value(letter.into()).ok_or_else(|| mistake("invalid option"))? {
            false => b"",
            true if self.cluster.is_empty() => self.word().ok_or_else(|| mistake("option requires an argument"))?,
            true => std::mem::take(&mut self.cluster),
        };
        Ok((letter.into(), value))
    }

    /// Any start of a name will do, if no other name has it.
    fn long(&mut self, word: &'static [u8]) -> Item {
        let mut parts = word.splitn(2, |&byte| byte == b'=');
        let (start, value) = (parts.next().unwrap_or_default(), parts.next());
        let shown = || text::escape(&text::without_values(&String::from_utf8_lossy(word)));
        let mut fitting = self.long.iter().filter(|(name, _)| name.as_bytes().starts_with(start));
        let &(name, letter) = match (fitting.next(), fitting.next()) {
            (Some(only), None) => only,
            (Some(_), Some(_)) => return Err(format!("option '--{}' is ambiguous", shown())),
            (None, _) => return Err(format!("unrecognized option '--{}'", shown())),
        };
        let value = match (self.takes_value(letter) == Some(true), value) {
            (true, _) => value.or_else(|| self.word()).ok_or(format!("option '--{name}' requires an argument"))?,
            (false, None) => b"",
            (false, Some(_)) => return Err(format!("option '--{name}' doesn't allow an argument")),
        };
        Ok((letter, value))
    }
}

impl Iterator for Getopt<'_> {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        if self.cluster.is_empty() {
            self.rest.first().filter(|word| is_flag(word) && !self.has_met_dashes)?;
            match self.word()? {
                b"--" => self.has_met_dashes = true,
                [b'-', b'-', name @ ..] => return Some(self.long(name)),
                word => self.cluster = &word[1..],
            }
        }
        let &letter = self.cluster.split_off_first()?;
        Some(self.short(letter))
    }
}

pub fn is_flag(word: &CStr) -> bool {
    matches!(word.to_bytes(), [b'-', _, ..])
}

/// The number that `text` starts with, as strtol finds it, and what follows.
pub fn leading_number(text: &[u8]) -> Option<(i32, &[u8])> {
    let text = text.trim_ascii_start();
    let sign = usize::from(matches!(text, [b'+' | b'-', ..]));
    let (number, rest) = text.split_at(sign + text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count());
    Some((str::from_utf8(number).ok()?.parse().ok()?, rest))
}
