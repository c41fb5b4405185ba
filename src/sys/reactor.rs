//! Hands descriptors to tokio's reactor.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Takes over a non-blocking descriptor, to be told when it can be read.
pub fn readable<T: AsRawFd + Into<OwnedFd>>(source: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: a value that converts to an OwnedFd owns one open descriptor until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }?)
}
