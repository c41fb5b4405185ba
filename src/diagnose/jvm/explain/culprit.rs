//! Picks the threads that account for a JVM's hang from among its bystanders, and puts the answer first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::suspicion::{self, Need, Suspicion, need, telling_frames};
use super::{is_server, name};
use crate::diagnose::runtime::MAX_EXPLANATION_BYTES;
use crate::diagnose::{Explanation, Frame, MAIN_THREAD, Process, Thread, Wait};
use crate::text;

const MAX_CHAIN: usize = 16;
const MAX_FINDINGS: usize = 3;
const MAX_CALLERS: usize = 2;

/// Threads that wait in the same way at the same place.
pub struct Finding<'a> {
    /// One of those threads, and then each thread that the one before waits for.
    chain: Vec<&'a Thread>,
    count: usize,
    pub suspicion: Suspicion,
    /// They belong to a pool of several threads, none of which is free.
    fills_pool: bool,
    /// Nearly all other threads of its pool wait for something that it may have.
    is_odd_one: bool,
}

/// The threads of one pool have the same name, but for a number at its end.
fn pool_of(thread: &Thread) -> &str {
    thread.name.trim_end_matches(|c: char| c.is_ascii_digit())
}

fn copies(thread: &Thread) -> usize {
    1 + thread.copies.unwrap_or(0)
}

impl<'a> Finding<'a> {
    pub fn first(&self) -> &'a Thread {
        self.chain[0]
    }

    fn root(&self) -> &'a Thread {
        self.chain[self.chain.len() - 1]
    }

    /// It waits for some other thread, and does not say which.
    fn is_open_ended(&self) -> bool {
        let root = self.root();
        let is_within = matches!(root.wait, Some(Wait::Futex | Wait::Lock { .. }));
        is_within && matches!(need(root), Need::Result | Need::Resource | Need::Condition)
    }

    fn describe(&self) -> String {
        let mut pool = if self.fills_pool { ", and no thread of that pool is free" } else { "" }.to_owned();
        if let Some(queued @ 1..) = self.first().queued_tasks {
            pool += &format!(", with {} in the pool's queue", text::count(queued as usize, "task"));
        }
        let waiter = match self.count {
            1 => name(self.first()),
            count => format!("each of {count} threads such as {}", name(self.first())),
        };
        let Some(holder) = self.chain.get(1) else { return format!("{waiter} {}{pool}", doing(self.first(), None)) };
        let between = self.chain[1..]
            .windows(2)
            .rev()
            .map(|pair| format!("{} {}; ", name(pair[0]), doing(pair[0], Some(pair[1]))));
        let root = self.root();
        let between: String = between.take(1).collect();
        format!("{} {}; {between}{waiter} {}{pool}", name(root), doing(root, None), doing(self.first(), Some(holder)))
    }
}

/// What a thread waits for, and where in the program.
pub fn doing(thread: &Thread, owner: Option<&Thread>) -> String {
    thread.describe_wait_at(site(thread), owner.map(name), |pid| format!("pid {pid}"))
}

fn site(thread: &Thread) -> Option<String> {
    let frames = telling_frames(thread);
    let Some((innermost, callers)) = frames.split_first() else { return thread.site() };
    let callers: String = callers.iter().take(MAX_CALLERS).map(|frame| format!(" under {}", frame.function)).collect();
    // What the program called says more than the depths of the library do.
    let called = thread.stack.iter().take_while(|frame| frame.is_library || frame.is_dependency).last();
    let adds_something =
        |frame: &&Frame| frame.is_dependency || matches!(thread.wait, None | Some(Wait::Futex | Wait::Events { .. }));
    Some(match called.filter(adds_something) {
        Some(called) => format!("in {}, called from {innermost}{callers}", called.function),
        None => format!("at {innermost}{callers}"),
    })
}

/// The threads that `first` waits for in turn. None if they come round, since the graph words a deadlock.
fn chain_from<'a>(by_tid: &HashMap<i32, &'a Thread>, first: &'a Thread) -> Option<Vec<&'a Thread>> {
    let awaited = |thread: &&'a Thread| match thread.wait {
        Some(Wait::Lock { owner: Some(tid), .. } | Wait::Join { thread: tid } | Wait::Mutex { owner: tid, .. }) => {
            by_tid.get(&tid).copied()
        }
        _ => None,
    };
    let chain: Vec<&Thread> = std::iter::successors(Some(first), awaited).take(MAX_CHAIN).collect();
    (chain.len() < MAX_CHAIN).then_some(chain)
}

/// What each thread that is not idle may have to say, the most telling first.
pub fn findings(process: &Process) -> Vec<Finding<'_>> {
    let is_server = is_server(process);
    let by_tid: HashMap<i32, &Thread> = process.threads.iter().map(|thread| (thread.tid, thread)).collect();
    // Each pool's size, and whether all of its threads are in a task.
    let mut pools = HashMap::<&str, (usize, bool)>::new();
    for thread in &process.threads {
        let (size, is_full) = pools.entry(pool_of(thread)).or_insert((0, true));
        *size += 1;
        *is_full &= suspicion::is_in_task(thread);
    }
    let mut alike = IndexMap::<_, Finding>::new();
    for thread in process.threads.iter().filter(|thread| !thread.is_idle) {
        let Some(chain) = chain_from(&by_tid, thread) else { continue };
        let pool = suspicion::is_in_task(thread).then(|| pool_of(thread));
        let likeness =
            (pool, thread.name == MAIN_THREAD, need(thread), telling_frames(thread), chain.get(1).map(|it| it.tid));
        // Without the program's frames, only the whole stack tells two threads apart.
        let stack = likeness.3.is_empty().then_some(&thread.stack);
        let new = || Finding {
            count: 0,
            suspicion: judge(&chain, is_server),
            fills_pool: pool.is_some_and(|pool| matches!(pools[pool], (2.., true))),
            is_odd_one: false,
            chain,
        };
        alike.entry((likeness, stack)).or_insert_with(new).count += copies(thread);
    }
    let mut findings = Vec::from_iter(alike.into_values());
    let crowds =
        findings.iter().filter(|it| it.count > 2 && it.suspicion >= Suspicion::Interrupted && it.is_open_ended());
    let crowded_pools: HashMap<&str, usize> = crowds.map(|crowd| (pool_of(crowd.first()), crowd.count)).collect();
    for finding in &mut findings {
        let thread = finding.first();
        let is_at_work = !matches!(need(thread), Need::Work | Need::Nothing) && !telling_frames(thread).is_empty();
        finding.is_odd_one =
            is_at_work && crowded_pools.get(pool_of(thread)).is_some_and(|&crowd| finding.count * 2 < crowd);
        // A pool that is kept for a few endless loops has nothing in its queue.
        finding.fills_pool &= thread.queued_tasks != Some(0);
        let holds_up_tasks = thread.queued_tasks > Some(0) && need(thread) != Need::Nothing;
        if finding.is_odd_one || holds_up_tasks || finding.fills_pool && is_at_work {
            finding.suspicion = finding.suspicion.max(Suspicion::Interrupted);
        }
        finding.fills_pool &= finding.count > 1;
    }
    findings.sort_by_key(|finding| {
        let has_own_code = finding.chain.iter().any(|thread| !telling_frames(thread).is_empty());
        // A thread that waits for a result only leads to the one that owes it.
        let is_the_end = !finding.is_open_ended() || need(finding.root()) == Need::Resource;
        let rank = (finding.is_odd_one, finding.suspicion, finding.fills_pool, finding.chain.len() > 1, has_own_code);
        Reverse((rank, is_the_end, finding.first().name != MAIN_THREAD, finding.count))
    });
    findings
}

/// A wait for a lock is telling in itself. A join is as telling as the thread that is joined.
fn judge(chain: &[&Thread], is_server: bool) -> Suspicion {
    let of = |thread: &&Thread| suspicion::suspicion(thread, is_server);
    chain.iter().map(of).max().unwrap_or(Suspicion::Bystander)
}

/// Tells of the first of `findings`, and of what else may explain it. `lead` is said before them.
pub fn tell(process: &Process, lead: Option<String>, findings: &[Finding]) -> Option<Explanation> {
    let (first, others) = findings.split_first()?;
    let mut parts = Vec::from_iter(lead);
    let mut chain: Vec<i32> = first.chain.iter().map(|thread| thread.tid).collect();
    if let Some(onward) = leads_to_another_process(process, first.root()) {
        // The graph goes on from there, and begins with the words for that thread.
        chain.extend(Some(onward.tid).filter(|&tid| tid != first.root().tid));
        if onward.tid != first.root().tid || first.count > 1 && first.chain.len() == 1 {
            parts.push(first.describe());
        } else if let Some(holder) = first.chain.get(1) {
            let count =
                if first.count > 1 { format!("each of {} threads such as ", first.count) } else { String::new() };
            parts.push(format!("{count}{} {}", name(first.first()), doing(first.first(), Some(holder))));
        }
        return Some(Explanation::continued(parts.join("; "), chain));
    }
    parts.push(first.describe());
    let mut told: HashSet<&[Frame]> = first.chain.iter().map(|thread| &thread.stack[..]).collect();
    let is_new = |other: &&Finding| !told.contains(&other.root().stack[..]);
    let mut worth_telling =
        Vec::from_iter(others.iter().filter(|it| it.suspicion >= Suspicion::Interrupted).filter(is_new));
    // A wait for a result from outside any pool is likeliest to be for a pool's task. Loops that run for as long as
    // the program does are started early, so the newest thread is taken.
    let root = first.root();
    if worth_telling.is_empty() && first.is_open_ended() && need(root) == Need::Result && !suspicion::is_in_task(root) {
        let is_at_task = |thread: &Thread| {
            suspicion::is_in_task(thread) && need(thread) != Need::Work && !telling_frames(thread).is_empty()
        };
        worth_telling.extend(others.iter().filter(|it| is_at_task(it.first())).max_by_key(|it| it.first().tid));
    }
    let mut left = MAX_FINDINGS - 1;
    for other in worth_telling {
        let text = other.describe();
        let fits = parts.iter().map(|part| part.len() + 2).sum::<usize>() + text.len() <= MAX_EXPLANATION_BYTES;
        if left > 0 && fits && !told.contains(&other.root().stack[..]) {
            told.extend(other.chain.iter().map(|thread| &thread.stack[..]));
            parts.push(text);
            left -= 1;
        }
    }
    Some(Explanation::complete(parts.join("; "), chain))
}

/// The findings, with the one that begins at `thread` first.
pub fn findings_from<'a>(process: &'a Process, thread: &'a Thread, without: i32) -> Option<Vec<Finding<'a>>> {
    let by_tid = process.threads.iter().filter(|it| it.tid != without).map(|it| (it.tid, it)).collect();
    let chain = chain_from(&by_tid, thread)?;
    let first = Finding { chain, count: 1, suspicion: Suspicion::Starved, fills_pool: false, is_odd_one: false };
    let mut others =
        if first.is_open_ended() || need(first.root()) == Need::Time { findings(process) } else { Vec::new() };
    others.retain(|other| other.chain.iter().all(|thread| thread.tid != without));
    Some(std::iter::once(first).chain(others).collect())
}

/// The thread through which the wait of `root` leads to another process.
fn leads_to_another_process<'a>(process: &'a Process, root: &'a Thread) -> Option<&'a Thread> {
    match &root.wait {
        Some(Wait::Pipe { .. } | Wait::FileLock { .. } | Wait::Children { .. }) => Some(root),
        Some(Wait::Socket(socket)) if socket.peer.as_ref().is_some_and(|peer| peer.pid != process.pid) => Some(root),
        // `Process.waitFor` waits for a thread of the JDK, which waits for the child.
        _ if need(root) == Need::Child => {
            process.threads.iter().rev().find(|thread| matches!(thread.wait, Some(Wait::Children { .. })))
        }
        _ => None,
    }
}
