//! CPython 3.10 to 3.14: each thread's stack, read from memory with no signal, pause or set-up.

mod explain;
mod layout;
mod lines;
mod locate;
mod objects;
mod roles;
mod stacks;
mod tasks;
mod tids;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use layout::Layout;
use locate::Interpreter;
use objects::Heap;
use stacks::Stack;

use super::budget::Budget;
use super::runtime::{Explanation, Runtime};
use super::target::Target;
use super::{MAIN_THREAD, Process, Scope, Situation, Thread, Wait, timing};
use crate::sys::memory::Memory;

/// This much time is kept to hand over what was read.
const MARGIN: Duration = Duration::from_millis(200);

/// The tid that stands for the task which the main thread's event loop was started for.
const MAIN_TASK: i32 = -1;

pub struct CPython {
    memory: Memory,
    interpreter: Interpreter,
}

impl Runtime for CPython {
    const KIND: &str = "python";
    const NAME: &str = "CPython";
    const POOL_WORKERS: &[&str] = &["concurrent._worker"];

    fn recognise(target: &Target) -> Option<Self> {
        let memory = Memory::open(target.task)?;
        let interpreter = Interpreter::find(&target.images, &memory, target.deadline)?;
        Some(Self { memory, interpreter })
    }

    fn inspect(self, _: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        let Self { memory, interpreter } = &self;
        process.runtime = Some(Self::info(interpreter.minor.map(|minor| format!("3.{minor}"))));
        let Some(layout) = interpreter.minor.and_then(|minor| Layout::of(minor, interpreter.runtime, memory)) else {
            process.missing.push("no Python stacks, as only CPython 3.10 to 3.14 can be read".to_owned());
            return;
        };
        let deadline = timing::before(scope.deadline, MARGIN);
        let stacks = stacks::read(&Heap { memory, layout: &layout }, interpreter, budget, deadline);
        if Instant::now() >= deadline {
            process.missing.push("some Python stacks, as time ran out".to_owned());
        }
        let stacks = tids::assign(stacks, process, memory);
        if stacks.is_empty() && budget.shortfall().is_none() {
            process.missing.push("no Python stacks, as no thread was seen to run Python code".to_owned());
        } else {
            annotate(process, stacks, interpreter.has_plain_main);
        }
    }

    fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
        explain::explain(process, situation)
    }
}

fn annotate(process: &mut Process, mut stacks: HashMap<i32, Stack>, has_plain_main: bool) {
    let by_object: HashMap<u64, i32> = stacks.iter().filter_map(|(tid, stack)| Some((stack.object?, *tid))).collect();
    let task = stacks.get(&process.pid).map(|main| main.task.clone()).filter(|stack| !stack.is_empty());
    for thread in &mut process.threads {
        let is_main = thread.tid == process.pid;
        let Some(stack) = stacks.remove(&thread.tid) else {
            // This is a native library's own thread, which the interpreter never waits for.
            thread.is_daemon = !is_main;
            thread.is_idle = !is_main && thread.wait == Some(Wait::Futex);
            continue;
        };
        if let Some(name) = if is_main { Some(MAIN_THREAD.to_owned()) } else { stack.name } {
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
