//! Reads a file as text, within a limit on its size.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Reads a UTF-8 file of at most `limit` bytes, and drops its byte order mark. The file may be a pipe.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    read_all(File::open(path)?, limit)
}

/// Like `read_text`, for a file that a policy or another file names. It refuses a pipe, because nobody
/// would write to it and the read would wait forever.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<String> {
    read_all(open_regular(path)?, limit)
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    // The type is checked before the file is opened, since opening a device may have effects.
    match path.metadata()?.file_type() {
        kind if kind.is_file() => OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path),
        kind if kind.is_dir() => Err(io::Error::other("it is a directory")),
        _ => Err(io::Error::other("it is a FIFO, socket or device, and not a regular file")),
    }
}

pub fn read_all(reader: impl Read, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(too_large(limit));
    }
    decode(bytes, 0)
}

pub fn too_large(limit: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than the limit of {} MiB", limit >> 20))
}

pub fn decode(bytes: Vec<u8>, lines_before: usize) -> io::Result<String> {
    let mut text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = lines_before + 1 + memchr::memchr_iter(b'\n', valid).count();
        io::Error::new(io::ErrorKind::InvalidData, format!("it is not UTF-8 text (on line {line}); save it as UTF-8"))
    })?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
