//! Writes the evidence briefly: each process, with its threads grouped by what they are blocked in.

use indexmap::IndexMap;

use crate::diagnose::{Process, Thread};
use crate::text::{self, escape};

const MAX_PROCESSES: usize = 10;
const MAX_NAMES: usize = 24;

/// Lists each name once, with the number of threads that have it.
pub(super) fn names(threads: &[&Thread], limit: usize) -> String {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    for thread in threads {
        *counts.entry(&thread.name).or_default() += 1 + thread.copies.unwrap_or(0);
    }
    let told = |(name, count): (&&str, &usize)| match count {
        1 => text::quote(name),
        _ => format!("{} x{count}", text::quote(name)),
    };
    text::some_of(&Vec::from_iter(counts.iter().map(told)), limit)
}

/// Goroutines and tasks are not counted.
pub(super) fn count(process: &Process) -> String {
    text::count(process.threads.iter().filter(|thread| thread.tid > 0).count(), "thread")
}

pub fn text(processes: &[Process]) -> Vec<String> {
    let mut lines = Vec::new();
    for process in processes.iter().take(MAX_PROCESSES) {
        lines.push(format!("  {}, {}:", escape(&process.to_string()), count(process)));
        let mut groups: IndexMap<String, Vec<&Thread>> = IndexMap::new();
        for thread in &process.threads {
            groups.entry(thread.doing()).or_default().push(thread);
        }
        lines.extend(
            groups.iter().map(|(doing, threads)| format!("    {}: {}", escape(doing), names(threads, MAX_NAMES))),
        );
    }
    let more = processes.len().saturating_sub(MAX_PROCESSES);
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines
}
