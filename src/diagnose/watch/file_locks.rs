//! Cycles of file locks among processes. It reads the processes' own descriptors, since reading
//! /proc/locks would hold up every file lock on the machine.

use indexmap::IndexMap;

use super::blocked_call;
use crate::diagnose::clip_name;
use crate::diagnose::runtime::Sighting;
use crate::lifecycle::Sign;
use crate::sys::Pid;
use crate::sys::proc::{Family, Task};

const MAX_DESCRIPTORS: usize = 1024;

/// A process that can go on only once one of the `awaited` does.
struct Waiter {
    /// The file whose lock it waits for. None if it waits for its children.
    path: Option<String>,
    awaited: Vec<Pid>,
}

/// Finds processes that each wait for a lock which only such processes could release.
pub fn cycle(pids: &[Pid]) -> Option<(Pid, Sighting)> {
    let mut stuck: IndexMap<Pid, Waiter> =
        pids.iter().filter_map(|&pid| Some((pid, lock_waiter(Task::main(pid), pids)?))).collect();
    if stuck.is_empty() {
        return None;
    }
    stuck.extend(pids.iter().filter_map(|&pid| Some((pid, waiting_parent(Task::main(pid))?))));
    while let Some(free) = stuck.values().position(|waiter| may_go_on(waiter, &stuck)) {
        stuck.shift_remove_index(free);
    }
    let (&pid, path) = stuck.iter().find_map(|(pid, waiter)| Some((pid, waiter.path.as_ref()?)))?;
    let detail = format!("the lock on {} is held only by processes that wait for a lock themselves", clip_name(path));
    Some((pid, Sighting { sign: Sign::Deadlock, detail }))
}

fn may_go_on(waiter: &Waiter, stuck: &IndexMap<Pid, Waiter>) -> bool {
    waiter.awaited.is_empty() || waiter.awaited.iter().any(|pid| !stuck.contains_key(pid))
}

fn lock_waiter(task: Task, pids: &[Pid]) -> Option<Waiter> {
    let (name, args) = blocked_call(task)?;
    let is_lock_call = name == "flock" || name == "fcntl" && args[1] as i32 == libc::F_OFD_SETLKW;
    // Another thread could release a lock, and an alarm is how a program gives up waiting for one.
    if !is_lock_call || !is_single_threaded(task) || task.catches(libc::SIGALRM) {
        return None;
    }
    let own_fd = args[0] as i32;
    let path = task.descriptor(own_fd)?;
    let is_holder = |&pid: &Pid| {
        let other = Task::main(pid);
        let mut descriptors = other.descriptors().take(MAX_DESCRIPTORS).filter(|&fd| (pid, fd) != (task.pid, own_fd));
        descriptors.any(|fd| other.descriptor(fd).as_ref() == Some(&path) && other.holds_lock_through(fd))
    };
    Some(Waiter { awaited: pids.iter().copied().filter(is_holder).collect(), path: Some(path) })
}

/// A shell holds a lock while it waits for the `flock` command that takes the next one.
fn waiting_parent(task: Task) -> Option<Waiter> {
    let is_waiting = matches!(blocked_call(task)?, ("wait4" | "waitid", _)) && is_single_threaded(task);
    is_waiting.then(|| Waiter { path: None, awaited: Family::now().children(task.pid) })
}

fn is_single_threaded(task: Task) -> bool {
    task.summary().is_some_and(|summary| summary.threads == 1)
}
