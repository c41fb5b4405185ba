//! Go: the goroutines of a process that is about to be killed, from the dump that its runtime prints.

mod build_info;
mod clue;
mod dump;
mod request;

pub use clue::explain;

use super::{Licence, Process, Runtime, RuntimeKind, Scope, State, Wait};
use crate::sys::Pid;
use crate::sys::proc::Task;

pub fn inspect(process: &mut Process, scope: &Scope) -> bool {
    let Some(live) = process.threads.iter().find(|thread| thread.state != State::Exited) else { return false };
    let task = Task { pid: Pid::from_raw(process.pid), tid: Pid::from_raw(live.tid) };
    let Some(section) = build_info::section(&task.path("exe")) else { return false };
    process.runtime = Some(Runtime { kind: RuntimeKind::Go, version: build_info::version(&section) });
    // These are where the scheduler parks a thread, whatever the goroutines wait for.
    for thread in &mut process.threads {
        thread.is_idle = matches!(thread.wait, Some(Wait::Futex | Wait::Sleep | Wait::Events { .. }));
    }
    let goroutines = match scope.licence {
        Licence::Doomed => request::goroutines(task, scope),
        Licence::Ward | Licence::Stranger => Err("no goroutine stacks, as asking Go for them ends the process"),
    };
    match goroutines {
        Ok(goroutines) => process.threads.extend(goroutines),
        Err(why) => process.missing.push(why.to_owned()),
    }
    true
}
