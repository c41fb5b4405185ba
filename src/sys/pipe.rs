//! Writing to a pipe without waiting, and without the O_NONBLOCK that its other writers would share.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;

/// Writes as much as fits. Linux before 6.4 refuses, as it does for a FIFO with a name.
pub fn write_at_once(pipe: BorrowedFd, bytes: &[u8]) -> nix::Result<usize> {
    let (slice, flags) = (IoSlice::new(bytes), libc::RWF_NOWAIT as isize);
    let fd = pipe.as_raw_fd() as isize;
    // SAFETY: an IoSlice is laid out as an iovec, and this one outlives the call. The offset -1 is "here".
    let written =
        unsafe { libc::syscall(libc::SYS_pwritev2, fd, &raw const slice, 1_isize, -1_isize, -1_isize, flags) };
    Errno::result(written).map(|written| written as usize)
}
