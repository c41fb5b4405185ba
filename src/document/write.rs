//! Replaces a file so that no reader, and no crash, ever finds half of it.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::SystemTime;

/// A symbolic link is followed. The file keeps its owner where we may set it, and its mode unless
/// `mode` gives one.
pub fn replace_file(path: &Path, content: &[u8], mode: Option<u32>) -> io::Result<()> {
    replace_entry(&path.canonicalize().unwrap_or_else(|_| path.to_owned()), content, mode)
}

/// Like `replace_file`, but a symbolic link is itself replaced.
pub fn replace_entry(path: &Path, mut content: impl Read, mode: Option<u32>) -> io::Result<()> {
    let old = path.metadata().ok();
    // Every container has the same pids, so the time is needed to give two writers different names.
    let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let draft = path.with_file_name(format!(".unwedge-{}-{nanos}", std::process::id()));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let mut finish = || {
        io::copy(&mut content, &mut file)?;
        if let Some(old) = &old {
            // Only a privileged user may give a file away, and the new content matters more than the owner.
            _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        }
        file.set_permissions(Permissions::from_mode(mode.or(old.as_ref().map(MetadataExt::mode)).unwrap_or(0o644)))?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    let result = finish();
    if result.is_err() {
        _ = fs::remove_file(&draft);
    }
    result
}

/// Encodes `text` as the file that it came from, whose bytes were `old`.
pub fn encode_like(old: &[u8], text: String) -> Vec<u8> {
    let units = || "\u{feff}".encode_utf16().chain(text.trim_start_matches('\u{feff}').encode_utf16());
    match old {
        [0xff, 0xfe, ..] => units().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => units().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    }
}
