//! Finds the stop signal of a program that `--auto` knows by name. It looks at what runs when the signal
//! is needed, since only then is it known what an entrypoint script has started.

use std::ffi::c_int;

use super::census;
use crate::lifecycle::tree::{self, Member};
use crate::policy::NamedSignal;
use crate::sys::{Pid, proc};

/// Workers come last in a family, and say nothing about who the program is.
const MAX_PROCESSES: usize = 256;

/// None unless every program at or below `roots` has the same one, and has code for it.
pub fn of(known: &[NamedSignal], roots: Vec<Pid>) -> Option<c_int> {
    if known.is_empty() {
        return None;
    }
    let signal_of = |member: &Member| {
        let has_name = |named: &&NamedSignal| {
            [&member.name, &member.executable].iter().any(|name| named.program.matches_text(name))
        };
        known.iter().filter(has_name).map(|named| named.signal.0).find(|&number| member.is_program_for(number))
    };
    let tree = census::signals_of(&proc::family_of(roots, MAX_PROCESSES));
    let mut signals = tree::foremost_programs(&tree).into_iter().map(signal_of);
    let first = signals.next()?;
    first.filter(|_| signals.all(|other| other == first))
}
