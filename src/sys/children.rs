//! Waits for our children, and reaps them.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;

use super::Pid;

/// Whether another of our threads has started a child. Only that thread may collect that child's status.
pub(super) static OTHER_THREADS_HAVE_CHILDREN: AtomicBool = AtomicBool::new(false);

/// What became of one of our children.
pub enum Reaped {
    Changed(Pid, ExitStatus),
    NothingYet,
    NoChildren,
}

/// Collects one exit, stop or continuation without waiting. nix's `waitpid` is no use here: it
/// loses the status of a child that a real-time signal killed.
pub fn reap() -> Reaped {
    let own_only = if OTHER_THREADS_HAVE_CHILDREN.load(Ordering::SeqCst) { libc::__WNOTHREAD } else { 0 };
    wait(-1, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | own_only)
}

/// Waits for a child to end, and leaves it to be reaped.
pub fn await_exit(pid: Pid) {
    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    while waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
}

/// Reaps the leader of a group that has been killed, and the group's orphans that we adopted. Returns the leader's
/// status.
pub fn reap_group(leader: Pid) -> Option<ExitStatus> {
    let Reaped::Changed(_, status) = wait(leader.as_raw(), 0) else { return None };
    while matches!(wait(-leader.as_raw(), 0), Reaped::Changed(..)) {}
    Some(status)
}

fn wait(which: c_int, flags: c_int) -> Reaped {
    let mut status = 0;
    // SAFETY: the pointer is to a live int.
    match unsafe { libc::waitpid(which, &raw mut status, flags) } {
        0 => Reaped::NothingYet,
        -1 => Reaped::NoChildren,
        pid => Reaped::Changed(Pid::from_raw(pid), ExitStatus::from_raw(status)),
    }
}
