//! Says why a process tree is stuck. It only reads, and asks the supervisor for any signal that it needs.
//!
//! `collect` fills a snapshot from /proc, and each [`runtime::Runtime`] adds to it. `graph` reasons
//! on that snapshot alone. `cause` and `wording` put the result into words.

mod activity;
pub mod budget;
mod cause;
mod collect;
pub mod elf;
mod exec;
mod go;
mod graph;
mod inspect;
mod jvm;
mod leads;
mod messages;
mod native;
mod node;
mod ownerless;
mod python;
pub mod recognise;
pub mod runtime;
mod scope;
mod snapshot;
mod tap;
pub mod target;
mod timing;
mod unread;
pub mod watch;
mod weight;
mod wording;

#[cfg(test)]
mod tests;

use std::time::Duration;

use budget::{Budget, LEAST_SPARE_BYTES};
pub use cause::{MAX_BYTES as MAX_CAUSE_BYTES, Step};
pub use exec::{ExecFailure, has_crlf_shebang, is_script_without_shebang};
use inspect::Inspector;
pub use jvm::remove_attach_triggers;
pub use runtime::ExitState;
use runtime::Explanation;
pub use scope::{Occasion, Permission, Request, Scope, Situation, Supervisor};
pub use snapshot::*;
pub use tap::Tap;
#[cfg(fuzzing)]
pub use {
    cause::of as cause_of,
    collect::{futex, take},
    go::dump as go_dump,
    jvm::{HotSpot, Owners, Tables, ThreadDump, inspect_jvm},
};

use crate::sys::Pid;
use crate::sys::proc::Task;
use crate::sys::room::Room;

/// The time limit on a whole diagnosis.
pub const LIMIT: Duration = Duration::from_secs(2);
/// This much of the time is kept for the runtimes to hand in their results, and as much again for reasoning.
const MARGIN: Duration = Duration::from_millis(150);

pub struct Diagnosis {
    pub cause: String,
    pub chain: Vec<Step>,
    pub processes: Vec<Process>,
    /// A dump that ends the program would say more, so it is worth looking again just before SIGKILL.
    pub wants_fatal_dump: bool,
}

impl Diagnosis {
    pub fn unknown(why: &str) -> Self {
        Self { cause: format!("unknown: {why}"), chain: Vec::new(), processes: Vec::new(), wants_fatal_dump: false }
    }

    fn of(processes: Vec<Process>, situation: &Situation) -> Self {
        let (cause, chain) = cause::of(&processes, situation);
        let wants_fatal_dump = processes.iter().any(|process| process.wants_fatal_dump);
        Self { cause, chain, processes, wants_fatal_dump }
    }

    /// An early result, as it should read if no later one comes.
    fn early(processes: &[Process], situation: &Situation, missing: &str) -> Self {
        let mut processes = processes.to_vec();
        for process in &mut processes {
            process.missing.push(missing.to_owned());
        }
        Self::of(processes, situation)
    }
}

/// Examines `pids`. It may block, since /proc may hang and the target's memory is untrusted, so it
/// belongs on a worker. Each result that `publish` gets is better than the last, and the final one
/// comes by the scope's deadline unless a read hangs.
pub fn examine(pids: &[Pid], scope: &Scope, situation: &Situation, publish: &dyn Fn(Diagnosis)) {
    let scope = &Scope { deadline: timing::before(scope.deadline, 2 * MARGIN), ..scope.clone() };
    let room = Room::own();
    let threads = || pids.iter().filter_map(|&pid| Task::main(pid).stat()).map(|stat| stat.threads).sum::<u64>();
    let is_too_tight = room.memory != u64::MAX && room.memory < budget::least_spare(threads());
    if is_too_tight && scope.permission < Permission::UnderVerdict {
        let why = format!("it was not looked at, as {}", budget::memory_is_short(room.memory));
        return publish(Diagnosis::unknown(&why));
    }
    let budget = &Budget::within(room.memory.max(LEAST_SPARE_BYTES));
    let mut processes = collect::take(pids, budget);
    if processes.is_empty() {
        return publish(Diagnosis::unknown("/proc shows none of its processes"));
    }
    publish(Diagnosis::early(&processes, situation, "what it waits for, as that look hung or failed"));
    crate::fault::inject("diagnosis");
    let is_stopping = matches!(situation.occasion, Occasion::Signalled(_) | Occasion::Exiting);
    collect::add_waits(&mut processes, is_stopping, budget, scope.deadline);
    let early = Diagnosis::early(&processes, situation, inspect::HUNG);
    let spinning = processes.iter().filter(|process| process.has_thread_in(State::Spinning));
    let suspects = early.chain.iter().map(|step| step.pid).chain(spinning.map(|process| process.pid)).collect();
    publish(early);
    let inspector = Inspector { scope, budget, spare_pids: room.pids, suspects, grace: MARGIN };
    inspector.run(&mut processes, &|so_far| publish(Diagnosis::of(so_far.to_vec(), situation)));
    publish(Diagnosis::of(processes, situation));
}
