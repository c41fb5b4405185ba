//! Go: the goroutines are read from memory. Only where that cannot be done, and SIGKILL is next, is
//! the process asked for its own dump, which ends it.

mod awaited;
mod build_info;
pub mod dump;
mod explain;
mod memory;
mod module;
mod names;
mod rank;
mod request;
mod roles;
mod table;
mod watch;

use std::cmp::Reverse;
use std::collections::HashMap;

use super::budget::Budget;
use super::runtime::{Explanation, Runtime, Watch};
use super::target::{NOT_PAUSED, Target};
use super::{Occasion, Permission, Process, Scope, Situation, State, Thread, Wait};
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

const UNREADABLE: &str = "no goroutine stacks, as they cannot be read from its memory, and a dump ends the process";
const OUT_OF_TIME: &str = "no goroutine stacks, as time ran out";

pub struct Go {
    version: Option<String>,
}

impl Runtime for Go {
    const KIND: &str = "go";
    const NAME: &str = "Go";
    const LOCK_WAITS: &[&str] = &["Mutex"];
    const HAS_SCHEDULER: bool = true;

    fn recognise(target: &Target) -> Option<Self> {
        let section = build_info::section(target.images.executable()?)?;
        Some(Self { version: build_info::version(&section) })
    }

    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        process.runtime = Some(Self::info(self.version.clone()));
        // The scheduler parks a thread in these waits, whatever the goroutines wait for.
        for thread in &mut process.threads {
            thread.is_idle = matches!(thread.wait, Some(Wait::Futex | Wait::Sleep | Wait::Events { .. }))
                || thread.wait.is_some() && thread.is_in_epoll();
        }
        let memory = Memory::open(target.task);
        let readable = memory.as_ref().zip(self.version);
        match readable.and_then(|(memory, version)| memory::Reader::new(target, memory, &version)) {
            Some(reader) => add_from_memory(process, target, reader, scope, budget),
            None if target.is_out_of_time() => process.missing.push(OUT_OF_TIME.to_owned()),
            None => add_from_dump(process, target.task, scope, budget),
        }
    }

    fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
        explain::explain(process, situation)
    }

    fn may_wait_for_a_peer(thread: &Thread) -> bool {
        // With no goroutine to blame, the connections are all that there is to go on.
        thread.tid > 0 || thread.is_idle || roles::is_parked(thread) || roles::may_wait_for_a_peer(thread)
    }

    fn watch(target: &Target) -> Option<Box<dyn Watch>> {
        Self::recognise(target)?;
        Some(Box::new(watch::GoWatch::open(target)?))
    }
}

fn add_from_memory(process: &mut Process, target: &Target, mut reader: memory::Reader, scope: &Scope, budget: &Budget) {
    target.pause_if_spinning(process, scope);
    let is_paused = target.task.stat().is_some_and(|stat| stat.state == 'T');
    // The scheduler may have moved a goroutine to another thread since the snapshot was taken.
    let may_run_goroutine = |thread: &&Thread| is_paused || matches!(thread.state, State::Spinning | State::Running);
    let threads = process.threads.iter().filter(may_run_goroutine);
    let positions: Vec<_> = threads.filter_map(|thread| target.task.sibling(thread.tid).position()).collect();
    let (goroutines, is_whole) = reader.goroutines(&positions, budget, target.deadline).unwrap_or_default();
    if !is_whole {
        process.missing.push("some goroutines, as time ran out".to_owned());
    }
    let lacks_running_stack = goroutines.iter().any(|it| it.state == State::Running && it.stack.is_empty());
    if process.has_thread_in(State::Spinning) && !is_paused && lacks_running_stack {
        process.missing.push(NOT_PAUSED.to_owned());
    }
    process.threads.extend(goroutines);
    // A report lists the goroutines in this order.
    let ranked = rank::rank(process, Occasion::Question);
    let scores: HashMap<i32, i32> = ranked.iter().map(|it| (it.goroutine.tid, it.score)).collect();
    process.threads.sort_by_key(|thread| scores.get(&thread.tid).map(|&score| Reverse(score)));
}

fn add_from_dump(process: &mut Process, task: Task, scope: &Scope, budget: &Budget) {
    if scope.permission < Permission::AboutToBeKilled {
        process.wants_fatal_dump =
            scope.permission == Permission::UnderVerdict && request::check_would_dump(task).is_ok();
        process.missing.push(UNREADABLE.to_owned());
        return;
    }
    match request::goroutines(task, scope, budget) {
        Ok(goroutines) => process.threads.extend(goroutines),
        Err(why) => process.missing.push(why.to_owned()),
    }
}
