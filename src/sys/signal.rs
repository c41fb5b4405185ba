//! Signals by number, real-time ones included.
//!
//! Masks go to the kernel directly: libc's wrappers leave out the numbers that libc reserves, and
//! musl reserves the one that a glibc child calls SIGRTMIN.

use std::ffi::c_int;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use nix::errno::Errno;
use nix::sys::signalfd::SignalFd;

use super::proc::Task;
use super::{Pid, user};

const ALL: u64 = !0;
/// The real-time signals come after this one.
pub const LAST_STANDARD: c_int = 31;
pub const JOB_CONTROL: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// The bit for `signal` in a kernel mask.
pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Whether a process that has no handler for `signal` survives it.
pub fn is_harmless(signal: c_int) -> bool {
    [libc::SIGCHLD, libc::SIGCONT, libc::SIGSTOP, libc::SIGURG, libc::SIGWINCH].contains(&signal)
        || JOB_CONTROL.contains(&signal)
}

/// "SIGTERM", or "signal 37" for one without a name.
pub fn name(signal: c_int) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

/// The signal state that we were started with, which the child must inherit.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: u64,
    ignores_child: bool,
    /// The image's stop signal.
    stop: c_int,
}

impl Inherited {
    /// Blocks every signal, so that each stays pending until it is read from the descriptor of [`open`].
    pub fn block_all() -> Self {
        let mask = set_mask(ALL);
        // With SIGCHLD ignored the kernel reaps children itself, and their status is lost.
        let ignores_child = set_disposition(libc::SIGCHLD, libc::SIG_DFL) == libc::SIG_IGN;
        Self { mask, ignores_child, stop: libc::SIGTERM }
    }

    /// Forgets what was inherited, so that a child starts with nothing blocked or ignored.
    pub fn reset() -> Self {
        for signal in (1..=LAST_STANDARD).filter(|&signal| is_ignored(signal)) {
            set_disposition(signal, libc::SIG_DFL);
        }
        Self { mask: 0, ignores_child: false, stop: libc::SIGTERM }
    }

    pub fn with_stop_signal(self, stop: c_int) -> Self {
        Self { stop, ..self }
    }

    /// Whether `signal` asks us to stop. A shell starts its background jobs with SIGINT ignored, so
    /// that Ctrl-C is not meant for them.
    pub fn is_stop_request(self, signal: c_int) -> bool {
        signal == libc::SIGTERM || signal == self.stop || signal == libc::SIGINT && !is_ignored(signal)
    }

    /// Returns a stop signal that is pending, and leaves it pending.
    pub fn pending_stop_request(self) -> Option<c_int> {
        let mut pending = 0_u64;
        // SAFETY: the pointer is to an 8-byte mask, the size that is passed.
        unsafe { libc::syscall(libc::SYS_rt_sigpending, &raw mut pending, 8_usize) };
        let is_waiting = |&signal: &c_int| pending & bit(signal) != 0 && self.is_stop_request(signal);
        [libc::SIGTERM, self.stop, libc::SIGINT].into_iter().find(is_waiting)
    }

    /// Restores the inherited state before an exec. Async-signal-safe.
    pub(super) fn restore(self) {
        // An ignored stop signal survives exec, and a JVM then never runs its shutdown hooks.
        set_disposition(libc::SIGTERM, libc::SIG_DFL);
        if self.stop != libc::SIGTERM {
            set_disposition(self.stop, libc::SIG_DFL);
        }
        if self.ignores_child {
            set_disposition(libc::SIGCHLD, libc::SIG_IGN);
        }
        set_mask(self.mask);
    }

    /// Runs `work`, which may block on a file. A stop signal meanwhile ends our process, even as PID 1.
    pub fn interruptible<T>(self, work: impl FnOnce() -> T) -> T {
        for signal in [libc::SIGTERM, libc::SIGINT, self.stop] {
            if self.is_stop_request(signal) && !signal_hook::consts::FORBIDDEN.contains(&signal) {
                let always = Arc::new(AtomicBool::new(true));
                let _ = signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, always);
            }
        }
        set_mask(self.mask & !bit(libc::SIGTERM) & !bit(self.stop) | bit(libc::SIGPIPE));
        let result = work();
        set_mask(ALL);
        result
    }
}

pub(super) fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let mask = set_mask(ALL);
    let result = work();
    set_mask(mask);
    result
}

pub(super) fn block_again() {
    set_mask(ALL);
}

fn set_mask(mask: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both pointers are to 8-byte masks, the size that is passed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, 8_usize) };
    old
}

fn set_disposition(signal: c_int, disposition: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: callers pass SIG_DFL or SIG_IGN, so no handler is installed.
    unsafe { libc::signal(signal, disposition) }
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeroes is a valid sigaction, and a null new action only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// A non-blocking descriptor that yields every signal sent to us.
pub fn open() -> io::Result<SignalFd> {
    let mask = ALL;
    let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
    // SAFETY: the pointer is to an 8-byte mask, the size that is passed.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_signalfd4, -1, &raw const mask, 8_usize, flags) })?;
    // SAFETY: the call made a new signalfd, which nothing else owns.
    Ok(unsafe { SignalFd::from_owned_fd(OwnedFd::from_raw_fd(fd as c_int)) })
}

/// Drops `signal` if it is pending, and returns whether it was.
pub fn discard(signal: c_int) -> bool {
    let mask = bit(signal);
    let no_info = std::ptr::null_mut::<libc::siginfo_t>();
    let no_time = [0_i64; 2];
    // SAFETY: the pointers are to an 8-byte mask, the size that is passed, and to a timespec of zero.
    unsafe { libc::syscall(libc::SYS_rt_sigtimedwait, &raw const mask, no_info, &raw const no_time, 8_usize) > 0 }
}

/// Signals one process. Without CAP_KILL, even root may not signal a child that has changed its user. With CAP_SETUID,
/// we become that user for the one call.
pub fn send(pid: Pid, signal: c_int) -> nix::Result<()> {
    let attempt = || kill(pid.as_raw(), pid.as_raw() > 0, signal);
    match attempt() {
        Err(Errno::EPERM) => {
            let status = Task::main(pid).status().filter(|_| super::proc::is_usable());
            let owner = status.and_then(|status| status.real_user()).ok_or(Errno::EPERM)?;
            user::with_real_user(owner, attempt).unwrap_or(Err(Errno::EPERM))
        }
        result => result,
    }
}

/// Whether we may not signal `pid`. A signal to its group would skip it, and the kernel would not say so.
pub fn is_refused_to(pid: Pid) -> bool {
    kill(pid.as_raw(), pid.as_raw() > 0, 0) == Err(Errno::EPERM)
}

/// Signals the process group that `leader` made.
pub fn send_group(leader: Pid, signal: c_int) -> nix::Result<()> {
    kill(-leader.as_raw(), leader.as_raw() > 1, signal)
}

fn kill(target: c_int, is_specific: bool, signal: c_int) -> nix::Result<()> {
    // To kill(2), 0 and -1 mean "our own group" and "everyone".
    if !is_specific {
        return Err(Errno::ESRCH);
    }
    // SAFETY: kill takes no pointer.
    Errno::result(unsafe { libc::kill(target, signal) }).map(drop)
}

/// Applies the default action of `signal` to our own process, such as stopping it until SIGCONT. The kernel does not
/// apply it to PID 1, and does not stop an orphaned group.
pub fn take_default_action(signal: c_int) {
    let _ = send(Pid::this(), signal);
    let old_mask = set_mask(ALL & !bit(signal));
    set_mask(old_mask);
}
