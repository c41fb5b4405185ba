//! The controlling terminal, and pseudo-terminals that stand in for it.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{getsid, tcgetpgrp, tcsetpgrp};

use super::{Pid, signal};

/// Copies of the standard descriptors that we were started with, once [`divert`] has replaced them.
static ORIGINALS: [OnceLock<OwnedFd>; 3] = [const { OnceLock::new() }; 3];

/// What descriptor 0, 1 or 2 was when we started.
pub fn standard(fd: u8) -> BorrowedFd<'static> {
    // SAFETY: the entry point fills any that is closed, and nothing closes them afterwards.
    let own = unsafe { BorrowedFd::borrow_raw(fd.min(2).into()) };
    ORIGINALS.get(usize::from(fd)).and_then(OnceLock::get).map_or(own, AsFd::as_fd)
}

/// While this value lives, what others write to our stdout or stderr through /proc goes to the descriptor that was
/// given to [`divert`].
pub struct Diversion {
    fd: u8,
    flags: c_int,
}

/// Makes descriptor 1 or 2 a copy of `to`. [`standard`] still gives the original.
pub fn divert(fd: u8, to: BorrowedFd) -> Option<Diversion> {
    let original = ORIGINALS.get(usize::from(fd))?;
    if original.get().is_none() {
        original.set(standard(fd).try_clone_to_owned().ok()?).ok()?;
    }
    // SAFETY: F_GETFD takes no pointer and changes nothing.
    let closes_on_exec = unsafe { libc::fcntl(fd.into(), libc::F_GETFD) } & libc::FD_CLOEXEC != 0;
    replace(fd, to, libc::O_CLOEXEC).then(|| Diversion { fd, flags: if closes_on_exec { libc::O_CLOEXEC } else { 0 } })
}

impl Drop for Diversion {
    fn drop(&mut self) {
        replace(self.fd, standard(self.fd), self.flags);
    }
}

fn replace(fd: u8, with: BorrowedFd, flags: c_int) -> bool {
    // SAFETY: dup3 takes no pointer, and `fd` stays open throughout, so no borrow of it dangles.
    unsafe { libc::dup3(with.as_raw_fd(), fd.into(), flags) >= 0 }
}

/// Whether we have a controlling terminal.
pub fn is_attached() -> bool {
    match open("/dev/tty", OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty()) {
        Ok(_) => true,
        Err(Errno::ENXIO) => false,
        Err(_) => (0..3).any(|fd| tcgetpgrp(standard(fd)).is_ok()),
    }
}

/// The group in the foreground, if stdin is our controlling terminal.
pub fn foreground() -> Option<Pid> {
    tcgetpgrp(standard(0)).ok()
}

/// Makes `group` the foreground group. This works from the background too, since SIGTTOU is blocked. Async-signal-safe.
pub fn set_foreground(group: Pid) -> bool {
    tcsetpgrp(standard(0), group).is_ok()
}

/// Makes `to` the foreground group, but only if `from` is that now.
pub fn pass_foreground(from: Pid, to: Pid) -> bool {
    foreground() == Some(from) && set_foreground(to)
}

/// If we lead the session of the terminal on stdin, frees it for another session to [`acquire`].
pub fn give_up() {
    // SAFETY: TIOCNOTTY takes no argument.
    if getsid(None) == Ok(Pid::this()) && unsafe { libc::ioctl(0, libc::TIOCNOTTY) } == 0 {
        // The kernel has sent us these signals, as it does on a hang-up. They are not meant for the child.
        signal::discard(libc::SIGHUP);
        signal::discard(libc::SIGCONT);
    }
}

/// Makes stdin the terminal of the session that we lead, if no session has it. Async-signal-safe.
pub(super) fn acquire() {
    // SAFETY: TIOCSCTTY takes a number, and with 0 it never steals.
    unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) };
}

/// The read and write ends of a pseudo-terminal that passes bytes unchanged.
pub fn open_raw() -> nix::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = posix_openpt(flags)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let slave = open(ptsname_r(&master)?.as_str(), flags, Mode::empty())?;
    let mut modes = tcgetattr(&slave)?;
    cfmakeraw(&mut modes);
    tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
    Ok((master.into(), slave))
}

/// Gives one terminal the window size of another. False if either is not a terminal.
pub fn copy_size(from: BorrowedFd, to: BorrowedFd) -> bool {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: both requests take a pointer to a winsize.
    unsafe {
        libc::ioctl(from.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) == 0
            && libc::ioctl(to.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) == 0
    }
}
