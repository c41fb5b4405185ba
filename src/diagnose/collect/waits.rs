//! Adds to a snapshot what each thread waits for.

use std::collections::HashMap;
use std::time::Instant;

use super::calls::{BlockedCall, Context};
use super::script;
use crate::diagnose::budget::Budget;
use crate::diagnose::{Process, Wait};
use crate::sys::memory::Memory;

const UNTRACEABLE: &str = "we may not trace it (another user, Yama, or a security profile)";

/// By tid, how often each thread whose wait is to be confirmed had gone to sleep when that wait was read.
type SleepCounts = HashMap<i32, Option<u64>>;

pub fn add_waits(processes: &mut [Process], is_stopping: bool, budget: &Budget, deadline: Instant) {
    let budget = &budget.share();
    let Some(context) = Context::new(processes, budget) else { return };
    let mut sleep_counts = SleepCounts::new();
    for process in processes.iter_mut() {
        read_waits(process, &context, &mut sleep_counts, deadline);
    }
    for process in processes.iter_mut() {
        confirm_waits(process, &context, &sleep_counts, deadline);
    }
    for index in (0..processes.len()).take_while(|_| Instant::now() < deadline) {
        processes[index].script = script::read(&processes[index], processes);
        if is_stopping {
            context.add_clients(&mut processes[index]);
        }
    }
    for process in processes {
        process.missing.extend(budget.shortfall());
    }
}

fn read_waits(process: &mut Process, context: &Context, sleep_counts: &mut SleepCounts, deadline: Instant) {
    let Some(live) = process.live_task() else { return };
    let memory = Memory::open(live);
    if memory.is_none() {
        process.missing.push(UNTRACEABLE.to_owned());
    }
    let is_only_thread = process.threads.len() == 1;
    let mut has_read_pipes = false;
    for thread in process.threads.iter_mut().take_while(|_| Instant::now() < deadline) {
        let task = live.sibling(thread.tid);
        thread.wchan = task.wchan();
        if let Some(call) = BlockedCall::read(context, task, memory.as_ref(), thread.state, is_only_thread) {
            thread.syscall = Some(call.name.to_owned());
            thread.wait = call.wait();
            thread.is_timed = call.is_timed();
            if thread.is_in_epoll() && !std::mem::replace(&mut has_read_pipes, true) {
                process.pipe_writers = call.pipe_writers();
            }
        }
        if !matches!(thread.wait, None | Some(Wait::Futex | Wait::Sleep | Wait::Signal | Wait::Events { .. })) {
            sleep_counts.insert(thread.tid, task.sleep_count());
        }
    }
}

/// Threads are read one after another while they run on, so locks that change hands can look like a
/// cycle. A wait therefore counts as lasting only if the thread has slept in it since the first reading.
fn confirm_waits(process: &mut Process, context: &Context, sleep_counts: &SleepCounts, deadline: Instant) {
    let Some(live) = process.live_task() else { return };
    let memory = Memory::open(live);
    let is_only_thread = process.threads.len() == 1;
    for thread in process.threads.iter_mut().take_while(|_| Instant::now() < deadline) {
        let Some(&earlier_count) = sleep_counts.get(&thread.tid) else { continue };
        let task = live.sibling(thread.tid);
        let call = BlockedCall::read(context, task, memory.as_ref(), thread.state, is_only_thread);
        let is_same = call.is_some_and(|call| call.wait() == thread.wait);
        let has_run = earlier_count != task.sleep_count();
        thread.is_timed |= !is_same || has_run;
        match thread.wait {
            // The thread got the mutex between our reading of its call and of the owner, both times.
            Some(Wait::Mutex { owner, .. }) if owner == thread.tid && has_run => thread.wait = Some(Wait::Futex),
            _ if is_same => {}
            Some(Wait::Mutex { .. } | Wait::Lock { .. }) => thread.wait = Some(Wait::Futex),
            // The path may have been read from a buffer that held something else by then.
            Some(Wait::File { .. } | Wait::Fifo { .. }) => thread.wait = None,
            _ => {}
        }
    }
}
