//! Finds cycles of monitors, `java.util.concurrent` locks and joins, at the cost of one read for an idle thread.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use crate::diagnose::jvm::memory::{BlockerKind, Glance, Heap, Locks, Owner};
use crate::text;

const MAX_NAMED: usize = 4;

#[derive(Default)]
pub struct Deadlocks {
    /// The threads that waited for no lock at the last look. A thread allocates a node to queue for a
    /// `java.util.concurrent` lock, so one that looks the same has not begun to wait for one since.
    at_rest: HashMap<u64, Glance>,
    /// The cycles of the last look.
    cycles: Vec<Vec<u64>>,
}

impl Deadlocks {
    /// Describes a cycle that the last look saw too.
    pub fn look(&mut self, heap: &Heap, threads: &[Glance]) -> Option<String> {
        let locks = Locks::new(heap, threads);
        let mut at_rest = HashMap::with_capacity(threads.len());
        let mut starts = self.cycles.concat();
        for glance in threads.iter().filter(|glance| glance.is_blocked) {
            let was_at_rest = self.at_rest.get(&glance.thread) == Some(glance);
            if was_at_rest || !glance.wants_monitor && locks.is_free_of_locks(glance.thread) {
                at_rest.insert(glance.thread, *glance);
            } else {
                starts.push(glance.thread);
            }
        }
        self.at_rest = at_rest;

        let mut found = cycles(&starts, |thread| awaited(&locks, thread));
        // The edges were read one after another while the program ran, so they may never have held together.
        let again = Locks::new(heap, threads);
        found.retain(|cycle| cycles(&cycle[..1], |thread| awaited(&again, thread)).first() == Some(cycle));
        let earlier = std::mem::replace(&mut self.cycles, found);
        self.cycles.iter().find(|cycle| earlier.contains(cycle)).map(|cycle| describe(heap, cycle))
    }
}

/// The one thread that can end the wait of `thread`.
fn awaited(locks: &Locks, thread: u64) -> Option<u64> {
    let blocker = locks.blocker(thread).filter(|blocker| !blocker.is_timed)?;
    match blocker.owner? {
        // A lock that is used as a semaphore looks like a thread that waits for itself. A reader that asks for
        // the write lock really does.
        Owner::Thread(owner) => Some(owner).filter(|&owner| owner != thread || blocker.kind == BlockerKind::ReadLocked),
        Owner::Virtual(_) | Owner::Ended(_) => None,
    }
}

/// The cycles that `starts` lead to. Each begins with its lowest member, so that two looks can be compared.
fn cycles(starts: &[u64], next: impl Fn(u64) -> Option<u64>) -> Vec<Vec<u64>> {
    let mut cycles = Vec::new();
    let mut seen = HashSet::new();
    for &start in starts {
        let mut path = IndexSet::new();
        let mut thread = Some(start);
        while let Some(new) = thread.filter(|&thread| seen.insert(thread)) {
            path.insert(new);
            thread = next(new);
        }
        if let Some(first) = thread.and_then(|thread| path.get_index_of(&thread)) {
            let mut cycle = Vec::from_iter(path.into_iter().skip(first));
            let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap_or(0);
            cycle.rotate_left(lowest);
            cycles.push(cycle);
        }
    }
    cycles
}

fn describe(heap: &Heap, cycle: &[u64]) -> String {
    let name = |&thread: &u64| Some(text::quote(&text::clip(&heap.thread_name(heap.thread_object(thread)?)?, 60)));
    match cycle.iter().map(name).collect::<Option<Vec<_>>>() {
        Some(names) if names.len() == 1 => {
            format!("the thread {} waits for a lock that it holds for reading", names[0])
        }
        Some(mut names) => {
            names.sort();
            format!("the threads {} wait for each other", text::some_of(&names, MAX_NAMED))
        }
        None => format!("a cycle of locks holds up {}", text::count(cycle.len(), "thread")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_the_same_from_any_start_and_leaves_out_those_who_queue_behind_it() {
        let edges = HashMap::from([(1, 7), (7, 5), (5, 6), (6, 7), (2, 3), (4, 2)]);
        for starts in [[1, 2, 4], [6, 5, 7], [4, 3, 5]] {
            assert_eq!(cycles(&starts, |thread| edges.get(&thread).copied()), [[5, 6, 7]]);
        }
    }
}
