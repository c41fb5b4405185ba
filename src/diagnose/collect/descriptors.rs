//! Who holds what: the other end of a pipe or socket, or the lock on a file.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use crate::diagnose::Party;
use crate::diagnose::budget::Budget;
use crate::sys::proc::{self, Task};
use crate::sys::{Pid, status};

const MAX_DESCRIPTORS: usize = 50_000;
const DESCRIPTOR_BYTES: u64 = 512;
const MAX_PARTIES: usize = 16;

/// Every descriptor that we may see, by what it points to. It is listed when first needed.
pub struct Descriptors<'a> {
    budget: &'a Budget,
    /// These are listed first, in case the limit is reached.
    tree: Vec<Task>,
    holders: OnceCell<HashMap<String, Vec<(Task, i32)>>>,
}

pub fn party(pid: Pid) -> Option<Party> {
    Some(Party { pid: pid.as_raw(), name: Task::main(pid).stat()?.name })
}

impl<'a> Descriptors<'a> {
    pub fn new(tree: Vec<Task>, budget: &'a Budget) -> Self {
        Self { budget, tree, holders: OnceCell::new() }
    }

    fn holders(&self, target: &str) -> &[(Task, i32)] {
        let all = self.holders.get_or_init(|| {
            let inside: std::collections::HashSet<Pid> = self.tree.iter().map(|task| task.pid).collect();
            let outside = proc::processes().into_iter().filter(|pid| !inside.contains(pid)).map(Task::main);
            let open =
                self.tree.iter().copied().chain(outside).flat_map(|task| task.descriptors().map(move |fd| (task, fd)));
            let mut all = HashMap::<String, Vec<_>>::new();
            for (task, fd) in self.budget.collect("some descriptors", DESCRIPTOR_BYTES, open.take(MAX_DESCRIPTORS)) {
                if let Some(target) = task.descriptor(fd) {
                    all.entry(target).or_default().push((task, fd));
                }
            }
            all
        });
        all.get(target).map_or(&[], Vec::as_slice)
    }

    /// `accepts` is given the holder, and its fdinfo.
    fn parties(&self, target: &str, accepts: impl Fn(Task, i32, &str) -> bool) -> Vec<Party> {
        let info = |task: Task, fd| task.text(&format!("fdinfo/{fd}")).unwrap_or_default();
        let fitting = self.holders(target).iter().filter(|&&(task, fd)| accepts(task, fd, &info(task, fd)));
        let mut parties: Vec<Party> = fitting.filter_map(|(task, _)| party(task.pid)).take(MAX_PARTIES).collect();
        parties.dedup();
        parties
    }

    /// Those who could read what a writer writes, or write what a reader awaits.
    pub fn other_ends(&self, pipe: &str, is_writing: bool) -> Vec<Party> {
        let own_mode = if is_writing { libc::O_WRONLY } else { libc::O_RDONLY };
        let flags = |info: &str| i32::from_str_radix(proc::field(info, "flags")?, 8).ok();
        self.parties(pipe, |_, _, info| flags(info).is_some_and(|flags| flags & libc::O_ACCMODE != own_mode))
    }

    /// A parent often keeps a copy of the socket that its child serves, so the last holder counts.
    pub fn socket_owner(&self, inode: u64, not: Pid) -> Option<Party> {
        let holders = self.holders(&format!("socket:[{inode}]"));
        party(holders.iter().rfind(|(task, _)| task.pid != not).or(holders.last())?.0.pid)
    }

    /// /proc/locks names the process that took the lock, which may have handed it on and ended, as
    /// flock(1) does. Then the descriptors tell.
    pub fn lock_holder(&self, task: Task, fd: i32, path: &str) -> Option<Party> {
        let inode = task.path(&format!("fd/{fd}")).metadata().ok()?.ino();
        let file = format!(":{inode} ");
        let locks: Vec<String> = status::lines("/proc/locks".as_ref()).filter(|line| line.contains(&file)).collect();
        let listed = blocker(&locks.join("\n"), task.pid.as_raw(), inode);
        let is_holding =
            |holder: Task, own, info: &str| (holder.pid, own) != (task.pid, fd) && info.contains("\nlock:");
        listed.and_then(|pid| party(Pid::from_raw(pid))).or_else(|| self.parties(path, is_holding).pop())
    }
}

/// In /proc/locks, a waiter's line begins with `->` and has the number of the lock in its way.
pub fn blocker(locks: &str, waiter: i32, inode: u64) -> Option<i32> {
    let rows = || {
        locks.lines().filter_map(|line| {
            let words: Vec<&str> = line.split_whitespace().filter(|word| *word != "->").collect();
            let [number, _, _, _, pid, file, ..] = words[..] else { return None };
            (file.rsplit(':').next()?.parse() == Ok(inode)).then_some((
                number,
                line.contains("->"),
                pid.parse::<i32>().ok()?,
            ))
        })
    };
    let (number, ..) = rows().find(|&(_, is_waiting, pid)| is_waiting && pid == waiter)?;
    rows().find(|&(own, is_waiting, _)| own == number && !is_waiting).map(|(.., pid)| pid).filter(|pid| *pid > 0)
}
