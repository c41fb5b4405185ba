//! Whether the threads that a JVM's exit waits for are at work.
//!
//! A hook that sleeps or is parked may be waiting for any other thread, so then every thread of the
//! program counts. Only a deadlock of monitors and joins shows exactly who is waited for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::hotspot::HotSpot;
use super::{is_service_thread, monitors};
use crate::diagnose::Wait;
use crate::diagnose::activity::{Activity, Awaited, ThreadActivity};
use crate::diagnose::target::Target;
use crate::sys::Pid;
use crate::sys::proc::Task;

const READ_LIMIT: Duration = Duration::from_millis(300);
/// All hooks are started within this many clock ticks of each other.
const HOOKS_START_WITHIN: u64 = 100;

pub struct Progress {
    pid: Pid,
    jvm: Option<HotSpot>,
    last: Activity,
}

impl Progress {
    pub fn start(pid: Pid) -> Self {
        let jvm = HotSpot::find(&Target::open(Task::main(pid), Instant::now() + READ_LIMIT));
        Self { pid, jvm, last: Activity::of(pid) }
    }

    pub fn has_worked(&mut self) -> bool {
        let earlier = std::mem::replace(&mut self.last, Activity::of(self.pid));
        let is_the_programs = |thread: &ThreadActivity| !is_service_thread(&thread.name);
        match self.deadlocked_exit() {
            Some(tids) => self.last.shows_work_since(&earlier, Awaited::Only(&tids)),
            None => self.last.shows_work_since(&earlier, Awaited::Any(&is_the_programs)),
        }
    }

    /// If a join leads into a deadlock: the threads on that chain, and the other hooks.
    fn deadlocked_exit(&self) -> Option<Vec<i32>> {
        let jvm = self.jvm.as_ref()?;
        let threads = &self.last.threads;
        let tids = jvm.task.by_inner_tid(threads.keys().copied());
        let waits: HashMap<i32, Wait> = monitors::waits(jvm, &tids, Instant::now() + READ_LIMIT).into_iter().collect();
        let age = |tid: i32| (threads.get(&tid).map_or(0, |thread| thread.started), tid);
        let joined =
            waits.values().filter_map(|wait| if let Wait::Join { thread } = wait { Some(*thread) } else { None });
        // Hooks are the last threads to start, and are joined in the order in which they started.
        let hook = joined.filter(|&tid| chain_into_cycle(&waits, tid).is_some()).max_by_key(|&tid| age(tid))?;
        let is_hook = |&tid: &i32| age(tid) >= age(hook) && age(tid).0 <= age(hook).0 + HOOKS_START_WITHIN;
        let is_the_programs = |tid: &i32| !is_service_thread(&threads[tid].name);
        let hooks = threads.keys().copied().filter(is_hook).filter(is_the_programs);
        Some(chain_into_cycle(&waits, hook)?.into_iter().chain(hooks).collect())
    }
}

/// The threads that `first` waits for in turn, if they come round to one of themselves.
fn chain_into_cycle(waits: &HashMap<i32, Wait>, first: i32) -> Option<Vec<i32>> {
    let mut chain = indexmap::IndexSet::new();
    let mut tid = first;
    while chain.insert(tid) {
        tid = match waits.get(&tid)? {
            Wait::Join { thread } => *thread,
            Wait::Lock { owner, .. } => (*owner)?,
            _ => return None,
        };
    }
    Some(chain.into_iter().collect())
}
