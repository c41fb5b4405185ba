//! Tells the program from its helpers. A build server must not be killed because a JVM that it
//! started is slow to exit.

use crate::sys::proc::{Descendants, Family, Stat, Task};
use crate::sys::signal::bit;
use crate::sys::{Pid, syscall};

pub const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "busybox"];
const WRAPPERS: [&str; 11] = [
    "tini",
    "tini-static",
    "docker-init",
    "dumb-init",
    "catatonit",
    "su",
    "runuser",
    "sudo",
    "timeout",
    "time",
    "flock",
];
/// What scripts run beside a program to stay alive or to carry its log.
const BYSTANDERS: [&str; 6] = ["sleep", "tail", "tee", "cat", "logger", "rotatelogs"];
const MAX_DEPTH: usize = 32;

/// Whether everything between us and `pid` is only there to wait for it.
pub fn is_the_program(pid: Pid, child: Pid, descendants: &Descendants) -> bool {
    let family = Family::now();
    let mut pid = pid;
    for _ in 0..MAX_DEPTH {
        let Some(own) = Task::main(pid).stat() else { return false };
        if pid == child || own.parent == Pid::this() {
            return pid == child || is_alone(pid, descendants.roots(&family));
        }
        if !waits_for(pid, &own, &family) {
            return false;
        }
        pid = own.parent;
    }
    false
}

fn waits_for(pid: Pid, own: &Stat, family: &Family) -> bool {
    let task = Task::main(own.parent);
    let Some(parent) = task.stat() else { return false };
    let has_no_rival = || is_alone(pid, family.children(own.parent));
    // A script's process is named after the script, so the executable says what it is.
    let executable = std::fs::read_link(task.path("exe")).unwrap_or_default();
    let names = [executable.file_name().and_then(|name| name.to_str()).unwrap_or_default(), &parent.name];
    if names.iter().any(|name| SHELLS.contains(name)) {
        let is_interactive = parent.ignored & bit(libc::SIGTSTP) != 0 && own.group != parent.group;
        // A script starts its background jobs with SIGINT ignored.
        let is_background = own.ignored & bit(libc::SIGINT) != 0;
        return !is_interactive && (!is_background || has_no_rival());
    }
    let call = task.syscall().and_then(|call| syscall::name(call.number));
    names.iter().any(|name| WRAPPERS.contains(name))
        || parent.threads == 1 && matches!(call, Some("wait4" | "waitid" | "rt_sigtimedwait")) && has_no_rival()
}

fn is_alone(pid: Pid, siblings: Vec<Pid>) -> bool {
    let others = siblings.into_iter().filter(|&other| other != pid).filter_map(|other| Task::main(other).stat());
    others.into_iter().all(|other| other.state == 'Z' || BYSTANDERS.contains(&other.name.as_str()))
}
