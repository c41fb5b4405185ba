//! Holds the text that a document was read from, and finds the line of an offset in it.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::PathBuf;

use smol_str::SmolStr;

#[derive(Debug, Default)]
pub struct Source {
    /// The name by which the user knows the file.
    pub name: SmolStr,
    /// The path on this machine, if the text is from a file. Included files are looked for beside it.
    pub path: Option<PathBuf>,
    pub text: String,
    /// For one document of a stream, the number of lines in the file before it.
    pub lines_before: usize,
    /// A byte order mark came before the text.
    pub has_bom: bool,
    line_ends: OnceCell<Vec<u32>>,
}

impl Source {
    pub fn new(name: &str, path: Option<PathBuf>, text: String) -> Self {
        Self { name: name.into(), path, text, ..Self::default() }
    }

    /// Finds the line that holds `offset`. Returns its number, counted from 1, and its range without the line ending.
    pub fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let bytes = self.text.as_bytes();
        let ends = self.line_ends.get_or_init(|| memchr::memchr_iter(b'\n', bytes).map(|at| at as u32).collect());
        let index = ends.partition_point(|&end| (end as usize) < offset);
        let start = index.checked_sub(1).map_or(0, |before| ends[before] as usize + 1);
        let end = ends.get(index).map_or(bytes.len(), |&end| end as usize);
        (self.lines_before + index + 1, start..end - usize::from(bytes[start..end].ends_with(b"\r")))
    }
}
