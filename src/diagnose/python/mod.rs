//! CPython 3.10 to 3.14: each thread's stack and each asyncio task's, read from memory with no signal, pause or set-up.

mod asyncio;
mod cache;
mod containers;
mod cycles;
mod exit;
mod explain;
mod frames;
mod holders;
mod layout;
mod lines;
mod locate;
mod objects;
mod owners;
mod rlocks;
mod roles;
mod shorten;
mod stacks;
mod tids;
mod watch;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use frames::Frames;
use layout::Layout;
use locate::Interpreter;
use objects::Heap;
use stacks::Stack;
use watch::PythonWatch;

use super::budget::Budget;
use super::runtime::{Explanation, Runtime, Watch};
use super::target::Target;
use super::{MAIN_THREAD, Process, Scope, Situation, Wait, timing};
use crate::sys::memory::Memory;

/// This much time is kept to hand over what was read.
const MARGIN: Duration = Duration::from_millis(200);

pub struct CPython {
    memory: Memory,
    interpreter: Interpreter,
}

impl Runtime for CPython {
    const KIND: &str = "python";
    const NAME: &str = "CPython";
    const POOL_WORKERS: &[&str] = &["concurrent._worker"];
    const LOCK_WAITS: &[&str] = &[asyncio::ACQUIRE];

    fn recognise(target: &Target) -> Option<Self> {
        let memory = Memory::open(target.task)?;
        let interpreter = Interpreter::find(&target.images, &memory, target.deadline)?;
        Some(Self { memory, interpreter })
    }

    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        let Self { memory, interpreter } = &self;
        process.runtime = Some(Self::info(interpreter.minor.map(|minor| format!("3.{minor}"))));
        let Some(layout) = interpreter.minor.and_then(|minor| Layout::of(minor, interpreter.runtime, memory)) else {
            process.missing.push("no Python stacks, as only CPython 3.10 to 3.14 can be read".to_owned());
            return;
        };
        let deadline = timing::before(scope.deadline, MARGIN);
        let heap = &Heap::new(memory, &layout);
        let frames = &mut Frames::new(heap, budget.left());
        let stacks = stacks::read(frames, interpreter, budget, deadline);
        if Instant::now() >= deadline {
            process.missing.push("some Python stacks, as time ran out".to_owned());
        }
        let mut stacks = tids::assign(stacks, &process.tids_by_inner_tid(), memory);
        if stacks.is_empty() && budget.shortfall().is_none() {
            process.missing.push("no Python stacks, as no thread was seen to run Python code".to_owned());
            return;
        }
        let has_all_stacks = Instant::now() < deadline && budget.shortfall().is_none();
        let main = stacks.get(&process.pid);
        let tasks = asyncio::read(heap, interpreter.runtime, &target.images, main, budget, deadline);
        if has_all_stacks && Instant::now() >= deadline {
            process.missing.push("some asyncio tasks, as time ran out".to_owned());
        }
        let workers = by(&stacks, |stack| stack.job);
        annotate(process, &mut stacks, &workers, interpreter.has_plain_main);
        if has_all_stacks {
            owners::add(process, target.task, heap, &stacks);
        }
        let sp = || Some(target.task.sibling(process.pid).position()?.sp);
        if interpreter.has_launcher
            && exit::has_begun(heap, interpreter, sp)
            && let Some(main) = process.threads.iter_mut().find(|thread| thread.tid == process.pid)
        {
            main.failure = exit::uncaught_exception(frames, interpreter);
        }
        let tasks = tasks.into_threads(&workers, budget);
        for thread in &mut process.threads {
            // What an event loop waits for is told by its tasks.
            thread.is_idle |= !tasks.is_empty() && asyncio::explain::is_idle_loop(thread, true);
        }
        process.threads.extend(tasks);
    }

    fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
        explain::explain(process, situation)
    }

    fn watch(target: &Target) -> Option<Box<dyn Watch>> {
        Some(Box::new(PythonWatch::open(target)?))
    }
}

/// The tid of each thread, by an address that its stack has.
fn by(stacks: &HashMap<i32, Stack>, address: impl Fn(&Stack) -> Option<u64>) -> HashMap<u64, i32> {
    stacks.iter().filter_map(|(&tid, stack)| Some((address(stack)?, tid))).collect()
}

fn annotate(
    process: &mut Process,
    stacks: &mut HashMap<i32, Stack>,
    workers: &HashMap<u64, i32>,
    has_plain_main: bool,
) {
    let by_object = by(stacks, |stack| stack.object);
    for thread in &mut process.threads {
        let is_main = thread.tid == process.pid;
        let Some(stack) = stacks.get_mut(&thread.tid) else {
            // This is a native library's own thread, which the interpreter never waits for.
            thread.is_daemon = !is_main;
            thread.is_idle = !is_main && thread.wait == Some(Wait::Futex);
            continue;
        };
        if let Some(name) = if is_main { Some(MAIN_THREAD.to_owned()) } else { stack.name.take() } {
            thread.name = name;
        }
        thread.is_daemon = !is_main && stack.is_daemon;
        thread.stack = std::mem::take(&mut stack.frames);
        if is_main && has_plain_main && stack.is_whole {
            roles::mark_exit_handler(thread);
        }
        let joined = stack.joins.and_then(|object| by_object.get(&object)).map(|&thread| Wait::Join { thread });
        let worker = stack.awaited_job.and_then(|job| workers.get(&job)).map(|&thread| Wait::Result { thread });
        roles::mark(thread, joined.or(worker));
    }
}
