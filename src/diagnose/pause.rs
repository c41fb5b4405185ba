//! /proc shows no registers of a thread that runs, so a spinning thread has a stack only while its process is paused.

use std::time::{Duration, Instant};

use super::{Request, Scope, State, Thread};
use crate::sys::Pid;
use crate::sys::identity::Identity;
use crate::sys::proc::Task;

pub const NOT_PAUSED: &str = "no stack of a spinning thread, as it was not paused";
const TIME_TO_STOP: Duration = Duration::from_millis(200);

/// If a thread spins, asks the supervisor to pause the process, and waits until that thread has
/// stopped. The supervisor resumes the process later.
pub fn if_spinning(task: Task, threads: &[Thread], scope: &Scope) {
    let spinners: Vec<&Thread> = threads.iter().filter(|thread| thread.state == State::Spinning).collect();
    let Some(process) = Identity::of(task.pid) else { return };
    if spinners.is_empty() || !scope.ask(process, Request::Pause) {
        return;
    }
    let limit = scope.deadline.min(Instant::now() + TIME_TO_STOP);
    for thread in spinners {
        let task = Task { tid: Pid::from_raw(thread.tid), ..task };
        while Instant::now() < limit && task.position().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
