//! What each thread of a process tree is doing, from two looks at /proc.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::sys::proc::{self, Task};
use crate::sys::{Pid, syscall};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
const MAX_THREADS: usize = 10_000;

#[derive(Debug, Serialize)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    pub threads: Vec<Thread>,
}

#[derive(Debug, Serialize)]
pub struct Thread {
    pub tid: i32,
    pub name: String,
    pub state: State,
    pub syscall: Option<&'static str>,
    pub wchan: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Spinning,
    Running,
    Sleeping,
    Uninterruptible,
    Stopped,
    Exited,
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (pid {})", self.name, self.pid)
    }
}

impl Thread {
    /// Follows "is".
    pub fn doing(&self) -> String {
        let place = self.syscall.or(self.wchan.as_deref()).map(|place| format!(" in {place}")).unwrap_or_default();
        match self.state {
            State::Spinning => "spinning on the CPU".to_owned(),
            State::Running => "running".to_owned(),
            State::Sleeping => format!("asleep{place}"),
            State::Uninterruptible => format!("in uninterruptible I/O{place}"),
            State::Stopped => "stopped".to_owned(),
            State::Exited => "a zombie".to_owned(),
        }
    }
}

pub fn take(pids: &[Pid]) -> Vec<Process> {
    let tasks: Vec<Task> = pids.iter().flat_map(|&pid| proc::threads(pid)).take(MAX_THREADS).collect();
    let before: HashMap<Pid, _> = tasks.iter().filter_map(|task| Some((task.tid, task.stat()?))).collect();
    std::thread::sleep(BETWEEN_LOOKS);
    let thread = |task: &Task| {
        let (was, now) = (before.get(&task.tid)?, task.stat()?);
        let state = match now.state {
            'R' if was.state == 'R' && now.cpu_ticks > was.cpu_ticks => State::Spinning,
            'R' => State::Running,
            'D' => State::Uninterruptible,
            'T' | 't' => State::Stopped,
            'Z' | 'X' => State::Exited,
            _ => State::Sleeping,
        };
        let syscall = task.syscall().and_then(|call| syscall::name(call.number));
        Some(Thread { tid: task.tid.as_raw(), name: now.name, state, syscall, wchan: task.wchan() })
    };
    let process = |tasks: &[Task]| {
        let main = before.get(&tasks.first()?.pid)?;
        let threads: Vec<_> = tasks.iter().filter_map(thread).collect();
        Some(Process { pid: threads.first()?.tid, parent: main.parent.as_raw(), name: main.name.clone(), threads })
    };
    tasks.chunk_by(|a, b| a.pid == b.pid).filter_map(process).collect()
}
