//! Writes Kubernetes' termination message. The file is a bind mount that the child may write too, so we change it in
//! place, and touch only our own part of it.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub const MAX_BYTES: usize = 1024;
const DEFAULT_PATH: &str = "/dev/termination-log";
/// The kubelet reads only the last 4 KiB.
const SEARCHED_BYTES: u64 = 64 * 1024;

/// Replaces our `old` message with a `new` one. Either may be empty.
pub fn replace(chosen: Option<PathBuf>, old: &str, new: &str) -> io::Result<()> {
    let path = chosen.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(chosen.is_some()).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let mut file = match options.open(path) {
        Err(error) if chosen.is_none() && error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return file.write_all(new.as_bytes());
    }
    let start = metadata.len().saturating_sub(SEARCHED_BYTES);
    let mut text = read_from(&mut file, start)?;
    if let Some(at) = memchr::memmem::rfind(&text, old.as_bytes()) {
        text.drain(at..at + old.len());
    }
    if !new.is_empty() && text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    text.extend(new.as_bytes());
    file.write_all_at(&text, start)?;
    file.set_len(start + text.len() as u64)
}

fn read_from(file: &mut File, start: u64) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    io::Seek::seek(file, io::SeekFrom::Start(start))?;
    file.take(2 * SEARCHED_BYTES).read_to_end(&mut text)?;
    Ok(text)
}
