//! Socket activation, as in sd_listen_fds(3): descriptors from 3 up, and variables that name the
//! one process which may use them.

use std::ffi::CStr;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::Pid;

const FIRST: RawFd = 3;
const COUNT: &str = "LISTEN_FDS=";
pub(super) const PID: &str = "LISTEN_PID=";
pub(super) const PIDFD_ID: &str = "LISTEN_PIDFDID=";

/// The sockets that were passed to us. They close on exec, unless they are handed on.
pub struct Sockets(Mutex<Vec<OwnedFd>>);

impl Sockets {
    /// None unless the variables name this process.
    ///
    /// # Safety
    /// It is called once, before anything else could own a descriptor above 2.
    pub(super) unsafe fn claim(env: &[&CStr]) -> Option<Self> {
        let number = |name| env.iter().find_map(|entry| entry.to_str().ok()?.strip_prefix(name))?.trim().parse().ok();
        number(PID).filter(|&pid: &u64| pid == own_pid())?;
        if number(PIDFD_ID).is_some_and(|id| own_pidfd_id().is_some_and(|own| own != id)) {
            return None;
        }
        // SAFETY: F_SETFD takes no pointer, and fails on a descriptor that is not open.
        let is_open = |&fd: &RawFd| unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } == 0;
        let passed = (FIRST..).take(number(COUNT)?.try_into().ok()?).take_while(is_open);
        // SAFETY: each is open, and the caller promises that it has no other owner.
        Some(Self(Mutex::new(passed.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect())))
    }

    pub fn held(&self) -> MutexGuard<'_, Vec<OwnedFd>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes our copies. Until then, a socket that the child has closed still accepts connections.
    pub fn close(&self) {
        self.held().clear();
    }
}

/// Whether an environment entry is part of the protocol.
pub fn is_variable(entry: &CStr) -> bool {
    [COUNT, PID, PIDFD_ID, "LISTEN_FDNAMES="].iter().any(|name| entry.to_bytes().starts_with(name.as_bytes()))
}

/// This function and the two below it are async-signal-safe.
pub(super) fn keep_across_exec(sockets: &[OwnedFd]) {
    for socket in sockets {
        let _ = fcntl(socket, FcntlArg::F_SETFD(FdFlag::empty()));
    }
}

pub(super) fn own_pid() -> u64 {
    Pid::this().as_raw().unsigned_abs().into()
}

/// The inode of our own pidfd. Unlike a pid, it is never reused.
pub(super) fn own_pidfd_id() -> Option<u64> {
    // SAFETY: pidfd_open takes no pointer.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, Pid::this().as_raw(), 0) };
    // SAFETY: the call made a new descriptor, which nothing else owns.
    let pidfd = (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })?;
    nix::sys::stat::fstat(&pidfd).ok().map(|stat| stat.st_ino)
}
