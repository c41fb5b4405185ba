//! How much more memory, and how many more threads, a process may have before it meets a limit.

use std::fs;

use super::Pid;
use super::cgroup::Cgroup;
use super::proc::{self, Task};

/// With this many pids to spare, the exact number does not matter.
const PLENTY_OF_PIDS: u64 = 1000;

/// A field is `u64::MAX` where no limit can be seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Room {
    /// The spare memory, in bytes.
    pub memory: u64,
    /// The spare pids. A thread takes one, as a process does.
    pub pids: u64,
}

impl Room {
    /// What our own process has to spare. Whatever we use is taken from every process that shares a cgroup or a user
    /// with us.
    pub fn own() -> Self {
        Self::within(&[Cgroup::own()], Task::main(Pid::this()))
    }

    /// The cgroup of a process in another container may be visible only in that container's own mount.
    pub fn of(task: Task) -> Self {
        Self::within(&[Cgroup::of(task), Cgroup::as_mounted_by(task)], task)
    }

    fn within(cgroups: &[Cgroup], task: Task) -> Self {
        let memory = cgroups.iter().filter_map(Cgroup::spare_memory).min();
        let pids = cgroups.iter().filter_map(Cgroup::spare_pids).chain(spare_tasks_of_user(task)).min();
        Self { memory: memory.unwrap_or(u64::MAX), pids: pids.unwrap_or(u64::MAX) }
    }
}

/// RLIMIT_NPROC counts every thread of a user, also those in PID namespaces that we cannot see. So
/// each thread on the machine counts, unless it is seen to be another user's.
fn spare_tasks_of_user(task: Task) -> Option<u64> {
    let limit = task.process_limit()?;
    let on_machine = threads_on_machine().unwrap_or(0);
    if on_machine > 0 && limit >= on_machine + PLENTY_OF_PIDS {
        return Some(limit - on_machine);
    }
    let user = task.status()?.real_user();
    let mut of_user = 0;
    let mut of_others = 0;
    for status in proc::processes().into_iter().filter_map(|pid| Task::main(pid).status()) {
        let count = if status.real_user() == user { &mut of_user } else { &mut of_others };
        *count += status.threads().unwrap_or(1);
    }
    Some(limit.saturating_sub(on_machine.saturating_sub(of_others).max(of_user)))
}

/// The fourth field of /proc/loadavg is "running/total", whatever the PID namespace.
fn threads_on_machine() -> Option<u64> {
    fs::read_to_string("/proc/loadavg").ok()?.split_once('/')?.1.split(' ').next()?.parse().ok()
}
