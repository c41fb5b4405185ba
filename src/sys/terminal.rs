//! The controlling terminal, and pseudo-terminals that stand in for it.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

/// Descriptor 0, 1 or 2.
pub fn standard(fd: u8) -> BorrowedFd<'static> {
    // SAFETY: the entry point fills any that is closed, and nothing closes them afterwards.
    unsafe { BorrowedFd::borrow_raw(fd.min(2).into()) }
}

/// Whether we have a controlling terminal.
pub fn is_attached() -> bool {
    match open("/dev/tty", OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty()) {
        Ok(_) => true,
        Err(Errno::ENXIO) => false,
        Err(_) => (0..3).any(|fd| nix::unistd::tcgetpgrp(standard(fd)).is_ok()),
    }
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
