//! The user and group that we run as.

use super::Pid;
use super::proc::Task;

const CAP_SETUID: u64 = 1 << 7;
const UNCHANGED: libc::uid_t = libc::uid_t::MAX;

/// The effective user and group.
pub fn ids() -> (u32, u32) {
    // SAFETY: neither call takes an argument or can fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

/// Runs `work` with another real user id, on this thread only. The effective id does not change, so we keep our
/// capabilities and our parent-death signal. Returns None if we may not change users.
pub(super) fn with_real_user<T>(user: u32, work: impl FnOnce() -> T) -> Option<T> {
    // A seccomp filter may kill a process for merely trying the call.
    Task::main(Pid::this()).status().filter(|status| status.effective_capabilities() & CAP_SETUID != 0)?;
    // SAFETY: getuid takes no argument and cannot fail.
    let own = unsafe { libc::getuid() };
    // SAFETY: setresuid takes no pointer. The raw call changes one thread, where libc's changes all.
    let set = |id: u32| unsafe { libc::syscall(libc::SYS_setresuid, id, UNCHANGED, UNCHANGED) } == 0;
    let result = set(user).then(work)?;
    set(own);
    Some(result)
}
