//! Identifies a process that is not our child. Its pid may be reused at any moment, so we also compare its start time,
//! and signal it through a pidfd.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

use super::proc::{self, Task};
use super::{Pid, signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: Pid,
    started: u64,
}

impl Identity {
    pub fn of(pid: Pid) -> Option<Self> {
        Some(Self { pid, started: Task::main(pid).stat().filter(|_| proc::is_usable())?.started })
    }

    /// A zombie counts as dead, unless only its main thread has ended.
    pub fn is_alive(self) -> bool {
        let stat = Task::main(self.pid).stat().filter(|stat| stat.started == self.started);
        stat.is_some_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.threads > 1)
    }

    /// Opens a descriptor that becomes readable when the process ends. Returns None if the process has gone, or if the
    /// kernel refuses.
    pub fn pidfd(self) -> Option<OwnedFd> {
        // SAFETY: pidfd_open takes no pointer.
        let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid.as_raw(), 0) }).ok()?;
        // SAFETY: the call made a new descriptor, which nothing else owns.
        let fd = unsafe { OwnedFd::from_raw_fd(fd as c_int) };
        (Self::of(self.pid) == Some(self)).then_some(fd)
    }

    pub fn signal(self, number: c_int) -> nix::Result<()> {
        // SAFETY: a null siginfo asks for the one that kill would give.
        let send =
            |fd: OwnedFd| unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd.as_raw_fd(), number, 0_usize, 0) };
        match self.pidfd().map(send) {
            Some(0) => Ok(()),
            _ if self.is_alive() => signal::send(self.pid, number),
            _ => Err(Errno::ESRCH),
        }
    }
}
