//! Cycles of the C library's mutexes, and whether a process has any thread left that could run.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;

use super::blocked_call;
use crate::diagnose::Wait;
use crate::diagnose::collect::futex;
use crate::diagnose::runtime::Sighting;
use crate::lifecycle::Sign;
use crate::sys::memory::Memory;
use crate::sys::proc::{self, Family, Task};
use crate::sys::{Pid, counters};

/// Reading a thread takes about 10 µs, so a process with more threads than this is read over several looks.
const THREADS_PER_LOOK: usize = 256;
/// A runtime with locks of its own has the C library's only in its native libraries.
const THREADS_PER_LOOK_WITH_OWN_LOCKS: usize = 16;
const MAX_CHAIN: usize = 64;

/// Each thread of a cycle, and how often it had gone to sleep.
type Cycle = IndexMap<i32, Option<u64>>;

pub struct Mutexes {
    pid: Pid,
    cpu_time: Option<Duration>,
    /// Whether no thread has run between the last two looks.
    has_stood_still: bool,
    /// The threads that have yet to be read in this round.
    unread: Vec<Task>,
    /// Whether any thread has run since this round began.
    is_round_stale: bool,
    cycle: Option<Cycle>,
}

impl Mutexes {
    pub fn new(pid: Pid) -> Self {
        Self { pid, cpu_time: None, has_stood_still: false, unread: Vec::new(), is_round_stale: true, cycle: None }
    }

    /// Threads are read one after another while they run on, so locks that change hands can look like a
    /// cycle. A cycle therefore counts only if its threads have slept in it since an earlier reading.
    pub fn look(&mut self, has_own_locks: bool) -> Option<Sighting> {
        let earlier = std::mem::replace(&mut self.cpu_time, counters::process_cpu_time(self.pid));
        self.has_stood_still = earlier.is_some() && earlier == self.cpu_time;
        self.is_round_stale |= !self.has_stood_still;
        let suspect = self.cycle.take().or_else(|| self.search(has_own_locks))?;
        self.cycle = self.cycle_from(*suspect.first()?.0);
        let cycle = self.cycle.as_ref().filter(|&cycle| *cycle == suspect)?;
        let detail = format!("{} threads wait for each other's mutexes", cycle.len());
        Some(Sighting { sign: Sign::Deadlock, detail })
    }

    /// Whether only a signal from outside could make any thread of the process run again.
    pub fn can_nothing_run(&self) -> bool {
        let main = Task::main(self.pid);
        let waits_for_a_sibling = |task: Task| match blocked_call(task) {
            Some(("futex", args)) if !futex::is_timed(args) => {
                futex::is_private(args) || matches!(self.wait_of(task), Some(Wait::Join { .. }))
            }
            _ => task.stat().is_some_and(|stat| stat.has_exited()),
        };
        self.has_stood_still
            && proc::threads(self.pid).into_iter().all(waits_for_a_sibling)
            && !main.catches(libc::SIGALRM)
            && !main.has_timers()
            // A child may be doing the program's work.
            && Family::now().children(self.pid).into_iter().all(has_ended)
    }

    fn search(&mut self, has_own_locks: bool) -> Option<Cycle> {
        if self.unread.is_empty() && std::mem::take(&mut self.is_round_stale) {
            self.unread = proc::threads(self.pid);
        }
        let count = if has_own_locks { THREADS_PER_LOOK_WITH_OWN_LOCKS } else { THREADS_PER_LOOK };
        let tasks = self.unread.split_off(self.unread.len().saturating_sub(count));
        tasks.into_iter().find_map(|task| self.cycle_from(task.tid.as_raw()))
    }

    /// A thread that waits for itself is no cycle, since programs use a plain mutex as a semaphore too.
    fn cycle_from(&self, first: i32) -> Option<Cycle> {
        let task = |tid| Task::main(self.pid).sibling(tid);
        let mut chain = vec![first];
        loop {
            let next = match self.wait_of(task(*chain.last()?))? {
                Wait::Mutex { owner, .. } | Wait::Lock { owner: Some(owner), .. } | Wait::Join { thread: owner } => {
                    owner
                }
                _ => return None,
            };
            if let Some(start) = chain.iter().position(|&tid| tid == next) {
                let cycle: Cycle = chain[start..].iter().map(|&tid| (tid, task(tid).sleep_count())).collect();
                return (cycle.len() >= 2).then_some(cycle);
            }
            if chain.len() == MAX_CHAIN {
                return None;
            }
            chain.push(next);
        }
    }

    /// What a thread waits for, if it is in a futex wait that has no time limit and may name an owner.
    fn wait_of(&self, task: Task) -> Option<Wait> {
        let ("futex", args) = blocked_call(task)? else { return None };
        if futex::is_timed(args) || !futex::may_name_an_owner(args) {
            return None;
        }
        let memory = Memory::open(task)?;
        let tids = std::cell::LazyCell::<HashMap<i32, i32>, _>::new(|| {
            task.by_inner_tid(proc::threads(self.pid).iter().map(|task| task.tid.as_raw()))
        });
        let thread = |inner: u64| Some((*tids.get(&i32::try_from(inner).ok().filter(|&tid| tid > 0)?)?, true));
        Some(futex::decode(args, |address| memory.number(address, 4), thread))
    }
}

fn has_ended(pid: Pid) -> bool {
    Task::main(pid).summary().is_some_and(|summary| summary.is_zombie)
}
