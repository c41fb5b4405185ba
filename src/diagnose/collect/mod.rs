//! Fills a snapshot with what the kernel knows, from two looks at /proc.

mod calls;
mod descriptors;
pub mod futex;
mod script;
mod sockets;
mod waits;

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub use waits::add_waits;

use super::budget::{Budget, THREAD_BYTES};
use super::{HeldBack, Process, Signals, State, Thread, User};
use crate::sys::Pid;
use crate::sys::cgroup::Cgroup;
use crate::sys::proc::{self, Stat, Task};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// On a crowded machine a spinning thread may get no turn between two looks.
const MAX_LOOKS: u32 = 3;
const MAX_THREADS: usize = 10_000;

type Look = HashMap<Pid, Stat>;

/// Reads no file that takes a lock of the target's, so it answers even where the rest would hang.
pub fn take(pids: &[Pid], budget: &Budget) -> Vec<Process> {
    let budget = budget.share();
    let tasks = affordable_threads(pids, &budget);
    let Some(cgroup) = tasks.first().map(|&task| Cgroup::of(task)) else { return Vec::new() };
    let look = || -> Look { tasks.iter().filter_map(|task| Some((task.tid, task.stat()?))).collect() };
    let began = Instant::now();
    let before = look();
    let earlier_throttlings = cgroup.throttlings();
    let mut now = Look::new();
    for round in 1..=MAX_LOOKS {
        std::thread::sleep((BETWEEN_LOOKS * round).saturating_sub(began.elapsed()));
        now = look();
        if !may_hide_a_spinning_thread(&before, &now) {
            break;
        }
    }
    let held_back = if cgroup.is_frozen() {
        Some(HeldBack::Frozen)
    } else {
        (cgroup.throttlings() > earlier_throttlings).then_some(HeldBack::Throttled)
    };

    let thread = |task: &Task| {
        let stat = now.get(&task.tid)?;
        let state = state(before.get(&task.tid)?, stat);
        Some(Thread { tid: task.tid.as_raw(), name: stat.name.clone(), state, ..Thread::default() })
    };
    let process = |tasks: &[Task]| {
        let first = *tasks.first()?;
        let main = now.get(&first.pid)?;
        let threads: Vec<Thread> = tasks.iter().filter_map(thread).collect();
        Some(Process {
            pid: first.pid.as_raw(),
            parent: main.parent.as_raw(),
            name: main.name.clone(),
            user: first.status().and_then(|it| it.effective_user_and_group()).map(|(uid, gid)| User { uid, gid }),
            signals: signals(first, &threads),
            held_back,
            wait_status: (main.has_exited() && main.threads == 1).then_some(main.wait_status),
            threads,
            missing: Vec::from_iter(budget.shortfall()),
            ..Process::default()
        })
    };
    without_unwedge(tasks.chunk_by(|a, b| a.pid == b.pid).filter_map(process).collect())
}

/// An unwedge in the tree only waits for its program, so its children take its place.
fn without_unwedge(mut processes: Vec<Process>) -> Vec<Process> {
    while let Some(index) = processes.iter().position(|process| process.name == "unwedge" && processes.len() > 1) {
        let Process { pid, parent, .. } = processes.remove(index);
        processes.iter_mut().filter(|child| child.parent == pid).for_each(|child| child.parent = parent);
    }
    processes
}

/// Whether a thread was runnable at both looks, and yet has used no CPU time between them.
fn may_hide_a_spinning_thread(before: &Look, now: &Look) -> bool {
    now.iter()
        .any(|(tid, now)| before.get(tid).is_some_and(|was| was.state == 'R' && state(was, now) == State::Running))
}

/// The threads to look at, which may take half of the budget. Earlier processes are served first.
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

fn signals(task: Task, threads: &[Thread]) -> Signals {
    let live = threads.iter().filter(|thread| thread.state != State::Exited);
    let mut masks = live.filter_map(|thread| Some(task.sibling(thread.tid).status()?.signals()));
    let first = masks.next().unwrap_or_default();
    // A blocked signal matters only while it is pending, so the other threads, often thousands, are read only then.
    let mut blocked = first.blocked & first.pending;
    while blocked != 0 {
        let Some(other) = masks.next() else { break };
        blocked &= other.blocked;
    }
    Signals { ignored: first.ignored, caught: first.caught, blocked, pending: first.pending }
}
