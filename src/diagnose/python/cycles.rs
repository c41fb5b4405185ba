//! Looks for a cycle of `RLock`s in a running interpreter, at a cost that its number of threads does not raise.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::frames::Frames;
use super::locate::Interpreter;
use super::objects::Heap;
use super::rlocks::{self, Sleep};
use super::stacks::{self, Stack};
use super::tids;
use super::watch::{READ_LIMIT, ROOM_BYTES};
use crate::diagnose::budget::Budget;
use crate::diagnose::runtime::Sighting;
use crate::lifecycle::Sign;
use crate::sys::counters;
use crate::sys::memory::Memory;
use crate::sys::proc::{self, Task};
use crate::text;

/// A process with more threads has them read in turns.
const THREADS_PER_LOOK: usize = 100;
const MAX_NAMED: usize = 3;

#[derive(Default)]
pub struct Cycles {
    /// The process's CPU time when the last round of all threads began.
    cpu_time: Option<Duration>,
    unread: Vec<Task>,
    /// By tid, the `RLock` that each thread was last seen to wait for with no time limit.
    waiters: HashMap<i32, u64>,
    /// By tid, the futex that each of the other threads slept on. Searching its stack again would be wasted.
    elsewhere: HashMap<i32, Sleep>,
}

impl Cycles {
    pub fn look(&mut self, main: Task, heap: &Heap<Memory>, interpreter: &Interpreter) -> Option<Sighting> {
        // A thread never waits for its own RLock, so a cycle takes two.
        heap.threads(interpreter.runtime).nth(1)?;
        self.read_some_threads(main, heap);
        // Any number of threads at one lock only queue.
        let any = self.waiters.values().next()?;
        self.waiters.values().find(|&other| other != any)?;

        let frames = &mut Frames::new(heap, ROOM_BYTES);
        let stacks = stacks::read(frames, interpreter, &Budget::within(ROOM_BYTES), Instant::now() + READ_LIMIT);
        let all = proc::threads(main.pid).into_iter().map(|task| task.tid.as_raw());
        let stacks = tids::assign(stacks, &main.by_inner_tid(all), heap.memory);
        let name = |tid: &i32| match stacks.get(tid).and_then(|stack| stack.name.as_ref()) {
            _ if *tid == main.pid.as_raw() => "the main thread".to_owned(),
            Some(name) => text::quote(name),
            None => format!("thread {tid}"),
        };
        let names =
            text::some_of(&Vec::from_iter(self.lasting_cycle(main, heap, &stacks)?.iter().map(name)), MAX_NAMED);
        Some(Sighting { sign: Sign::Deadlock, detail: format!("{names} wait for each other's RLocks") })
    }

    fn read_some_threads(&mut self, main: Task, heap: &Heap<Memory>) {
        if self.unread.is_empty() {
            let earlier = std::mem::replace(&mut self.cpu_time, counters::process_cpu_time(main.pid));
            if earlier.is_some() && earlier == self.cpu_time {
                return;
            }
            self.unread = proc::threads(main.pid);
            let live: IndexSet<i32> = self.unread.iter().map(|task| task.tid.as_raw()).collect();
            self.waiters.retain(|tid, _| live.contains(tid));
            self.elsewhere.retain(|tid, _| live.contains(tid));
        }
        for task in self.unread.split_off(self.unread.len().saturating_sub(THREADS_PER_LOOK)) {
            let tid = task.tid.as_raw();
            self.waiters.remove(&tid);
            let Some(sleep) = Sleep::of(task) else { continue };
            if rlocks::has_a_futex_for_each_lock(heap) && self.elsewhere.get(&tid) == Some(&sleep) {
                continue;
            }
            match sleep.rlock(task, heap) {
                Some(rlock) => _ = self.waiters.insert(tid, rlock),
                None => _ = self.elsewhere.insert(tid, sleep),
            }
        }
    }

    /// Locks that change hands while we read can look like a cycle, so its threads must sleep through a second reading.
    fn lasting_cycle(&self, main: Task, heap: &Heap<Memory>, stacks: &HashMap<i32, Stack>) -> Option<Vec<i32>> {
        let by_pthread: HashMap<u64, i32> = stacks.iter().map(|(&tid, stack)| (stack.pthread, tid)).collect();
        let owner = |tid: i32| by_pthread.get(&rlocks::owner(heap, *self.waiters.get(&tid)?)?).copied();
        let cycle = self.waiters.keys().filter_map(|&tid| cycle_from(tid, owner)).min()?;
        let sleep_counts = || cycle.iter().map(|&tid| main.sibling(tid).sleep_count()).collect::<Option<Vec<_>>>();
        let before = sleep_counts()?;
        let still_waits = |tid: &i32| rlocks::awaited(main.sibling(*tid), heap).as_ref() == self.waiters.get(tid);
        let is_same = cycle.iter().all(still_waits) && cycle_from(cycle[0], owner)? == cycle;
        (is_same && sleep_counts()? == before).then_some(cycle)
    }
}

/// The threads that `first` waits for in turn, if they come round to it.
fn cycle_from(first: i32, owner: impl Fn(i32) -> Option<i32>) -> Option<Vec<i32>> {
    let mut chain = IndexSet::new();
    let mut tid = first;
    while chain.insert(tid) {
        tid = owner(tid)?;
    }
    (tid == first && chain.len() > 1).then(|| Vec::from_iter(chain))
}
