//! Cuts a file into the sources of its documents, so that memory use depends only on the largest one.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use super::{Format, MAX_BYTES, Source, read};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Yields at least one source. Together they are the whole file, byte for byte.
pub struct Stream<R> {
    reader: Option<R>,
    name: String,
    path: Option<PathBuf>,
    is_yaml: bool,
    /// The `---` line that ended the last document, and begins the next.
    opening: Vec<u8>,
    lines: usize,
}

impl<R: BufRead> Stream<R> {
    pub fn new(reader: R, name: &str, path: Option<PathBuf>, format: Format) -> Self {
        let is_yaml = format == Format::Yaml;
        Self { reader: Some(reader), name: name.to_owned(), path, is_yaml, opening: Vec::new(), lines: 0 }
    }

    fn read_source(&mut self, reader: R) -> io::Result<Source> {
        let bytes = self.cut(reader)?;
        let has_bom = bytes.starts_with(BOM);
        let mut source = Source::new(&self.name, self.path.clone(), read::decode(bytes, self.lines)?);
        source.has_bom = has_bom;
        source.lines_before = self.lines;
        self.lines += memchr::memchr_iter(b'\n', source.text.as_bytes()).count();
        Ok(source)
    }

    /// Reads up to the next `---` or `...` line. The reader is put back if the file goes on after that line.
    fn cut(&mut self, mut reader: R) -> io::Result<Vec<u8>> {
        let mut bytes = std::mem::take(&mut self.opening);
        let mut has_begun = !bytes.is_empty();
        loop {
            let start = bytes.len();
            reader.by_ref().take((MAX_BYTES + 1).saturating_sub(start as u64)).read_until(b'\n', &mut bytes)?;
            if bytes.len() as u64 > MAX_BYTES {
                return Err(read::too_large(MAX_BYTES));
            }
            if bytes.len() == start {
                return Ok(bytes);
            }
            let line = bytes[start..].strip_prefix(BOM).unwrap_or(&bytes[start..]);
            let is_marker = |marker| line.starts_with(marker) && line.get(3).is_none_or(u8::is_ascii_whitespace);
            // Unlike YAML itself, kubectl also lets a comment touch the dashes.
            let starts_document = is_marker(b"---") || line.starts_with(b"---#");
            if self.is_yaml && has_begun && (starts_document || is_marker(b"...")) {
                if starts_document {
                    self.opening = bytes.split_off(start);
                }
                self.reader = Some(reader);
                return Ok(bytes);
            }
            // Comments and directives belong to the document that follows them.
            has_begun = has_begun || !matches!(line.trim_ascii_start().first(), None | Some(b'#' | b'%'));
        }
    }
}

impl<R: BufRead> Iterator for Stream<R> {
    type Item = io::Result<Source>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader.take()?;
        let source = self.read_source(reader);
        if source.is_err() {
            self.reader = None;
        }
        Some(source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cuts_do_not_depend_on_where_reads_end() {
        let documents =
            ["# c\n---\na: 1\n--b: 2\n.c: |\n ---\n", "--- \n- x\n----\n...\n", "d: e\n", "\u{feff}---\nf: g\n", "---"];
        let text = documents.concat();
        for capacity in 1..=text.len() {
            let reader = io::BufReader::with_capacity(capacity, text.as_bytes());
            let cut: Vec<_> = Stream::new(reader, "f", None, Format::Yaml).map(|source| source.unwrap().text).collect();
            assert_eq!(cut, documents.map(|document| document.trim_start_matches('\u{feff}')), "{capacity}");
        }
    }
}
