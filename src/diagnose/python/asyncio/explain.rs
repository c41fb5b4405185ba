//! Explains an event loop that is blocked, or names what stands out beside an idle one.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::super::roles::{is_call, is_in, is_programs};
use super::MAIN_TASK;
use super::interest::{Interest, waits_for_a_lock};
use crate::diagnose::weight::Weight;
use crate::diagnose::{Explanation, Process, State, Thread, Wait, wording};
use crate::text;

const IDLE: &str = "the asyncio event loop is idle";
const MAX_CHAIN: usize = 32;

pub fn explain(process: &Process) -> Option<Explanation> {
    let has_tasks = process.threads.iter().any(|thread| thread.tid < 0);
    let main = process.thread(process.pid)?;
    if is_blocked_loop(main) {
        let text = "the asyncio event loop is blocked by code that does not await".to_owned();
        return Some(Explanation::continued(text, vec![main.tid]));
    }
    if process.has_thread_in(State::Spinning) {
        return None;
    }
    // A main thread that waits for nothing in particular has left the program's work to the loop.
    let is_blocked = |thread: &&Thread| thread.tid > 0 && is_blocked_loop(thread);
    if let Some(runner) = process.threads.iter().find(is_blocked).filter(|_| main.weight() < Weight::NOTABLE) {
        let text =
            format!("the asyncio event loop of {} is blocked by code that does not await", runner.title(process));
        return Some(Explanation::continued(text, vec![runner.tid]));
    }
    let idle = process.threads.iter().find(|thread| is_idle_loop(thread, has_tasks))?;
    let leads = leads(process, idle)?;
    // A loop on another thread matters only if something stands out in it.
    if idle.tid != main.tid
        && leads.first().is_none_or(|lead| lead.interest < Interest::Stalled || lead.first().tid > 0)
    {
        return None;
    }
    let Some(best) = leads.first() else {
        let runner = idle.stack.iter().find(|frame| is_programs(frame));
        let text = runner.map_or(IDLE.to_owned(), |frame| format!("the asyncio event loop that {frame} runs is idle"));
        let text = if has_tasks { format!("{text}, and none of its tasks stands out") } else { text };
        return Some(Explanation::complete(text, vec![idle.tid]));
    };
    let chain = Vec::from_iter(best.chain.iter().map(|thread| thread.tid));
    let text = best.describe();
    if best.last().tid > 0 {
        return Some(Explanation::continued(text, chain));
    }
    let is_worth_adding = |lead: &&Lead| {
        let is_apart = lead.chain.iter().all(|thread| !chain.contains(&thread.tid))
            && lead.last().own_frame() != best.last().own_frame();
        is_apart && (lead.interest >= Interest::Stalled.min(best.interest) || best.interest <= Interest::Waiting)
    };
    let second = leads.iter().find(is_worth_adding).map(Lead::describe_whole);
    if best.interest <= Interest::Waiting {
        // This is how a healthy program waits too, so the chain ends at the loop, which gives it no weight.
        let parts = Vec::from_iter([Some(text), second, Some(IDLE.to_owned())].into_iter().flatten());
        return Some(Explanation::complete(parts.join("; "), vec![idle.tid]));
    }
    let parts = [Some(text), second, wording::servers(process), Some(IDLE.to_owned())];
    Some(Explanation::complete(Vec::from_iter(parts.into_iter().flatten()).join("; "), chain))
}

/// A loop that is written in C, such as uvloop, has no frame of its own.
pub fn is_idle_loop(thread: &Thread, has_tasks: bool) -> bool {
    if is_in(thread, "selectors.py", "select") {
        is_in(thread, "base_events.py", "_run_once")
    } else {
        let is_in_runner = thread.stack.first().is_some_and(|frame| is_call(frame, "runners.py", "run"));
        has_tasks && (is_in_runner || thread.is_in_epoll() && !thread.stack.is_empty() && !is_blocked_loop(thread))
    }
}

fn is_blocked_loop(thread: &Thread) -> bool {
    let runs_loop = |frame| is_call(frame, "base_events.py", "_run_once") || is_call(frame, "runners.py", "run");
    let Some(runner) = thread.stack.iter().position(runs_loop) else { return false };
    let has_called_out = thread.stack[..runner].iter().any(|frame| !frame.is_library)
        || is_call(&thread.stack[runner], "base_events.py", "_run_once") && !is_in(thread, "selectors.py", "select");
    has_called_out && matches!(thread.state, State::Sleeping | State::Spinning)
}

/// A task or a thread, and those that it waits for in turn.
struct Lead<'a> {
    chain: Vec<&'a Thread>,
    interest: Interest,
}

/// The leads that are worth a word, best first. None if they form a cycle, which the wait-for graph puts into words.
fn leads<'a>(process: &'a Process, idle: &Thread) -> Option<Vec<Lead<'a>>> {
    let by_tid: HashMap<i32, &Thread> = process.threads.iter().map(|thread| (thread.tid, thread)).collect();
    let blocker = |thread: &Thread| match thread.wait {
        Some(Wait::Join { thread: tid } | Wait::Result { thread: tid } | Wait::Lock { owner: Some(tid), .. })
            if thread.tid < 0 =>
        {
            by_tid.get(&tid).copied()
        }
        _ => None,
    };
    let mut leads = Vec::new();
    for first in process.threads.iter().filter(|thread| thread.tid < 0 || !thread.is_idle && thread.tid != idle.tid) {
        let mut chain = vec![first];
        while let Some(next) = blocker(chain[chain.len() - 1]).filter(|_| chain.len() < MAX_CHAIN) {
            if let Some(start) = chain.iter().position(|thread| thread.tid == next.tid) {
                chain[start..].iter().find(|thread| thread.is_timed)?;
                break;
            }
            chain.push(next);
        }
        let interest = chain.iter().map(|thread| Interest::of(thread)).max()?;
        let lead = Lead { chain, interest };
        if interest > Interest::Routine || lead.is_main() && interest > Interest::None {
            leads.push(lead);
        }
    }
    // What the main task waits for comes first among equals, then what is rare, and then the fullest account.
    leads.sort_by_key(|lead| (Reverse(lead.interest), !lead.is_main(), lead.last().copies, Reverse(lead.chain.len())));
    Some(leads)
}

impl Lead<'_> {
    fn first(&self) -> &Thread {
        self.chain[0]
    }

    fn last(&self) -> &Thread {
        self.chain[self.chain.len() - 1]
    }

    fn is_main(&self) -> bool {
        self.first().tid == MAIN_TASK
    }

    /// Of a chain that ends at a thread, this leaves that thread's own wait to the wait-for graph.
    fn describe(&self) -> String {
        let last = self.last();
        let called = last.stack.iter().rfind(|frame| is_programs(frame)).or(last.own_frame());
        let function = called.map_or_else(|| name(last), |frame| frame.function.clone());
        let Some(start) = self.chain.iter().rposition(|thread| thread.tid < 0) else {
            return format!("{function} has not returned, and {IDLE}");
        };
        if last.tid > 0 {
            let task = self.chain[start];
            return format!("{function} has not returned, and {} waits for it{}", subject(task), place(task));
        }
        // The answer is at the end of the chain. The links before it are told only if they add to it.
        let says_more = |&index: &usize| {
            let thread = self.chain[index];
            waits_for_a_lock(thread)
                || thread.is_cancelled && !self.chain[start].is_cancelled
                || thread.stack.iter().any(is_programs)
        };
        let link = |index: usize| describe(self.chain[index], self.chain.get(index + 1).copied());
        match (0..start).rfind(says_more) {
            Some(index) if matches!(self.chain[index].wait, Some(Wait::Join { .. })) => {
                format!("{}, and {} waits for it{}", link(start), subject(self.chain[index]), place(self.chain[index]))
            }
            Some(index) => format!("{}; {}", link(start), link(index)),
            None => link(start),
        }
    }

    fn describe_whole(&self) -> String {
        match self.last() {
            thread if thread.tid > 0 => {
                format!("{} {}", text::quote(&thread.name), thread.describe_wait(None, |pid| format!("pid {pid}")))
            }
            _ => self.describe(),
        }
    }
}

fn name(thread: &Thread) -> String {
    match thread.tid {
        MAIN_TASK => "the main task".to_owned(),
        ..0 => format!("the task {}", text::quote(&thread.name)),
        _ => format!("the thread {}", text::quote(&thread.name)),
    }
}

fn subject(task: &Thread) -> String {
    let who = match task.copies {
        Some(copies) => format!("each of {} tasks such as {}", copies + 1, text::quote(&task.name)),
        None => name(task),
    };
    if task.is_cancelled { format!("{who} was cancelled, but still") } else { who }
}

/// The program's own frame says more than that of the package which it has called.
fn place(task: &Thread) -> String {
    match (task.own_frame(), task.dependency_caller()) {
        (Some(inner), Some(caller)) => format!(" at {caller}, in {inner}"),
        _ => task.at_own_frame(),
    }
}

fn describe(task: &Thread, blocker: Option<&Thread>) -> String {
    let (who, place) = (subject(task), place(task));
    match (&task.failure, &task.wait, blocker.map(name)) {
        (Some(failure), ..) => format!("{who} died of {failure}{place}, and nobody has retrieved that exception"),
        (_, Some(Wait::Lock { name, .. }), Some(holder)) => format!("{who} waits for {name}{place}, held by {holder}"),
        (_, Some(Wait::Runtime { what }), _) if waits_for_a_lock(task) => {
            format!("{who} waits in {what}{place}, and no holder is seen, so a release may be missing")
        }
        (_, Some(Wait::Runtime { what }), _) => format!("{who} waits in {what}{place}"),
        (_, _, blocker) => format!("{who} waits{place} for {}", blocker.as_deref().unwrap_or("another task")),
    }
}
