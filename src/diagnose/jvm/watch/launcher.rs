//! Whether `main` threw. The `java` launcher runs `main` on its second thread, chooses its exit code when that
//! ends, and only then waits for the threads that are left.

use std::time::{Duration, Instant};

use crate::diagnose::elf::Images;
use crate::diagnose::jvm::memory::{Glance, Tables};
use crate::diagnose::native::pending::Stack;
use crate::sys::Pid;
use crate::sys::proc::{self, Task};

const READ_LIMIT: Duration = Duration::from_millis(500);
/// The thread may be caught on its way to its long wait.
const TRIES: u8 = 4;

pub struct Launcher {
    task: Task,
    nid: i32,
    tries_left: u8,
    /// The code cannot change once it has been chosen.
    has_failed: Option<bool>,
}

impl Launcher {
    pub fn of(pid: Pid) -> Option<Self> {
        let task = *proc::oldest_threads(pid, 2).get(1)?;
        Some(Self { task, nid: task.inner_tid().unwrap_or(task.tid.as_raw()), tries_left: TRIES, has_failed: None })
    }

    pub fn has_main_failed(&mut self, tables: &Tables, threads: &[Glance]) -> bool {
        let has_left_java =
            |glance: &Glance| glance.waits_outside_java() && tables.nid(glance.thread) == Some(self.nid);
        if self.has_failed.is_none() && self.tries_left > 0 && threads.iter().any(has_left_java) {
            self.tries_left -= 1;
            self.has_failed = self.has_failure_pending(tables);
        }
        self.has_failed == Some(true)
    }

    /// `main` has ended, and how it ended could not be read.
    pub fn has_given_up(&self) -> bool {
        self.has_failed.is_none() && self.tries_left == 0
    }

    fn has_failure_pending(&self, tables: &Tables) -> Option<bool> {
        let images = Images::of(self.task);
        let launcher = &images.named("libjli.so")?.range;
        let stack = Stack::of(self.task, &images, &tables.memory, Instant::now() + READ_LIMIT)?;
        let codes = stack.exit_codes(stack.addresses().iter().position(|address| launcher.contains(address))?)?;
        let code = codes.first().filter(|_| codes.len() == 1)?;
        Some(*code != 0)
    }
}
