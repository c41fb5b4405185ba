//! The live process behind a snapshot, as every runtime needs it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::elf::Images;
use super::{Process, Request, Scope, State, timing};
use crate::sys::Pid;
use crate::sys::identity::Identity;
use crate::sys::proc::Task;

pub const NOT_PAUSED: &str = "no stack of a spinning thread, as it was not paused";
const TIME_TO_STOP: Duration = Duration::from_millis(200);

pub struct Target {
    /// A thread that has not exited.
    pub task: Task,
    pub images: Images,
    /// When to stop reading. It leaves time to hand over what was found.
    pub deadline: Instant,
}

impl Target {
    pub fn open(task: Task, deadline: Instant) -> Self {
        Self { task, images: Images::of(task), deadline: timing::share_of_time(deadline, 0.8) }
    }

    pub fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// /proc shows no registers of a running thread. So if a thread spins, this asks the supervisor to pause
    /// the process, and waits until its threads have stopped. The supervisor resumes the process later.
    pub fn pause_if_spinning(&self, process: &Process, scope: &Scope) {
        let Some(identity) = Identity::of(self.task.pid) else { return };
        if !process.has_thread_in(State::Spinning) {
            return;
        }
        let is_paused = scope.ask(identity, Request::Pause);
        if !is_paused {
            return;
        }
        let limit = scope.deadline.min(Instant::now() + TIME_TO_STOP);
        // The signal wakes the sleeping threads too, and they show no registers until they have stopped.
        for thread in process.threads.iter().filter(|thread| thread.state != State::Exited) {
            timing::wait_until(limit, Duration::from_millis(1), || self.task.sibling(thread.tid).position().is_some());
        }
    }
}

impl Process {
    /// A thread that has not exited. Once the first thread has, only the others show descriptors and memory.
    pub fn live_task(&self) -> Option<Task> {
        let thread = self.threads.iter().find(|thread| thread.state != State::Exited)?;
        Some(Task::main(Pid::from_raw(self.pid)).sibling(thread.tid))
    }

    /// Maps each thread's id in its own PID namespace to the id that we see.
    pub fn tids_by_inner_tid(&self) -> HashMap<i32, i32> {
        Task::main(Pid::from_raw(self.pid)).by_inner_tid(self.threads.iter().map(|thread| thread.tid))
    }
}
