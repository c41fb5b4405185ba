//! The evidence in brief: each process, and its threads grouped by what they are blocked in.

use indexmap::IndexMap;

use crate::diagnose::Process;
use crate::text::{self, escape};

const MAX_PROCESSES: usize = 10;
const MAX_NAMES: usize = 24;

pub fn text(processes: &[Process]) -> Vec<String> {
    let mut lines = Vec::new();
    for process in processes.iter().take(MAX_PROCESSES) {
        lines.push(format!("  {}, {}:", escape(&process.to_string()), text::count(process.threads.len(), "thread")));
        let mut groups: IndexMap<String, Vec<String>> = IndexMap::new();
        for thread in &process.threads {
            groups.entry(thread.doing()).or_default().push(text::quote(&thread.name));
        }
        lines.extend(
            groups.iter().map(|(doing, names)| format!("    {}: {}", escape(doing), text::some_of(names, MAX_NAMES))),
        );
    }
    let more = processes.len().saturating_sub(MAX_PROCESSES);
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines
}
