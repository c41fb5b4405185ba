//! Measures what a pipe holds, and writes to one without setting O_NONBLOCK, which its other writers would share.

use std::fs::File;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;

use super::proc::Task;

/// Writes as much as fits, without blocking. Linux refuses the call before 6.4, and always for a named FIFO.
pub fn write_at_once(pipe: BorrowedFd, bytes: &[u8]) -> nix::Result<usize> {
    let slice = IoSlice::new(bytes);
    let flags = libc::RWF_NOWAIT as isize;
    let fd = pipe.as_raw_fd() as isize;
    // SAFETY: an IoSlice is laid out as an iovec, and this one outlives the call. The offset -1 is "here".
    let written =
        unsafe { libc::syscall(libc::SYS_pwritev2, fd, &raw const slice, 1_isize, -1_isize, -1_isize, flags) };
    Errno::result(written).map(|written| written as usize)
}

/// Unlike `fstat`, this asks no file system, and so cannot hang.
pub fn is_pipe(fd: BorrowedFd) -> bool {
    nix::fcntl::fcntl(fd, nix::fcntl::FcntlArg::F_GETPIPE_SZ).is_ok()
}

/// The bytes that wait to be read from a pipe or a terminal.
pub fn unread(fd: BorrowedFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD takes a pointer to an int, and leaves it alone if it fails.
    unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONREAD, &raw mut count) };
    count.try_into().unwrap_or(0)
}

/// The unread bytes in the pipe on a process's stdin. A named FIFO is not opened, since its mount may hang.
pub fn unread_input(task: Task) -> usize {
    let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(task.path("fd/0")).ok();
    let pipe = task.descriptor(0).filter(|input| input.starts_with("pipe:")).and_then(|_| open());
    pipe.map_or(0, |pipe| unread(pipe.as_fd()))
}
