//! Writes the evidence for a person at a terminal: the wait chain, and the process tree with equal stacks shown once.

use indexmap::IndexMap;

use super::threads::{count, names};
use crate::diagnose::{Process, Step, Thread};
use crate::text::escape;

const MAX_PROCESSES: usize = 50;
const MAX_GROUPS: usize = 20;
const MAX_FRAMES: usize = 12;
const MAX_NAMES: usize = 6;

struct Branch {
    lines: Vec<String>,
    twigs: Vec<Branch>,
}

pub fn draw(chain: &[Step], processes: &[Process]) -> Vec<String> {
    let mut lines = Vec::new();
    let nest = |twigs, step: &Step| vec![Branch { lines: vec![step.text.clone()], twigs }];
    if chain.len() > 1 {
        lines.push("  wait chain:".to_owned());
        print(&chain.iter().rev().fold(Vec::new(), nest), "  ", &mut lines);
    }
    let shown = &processes[..processes.len().min(MAX_PROCESSES)];
    let tops = shown.iter().filter(|process| shown.iter().all(|other| other.pid != process.parent));
    lines.extend((!shown.is_empty()).then(|| "  processes:".to_owned()));
    print(&Vec::from_iter(tops.map(|top| branch(top, shown))), "  ", &mut lines);
    lines.extend((processes.len() > shown.len()).then(|| format!("  and {} more", processes.len() - shown.len())));
    lines
}

fn print(branches: &[Branch], margin: &str, lines: &mut Vec<String>) {
    for (index, branch) in branches.iter().enumerate() {
        let (fork, stem) = if index + 1 == branches.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        lines.extend(
            branch
                .lines
                .iter()
                .enumerate()
                .map(|(at, line)| format!("{margin}{}{}", if at == 0 { fork } else { stem }, escape(line))),
        );
        print(&branch.twigs, &format!("{margin}{stem}"), lines);
    }
}

fn branch(process: &Process, all: &[Process]) -> Branch {
    let mut groups: IndexMap<_, Vec<&Thread>> = IndexMap::new();
    for thread in &process.threads {
        let likeness = if thread.is_idle { ("idle".to_owned(), &[][..]) } else { (thread.doing(), &thread.stack[..]) };
        groups.entry(likeness).or_default().push(thread);
    }
    // The runtime's own threads are the least informative, so they come last in each group.
    for threads in groups.values_mut() {
        threads.sort_by_key(|thread| (thread.is_daemon, thread.stack.is_empty()));
    }
    groups.sort_by_cached_key(|_, threads| std::cmp::Reverse(threads[0].weight()));
    let threads = groups.iter().take(MAX_GROUPS).map(|((doing, stack), threads)| {
        let frames = stack.iter().take(MAX_FRAMES).map(|frame| format!("  at {frame}"));
        let more = (stack.len() > MAX_FRAMES).then(|| "  ...".to_owned());
        let head = format!("{}: {doing}", names(threads, MAX_NAMES));
        Branch { lines: [head].into_iter().chain(frames).chain(more).collect(), twigs: Vec::new() }
    });
    let unshown = (groups.len() > MAX_GROUPS)
        .then(|| Branch { lines: vec![format!("and {} other stacks", groups.len() - MAX_GROUPS)], twigs: Vec::new() });
    let children = all
        .iter()
        .filter(|other| other.parent == process.pid && other.pid != process.pid)
        .map(|child| branch(child, all));
    let runtime = process.runtime.as_ref().map(|runtime| format!(", {runtime}")).unwrap_or_default();
    let head = format!("{process}{runtime}, {}", count(process));
    let missing = process.missing.iter().map(|missing| format!("not seen: {missing}"));
    Branch {
        lines: [head].into_iter().chain(missing).collect(),
        twigs: threads.chain(unshown).chain(children).collect(),
    }
}
