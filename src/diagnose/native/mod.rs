//! The stacks of C, C++ and Rust programs, unwound from outside with no ptrace.

mod code;
mod names;
mod pools;
mod tables;
mod unwind;

use std::collections::HashMap;
use std::time::Instant;

use unwind::Walker;

use super::budget::{Budget, FRAME_BYTES, STACKS};
use super::elf::{Image, Images};
use super::{Frame, Process, Scope, State, Thread, Wait, pause};
use crate::sys::Pid;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;
use crate::sys::status::Position;
use crate::text;

/// One function on a stack.
#[derive(Clone)]
pub struct Call {
    function: Option<String>,
    file: String,
    is_library: bool,
    /// The lowest address of its frame.
    pub sp: u64,
}

impl Call {
    /// Empty where it has no symbol.
    pub fn function(&self) -> &str {
        self.function.as_deref().unwrap_or_default()
    }
}

/// A process's memory, and the files that it was loaded from.
pub struct Target {
    pub task: Task,
    pub memory: Memory,
    pub images: Images,
    /// Ahead of the scope's, which leaves time to hand over what was found.
    pub deadline: Instant,
}

/// A thread through which /proc still shows the process.
pub fn live_task(process: &Process) -> Option<Task> {
    let thread = process.threads.iter().find(|thread| thread.state != State::Exited)?;
    Some(Task { pid: Pid::from_raw(process.pid), tid: Pid::from_raw(thread.tid) })
}

pub fn share_of_time(deadline: Instant, share: f32) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now).mul_f32(share)
}

impl Target {
    pub fn open(process: &Process, scope: &Scope) -> Option<Self> {
        let (task, deadline) = (live_task(process)?, share_of_time(scope.deadline, 0.8));
        Some(Self { task, memory: Memory::open(task)?, images: Images::of(task), deadline })
    }

    pub fn task_of(&self, thread: &Thread) -> Task {
        Task { tid: Pid::from_raw(thread.tid), ..self.task }
    }

    /// The calls of each thread, in the threads' order.
    pub fn stacks(&self, threads: &[Thread], budget: &Budget) -> Vec<Vec<Call>> {
        let deadline = share_of_time(self.deadline, 0.6);
        let mut walker = Walker::new(&self.images, &self.memory, budget, deadline);
        let mut stacks = vec![Vec::new(); threads.len()];
        for (thread, stack) in threads.iter().zip(&mut stacks) {
            if Instant::now() >= deadline {
                break;
            }
            if budget.left() < FRAME_BYTES * unwind::MAX_FRAMES as u64 {
                budget.leave_out(STACKS);
                break;
            }
            let task = self.task_of(thread);
            let Some(position) = task.position() else { continue };
            let walked = walker.walk(position);
            // A thread that has moved on was rewriting its stack while we read it.
            if task.position() == Some(position) && budget.take_frames(walked.len()) {
                *stack = walked;
            }
        }
        let symbols = self.images.symbols(stacks.iter().flatten().map(|at| at.pc).collect(), self.deadline);
        let in_time = symbols.into_iter().take_while(|_| Instant::now() < self.deadline);
        let functions: HashMap<u64, String> = in_time.map(|(pc, symbol)| (pc, names::readable(&symbol.name))).collect();
        let mut known = HashMap::new();
        let mut call = |at: &Position| {
            let call = known.entry(at.pc).or_insert_with(|| {
                let function = functions.get(&at.pc).cloned();
                let file = self.images.at(at.pc).map(|image| image.name.clone()).unwrap_or_default();
                let is_library = names::is_system_file(&file) || function.as_deref().is_some_and(names::is_library);
                Call { function, file, is_library, sp: 0 }
            });
            Call { sp: at.sp, ..call.clone() }
        };
        stacks.iter().map(|stack| stack.iter().map(&mut call).collect()).collect()
    }
}

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) -> bool {
    let Some(target) = Target::open(process, scope) else { return false };
    let Some(program) = target.images.executable() else { return false };
    if !program.is_stripped() {
        pause::if_spinning(target.task, &process.threads, scope);
    }
    let stacks = target.stacks(&process.threads, budget);
    if !program.is_stripped() && process.threads.iter().zip(&stacks).any(is_unseen_spinner) {
        process.missing.push(pause::NOT_PAUSED.to_owned());
    }
    for (thread, calls) in process.threads.iter_mut().zip(stacks) {
        thread.is_idle |= thread.tid != process.pid && pools::is_idle(thread, &calls);
        if let Some(name) = names::lock(&calls).filter(|_| thread.wait == Some(Wait::Futex) && !thread.is_timed) {
            thread.wait = Some(Wait::Lock { name: name.to_owned(), owner: None });
        }
        thread.stack = frames(calls, program);
    }
    name_mutexes(&mut process.threads, &target);
    if Instant::now() >= target.deadline {
        process.missing.push("some native stacks, as time ran out".to_owned());
    }
    true
}

fn is_unseen_spinner((thread, calls): (&Thread, &Vec<Call>)) -> bool {
    thread.state == State::Spinning && calls.is_empty()
}

fn frames(mut calls: Vec<Call>, program: &Image) -> Vec<Frame> {
    if program.is_stripped() {
        // What it happens to export, as bash does, says no more than the kernel's wait.
        calls.iter_mut().filter(|call| call.file == program.name).for_each(|call| call.function = None);
        if calls.iter().all(|call| call.is_library || call.function.is_none()) {
            return Vec::new();
        }
    }
    let frame = |call: Call| match call.function {
        Some(function) => Some(Frame { function, is_library: call.is_library, ..Frame::default() }),
        None if call.is_library || call.file.is_empty() => None,
        // Leaving it out would make its caller seem to call its callee.
        None => Some(Frame { function: text::clip(&call.file, 200), is_library: true, ..Frame::default() }),
    };
    let mut frames: Vec<Frame> = calls.into_iter().filter_map(frame).collect();
    frames.dedup_by(|a, b| a.is_library && a == b);
    frames
}

fn name_mutexes(threads: &mut [Thread], target: &Target) {
    let address = |thread: &Thread| match thread.wait {
        Some(Wait::Mutex { address, .. }) => Some(address),
        _ => None,
    };
    let symbols = target.images.symbols(threads.iter().filter_map(address).collect(), target.deadline);
    for thread in threads {
        if let Some(Wait::Mutex { address, name, .. }) = &mut thread.wait {
            *name = symbols.get(address).map(|symbol| match (names::readable(&symbol.name), *address - symbol.start) {
                (name, 0) => name,
                // Two locks in one struct or array must not read as the same lock.
                (name, offset) => format!("{name}+{offset}"),
            });
        }
    }
}
