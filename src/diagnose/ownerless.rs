//! Locks that do not record who holds them, as Python's and Rust's do not. No cycle can be proved.

use std::collections::HashSet;

use super::graph::NOTABLE;
use super::{Clue, Occasion, Process, Situation, Thread, Wait};
use crate::text;

impl Thread {
    pub fn wants_ownerless_lock(&self) -> bool {
        matches!(self.wait, Some(Wait::Lock { owner: None, .. }))
    }
}

pub fn explain(process: &Process, situation: &Situation) -> Option<Clue> {
    let (mut locked, others): (Vec<&Thread>, Vec<&Thread>) =
        process.threads.iter().filter(|thread| !thread.is_idle).partition(|thread| thread.wants_ownerless_lock());
    let (count, mut seen) = (locked.len(), HashSet::new());
    locked.retain(|thread| seen.insert(thread.own_frame()));
    // Many at one place are a queue behind some other thread, and one that spins or is in I/O may be that holder.
    (locked.len() > 1 && others.iter().all(|other| other.weight() < NOTABLE)).then_some(())?;
    let site = |thread: &&Thread| format!("{} {}", thread.title(process), thread.site().unwrap_or_default());
    let sites = text::some_of(&locked.iter().map(site).collect::<Vec<_>>(), 3);
    let guess = if situation.occasion == Occasion::Question { "" } else { "likely deadlock: " };
    let text = format!("{guess}{count} threads each wait for a lock whose holder is not known: {sites}");
    let chain = locked.iter().take(3).map(|thread| thread.tid).collect();
    Some(Clue { text: text::clip(&text, 400), chain, is_open: false })
}
