//! go.

use super::{Clue, Process, Scope, Situation};

pub fn inspect(_: &mut Process, _: &Scope) -> bool {
    false
}

pub fn explain(_: &Process, _: &Situation) -> Option<Clue> {
    None
}
