//! Go: the goroutines, from the dump of a process that is about to be killed, or else from memory.

mod build_info;
mod clue;
mod dump;
mod memory;
mod module;
mod request;
mod table;

use std::time::Instant;

pub use clue::explain;

use super::{Licence, Process, Runtime, RuntimeKind, Scope, State, Wait};
use crate::sys::Pid;
use crate::sys::proc::Task;

pub fn inspect(process: &mut Process, scope: &Scope) -> bool {
    let Some(live) = process.threads.iter().find(|thread| thread.state != State::Exited) else { return false };
    let task = Task { pid: Pid::from_raw(process.pid), tid: Pid::from_raw(live.tid) };
    let Some(section) = build_info::section(&task.path("exe")) else { return false };
    let version = build_info::version(&section);
    process.runtime = Some(Runtime { kind: RuntimeKind::Go, version: version.clone() });
    // These are where the scheduler parks a thread, whatever the goroutines wait for.
    for thread in &mut process.threads {
        thread.is_idle = matches!(thread.wait, Some(Wait::Futex | Wait::Sleep | Wait::Events { .. }))
            || thread.wait.is_some() && thread.syscall.as_ref().is_some_and(|call| call.starts_with("epoll"));
    }
    // First, as a request for a dump may end the process and still bring none.
    let until = Instant::now() + scope.deadline.saturating_duration_since(Instant::now()) / 4;
    let read = version.and_then(|version| memory::goroutines(task, &version, until));
    let dumped = match scope.licence {
        Licence::AboutToBeKilled => request::goroutines(task, scope),
        Licence::Condemned | Licence::LeftRunning | Licence::Stranger => {
            Err("no goroutine stacks, as this version of Go cannot be read from memory, and a dump ends the process")
        }
    };
    match (dumped, read) {
        (Ok(goroutines), _) => process.threads.extend(goroutines),
        (Err(why), Some((goroutines, is_whole))) => {
            process.threads.extend(goroutines);
            process.missing.extend((!is_whole).then(|| "some goroutines, as time ran out".to_owned()));
            process.missing.extend((why == request::IN_ITS_LOG).then(|| why.to_owned()));
        }
        (Err(why), None) => process.missing.push(why.to_owned()),
    }
    true
}
