//! Says why a process tree is stuck. `collect` and each runtime's `inspect` fill a snapshot; `graph`
//! reasons on that alone; `cause` and `wording` tell the result.

mod cause;
mod collect;
mod exec;
mod go;
mod graph;
pub mod jvm;
mod native;
mod node;
mod ownerless;
mod program;
mod python;
mod runtime;
mod scope;
mod snapshot;
mod wording;

#[cfg(test)]
mod tests;

use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use cause::{MAX_BYTES as MAX_CAUSE_BYTES, Step};
pub use exec::{ExecFailure, has_crlf_shebang, is_script_without_shebang};
pub use program::{SHELLS, is_the_program};
use runtime::Clue;
pub use scope::{Licence, Occasion, Request, Scope, Situation, Supervisor, Tap};
pub use snapshot::*;
#[cfg(fuzzing)]
pub use {cause::of as cause_of, collect::take, runtime::inspect as inspect_runtime};

use crate::sys::{Pid, worker};

/// For the whole of a diagnosis.
pub const LIMIT: Duration = Duration::from_secs(2);
/// The part of it that is kept for a runtime to hand in its result, and again for reasoning.
const MARGIN: Duration = Duration::from_millis(150);
const MAX_INSPECTED: usize = 12;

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
        Self { cause, chain, processes, wants_fatal_dump: false }
    }

    /// An early result, as it should read if no later one comes.
    fn early(processes: &[Process], situation: &Situation, lacking: &str) -> Self {
        let mut processes = processes.to_vec();
        processes.iter_mut().for_each(|process| process.missing.push(lacking.to_owned()));
        Self::of(processes, situation)
    }
}

/// Examines `pids`. It may block, since /proc may hang and the target's memory is untrusted, so it
/// belongs on a worker. Each result that `publish` gets is better than the last, and the final one
/// comes by the scope's deadline unless a read hangs.
pub fn examine(pids: &[Pid], scope: &Scope, situation: &Situation, publish: &dyn Fn(Diagnosis)) {
    let scope = &Scope { deadline: scope.deadline.checked_sub(2 * MARGIN).unwrap_or(scope.deadline), ..scope.clone() };
    let mut processes = collect::take(pids);
    if processes.is_empty() {
        return publish(Diagnosis::unknown("/proc shows none of its processes"));
    }
    publish(Diagnosis::early(&processes, situation, "what it waits for, as that look hung or failed"));
    crate::fault::inject("diagnosis");
    collect::add_waits(&mut processes, scope.deadline);
    let early = Diagnosis::early(&processes, situation, "its stacks, as that look hung or failed");
    let spinners = processes.iter().filter(|it| it.threads.iter().any(|thread| thread.state == State::Spinning));
    let suspects: Vec<i32> = early.chain.iter().map(|step| step.pid).chain(spinners.map(|it| it.pid)).collect();
    publish(early);
    inspect(&mut processes, &suspects, scope);
    publish(Diagnosis::of(processes, situation));
}

/// Each on a thread of its own, so that one which hangs or panics costs only its own part.
fn inspect(processes: &mut [Process], suspects: &[i32], scope: &Scope) {
    let mut order: Vec<usize> = (0..processes.len()).filter(|&index| processes[index].missing.is_empty()).collect();
    order.sort_by_key(|&index| !suspects.contains(&processes[index].pid));
    let (sender, results) = mpsc::channel();
    for index in order.into_iter().take(MAX_INSPECTED) {
        let (mut copy, sender) = (processes[index].clone(), sender.clone());
        // A bystander is owed its SIGTERM, and time to finish.
        let licence = if scope.licence >= Licence::Condemned && !suspects.contains(&copy.pid) {
            Licence::LeftRunning
        } else {
            scope.licence
        };
        let scope = Scope { licence, ..scope.clone() };
        processes[index].missing.push("its stacks, as that look hung or failed".to_owned());
        let _ = worker::run("inspect", move || {
            runtime::inspect(&mut copy, &scope);
            let _ = sender.send((index, copy));
        });
    }
    drop(sender);
    while let Ok((index, process)) =
        results.recv_timeout((scope.deadline + MARGIN).saturating_duration_since(Instant::now()))
    {
        processes[index] = process;
    }
}
