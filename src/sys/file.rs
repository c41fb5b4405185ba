//! Questions about a path that the kernel answers without waiting for any file system.

use std::path::Path;

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

/// Whether the kernel knows from its cache that `path` exists. Linux before 5.12 never says so.
pub fn is_cached(path: &Path) -> bool {
    let only_cached = ResolveFlag::from_bits_retain(libc::RESOLVE_CACHED);
    openat2(AT_FDCWD, path, OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(only_cached)).is_ok()
}
