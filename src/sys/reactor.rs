//! Hands descriptors to tokio's reactor.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Takes ownership of a non-blocking descriptor, so that the caller can await its input.
pub fn readable<T: AsRawFd + Into<OwnedFd>>(source: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: a value that converts to an OwnedFd owns one open descriptor until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }?)
}
