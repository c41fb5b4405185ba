//! Finds the process that holds the other end of a pipe or socket, or the lock on a file.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::diagnose::NamedProcess;
use crate::diagnose::budget::Budget;
use crate::sys::Pid;
use crate::sys::net;
use crate::sys::proc::{self, Task};

const MAX_DESCRIPTORS: usize = 50_000;
const DESCRIPTOR_BYTES: u64 = 512;
const MAX_HOLDERS: usize = 16;

/// Every descriptor that we may see. They are listed when they are first needed.
pub struct Descriptors<'a> {
    budget: &'a Budget,
    /// The descriptors of these processes are listed first, in case the limit is reached.
    tree: Vec<Task>,
    by_link: OnceCell<HashMap<String, Vec<(Task, i32)>>>,
}

fn named(pid: Pid) -> Option<NamedProcess> {
    Some(NamedProcess { pid: pid.as_raw(), name: Task::main(pid).stat()?.name })
}

impl<'a> Descriptors<'a> {
    pub fn new(tree: Vec<Task>, budget: &'a Budget) -> Self {
        Self { budget, tree, by_link: OnceCell::new() }
    }

    fn list(&self) -> HashMap<String, Vec<(Task, i32)>> {
        let inside: HashSet<Pid> = self.tree.iter().map(|task| task.pid).collect();
        let outside = proc::processes().into_iter().filter(|pid| !inside.contains(pid)).map(Task::main);
        let tasks = self.tree.iter().copied().chain(outside);
        let open = tasks.flat_map(|task| task.descriptors().map(move |fd| (task, fd)));
        let mut by_link = HashMap::<String, Vec<_>>::new();
        for (task, fd) in self.budget.collect("some descriptors", DESCRIPTOR_BYTES, open.take(MAX_DESCRIPTORS)) {
            if let Some(link) = task.descriptor(fd) {
                by_link.entry(link).or_default().push((task, fd));
            }
        }
        by_link
    }

    fn pointing_to(&self, link: &str) -> &[(Task, i32)] {
        self.by_link.get_or_init(|| self.list()).get(link).map_or(&[], Vec::as_slice)
    }

    /// The processes that have a descriptor which points to `link` and which `accepts` accepts.
    fn holders(&self, link: &str, accepts: impl Fn(Task, i32) -> bool) -> Vec<NamedProcess> {
        let accepted = self.pointing_to(link).iter().filter(|&&(task, fd)| accepts(task, fd));
        let mut holders: Vec<_> = accepted.filter_map(|(task, _)| named(task.pid)).take(MAX_HOLDERS).collect();
        holders.dedup();
        holders
    }

    /// The processes that could read what a writer writes, or write what a reader waits for.
    pub fn other_ends(&self, pipe: &str, is_writing: bool) -> Vec<NamedProcess> {
        let own_mode = if is_writing { libc::O_WRONLY } else { libc::O_RDONLY };
        self.holders(pipe, |task, fd| task.access_mode(fd).is_some_and(|mode| mode != own_mode))
    }

    /// A parent often keeps a copy of the socket that its child serves, so the last holder counts.
    /// `waiter` counts only if no other process has the socket.
    pub fn socket_owner(&self, inode: u64, waiter: Pid) -> Option<NamedProcess> {
        let holders = self.pointing_to(&net::socket_link(inode));
        let (owner, _) = holders.iter().rfind(|(task, _)| task.pid != waiter).or(holders.last())?;
        named(owner.pid)
    }

    /// The kernel names the process that took a lock. That process may have handed the lock on and
    /// ended, as flock(1) does, and then the holder is found by its descriptor.
    pub fn lock_holder(&self, waiter: Task, waiter_fd: i32, path: &str) -> Option<NamedProcess> {
        let is_holding = |task: Task, fd| (task.pid, fd) != (waiter.pid, waiter_fd) && task.holds_lock_through(fd);
        waiter.lock_taker(waiter_fd).and_then(named).or_else(|| self.holders(path, is_holding).pop())
    }
}
