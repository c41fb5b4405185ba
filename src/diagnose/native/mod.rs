//! The stacks of C, C++ and Rust programs, unwound from outside with no ptrace.

mod code;
mod exit;
mod explain;
mod forward;
mod names;
pub mod pending;
mod pools;
pub mod stacks;
mod tables;
mod unwind;
mod watch;

use stacks::Call;

use super::budget::Budget;
use super::elf::Image;
use super::runtime::{Explanation, Runtime, Watch};
use super::target::{NOT_PAUSED, Target};
use super::{Frame, Process, Scope, Situation, State, Thread, Wait, clip_name, ownerless};
use crate::sys::memory::Memory;

/// A program with no runtime that we know. A report gives it no `runtime`.
pub struct Native {
    memory: Memory,
}

impl Runtime for Native {
    const KIND: &str = "native";
    const NAME: &str = "native code";

    fn recognise(target: &Target) -> Option<Self> {
        Some(Self { memory: Memory::open(target.task)? })
    }

    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        let Some(program) = target.images.executable() else { return };
        if !program.is_stripped() {
            target.pause_if_spinning(process, scope);
        }
        let stacks = stacks::read(target, &self.memory, &process.threads, budget);
        let spins_unseen = |(thread, calls): (&Thread, &Vec<Call>)| thread.state == State::Spinning && calls.is_empty();
        if !program.is_stripped() && process.threads.iter().zip(&stacks).any(spins_unseen) {
            process.missing.push(NOT_PAUSED.to_owned());
        }
        for (thread, calls) in process.threads.iter_mut().zip(stacks) {
            thread.is_idle |= thread.tid != process.pid && pools::is_idle(thread, &calls);
            if let Some(name) = names::lock(&calls).filter(|_| thread.wait == Some(Wait::Futex) && !thread.is_timed) {
                thread.wait = Some(Wait::Lock { name: name.to_owned(), owner: None });
            }
            thread.stack = frames(calls, program);
        }
        name_mutexes(&mut process.threads, target);
        self.mark_exit(target, process);
        find_condition_waiters(&mut process.threads, target);
        if target.is_out_of_time() {
            process.missing.push("some native stacks, as time ran out".to_owned());
        }
    }

    fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
        explain::explain(process).or_else(|| ownerless::explain(process, situation))
    }

    fn watch(target: &Target) -> Option<Box<dyn Watch>> {
        Some(Box::new(watch::NativeWatch::open(target)?))
    }
}

impl Native {
    /// A stripped or musl program's stack may not reach as far as `exit`, so that call is searched for as well.
    fn mark_exit(&self, target: &Target, process: &mut Process) {
        let search = exit::ExitSearch::new(target.task, &target.images, &self.memory);
        let exiting = search.and_then(|mut search| search.look(&self.memory)).map(|task| task.tid.as_raw());
        for thread in &mut process.threads {
            if exiting == Some(thread.tid) && !explain::calls(thread, explain::EXIT) {
                thread.stack.push(Frame { function: explain::EXIT.to_owned(), is_library: true, ..Frame::default() });
            }
            process.is_exiting |= explain::calls(thread, explain::EXIT);
        }
    }
}

/// The threads that still wait on a condition variable which another thread destroys have their futex within it.
fn find_condition_waiters(threads: &mut [Thread], target: &Target) {
    const CONDITION_BYTES: u64 = 48;
    let futex = |thread: &Thread| {
        let call = (thread.wait == Some(Wait::Futex)).then(|| target.task.sibling(thread.tid).syscall());
        call.flatten().map(|call| call.args[0])
    };
    let Some(index) = threads.iter().position(|thread| explain::calls(thread, explain::DESTROY_CONDITION)) else {
        return;
    };
    let Some(address) = futex(&threads[index]) else { return };
    let is_waiter =
        |it: &&Thread| futex(it).is_some_and(|other| other > address && other - address < CONDITION_BYTES / 2);
    threads[index].referrers = threads.iter().filter(is_waiter).map(|thread| thread.tid).collect();
}

fn frames(mut calls: Vec<Call>, program: &Image) -> Vec<Frame> {
    if program.is_stripped() {
        // A stripped program may still export some names, as bash does. They say no more than the kernel's wait.
        for call in calls.iter_mut().filter(|call| call.file == program.name) {
            call.function = None;
        }
        if calls.iter().all(|call| call.is_library || call.function.is_none()) {
            calls.retain(|call| names::is_telling(call.function()));
        }
    }
    let frame = |call: Call| match call.function {
        Some(function) => Some(Frame { function, is_library: call.is_library, ..Frame::default() }),
        None if call.is_library || call.file.is_empty() => None,
        // A function with no name is shown as its file. Without it, its caller would seem to call its callee.
        None => Some(Frame { function: clip_name(&call.file), is_library: true, ..Frame::default() }),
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
