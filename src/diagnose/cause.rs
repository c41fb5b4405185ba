//! From the wait-for graph to the sentence or two that an engineer can paste into a bug report.

use std::cmp::Reverse;

use serde::Serialize;

use super::graph::{Chain, Graph, Node};
use super::program::SHELLS;
use super::weight::Weight;
use super::{HeldBack, Occasion, Process, Situation, State, Wait, runtime, wording};
use crate::sys::signal::{self, bit};
use crate::text;

pub const MAX_BYTES: usize = 600;
const MAX_ASIDES: usize = 2;

/// One link of the wait chain.
#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub pid: i32,
    pub tid: i32,
    pub text: String,
}

pub fn of(processes: &[Process], situation: &Situation) -> (String, Vec<Step>) {
    let graph = Graph::new(processes, situation);
    let chain = graph.cause();
    let teller = Teller { graph: &graph, chain: &chain, situation };
    let last = chain.nodes.last().map(|node| node.process).or(graph.process(situation.root));

    let held_back = last.and_then(|process| process.held_back).map(|held_back| match held_back {
        HeldBack::Frozen => "its cgroup is frozen".to_owned(),
        HeldBack::Throttled => "its cgroup is throttled at its CPU limit".to_owned(),
    });
    let mut parts: Vec<String> = held_back.into_iter().chain(teller.signal()).chain(teller.story(None)).collect();
    let missing = last
        .filter(|process| !process.missing.is_empty())
        .map(|process| format!(" (not seen: {})", process.missing.join("; ")));
    let missing = text::clip(&missing.unwrap_or_default(), MAX_BYTES / 3);
    let length = |parts: &[String]| parts.iter().map(|part| part.len() + 2).sum::<usize>() + missing.len();
    // The two ends of a long chain say the most.
    if length(&parts) > MAX_BYTES && parts.len() > 2 {
        parts[1] = "...".to_owned();
        while length(&parts) > MAX_BYTES && parts.len() > 3 {
            parts.remove(2);
        }
    }
    for aside in teller.asides() {
        parts.extend((length(&parts) + aside.len() <= MAX_BYTES).then_some(aside));
    }
    let cause =
        if parts.is_empty() { "unknown".to_owned() } else { text::clip(&parts.join("; "), MAX_BYTES - missing.len()) };
    let step = |node: &Node| Step { pid: node.process.pid, tid: node.thread.tid, text: teller.tell(*node, None) };
    (cause + &missing, chain.nodes.iter().map(step).collect())
}

/// A pool's threads are named alike, but for a number.
fn is_pool_exhausted(Node { process, thread }: Node) -> bool {
    let stem = thread.name.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut mates = process.threads.iter().filter(|other| other.name.starts_with(stem));
    thread
        .stack
        .iter()
        .any(|frame| runtime::find(process.runtime.as_ref()).pool_workers.contains(&frame.function.as_str()))
        && mates.all(|mate| !mate.is_idle)
}

struct Teller<'a> {
    graph: &'a Graph<'a>,
    chain: &'a Chain<'a>,
    situation: &'a Situation,
}

impl Teller<'_> {
    /// Its process is named unless that is the one being spoken of.
    fn name(node: Node, speaking_of: Option<i32>) -> String {
        if node.process.threads.len() == 1 {
            return node.process.to_string();
        }
        let own = node.thread.title(node.process);
        if speaking_of == Some(node.process.pid) { own } else { format!("{own} of {}", node.process) }
    }

    fn tell(&self, node: Node, speaking_of: Option<i32>) -> String {
        if node.thread.is_idle && node.process.threads.iter().all(|thread| thread.weight() == Weight::Idle) {
            return format!("{} is idle: each of its threads waits for work", node.process);
        }
        let owner = self.graph.owner(node).map(|owner| match owner.id() == node.id() {
            true => "itself".to_owned(),
            false => Self::name(owner, Some(node.process.pid)),
        });
        let child = |pid| self.graph.process(pid).map_or_else(|| format!("pid {pid}"), Process::to_string);
        let told = format!("{} {}", Self::name(node, speaking_of), node.thread.describe_wait(owner, child));
        let is_first = !self.chain.is_deadlock
            && self.chain.explanation.is_none()
            && self.chain.nodes.first().is_some_and(|first| first.id() == node.id());
        match self.graph.identical_count(node) {
            count @ 2.. if is_first => {
                let pool = if is_pool_exhausted(node) { ", and no thread of that pool is free" } else { "" };
                format!("each of {count} threads such as {told}{pool}")
            }
            _ => told,
        }
    }

    fn tell_all(&self, nodes: &[Node], mut speaking_of: Option<i32>) -> Vec<String> {
        nodes.iter().map(|&node| self.tell(node, speaking_of.replace(node.process.pid))).collect()
    }

    fn story(&self, speaking_of: Option<i32>) -> Vec<String> {
        let Chain { nodes, is_deadlock, explanation: clue } = self.chain;
        if *is_deadlock {
            let mut told = self.tell_all(nodes, None);
            told[0].insert_str(0, "deadlock: ");
            return told;
        }
        // Shells and other wrappers only lead to the program, unless all that they run is a sleep.
        let is_wrapper =
            |node: &&Node| matches!(node.thread.wait, Some(Wait::Children { .. })) && node.thread.stack.is_empty();
        let is_dull = clue.is_none() && nodes.last().is_some_and(|last| last.thread.weight() <= Weight::Routine);
        let wrappers = nodes
            .iter()
            .take_while(is_wrapper)
            .count()
            .min(nodes.len().saturating_sub(1))
            .saturating_sub(is_dull.into());
        let Some((start, clue)) = *clue else {
            let nodes = &nodes[wrappers..];
            let leader = nodes.first().and_then(|first| {
                first.process.thread(first.process.pid).filter(|leader| leader.tid != first.thread.tid)
            });
            let is_headless = speaking_of.is_none() && leader.is_some_and(|leader| leader.state == State::Exited);
            let exited = nodes
                .first()
                .filter(|_| is_headless)
                .map(|first| format!("the main thread of {} has exited, and the others keep it alive", first.process));
            return exited
                .into_iter()
                .chain(self.tell_all(
                    nodes,
                    nodes.first().filter(|_| is_headless).map(|first| first.process.pid).or(speaking_of),
                ))
                .collect();
        };
        let mut told = self.tell_all(nodes.get(wrappers..start).unwrap_or_default(), None);
        told.push(clue.text.clone());
        let rest =
            nodes.get((start + clue.chain.len()).saturating_sub(1)..).filter(|_| clue.continues).unwrap_or_default();
        told.extend(self.tell_all(rest, rest.first().map(|first| first.process.pid)));
        told
    }

    /// Where the chain ends in a wait that names nobody, other threads, children or connections may show why.
    fn asides(&self) -> Vec<String> {
        let Some(last) = self.chain.nodes.last().filter(|_| !self.chain.is_deadlock) else { return Vec::new() };
        let is_ownerless = last.thread.waits_for_ownerless_lock();
        let is_open = is_ownerless || self.chain.explanation.is_none_or(|(_, clue)| clue.continues);
        if last.thread.weight() >= Weight::NOTABLE && !is_ownerless || !is_open && !self.chain.ends_in_event_loop() {
            return Vec::new();
        }
        // A closed clue has ranked the goroutines already.
        let is_worth_telling = |Node { thread, .. }: &Node| {
            if is_open { thread.is_worth_reporting() } else { thread.tid > 0 && thread.weight() > Weight::NOTABLE }
        };
        let others = last.process.threads.iter().map(|thread| Node { process: last.process, thread });
        let mut others: Vec<Node> = others.filter(is_worth_telling).collect();
        others.sort_by_key(|&node| Reverse((node.thread.weight(), self.graph.identical_count(node))));
        let mut chains = Vec::from_iter(self.graph.chain_of_children(self.chain));
        for node in others {
            let is_like =
                |told: &Node| (&told.thread.stack, &told.thread.wait) == (&node.thread.stack, &node.thread.wait);
            let is_told = chains.iter().chain([self.chain]).any(|chain| chain.nodes.iter().any(is_like));
            if !is_told && chains.len() < MAX_ASIDES {
                chains.push(self.graph.side_chain(self.chain, node));
            }
        }
        chains.sort_by_key(|chain| Reverse(chain.weight()));
        let told = chains.iter().map(|chain| Teller { chain, ..*self }.story(Some(last.process.pid)).join("; "));
        // Node's clue names its connections, and so does the account of a wait for events.
        let has_named = match self.chain.explanation.filter(|_| !is_open) {
            Some(_) => !last.process.handles.is_empty(),
            None => matches!(last.thread.wait, Some(Wait::Events { .. })),
        };
        let servers = wording::servers(last.process).filter(|_| !has_named);
        servers.into_iter().chain(told.map(|told| format!("meanwhile {told}"))).collect()
    }

    /// Why the signal to stop had no effect, if it never reached a handler.
    fn signal(&self) -> Option<String> {
        let number =
            if let Occasion::Signalled(number @ 1..=64) = self.situation.occasion { number } else { libc::SIGTERM };
        let was_sent = matches!(self.situation.occasion, Occasion::Signalled(_));
        let (name, mask) = (signal::name(number), bit(number));
        let mut involved =
            self.graph.process(self.situation.root).into_iter().chain(self.chain.nodes.iter().map(|node| node.process));
        involved.find_map(|process| match () {
            () if process.signals.blocked & mask != 0 => Some(format!("{process} has {name} blocked, so it is still pending")),
            () if !was_sent => None,
            () if process.signals.ignored & mask != 0 => Some(format!("{process} ignores {name}")),
            () => self.foreground_job(process).filter(|_| process.signals.caught & mask != 0).map(|job| {
                format!("{process} has not passed {name} on to {job}: a shell runs its trap only once the foreground command ends, so start that with exec")
            }),
        })
    }

    /// A script starts its background jobs with SIGINT ignored.
    fn foreground_job(&self, shell: &Process) -> Option<&Process> {
        let [thread] = &shell.threads[..] else { return None };
        let is_shell =
            SHELLS.contains(&shell.name.as_str()) || shell.name.ends_with(".sh") || shell.name.contains("entrypoi");
        let Some(Wait::Children { pids }) = thread.wait.as_ref().filter(|_| is_shell && !thread.is_timed) else {
            return None;
        };
        pids.iter()
            .rev()
            .filter_map(|&pid| self.graph.process(pid))
            .find(|job| job.signals.ignored & bit(libc::SIGINT) == 0)
    }
}
