//! Whether the threads that a JVM's exit waits for are at work.
//!
//! A hook that sleeps or is parked may be waiting for any other thread, so then every thread of the
//! program counts. Only a deadlock of locks and joins shows exactly who is waited for.

use std::collections::HashMap;

use crate::diagnose::activity::{Activity, Awaited, ThreadActivity};
use crate::diagnose::jvm::is_service_thread;
use crate::diagnose::jvm::memory::{Blocker, BlockerKind, Heap, Locks, Owner};
use crate::sys::Pid;
use crate::sys::proc::Task;

/// All hooks are started within this many clock ticks of each other.
const HOOKS_START_WITHIN: u64 = 100;

/// The thread that each waits for with no time limit, and how.
type Waits = HashMap<i32, (BlockerKind, i32)>;

pub struct Progress {
    pid: Pid,
    last: Activity,
}

impl Progress {
    pub fn start(pid: Pid) -> Self {
        Self { pid, last: Activity::of(pid) }
    }

    pub fn has_worked(&mut self, heap: &Heap) -> bool {
        let earlier = std::mem::replace(&mut self.last, Activity::of(self.pid));
        let is_the_programs = |thread: &ThreadActivity| !is_service_thread(&thread.name);
        match self.deadlocked_exit(heap) {
            Some(tids) => self.last.shows_work_since(&earlier, Awaited::Only(&tids)),
            None => self.last.shows_work_since(&earlier, Awaited::Any(&is_the_programs)),
        }
    }

    /// If a join leads into a deadlock: the threads on that chain, and the other hooks.
    fn deadlocked_exit(&self, heap: &Heap) -> Option<Vec<i32>> {
        let threads = &self.last.threads;
        let waits = self.waits(heap)?;
        let age = |tid: i32| (threads.get(&tid).map_or(0, |thread| thread.started), tid);
        let joined = waits.values().filter(|(kind, _)| *kind == BlockerKind::Join).map(|(_, joined)| *joined);
        // Hooks are the last threads to start, and are joined in the order in which they started.
        let hook = joined.filter(|&tid| chain_into_cycle(&waits, tid).is_some()).max_by_key(|&tid| age(tid))?;
        let is_hook = |&tid: &i32| age(tid) >= age(hook) && age(tid).0 <= age(hook).0 + HOOKS_START_WITHIN;
        let is_the_programs = |tid: &i32| !is_service_thread(&threads[tid].name);
        let hooks = threads.keys().copied().filter(is_hook).filter(is_the_programs);
        Some(chain_into_cycle(&waits, hook)?.into_iter().chain(hooks).collect())
    }

    fn waits(&self, heap: &Heap) -> Option<Waits> {
        let tids = Task::main(self.pid).by_inner_tid(self.last.threads.keys().copied());
        let tid = |thread| tids.get(&heap.tables.nid(thread)?).copied();
        let glances = heap.tables.glances()?;
        let look = || -> Waits {
            let locks = Locks::new(heap, &glances);
            let edge = |thread| match locks.blocker(thread)? {
                Blocker { kind, owner: Some(Owner::Thread(owner)), is_timed: false, .. } if owner != thread => {
                    Some((tid(thread)?, (kind, tid(owner)?)))
                }
                _ => None,
            };
            glances.iter().filter_map(|glance| edge(glance.thread)).collect()
        };
        // The JVM runs on meanwhile, so only what is seen twice counts.
        let first = look();
        Some(look().into_iter().filter(|(tid, wait)| first.get(tid) == Some(wait)).collect())
    }
}

/// The threads that `first` waits for in turn, if they come round to one of themselves.
fn chain_into_cycle(waits: &Waits, first: i32) -> Option<Vec<i32>> {
    let mut chain = indexmap::IndexSet::new();
    let mut tid = first;
    while chain.insert(tid) {
        tid = waits.get(&tid)?.1;
    }
    Some(chain.into_iter().collect())
}
