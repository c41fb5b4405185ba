//! Adds to a snapshot who holds the lock that each thread waits for.

use std::collections::HashMap;

use super::holders::{self, LOCK};
use super::objects::Heap;
use super::rlocks::{self, Sleep};
use super::stacks::Stack;
use crate::diagnose::{Process, Wait};
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

/// The owner of a lock whose thread is gone, as after a fork.
const NO_THREAD: i32 = 0;

/// `stacks` must have every thread of Python, or an owner that is missing would pass for one that has exited.
pub fn add(process: &mut Process, main: Task, heap: &Heap<Memory>, stacks: &HashMap<i32, Stack>) {
    let by_pthread: HashMap<u64, i32> = stacks.iter().map(|(&tid, stack)| (stack.pthread, tid)).collect();
    let mut sleep_counts = HashMap::new();
    let mut of_rlocks = HashMap::new();
    let mut plain_waiters = HashMap::new();
    for thread in process.threads.iter().filter(|thread| !thread.is_idle && !thread.stack.is_empty()) {
        let task = main.sibling(thread.tid);
        let Some(sleep) = Sleep::of(task) else { continue };
        sleep_counts.insert(thread.tid, task.sleep_count());
        if let Some(owner) = sleep.rlock(task, heap).and_then(|rlock| rlocks::owner(heap, rlock)) {
            of_rlocks.insert(thread.tid, by_pthread.get(&owner).copied().unwrap_or(NO_THREAD));
        } else if thread.waits_for_ownerless_lock() {
            plain_waiters.extend(sleep.lock(LOCK, task, heap).map(|lock| (thread.tid, lock)));
        }
    }
    of_rlocks.retain(|waiter, owner| waiter != owner);
    let of_locks = holders_of(&plain_waiters, heap, stacks);
    for thread in &mut process.threads {
        let rlock = of_rlocks.get(&thread.tid).map(|owner| ("an RLock", owner));
        let Some((name, &owner)) = rlock.or(of_locks.get(&thread.tid).map(|holder| ("a lock", holder))) else {
            continue;
        };
        thread.wait = Some(Wait::Lock { name: name.to_owned(), owner: Some(owner) });
        // Locks that change hands while we read can look like a cycle, so a wait counts only if its thread has slept on.
        let task = main.sibling(thread.tid);
        thread.is_timed = Sleep::of(task).is_none() || sleep_counts.get(&thread.tid) != Some(&task.sleep_count());
    }
}

/// By the tid of each waiter for a plain lock, the thread that is inside a `with` of it.
fn holders_of(waiters: &HashMap<i32, u64>, heap: &Heap<Memory>, stacks: &HashMap<i32, Stack>) -> HashMap<i32, i32> {
    if waiters.is_empty() {
        return HashMap::new();
    }
    let mut by_lock = HashMap::new();
    for (&tid, stack) in stacks {
        let held = stack.addresses.iter().flat_map(|&frame| holders::held_by(heap, frame));
        by_lock.extend(held.map(|lock| (lock, tid)));
    }
    let found = waiters.iter().filter_map(|(&tid, lock)| Some((tid, *by_lock.get(lock)?))).collect();
    // Any thread may release a plain lock, so a cycle of them is told as no more than a likely deadlock.
    if holders::has_cycle(&found) { HashMap::new() } else { found }
}
