//! Fills a snapshot with what the kernel knows, from two looks at /proc.

mod descriptors;
mod futex;
mod sockets;
mod waits;

use std::collections::HashMap;
use std::time::Duration;

pub use waits::add_waits;

use super::budget::{Budget, THREAD_BYTES};
use super::{HeldBack, Process, Signals, State, Thread};
use crate::sys::Pid;
use crate::sys::cgroup::Cgroup;
use crate::sys::proc::{self, Stat, Task};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// On a crowded machine a spinning thread may get no turn between two looks.
const MAX_LOOKS: usize = 3;
const MAX_THREADS: usize = 10_000;

/// Reads no file that takes a lock of the target's, so it answers even where the rest would hang.
pub fn take(pids: &[Pid], budget: &Budget) -> Vec<Process> {
    let budget = budget.share();
    let tasks = affordable_threads(pids, &budget);
    let look = || -> HashMap<Pid, Stat> { tasks.iter().filter_map(|task| Some((task.tid, task.stat()?))).collect() };
    let cgroup = tasks.first().map(|&task| Cgroup::of(task));
    let (before, throttlings) = (look(), cgroup.as_ref().map(Cgroup::throttlings));
    let mut now = HashMap::new();
    for _ in 0..MAX_LOOKS {
        std::thread::sleep(BETWEEN_LOOKS);
        now = look();
        if !now
            .iter()
            .any(|(tid, now)| before.get(tid).is_some_and(|was| was.state == 'R' && state(was, now) == State::Running))
        {
            break;
        }
    }
    let held_back = cgroup.and_then(|cgroup| match cgroup.is_frozen() {
        true => Some(HeldBack::Frozen),
        false => (Some(cgroup.throttlings()) > throttlings).then_some(HeldBack::Throttled),
    });

    let thread = |task: &Task| {
        let (was, now) = (before.get(&task.tid)?, now.get(&task.tid)?);
        Some(Thread { tid: task.tid.as_raw(), name: now.name.clone(), state: state(was, now), ..Thread::default() })
    };
    let process = |tasks: &[Task]| {
        let (pid, threads) = (tasks.first()?.pid, Vec::from_iter(tasks.iter().filter_map(thread)));
        let main = now.get(&pid)?;
        let signals = signals(tasks, &threads);
        Some(Process {
            pid: pid.as_raw(),
            parent: main.parent.as_raw(),
            name: main.name.clone(),
            signals,
            held_back,
            threads,
            missing: Vec::from_iter(budget.shortfall()),
            ..Process::default()
        })
    };
    tasks.chunk_by(|a, b| a.pid == b.pid).filter_map(process).collect()
}

/// The threads to look at, which may take half of the budget. The first processes come first.
fn affordable_threads(pids: &[Pid], budget: &Budget) -> Vec<Task> {
    // A process that was cut to one thread would pass for one that has no other.
    const LEAST_THREADS: usize = 2;
    let affordable = usize::try_from(budget.left() / 2 / THREAD_BYTES).unwrap_or(usize::MAX);
    let mut tasks = Vec::new();
    for (index, &pid) in pids.iter().enumerate() {
        let left = affordable.saturating_sub(tasks.len());
        if left < LEAST_THREADS {
            budget.leave_out("some processes");
            break;
        }
        let kept_for_others = (LEAST_THREADS * (pids.len() - index - 1)).min(left / 2);
        let share = (left - kept_for_others).max(LEAST_THREADS);
        let threads = proc::threads(pid);
        if threads.len() > share {
            budget.leave_out("some threads");
        }
        tasks.extend(threads.into_iter().take(share.min(MAX_THREADS - tasks.len())));
    }
    budget.take("some threads", tasks.len() as u64 * THREAD_BYTES);
    tasks
}

fn state(was: &Stat, now: &Stat) -> State {
    match now.state {
        'R' if was.state == 'R' && now.cpu_ticks > was.cpu_ticks => State::Spinning,
        'R' => State::Running,
        'D' if was.state == 'D' => State::Uninterruptible,
        'T' | 't' => State::Stopped,
        'Z' | 'X' => State::Exited,
        _ => State::Sleeping,
    }
}

fn signals(tasks: &[Task], threads: &[Thread]) -> Signals {
    let mask =
        |status: &str, name| proc::field(status, name).and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0);
    let live = threads.iter().filter(|thread| thread.state != State::Exited);
    let mut statuses =
        live.filter_map(|thread| Task { tid: Pid::from_raw(thread.tid), ..*tasks.first()? }.text("status"));
    let Some(first) = statuses.next() else { return Signals::default() };
    let (mut blocked, pending) = (mask(&first, "SigBlk"), mask(&first, "ShdPnd"));
    // What is blocked matters only while it is pending, and a JVM has thousands of threads to read.
    blocked &= pending;
    while let Some(status) = (blocked != 0).then(|| statuses.next()).flatten() {
        blocked &= mask(&status, "SigBlk");
    }
    Signals { ignored: mask(&first, "SigIgn"), caught: mask(&first, "SigCgt"), blocked, pending }
}
