//! Matches Python's threads to the kernel's.

use std::collections::{HashMap, HashSet};

use super::objects::Peek;
use super::stacks::Stack;
use crate::diagnose::Process;
use crate::sys::Pid;
use crate::sys::proc::Task;

/// Both glibc and musl keep a thread's id within this much of what a `pthread_t` points to.
const DESCRIPTOR_BYTES: u64 = 1024;

/// By tid, as we number them.
pub fn assign(stacks: Vec<Stack>, process: &Process, memory: &impl Peek) -> HashMap<i32, Stack> {
    let ours: HashMap<i32, i32> =
        process.threads.iter().map(|thread| (own_number(process.pid, thread.tid), thread.tid)).collect();
    let stated = |stack: &Stack| ours.get(&stack.native_id?).copied();
    let stored = |stack: &Stack, place| ours.get(&memory.int(stack.pthread, place, 4)?.try_into().ok()?).copied();
    // 3.10 records no id, and early 3.11 keeps a stale one after a fork. The id's place in libc's
    // descriptor is the one where the most threads have an id of this process, each its own.
    let place = stacks.iter().any(|stack| stated(stack).is_none()).then(|| {
        let score =
            |&place: &u64| stacks.iter().take(16).filter_map(|s| stored(s, place)).collect::<HashSet<_>>().len();
        (0..DESCRIPTOR_BYTES / 4).map(|index| index * 4).max_by_key(score)
    });
    stacks.into_iter().filter_map(|stack| Some((stated(&stack).or_else(|| stored(&stack, place??))?, stack))).collect()
}

/// A thread's id in its own PID namespace.
fn own_number(pid: i32, tid: i32) -> i32 {
    Task { pid: Pid::from_raw(pid), tid: Pid::from_raw(tid) }.inner_tid().unwrap_or(tid)
}
