//! Explains waits for locks that do not record who holds them. No cycle of such locks can be proved.

use indexmap::IndexMap;

use super::weight::Weight;
use super::{Explanation, Occasion, Process, Situation, Thread, Wait};
use crate::text;

const MAX_NAMED: usize = 3;

impl Thread {
    pub fn waits_for_ownerless_lock(&self) -> bool {
        matches!(self.wait, Some(Wait::Lock { owner: None, .. }))
    }
}

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let busy = process.threads.iter().filter(|thread| !thread.is_idle);
    let (waiters, others): (Vec<&Thread>, Vec<&Thread>) = busy.partition(|thread| thread.waits_for_ownerless_lock());
    let mut by_place = IndexMap::new();
    for &thread in &waiters {
        by_place.entry(thread.own_frame()).or_insert(thread);
    }
    // Many waiters at one place only queue behind the holder. A thread that spins or is in I/O may be that holder.
    if by_place.len() < 2 || others.iter().any(|other| other.weight() >= Weight::NOTABLE) {
        return None;
    }
    let site = |thread: &&Thread| format!("{} {}", thread.title(process), thread.site().unwrap_or_default());
    let sites = text::some_of(&Vec::from_iter(by_place.values().map(site)), MAX_NAMED);
    let guess = if situation.occasion == Occasion::Question { "" } else { "likely deadlock: " };
    let text = format!("{guess}{} threads each wait for a lock whose holder is not known: {sites}", waiters.len());
    Some(Explanation::complete(text, by_place.values().take(MAX_NAMED).map(|thread| thread.tid).collect()))
}
