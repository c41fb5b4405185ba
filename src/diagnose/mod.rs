//! Looks at processes from outside, to say what they are doing.

mod exec;
pub mod jvm;
mod program;
mod snapshot;

pub use exec::{ExecFailure, has_crlf_shebang, is_script_without_shebang};
pub use program::is_the_program;
pub use snapshot::Process;

use crate::sys::Pid;
use crate::text;

pub struct Diagnosis {
    pub cause: String,
    pub processes: Vec<Process>,
}

impl Diagnosis {
    pub fn unknown(why: &str) -> Self {
        Self { cause: format!("unknown: {why}"), processes: Vec::new() }
    }
}

/// May block for as long as /proc does, so it belongs on a thread of its own.
pub fn examine(pids: &[Pid]) -> Diagnosis {
    let processes = snapshot::take(pids);
    if processes.is_empty() {
        return Diagnosis::unknown("/proc shows none of its processes");
    }
    let sentences: Vec<String> = processes.iter().rev().take(5).map(describe).collect();
    Diagnosis { cause: sentences.join("; "), processes }
}

fn describe(process: &Process) -> String {
    if let [only] = process.threads.as_slice() {
        return format!("{process} is {}", only.doing());
    }
    let mut counts = indexmap::IndexMap::<String, usize>::new();
    process.threads.iter().for_each(|thread| *counts.entry(thread.doing()).or_default() += 1);
    let counts = counts.iter().map(|(doing, count)| format!("{} {doing}", text::count(*count, "thread")));
    format!("{process} has {}", text::list(counts, "and"))
}
