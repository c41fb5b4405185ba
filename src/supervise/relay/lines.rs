//! Cuts a stream into lines, in bounded memory.

use std::borrow::Cow;

/// A longer line is handed on in pieces of this size.
pub const MAX_LINE: usize = 64 * 1024;
/// How much of one piece the next repeats, so that a marker is not cut in two.
const OVERLAP: usize = 1024;
const ESCAPE: u8 = 0x1b;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Piece<'a> {
    /// One or more lines, from their first byte. The last may lack its end.
    Lines(&'a [u8]),
    /// Text from somewhere inside a line.
    Fragment(&'a [u8]),
}

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
    has_lost_start: bool,
}

impl Lines {
    pub fn feed(&mut self, mut chunk: &[u8], mut take: impl FnMut(Piece)) {
        if !self.unfinished.is_empty() {
            let end = memchr::memchr(b'\n', chunk).map(|at| at + 1);
            let (rest_of_line, after) = chunk.split_at(end.unwrap_or(chunk.len()));
            self.unfinished.extend_from_slice(rest_of_line);
            if end.is_some() {
                self.finish(&mut take);
            }
            chunk = after;
        }
        let (whole, rest) = chunk.split_at(memchr::memrchr(b'\n', chunk).map_or(0, |at| at + 1));
        if !whole.is_empty() {
            take(Piece::Lines(whole));
        }
        self.unfinished.extend_from_slice(rest);
        if self.unfinished.len() >= MAX_LINE {
            take(self.piece());
            self.unfinished.drain(..self.unfinished.len() - OVERLAP);
            self.has_lost_start = true;
        }
    }

    /// Ends the line that is under way.
    pub fn finish(&mut self, mut take: impl FnMut(Piece)) {
        if !self.unfinished.is_empty() {
            take(self.piece());
        }
        self.unfinished.clear();
        self.has_lost_start = false;
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    fn piece(&self) -> Piece<'_> {
        if self.has_lost_start { Piece::Fragment(&self.unfinished) } else { Piece::Lines(&self.unfinished) }
    }
}

/// Each line of `text`, less its ending and colour codes.
pub fn plain(text: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
    split(text).map(without_colour)
}

/// Each line of `text`, less its ending.
pub fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).chain([text.len()]).map(move |end| {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        line.strip_suffix(b"\r").unwrap_or(line)
    })
}

pub fn without_colour(text: &[u8]) -> Cow<'_, [u8]> {
    let Some(first) = memchr::memchr(ESCAPE, text) else { return Cow::Borrowed(text) };
    let (mut plain, mut start) = (text[..first].to_vec(), first + 1);
    for end in memchr::memchr_iter(ESCAPE, text).skip(1).chain([text.len()]) {
        // A control sequence is ESC, "[", parameters, and a final byte from "@" to "~", all on one line.
        let part = &text[std::mem::replace(&mut start, end + 1)..end];
        let rest = part.strip_prefix(b"[").unwrap_or_default().iter();
        let length = rest.take_while(|&&byte| byte != b'\n').position(|byte| (b'@'..=b'~').contains(byte));
        plain.extend_from_slice(&part[length.map_or(0, |length| length + 2)..]);
    }
    Cow::Owned(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_the_chunks_are_cut() {
        let text = b"one\r\n\n\x1b[1;31mtwo\x1b[0m!\nthree";
        for size in 1..=text.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            let mut take = |piece: Piece| match piece {
                Piece::Lines(text) => seen.extend(plain(text).map(|line| String::from_utf8_lossy(&line).into_owned())),
                Piece::Fragment(_) => panic!("no line is long"),
            };
            text.chunks(size).for_each(|chunk| lines.feed(chunk, &mut take));
            lines.finish(&mut take);
            assert_eq!(seen, ["one", "", "two!", "three"], "chunks of {size}");
        }
    }

    #[test]
    fn an_endless_line_starts_once_and_takes_bounded_memory() {
        let (mut lines, mut starts) = (Lines::default(), 0);
        for _ in 0..1000 {
            lines.feed(&[b'x'; 10_000], |piece| starts += usize::from(matches!(piece, Piece::Lines(_))));
            assert!(lines.unfinished().len() < MAX_LINE);
        }
        assert_eq!(starts, 1);
    }
}
