//! Reading the files that users give us.

pub mod dotenv;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A UTF-8 file of at most `limit` bytes, less its byte order mark.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    let mut text = String::from_utf8(bytes).map_err(|error| {
        io::Error::other(format!(
            "it is not UTF-8 text (at byte {}); save it as UTF-8",
            error.utf8_error().valid_up_to()
        ))
    })?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
