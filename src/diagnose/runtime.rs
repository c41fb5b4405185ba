//! The runtimes that can say more than the kernel does. Each has an `inspect`, which adds to a
//! snapshot, and an `explain`, which only reads one.

use super::budget::Budget;
use super::{Process, RuntimeKind, Scope, Situation, go, jvm, native, node, ownerless, python};

/// What a runtime makes of its process, where the wait-for graph alone would not say it.
#[derive(Debug, PartialEq)]
pub struct Clue {
    /// A sentence or two with no full stop, of at most 400 characters.
    pub text: String,
    /// The threads that it speaks of, each waiting for the next.
    pub chain: Vec<i32>,
    /// If set, the graph goes on from the last thread, and says what that waits for and where.
    pub is_open: bool,
}

/// Returns false if the process is not of this runtime.
type Inspect = fn(&mut Process, &Scope, &Budget) -> bool;

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) {
    let runtimes: [Inspect; 5] = [jvm::inspect, python::inspect, node::inspect, go::inspect, native::inspect];
    let _ = runtimes.iter().any(|inspect| inspect(process, scope, budget));
}

pub fn explain(process: &Process, situation: &Situation) -> Option<Clue> {
    let Some(runtime) = &process.runtime else { return ownerless::explain(process, situation) };
    match runtime.kind {
        RuntimeKind::Jvm => jvm::explain(process, situation),
        RuntimeKind::Python => python::explain(process, situation),
        RuntimeKind::Go => go::explain(process, situation),
        RuntimeKind::Node => node::explain(process, situation),
    }
}
