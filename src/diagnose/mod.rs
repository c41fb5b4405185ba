//! Says why a process tree is stuck. `collect` and each runtime's `inspect` fill a snapshot; `graph`
//! reasons on that alone; `cause` and `wording` tell the result.

mod activity;
pub mod budget;
mod cause;
mod collect;
pub mod elf;
mod exec;
mod go;
mod graph;
mod inspect;
pub mod jvm;
mod native;
mod node;
mod ownerless;
mod pause;
mod python;
mod runtime;
mod scope;
mod snapshot;
mod wording;

#[cfg(test)]
mod tests;

use std::time::Duration;

use budget::Budget;
pub use cause::{MAX_BYTES as MAX_CAUSE_BYTES, Step};
pub use exec::{ExecFailure, has_crlf_shebang, is_script_without_shebang};
use inspect::Inspector;
pub use jvm::remove_attach_triggers;
use runtime::Clue;
pub use scope::{Licence, Occasion, Request, Scope, Situation, Supervisor, Tap};
pub use snapshot::*;
#[cfg(fuzzing)]
pub use {cause::of as cause_of, collect::take, runtime::inspect as inspect_runtime};

use crate::sys::Pid;
use crate::sys::room::Room;

/// For the whole of a diagnosis.
pub const LIMIT: Duration = Duration::from_secs(2);
/// The part of it that is kept for a runtime to hand in its result, and again for reasoning.
const MARGIN: Duration = Duration::from_millis(150);
/// With less memory to spare, even the smallest look is a risk. Only a verdict, which must have a cause, takes it.
const LEAST_SPARE_BYTES: u64 = 512 << 10;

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
    fn early(processes: &[Process], situation: &Situation, lacking: &str) -> Self {
        let mut processes = processes.to_vec();
        for process in &mut processes {
            process.missing.push(lacking.to_owned());
        }
        Self::of(processes, situation)
    }
}

/// Examines `pids`. It may block, since /proc may hang and the target's memory is untrusted, so it
/// belongs on a worker. Each result that `publish` gets is better than the last, and the final one
/// comes by the scope's deadline unless a read hangs.
pub fn examine(pids: &[Pid], scope: &Scope, situation: &Situation, publish: &dyn Fn(Diagnosis)) {
    let scope = &Scope { deadline: scope.deadline.checked_sub(2 * MARGIN).unwrap_or(scope.deadline), ..scope.clone() };
    let room = Room::own();
    if room.memory < LEAST_SPARE_BYTES && scope.licence < Licence::Condemned {
        return publish(Diagnosis::unknown(&format!(
            "it was not looked at, as {}",
            budget::memory_is_short(room.memory)
        )));
    }
    let budget = &Budget::within(room.memory.max(LEAST_SPARE_BYTES));
    let mut processes = collect::take(pids, budget);
    if processes.is_empty() {
        return publish(Diagnosis::unknown("/proc shows none of its processes"));
    }
    publish(Diagnosis::early(&processes, situation, "what it waits for, as that look hung or failed"));
    crate::fault::inject("diagnosis");
    collect::add_waits(&mut processes, budget, scope.deadline);
    let early = Diagnosis::early(&processes, situation, inspect::HUNG);
    let spinners = processes.iter().filter(|it| it.threads.iter().any(|thread| thread.state == State::Spinning));
    let suspects: Vec<i32> = early.chain.iter().map(|step| step.pid).chain(spinners.map(|it| it.pid)).collect();
    publish(early);
    let inspector = Inspector { scope, budget, spare_pids: room.pids, suspects, grace: MARGIN };
    inspector.run(&mut processes, &|so_far| publish(Diagnosis::of(so_far.to_vec(), situation)));
    publish(Diagnosis::of(processes, situation));
}
