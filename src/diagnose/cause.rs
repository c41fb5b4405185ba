//! From the wait-for graph to the sentence or two that an engineer can paste into a bug report.

use std::cmp::Reverse;

use serde::Serialize;

use super::graph::{Chain, Graph, Node};
use super::weight::Weight;
use super::{HeldBack, Occasion, Process, Situation, Socket, SocketState, State, Wait, leads, runtime, wording};
use crate::sys::proc::SHELLS;
use crate::sys::signal::{self, bit};
use crate::text;

pub const MAX_BYTES: usize = 600;
const MAX_SIDE_CHAINS: usize = 2;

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
    let writer = ChainWriter { graph: &graph, chain: &chain, situation };
    let last = chain.nodes.last().map(|node| node.process).or(graph.process(situation.root));

    let held_back = last.and_then(|process| process.held_back).map(|held_back| match held_back {
        HeldBack::Frozen => "its cgroup is frozen".to_owned(),
        HeldBack::Throttled => "its cgroup is throttled at its CPU limit".to_owned(),
    });
    let mut parts: Vec<String> =
        held_back.into_iter().chain(writer.unhandled_signal()).chain(writer.describe_with_leads(processes)).collect();
    let side_notes = writer.side_notes(processes);
    if let ([only], [], true) = (&mut parts[..], &side_notes[..], writer.is_at_ease()) {
        only.insert_str(0, "nothing stands out: ");
    }
    let missing = match last {
        Some(process) if !process.missing.is_empty() => format!(" (not seen: {})", process.missing.join("; ")),
        _ => String::new(),
    };
    let missing = text::clip(&missing, MAX_BYTES / 3);
    let length = |parts: &[String]| parts.iter().map(|part| part.len() + 2).sum::<usize>() + missing.len();
    // The two ends of a long chain say the most.
    if length(&parts) > MAX_BYTES && parts.len() > 2 {
        parts[1] = "...".to_owned();
        while length(&parts) > MAX_BYTES && parts.len() > 3 {
            parts.remove(2);
        }
    }
    for note in side_notes {
        if length(&parts) + note.len() <= MAX_BYTES {
            parts.push(note);
        }
    }
    let cause =
        if parts.is_empty() { "unknown".to_owned() } else { text::clip(&parts.join("; "), MAX_BYTES - missing.len()) };
    let step = |node: &Node| Step { pid: node.process.pid, tid: node.thread.tid, text: writer.describe(*node, None) };
    (cause + &missing, chain.nodes.iter().map(step).collect())
}

fn is_in_a_task(Node { process, thread }: Node) -> bool {
    let pool_workers = runtime::find(process.runtime.as_ref()).pool_workers;
    thread.stack.iter().any(|frame| pool_workers.contains(&frame.function.as_str()))
}

/// The threads of one pool have the same name, but for a number at its end.
fn is_pool_exhausted(node @ Node { process, thread }: Node) -> bool {
    let stem = thread.name.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut pool = process.threads.iter().filter(|other| other.name.starts_with(stem));
    is_in_a_task(node) && pool.all(|other| !other.is_idle)
}

/// A thread's name. Its process is named too, unless that is `named_pid`, which the text has just named.
fn name(node: Node, named_pid: Option<i32>) -> String {
    if node.process.threads.len() == 1 {
        return node.process.with_script();
    }
    let title = node.thread.title(node.process);
    if named_pid == Some(node.process.pid) { title } else { format!("{title} of {}", node.process) }
}

/// Puts one chain into words.
struct ChainWriter<'a> {
    graph: &'a Graph<'a>,
    chain: &'a Chain<'a>,
    situation: &'a Situation,
}

impl ChainWriter<'_> {
    fn describe(&self, node: Node, named_pid: Option<i32>) -> String {
        if node.thread.is_idle && node.process.threads.iter().all(|thread| thread.weight() == Weight::Idle) {
            return format!("{} is idle: each of its threads waits for work", node.process);
        }
        let owner_name = |owner: Node| {
            if owner.id() == node.id() { "itself".to_owned() } else { name(owner, Some(node.process.pid)) }
        };
        let child_name = |pid| self.graph.process(pid).map_or_else(|| format!("pid {pid}"), Process::to_string);
        let wait = node.thread.describe_wait(self.graph.owner(node).map(owner_name), child_name);
        let text = format!("{} {wait}", name(node, named_pid));
        let opens_the_cause = !self.chain.is_deadlock
            && self.chain.explanation.is_none()
            && self.chain.nodes.first().is_some_and(|first| first.id() == node.id());
        let count = self.graph.identical_count(node);
        if count < 2 || !opens_the_cause {
            return text;
        }
        let pool = if is_pool_exhausted(node) { ", and no thread of that pool is free" } else { "" };
        format!("each of {count} threads such as {text}{pool}")
    }

    fn describe_each(&self, nodes: &[Node], mut named_pid: Option<i32>) -> Vec<String> {
        let mut parts = Vec::new();
        for &node in nodes {
            parts.push(self.describe(node, named_pid));
            named_pid = Some(node.process.pid);
        }
        parts
    }

    /// Whether the chain ends in a thread that waits as it would if all were well, and for nobody in particular.
    fn is_at_ease(&self) -> bool {
        let is_connected = |wait: &Wait| matches!(wait, Wait::Events { sockets } if sockets.iter().any(|it| it.state != SocketState::Listening && it.address != Socket::UNNAMED));
        let last = self.chain.nodes.last().map(|node| node.thread);
        self.chain.explanation.is_none()
            && self.chain.weight() <= Weight::Ordinary
            && last.is_some_and(|thread| thread.is_serving() && !thread.wait.as_ref().is_some_and(is_connected))
    }

    /// Where the chain names nobody who holds it up, what else is known may be the answer, and then comes first.
    fn describe_with_leads(&self, processes: &[Process]) -> Vec<String> {
        let mut parts = self.describe_chain(None);
        let Some(&Node { process, thread }) = self.chain.nodes.last().filter(|_| !self.chain.is_deadlock) else {
            return parts;
        };
        if thread.weight() > Weight::Blocked {
            return parts;
        }
        let on_chain = || self.chain.nodes.iter().map(|node| node.process);
        let is_in_a_pause = process.name == "sleep" || matches!(&thread.wait, Some(Wait::Children { .. }));
        if let Some(retry) = on_chain().rev().take(2).find_map(leads::retry).filter(|_| is_in_a_pause) {
            parts = vec![retry];
        }
        let names_nobody = thread.weight() < Weight::NOTABLE;
        if names_nobody {
            parts.extend(leads::dead_thread(processes, &self.situation.output));
            parts.extend(leads::dead_children(process, processes));
            parts.extend(leads::orphans_with_a_pipe(process, processes));
        }
        // A runtime that lists its handles has named the connections.
        if let Some(clients) = leads::clients(processes).filter(|_| names_nobody && process.handles.is_empty()) {
            let is_the_answer = self.chain.explanation.is_none() && (thread.is_serving() || thread.stack.is_empty());
            parts.insert(if is_the_answer { 0 } else { parts.len() }, clients);
        }
        if let Some(jobs) = on_chain().find_map(leads::ended_jobs) {
            let is_the_answer = thread.is_serving() || self.chain.weight() <= Weight::Routine;
            parts.insert(if is_the_answer { 0 } else { parts.len() }, jobs);
        }
        parts
    }

    fn describe_chain(&self, named_pid: Option<i32>) -> Vec<String> {
        let nodes = &self.chain.nodes;
        if self.chain.is_deadlock {
            let mut parts = self.describe_each(nodes, None);
            parts[0].insert_str(0, "deadlock: ");
            return parts;
        }
        let wrappers = self.leading_wrappers();
        let Some((start, explanation)) = self.chain.explanation else {
            return self.describe_unexplained(&nodes[wrappers..], named_pid);
        };
        let mut parts = self.describe_each(nodes.get(wrappers..start).unwrap_or_default(), None);
        parts.extend(Some(explanation.text.clone()).filter(|text| !text.is_empty()));
        if explanation.continues {
            let rest = nodes.get((start + explanation.chain.len()).saturating_sub(1)..).unwrap_or_default();
            parts.extend(self.describe_each(rest, rest.first().map(|first| first.process.pid)));
        }
        parts
    }

    /// How many shells and other wrappers to leave out at the start of the chain, as they only lead to
    /// the program. The last of them is kept if all that it runs is a sleep or the like.
    fn leading_wrappers(&self) -> usize {
        let nodes = &self.chain.nodes;
        let Some((last, others)) = nodes.split_last() else { return 0 };
        // A master that waits for any of its workers only leads to the one that is stuck, as a shell does.
        let is_wrapper = |node: &&Node| match &node.thread.wait {
            Some(Wait::Children { pids }) => {
                node.thread.stack.is_empty() || pids.len() > 1 && last.thread.own_frame().is_some()
            }
            _ => false,
        };
        let ends_in_routine_wait = self.chain.explanation.is_none()
            && last.thread.weight() <= Weight::Routine
            && last.thread.own_frame().is_none();
        others.iter().take_while(is_wrapper).count().saturating_sub(ends_in_routine_wait.into())
    }

    fn describe_unexplained(&self, nodes: &[Node], named_pid: Option<i32>) -> Vec<String> {
        let Some(&Node { process, thread }) = nodes.first() else { return Vec::new() };
        let main = process.thread(process.pid).filter(|main| main.tid != thread.tid);
        let has_main_exited = main.is_some_and(|main| main.state == State::Exited);
        if named_pid.is_some() || !has_main_exited {
            return self.describe_each(nodes, named_pid);
        }
        let mut parts = vec![format!("the main thread of {process} has exited, and the others keep it alive")];
        parts.extend(self.describe_each(nodes, Some(process.pid)));
        parts
    }

    /// Where the chain ends in a wait that names nobody, other threads, children or connections may show why.
    fn side_notes(&self, processes: &[Process]) -> Vec<String> {
        let Some(last) = self.chain.nodes.last().filter(|_| !self.chain.is_deadlock) else { return Vec::new() };
        let is_ownerless = last.thread.waits_for_ownerless_lock();
        let is_explained = !is_ownerless && self.chain.explanation.is_some_and(|(_, it)| !it.continues);
        let names_a_blocker = last.thread.weight() >= Weight::NOTABLE && !is_ownerless
            || leads::orphans_with_a_pipe(last.process, processes).is_some();
        if names_a_blocker || is_explained && !self.chain.ends_in_event_loop() {
            return Vec::new();
        }
        // A runtime that lists its handles has named the connections, and so has a wait for events.
        let has_named_connections = if is_explained {
            let may_wait_for_a_peer = runtime::find(last.process.runtime.as_ref()).may_wait_for_a_peer;
            !last.process.handles.is_empty() || !may_wait_for_a_peer(last.thread)
        } else {
            matches!(last.thread.wait, Some(Wait::Events { .. }))
        };
        let mut notes = Vec::from_iter(wording::servers(last.process).filter(|_| !has_named_connections));
        for chain in &self.side_chains(last.process, is_explained) {
            let parts = ChainWriter { chain, ..*self }.describe_chain(Some(last.process.pid));
            notes.push(format!("meanwhile {}", parts.join("; ")));
        }
        notes
    }

    /// The heaviest chains from the children and the other threads of `process`, heaviest first.
    fn side_chains<'s>(&'s self, process: &'s Process, is_explained: bool) -> Vec<Chain<'s>> {
        // A complete explanation has already ranked the threads that only the runtime knows.
        let is_candidate = |Node { thread, .. }: &Node| {
            if is_explained { thread.tid > 0 && thread.weight() > Weight::NOTABLE } else { thread.is_worth_reporting() }
        };
        let mut candidates: Vec<Node> = Node::all_of(process).filter(is_candidate).collect();
        // A pool's task is meant to end, while a thread of its own may be meant to wait for ever.
        let rank = |node: Node| (node.thread.weight(), is_in_a_task(node), self.graph.identical_count(node));
        candidates.sort_by_key(|&node| Reverse(rank(node)));
        let mut chains = Vec::from_iter(self.graph.chain_of_children(self.chain));
        let ends_at_a_file =
            self.chain.nodes.last().is_some_and(|it| matches!(it.thread.wait, Some(Wait::File { .. })));
        for node in candidates {
            let is_alike =
                |other: &Node| other.thread.stack == node.thread.stack && other.thread.wait == node.thread.wait;
            let is_covered = chains.iter().chain([self.chain]).any(|chain| chain.nodes.iter().any(is_alike));
            let has_an_answer = ends_at_a_file || chains.iter().any(|chain| chain.weight() >= Weight::NOTABLE);
            let is_bystander = has_an_answer && node.thread.weight() < Weight::NOTABLE
                || node.thread.is_serving() && (!chains.is_empty() || self.chain.weight() > Weight::Ordinary);
            if !is_covered && !is_bystander && chains.len() < MAX_SIDE_CHAINS {
                chains.push(self.graph.side_chain(self.chain, node));
            }
        }
        chains.sort_by_key(|chain| Reverse(chain.weight()));
        chains
    }

    /// Why the stop signal had no effect, if it never reached a handler.
    fn unhandled_signal(&self) -> Option<String> {
        let was_sent = matches!(self.situation.occasion, Occasion::Signalled(_));
        let number = match self.situation.occasion {
            Occasion::Signalled(number @ 1..=64) => number,
            _ => libc::SIGTERM,
        };
        let name = signal::name(number);
        let on_chain = self.chain.nodes.iter().map(|node| node.process);
        for process in self.graph.process(self.situation.root).into_iter().chain(on_chain) {
            if process.signals.blocked & bit(number) != 0 {
                return Some(format!("{process} has {name} blocked, so it is still pending"));
            }
            if was_sent && process.signals.ignored & bit(number) != 0 {
                return Some(format!("{process} ignores {name}"));
            }
            if was_sent
                && process.signals.caught & bit(number) != 0
                && let Some(job) = self.foreground_job(process)
            {
                return Some(format!(
                    "{process} has not passed {name} on to {job}: a shell runs its trap only once the foreground \
                     command ends, so start that with exec"
                ));
            }
        }
        None
    }

    /// A script starts its background jobs with SIGINT ignored, which tells them from its foreground job.
    fn foreground_job(&self, shell: &Process) -> Option<&Process> {
        let [thread] = &shell.threads[..] else { return None };
        let is_shell =
            SHELLS.contains(&shell.name.as_str()) || shell.name.ends_with(".sh") || shell.name.contains("entrypoi");
        let Some(Wait::Children { pids }) = thread.wait.as_ref().filter(|_| is_shell && !thread.is_timed) else {
            return None;
        };
        let mut newest_first = pids.iter().rev().filter_map(|&pid| self.graph.process(pid));
        newest_first.find(|job| job.signals.ignored & bit(libc::SIGINT) == 0)
    }
}
