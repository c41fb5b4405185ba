//! Cuts a file into the sources of its documents, so that memory use depends only on the largest one.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Format, MAX_BYTES, Source, read};

const BOM: &[u8] = "\u{feff}".as_bytes();

type Decoded<R> = BufReader<DecodeReaderBytes<R, Vec<u8>>>;

/// Yields at least one source. Together they are the whole text of the file.
pub struct Stream<R> {
    reader: Option<Decoded<R>>,
    name: String,
    path: Option<PathBuf>,
    format: Format,
    /// The JSON objects that follow the last one with no `---` between them.
    objects: VecDeque<Vec<u8>>,
    /// The `---` line that ended the last document, and begins the next.
    opening: Vec<u8>,
    lines: usize,
}

impl<R: BufRead> Stream<R> {
    pub fn new(reader: R, name: &str, path: Option<PathBuf>, format: Format) -> Self {
        // kubectl takes UTF-16 that has a byte order mark. The readers of the other formats do not.
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.bom_sniffing(matches!(format, Format::Yaml | Format::Json)).utf8_passthru(true).strip_bom(false);
        let reader = Some(BufReader::new(decoder.build(reader)));
        Self { reader, name: name.to_owned(), path, format, objects: VecDeque::new(), opening: Vec::new(), lines: 0 }
    }

    fn source(&mut self, bytes: Vec<u8>) -> io::Result<Source> {
        let has_bom = bytes.starts_with(BOM);
        let text = match self.format {
            // Java reads any byte of a properties file, as Latin-1.
            Format::Properties if !bytes.starts_with(b"\xff\xfe") && !bytes.starts_with(b"\xfe\xff") => {
                String::from_utf8_lossy(bytes.strip_prefix(BOM).unwrap_or(&bytes)).into_owned()
            }
            _ => read::decode(bytes, self.lines)?,
        };
        let mut source = Source::new(&self.name, self.path.clone(), text);
        source.has_bom = has_bom;
        source.lines_before = self.lines;
        self.lines += memchr::memchr_iter(b'\n', source.text.as_bytes()).count();
        Ok(source)
    }

    /// Reads up to the next `---` or `...` line. The reader is put back if the file goes on after that line.
    fn cut(&mut self, mut reader: Decoded<R>) -> io::Result<Vec<u8>> {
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
            if self.format == Format::Yaml && has_begun && (starts_document || is_marker(b"...")) {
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
        if self.objects.is_empty() {
            let reader = self.reader.take()?;
            match self.cut(reader) {
                Ok(bytes) if matches!(self.format, Format::Yaml | Format::Json) => self.objects = objects(bytes),
                Ok(bytes) => self.objects.push_back(bytes),
                Err(error) => return Some(Err(error)),
            }
        }
        let bytes = self.objects.pop_front()?;
        let source = self.source(bytes);
        if source.is_err() {
            self.reader = None;
            self.objects.clear();
        }
        Some(source)
    }
}

/// Parts Kubernetes objects in JSON that follow one another, as `jq` prints them and kubectl takes them.
fn objects(bytes: Vec<u8>) -> VecDeque<Vec<u8>> {
    #[derive(Deserialize)]
    struct Object {
        #[serde(rename = "kind")]
        _kind: IgnoredAny,
    }

    let mut objects = VecDeque::new();
    let mut rest = bytes.as_slice();
    loop {
        let json = rest.strip_prefix(BOM).unwrap_or(rest).trim_ascii_start();
        let mut values = serde_json::Deserializer::from_slice(json).into_iter::<Object>();
        let is_object = json.starts_with(b"{") && matches!(values.next(), Some(Ok(_)));
        let after = json[values.byte_offset()..].trim_ascii_start();
        if !is_object || !after.starts_with(b"{") {
            break;
        }
        objects.push_back(rest[..rest.len() - after.len()].to_vec());
        rest = after;
    }
    objects.push_back(if objects.is_empty() { bytes } else { rest.to_vec() });
    objects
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
