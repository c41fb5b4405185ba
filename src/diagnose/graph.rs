//! One wait-for graph across threads and processes: its cycles, and its root blockers.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use super::weight::Weight;
use super::{Explanation, Frame, MAIN_THREAD, Occasion, Process, Situation, State, Thread, Wait, runtime};

/// A process may wait for any of many, so all walks together may take only this many steps.
const MAX_STEPS: usize = 5000;
const MAX_CHAIN_LENGTH: usize = 64;
const MAX_SIBLINGS: usize = 16;

/// A pid and a tid. A tid that only a runtime knows is unique within its process alone.
type NodeId = (i32, i32);

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub process: &'a Process,
    pub thread: &'a Thread,
}

/// Threads, each waiting for the next.
#[derive(Default)]
pub struct Chain<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The last thread waits for the first, and nothing can end that.
    pub is_deadlock: bool,
    /// A runtime's explanation, which covers the nodes from this index for the length of its own chain.
    pub explanation: Option<(usize, &'a Explanation)>,
}

/// Chains are compared by these fields in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Interest {
    stands_out: bool,
    is_notable: bool,
    is_odd: bool,
    weight: Weight,
}

pub struct Graph<'a> {
    all: &'a [Process],
    processes: HashMap<i32, &'a Process>,
    nodes: HashMap<NodeId, Node<'a>>,
    /// Only kernel threads are waited for across processes, and their ids are unique.
    pids_by_tid: HashMap<i32, i32>,
    explanations: HashMap<i32, Explanation>,
    identical_counts: HashMap<NodeId, usize>,
    situation: &'a Situation,
    steps: Cell<usize>,
}

impl<'a> Node<'a> {
    pub fn all_of(process: &'a Process) -> impl DoubleEndedIterator<Item = Self> {
        process.threads.iter().map(move |thread| Self { process, thread })
    }

    pub fn id(self) -> NodeId {
        (self.process.pid, self.thread.tid)
    }

    fn is_among(self, nodes: &[Node]) -> bool {
        nodes.iter().any(|other| other.id() == self.id())
    }

    /// The processes of which any could end the thread's wait.
    fn awaited_pids(self) -> Vec<i32> {
        match &self.thread.wait {
            Some(Wait::FileLock { holder, .. }) => holder.iter().map(|holder| holder.pid).collect(),
            Some(Wait::Pipe { others, .. }) => others.iter().map(|other| other.pid).collect(),
            Some(Wait::Socket(socket)) => socket.peer.iter().map(|peer| peer.pid).collect(),
            Some(Wait::Children { pids }) => pids.clone(),
            _ => Vec::new(),
        }
    }
}

impl Chain<'_> {
    pub fn weight(&self) -> Weight {
        if self.explanation.is_some() && !self.ends_in_event_loop() {
            return Weight::Explained;
        }
        self.nodes.iter().map(|node| node.thread.weight()).max().unwrap_or(Weight::Idle)
    }

    /// A runtime explains its event loop or its scheduler even when all is well.
    pub fn ends_in_event_loop(&self) -> bool {
        let Some(Node { process, thread }) = self.nodes.last() else { return false };
        thread.is_in_epoll() || runtime::find(process.runtime.as_ref()).has_scheduler && thread.state == State::Sleeping
    }

    fn without_first(mut self, count: usize) -> Self {
        self.nodes.drain(..count);
        let explanation = self.explanation.map(|(start, explanation)| (start.saturating_sub(count), explanation));
        Self { explanation, ..self }
    }

    fn explained_nodes(&self) -> &[Node<'_>] {
        let Some((start, explanation)) = self.explanation else { return &[] };
        self.nodes.get(start..start + explanation.chain.len()).unwrap_or_default()
    }
}

impl<'a> Graph<'a> {
    pub fn new(all: &'a [Process], situation: &'a Situation) -> Self {
        let nodes = || all.iter().flat_map(Node::all_of);
        let mut identical = HashMap::<_, Vec<_>>::new();
        for node @ Node { process, thread } in nodes().filter(|node| !node.thread.is_idle) {
            let is_main = thread.tid == process.pid || thread.name == MAIN_THREAD;
            let likeness = (process.pid, is_main, thread.state, &thread.wait, &thread.stack);
            identical.entry(likeness).or_default().push(node.id());
        }
        let explain = |process: &Process| Some((process.pid, runtime::explain(process, situation)?));
        Self {
            all,
            processes: all.iter().map(|process| (process.pid, process)).collect(),
            nodes: nodes().map(|node| (node.id(), node)).collect(),
            pids_by_tid: nodes().map(|node| (node.thread.tid, node.process.pid)).collect(),
            explanations: all.iter().filter_map(explain).collect(),
            identical_counts: identical.values().flat_map(|ids| ids.iter().map(|&id| (id, ids.len()))).collect(),
            situation,
            steps: Cell::new(0),
        }
    }

    pub fn process(&self, pid: i32) -> Option<&'a Process> {
        self.processes.get(&pid).copied()
    }

    /// How many threads of its process wait for the same thing at the same place, `node` included.
    pub fn identical_count(&self, node: Node) -> usize {
        self.identical_counts.get(&node.id()).copied().unwrap_or(1)
    }

    /// The thread that holds what `node` waits for.
    pub fn owner(&self, node: Node) -> Option<Node<'a>> {
        let tid = match node.thread.wait.as_ref()? {
            Wait::Lock { owner, .. } => (*owner)?,
            Wait::Mutex { owner: tid, .. } | Wait::Join { thread: tid } | Wait::Result { thread: tid } => *tid,
            _ => return None,
        };
        let in_any_process = || self.nodes.get(&(*self.pids_by_tid.get(&tid)?, tid));
        self.nodes.get(&(node.process.pid, tid)).or_else(in_any_process).copied()
    }

    /// The one thread that could end the wait of `node`. None if several could, or the wait has a time limit.
    fn only_blocker(&self, node: Node) -> Option<Node<'a>> {
        if node.thread.is_timed {
            return None;
        }
        let is_file_lock = matches!(node.thread.wait, Some(Wait::FileLock { .. }));
        match node.awaited_pids()[..] {
            // A process may write to its own pipe from a signal handler.
            [pid] if pid != node.process.pid || is_file_lock => {
                let process = self.process(pid)?;
                let [thread] = &process.threads[..] else { return None };
                Some(Node { process, thread })
            }
            _ => self.owner(node),
        }
    }

    fn cycles(&self) -> Vec<Vec<Node<'a>>> {
        let mut cycles = Vec::new();
        let mut seen = HashSet::new();
        for first in self.all.iter().flat_map(Node::all_of) {
            let mut path: Vec<Node> = Vec::new();
            let mut next = Some(first);
            while let Some(node) = next {
                if seen.contains(&node.id()) {
                    let start = path.iter().position(|earlier| earlier.id() == node.id());
                    cycles.extend(start.map(|start| path[start..].to_vec()));
                    break;
                }
                seen.insert(node.id());
                path.push(node);
                next = self.only_blocker(node);
            }
        }
        // A healthy worker may read from a master that waits both for that worker and for a signal.
        let may_be_idle = |node: &Node| {
            let wait = &node.thread.wait;
            matches!(wait, Some(Wait::Children { .. } | Wait::Pipe { is_writing: false, .. } | Wait::Socket(_)))
        };
        if self.situation.occasion == Occasion::Question {
            cycles.retain(|cycle| !cycle.iter().all(may_be_idle));
        }
        cycles
    }

    /// The chain that best accounts for the hang.
    pub fn cause(&self) -> Chain<'_> {
        let is_alive = |process: &&Process| process.threads.iter().any(|thread| thread.state != State::Exited);
        let starts: Vec<&Process> = match self.process(self.situation.root).filter(is_alive) {
            Some(root) => vec![root],
            None => self.all.iter().filter(|process| self.process(process.parent).is_none()).collect(),
        };
        let chains = starts.into_iter().filter_map(|process| self.enter(process, &[]));
        let chain = chains.max_by_key(Chain::weight).unwrap_or_default();
        let chain = self.stuck_worker(&chain).unwrap_or(chain);

        let cycles = self.cycles();
        let overlap = |cycle: &[Node], nodes: &[Node]| cycle.iter().any(|node| node.is_among(nodes));
        match cycles.iter().find(|cycle| overlap(cycle, &chain.nodes)).or(cycles.first()) {
            Some(cycle) if !overlap(cycle, chain.explained_nodes()) => {
                Chain { nodes: cycle.clone(), is_deadlock: true, explanation: None }
            }
            _ => chain,
        }
    }

    /// A master that only serves or sleeps says nothing about a worker that is stuck, so that worker's chain takes its place.
    fn stuck_worker<'s>(&'s self, chain: &Chain<'a>) -> Option<Chain<'s>> {
        let is_in_program = |node: &Node| node.thread.stack.iter().any(|it| !it.is_library && !it.is_dependency);
        let master = chain.nodes.last()?;
        let is_at_ease = (master.thread.is_serving() || master.thread.wait == Some(Wait::Sleep))
            && chain.weight() <= Weight::Ordinary;
        // A framework's master never runs the program's own code.
        let is_of_a_framework = master.thread.own_frame().is_some()
            && !is_in_program(master)
            && master.thread.weight() < Weight::NOTABLE
            && chain.weight() < Weight::Explained;
        let worker = (is_at_ease || is_of_a_framework).then(|| self.chain_of_children(chain))??;
        let is_stuck = is_at_ease && self.interest(&worker, 0).stands_out
            || is_of_a_framework && worker.nodes.iter().any(is_in_program);
        is_stuck.then_some(worker)
    }

    /// How much a chain says, judged by its nodes from `start` on.
    fn interest(&self, chain: &Chain, start: usize) -> Interest {
        let nodes = chain.nodes.get(start..).unwrap_or_default();
        let is_notable = chain.weight() >= Weight::NOTABLE;
        let is_odd = nodes.first().is_some_and(|&node| self.is_odd_worker(node));
        Interest { stands_out: is_notable || is_odd, is_notable, is_odd, weight: chain.weight() }
    }

    /// Whether a forked worker is in the program's own code where neither its parent nor most of its siblings are.
    fn is_odd_worker(&self, Node { process, thread }: Node) -> bool {
        let Some(parent) = self.process(process.parent).filter(|parent| parent.runtime == process.runtime) else {
            return false;
        };
        let is_in = |other: &Process, frame: &Frame| {
            other.threads.iter().any(|it| it.stack.iter().any(|own| own.function == frame.function))
        };
        let siblings = || {
            self.all.iter().filter(|other| other.parent == parent.pid && other.pid != process.pid).take(MAX_SIBLINGS)
        };
        let is_rare = |frame: &Frame| match process.runtime {
            // A runtime tells the program's code from that of its server. In native code only the siblings do.
            Some(_) => true,
            None => siblings().filter(|other| !is_in(other, frame)).count() >= 2,
        };
        let mut own_frames = thread.stack.iter().filter(|frame| !frame.is_library && !frame.is_dependency);
        !thread.is_serving() && own_frames.any(|frame| !is_in(parent, frame) && is_rare(frame))
    }

    /// The chain that holds up `node`, a thread that `chain` does not lead to.
    pub fn side_chain(&self, chain: &Chain<'a>, node: Node<'a>) -> Chain<'_> {
        self.walk(node, chain.nodes.clone()).without_first(chain.nodes.len())
    }

    /// The heaviest chain among the children of the process where `chain` ends. A supervisor, a pool
    /// or a package manager waits for its children in no way that the kernel can see.
    pub fn chain_of_children(&self, chain: &Chain<'a>) -> Option<Chain<'_>> {
        let parent = chain.nodes.last()?.process.pid;
        let children = self.all.iter().filter(|process| process.parent == parent);
        let chains =
            children.filter_map(|child| Some(self.enter(child, &chain.nodes)?.without_first(chain.nodes.len())));
        let is_new = |node: &Node| chain.nodes.iter().all(|own| own.process.pid != node.process.pid);
        let says_something = |found: &Chain| {
            found.explanation.is_some() || found.nodes.iter().any(|node| node.thread.is_worth_reporting())
        };
        chains
            .filter(|found| found.nodes.iter().all(is_new) && says_something(found))
            .max_by_key(|found| self.interest(found, 0))
    }

    /// Continues the chain `before` into a process, at the thread that says the most about it.
    fn enter<'s>(&'s self, process: &'a Process, before: &[Node<'a>]) -> Option<Chain<'s>> {
        if let Some(explanation) = self.explanations.get(&process.pid)
            && !process.has_thread_in(State::Stopped)
        {
            let explained = explanation.chain.iter().filter_map(|&tid| self.nodes.get(&(process.pid, tid)).copied());
            let mut nodes: Vec<Node> = before.iter().copied().chain(explained).collect();
            let own = Some((before.len(), explanation));
            if explanation.continues && nodes.len() > before.len() {
                let last = nodes.pop()?;
                let rest = self.walk(last, nodes);
                return Some(Chain { explanation: rest.explanation.or(own), ..rest });
            }
            return Some(Chain { nodes, is_deadlock: false, explanation: own });
        }
        let rank = |&node: &Node| (node.thread.weight(), self.identical_count(node));
        let heaviest = Node::all_of(process).rev().max_by_key(rank)?;
        // A main thread that only serves or sleeps gives way to a thread that waits for a lock.
        let least_weight_of_main = match heaviest.thread.weight() {
            Weight::Spinning | Weight::Halted => Weight::Blocked,
            Weight::Blocked => Weight::Untimed,
            _ => Weight::Routine,
        };
        let main = process.main_thread().filter(|main| main.weight() >= least_weight_of_main);
        Some(self.walk(main.map_or(heaviest, |thread| Node { process, thread }), before.to_vec()))
    }

    /// Continues the chain `nodes` from `node` to its root blocker.
    fn walk<'s>(&'s self, node: Node<'a>, mut nodes: Vec<Node<'a>>) -> Chain<'s> {
        nodes.push(node);
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() < MAX_STEPS && nodes.len() < MAX_CHAIN_LENGTH {
            if let Some(owner) = self.owner(node).filter(|owner| !owner.is_among(&nodes)) {
                return self.walk(owner, nodes);
            }
            let is_new = |&pid: &i32| nodes.iter().all(|seen| seen.process.pid != pid);
            let awaited = node.awaited_pids().into_iter().filter(is_new);
            let onward = awaited.filter_map(|pid| self.enter(self.process(pid)?, &nodes));
            if let Some(best) = onward.max_by_key(|chain| self.interest(chain, nodes.len())) {
                return best;
            }
        }
        Chain { nodes, ..Chain::default() }
    }
}
