//! CPython 3.10 to 3.14: each thread's stack, read from memory with no signal, pause or set-up.

mod clue;
mod layout;
mod lines;
mod locate;
mod objects;
mod roles;
mod stacks;
mod tasks;
mod tids;

use std::collections::HashMap;
use std::time::Duration;

pub use clue::explain;
use layout::Layout;
use locate::Interpreter;
use objects::Heap;
use stacks::Stack;

use super::budget::Budget;
use super::elf::Images;
use super::{Process, Runtime, RuntimeKind, Scope, State, Thread, Wait};
use crate::sys::Pid;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

/// Kept back from the deadline, to hand over what was read.
const MARGIN: Duration = Duration::from_millis(200);

/// Stands for the task that the main thread's event loop was started for.
const MAIN_TASK: i32 = -1;

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) -> bool {
    let Some(live) = process.threads.iter().find(|thread| thread.state != State::Exited) else { return false };
    let task = Task { pid: Pid::from_raw(process.pid), tid: Pid::from_raw(live.tid) };
    let Some(memory) = Memory::open(task) else { return false };
    let Some(interpreter) = Interpreter::find(&Images::of(task), &memory, scope.deadline) else { return false };
    let version = interpreter.minor.map(|minor| format!("3.{minor}"));
    process.runtime = Some(Runtime { kind: RuntimeKind::Python, version });
    let Some(layout) = interpreter.minor.and_then(|minor| Layout::of(minor, interpreter.runtime, &memory)) else {
        process.missing.push("no Python stacks, as only CPython 3.10 to 3.14 can be read".to_owned());
        return true;
    };
    let heap = Heap { memory: &memory, layout: &layout };
    let until = scope.deadline.checked_sub(MARGIN).unwrap_or(scope.deadline);
    let stacks = stacks::read(&heap, &interpreter, budget, until);
    if std::time::Instant::now() >= until {
        process.missing.push("some Python stacks, as time ran out".to_owned());
    }
    let stacks = tids::assign(stacks, process, &memory);
    if stacks.is_empty() && budget.shortfall().is_none() {
        process.missing.push("no Python stacks, as no thread was seen to run Python code".to_owned());
    } else {
        annotate(process, stacks, interpreter.has_plain_main);
    }
    true
}

fn annotate(process: &mut Process, mut stacks: HashMap<i32, Stack>, has_plain_main: bool) {
    let by_object: HashMap<u64, i32> = stacks.iter().filter_map(|(tid, stack)| Some((stack.object?, *tid))).collect();
    let task = stacks.get(&process.pid).map(|main| main.task.clone()).filter(|stack| !stack.is_empty());
    for thread in &mut process.threads {
        let is_main = thread.tid == process.pid;
        let Some(stack) = stacks.remove(&thread.tid) else {
            // A native library's own thread, which the interpreter never waits for.
            thread.is_daemon = !is_main;
            thread.is_idle = !is_main && thread.wait == Some(Wait::Futex);
            continue;
        };
        if let Some(name) = if is_main { Some("main".to_owned()) } else { stack.name } {
            thread.name = name;
        }
        thread.is_daemon = !is_main && stack.is_daemon;
        thread.stack = stack.frames;
        if is_main && has_plain_main && stack.is_whole {
            roles::mark_exit_handler(thread);
        }
        roles::mark(thread, stack.joins.and_then(|object| by_object.get(&object).copied()));
    }
    let wait = Some(Wait::Runtime { what: "await".to_owned() });
    let name = "main task".to_owned();
    process.threads.extend(task.map(|stack| Thread { tid: MAIN_TASK, name, wait, stack, ..Thread::default() }));
}
