//! Go: the goroutines are read from memory. Only where that cannot be done, and SIGKILL is next, is
//! the process asked for its own dump, which ends it.

mod build_info;
mod clue;
mod dump;
mod memory;
mod module;
mod request;
mod table;

use std::time::Instant;

pub use clue::explain;

use super::budget::Budget;
use super::elf::Images;
use super::native::share_of_time;
use super::{Licence, Process, Runtime, RuntimeKind, Scope, State, Thread, Wait, pause};
use crate::sys::Pid;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

const UNREADABLE: &str = "no goroutine stacks, as they cannot be read from its memory, and a dump ends the process";

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) -> bool {
    let Some(task) = super::native::live_task(process) else { return false };
    let images = Images::of(task);
    let Some(program) = images.executable() else { return false };
    let Some(section) = build_info::section(program) else { return false };
    let version = build_info::version(&section);
    process.runtime = Some(Runtime { kind: RuntimeKind::Go, version: version.clone() });
    // These are where the scheduler parks a thread, whatever the goroutines wait for.
    for thread in &mut process.threads {
        thread.is_idle = matches!(thread.wait, Some(Wait::Futex | Wait::Sleep | Wait::Events { .. }))
            || thread.wait.is_some() && thread.syscall.as_ref().is_some_and(|call| call.starts_with("epoll"));
    }
    let until = share_of_time(scope.deadline, 0.8);
    let memory = Memory::open(task);
    let reader = memory
        .as_ref()
        .zip(version)
        .and_then(|(memory, version)| memory::Reader::new(program, memory, &version, until));
    match reader {
        Some(reader) => add_from_memory(process, task, reader, scope, budget, until),
        None if Instant::now() >= until => process.missing.push("no goroutine stacks, as time ran out".to_owned()),
        None => add_from_dump(process, task, scope, budget),
    }
    true
}

fn add_from_memory(
    process: &mut Process,
    task: Task,
    mut reader: memory::Reader,
    scope: &Scope,
    budget: &Budget,
    until: Instant,
) {
    pause::if_spinning(task, &process.threads, scope);
    let position = |thread: &Thread| Task { tid: Pid::from_raw(thread.tid), ..task }.position();
    let on_cpu = process.threads.iter().filter(|thread| matches!(thread.state, State::Spinning | State::Running));
    let is_paused = task.stat().is_some_and(|stat| stat.state == 'T');
    // The scheduler may have moved a goroutine to another thread since the snapshot was taken.
    let positions: Vec<_> = match is_paused {
        true => process.threads.iter().filter_map(position).collect(),
        false => on_cpu.filter_map(position).collect(),
    };
    let (goroutines, is_whole) = reader.goroutines(&positions, budget, until).unwrap_or_default();
    if !is_whole {
        process.missing.push("some goroutines, as time ran out".to_owned());
    }
    let is_spinning = process.threads.iter().any(|thread| thread.state == State::Spinning);
    if is_spinning && !is_paused && goroutines.iter().any(|it| it.state == State::Running && it.stack.is_empty()) {
        process.missing.push(pause::NOT_PAUSED.to_owned());
    }
    process.threads.extend(goroutines);
}

fn add_from_dump(process: &mut Process, task: Task, scope: &Scope, budget: &Budget) {
    if scope.licence < Licence::AboutToBeKilled {
        process.wants_fatal_dump = scope.licence == Licence::Condemned && request::check(task).is_ok();
        return process.missing.push(UNREADABLE.to_owned());
    }
    match request::goroutines(task, scope, budget) {
        Ok(goroutines) => process.threads.extend(goroutines),
        Err(why) => process.missing.push(why.to_owned()),
    }
}
