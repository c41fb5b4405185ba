//! HotSpot JVMs, seen through their memory.

mod exit;
mod tables;

use super::{Clue, Process, Scope, Situation};
pub use exit::{ExitState, Jvm};

pub fn inspect(_: &mut Process, _: &Scope) -> bool {
    false
}

pub fn explain(_: &Process, _: &Situation) -> Option<Clue> {
    None
}
