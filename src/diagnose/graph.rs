//! One wait-for graph across threads and processes: its cycles, and its root blockers.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use super::{Clue, Occasion, Process, RuntimeKind, Situation, SocketState, State, Thread, Wait, runtime};

/// Hops that all walks together may take, since a process may wait for any of many.
const MAX_HOPS: usize = 5000;
const MAX_LENGTH: usize = 64;
/// A thread this telling is worth a word even when the chain does not lead to it.
pub const NOTABLE: u8 = 4;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub process: &'a Process,
    pub thread: &'a Thread,
}

/// Threads, each waiting for the next.
#[derive(Default)]
pub struct Chain<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The last waits for the first, and nothing can end that.
    pub is_deadlock: bool,
    /// A runtime's account, which stands for the nodes from this index to the end of its own chain.
    pub clue: Option<(usize, &'a Clue)>,
}

pub struct Graph<'a> {
    all: &'a [Process],
    processes: HashMap<i32, &'a Process>,
    /// Goroutines' ids are not unique, but only kernel threads are waited for across processes.
    threads: HashMap<(i32, i32), Node<'a>>,
    owners: HashMap<i32, i32>,
    clues: HashMap<i32, Clue>,
    /// How many threads of its process wait for the same thing at the same place, itself included.
    crowds: HashMap<(i32, i32), usize>,
    situation: &'a Situation,
    hops: Cell<usize>,
}

impl Node<'_> {
    pub fn id(self) -> (i32, i32) {
        (self.process.pid, self.thread.tid)
    }
}

impl Thread {
    /// How much it says about a hang.
    pub fn weight(&self) -> u8 {
        match (self.state, &self.wait) {
            (State::Exited, _) => 0,
            (State::Uninterruptible | State::Stopped, _) => 7,
            _ if self.is_idle => 0,
            (State::Spinning, _) => 6,
            (
                _,
                Some(
                    Wait::Lock { .. }
                    | Wait::Mutex { .. }
                    | Wait::FileLock { .. }
                    | Wait::Fifo { .. }
                    | Wait::Pipe { is_writing: true, .. },
                ),
            ) => 5,
            (_, Some(Wait::Runtime { what })) if what.contains("Mutex") => 5,
            (_, Some(Wait::Socket(socket))) if socket.state != SocketState::Listening => 4,
            (_, Some(Wait::Sleep | Wait::Signal | Wait::Pipe { .. } | Wait::Children { .. })) => 1,
            (_, Some(Wait::Futex | Wait::Runtime { .. } | Wait::Join { .. } | Wait::File { .. })) if !self.is_timed => {
                3
            }
            _ => 2,
        }
    }

    /// It is worth a word where nothing better is known.
    pub fn is_telling(&self) -> bool {
        self.weight() >= NOTABLE || self.weight() > 0 && self.own_frame().is_some()
    }
}

impl Chain<'_> {
    pub fn weight(&self) -> u8 {
        let heaviest = self.nodes.iter().map(|node| node.thread.weight()).max().unwrap_or(0);
        if self.clue.is_some() && !self.ends_in_a_loop() { 8 } else { heaviest }
    }

    /// An event loop or Go's scheduler has a clue to give even when all is well.
    pub fn ends_in_a_loop(&self) -> bool {
        self.nodes.last().is_some_and(|last| {
            let kind = last.process.runtime.as_ref().map(|runtime| runtime.kind);
            let is_polling = last.thread.syscall.as_ref().is_some_and(|call| call.starts_with("epoll"));
            is_polling || kind == Some(RuntimeKind::Go) && last.thread.state == State::Sleeping
        })
    }

    fn after(mut self, told: usize) -> Self {
        self.nodes.drain(..told);
        Self { clue: self.clue.map(|(start, clue)| (start.saturating_sub(told), clue)), ..self }
    }

    pub fn has(&self, node: Node) -> bool {
        self.nodes.iter().any(|own| own.id() == node.id())
    }
}

impl<'a> Graph<'a> {
    pub fn new(all: &'a [Process], situation: &'a Situation) -> Self {
        let nodes =
            || all.iter().flat_map(|process| process.threads.iter().map(move |thread| Node { process, thread }));
        let mut alike = HashMap::<_, Vec<_>>::new();
        for node @ Node { process, thread } in nodes().filter(|node| !node.thread.is_idle) {
            let is_main = thread.tid == process.pid || thread.name == "main";
            alike.entry((process.pid, is_main, thread.state, &thread.wait, &thread.stack)).or_default().push(node.id());
        }
        Self {
            crowds: alike.values().flat_map(|ids| ids.iter().map(|&id| (id, ids.len()))).collect(),
            all,
            processes: all.iter().map(|process| (process.pid, process)).collect(),
            threads: nodes().map(|node| (node.id(), node)).collect(),
            owners: nodes().map(|node| (node.thread.tid, node.process.pid)).collect(),
            clues: all
                .iter()
                .filter_map(|process| Some((process.pid, runtime::explain(process, situation)?)))
                .collect(),
            situation,
            hops: Cell::new(0),
        }
    }

    pub fn process(&self, pid: i32) -> Option<&'a Process> {
        self.processes.get(&pid).copied()
    }

    pub fn crowd(&self, node: Node) -> usize {
        self.crowds.get(&node.id()).copied().unwrap_or(1)
    }

    /// The thread that holds what `node` waits for.
    pub fn owner(&self, node: Node) -> Option<Node<'a>> {
        let tid = match node.thread.wait.as_ref()? {
            Wait::Lock { owner, .. } => (*owner)?,
            Wait::Mutex { owner: tid, .. } | Wait::Join { thread: tid } => *tid,
            _ => return None,
        };
        self.threads
            .get(&(node.process.pid, tid))
            .or_else(|| self.threads.get(&(*self.owners.get(&tid)?, tid)))
            .copied()
    }

    /// The processes, any of which could end the wait.
    fn parties(node: Node) -> Vec<i32> {
        match &node.thread.wait {
            Some(Wait::FileLock { holder, .. }) => holder.iter().map(|party| party.pid).collect(),
            Some(Wait::Pipe { others, .. }) => others.iter().map(|party| party.pid).collect(),
            Some(Wait::Socket(socket)) => socket.peer.iter().map(|party| party.pid).collect(),
            Some(Wait::Children { pids }) => pids.clone(),
            _ => Vec::new(),
        }
    }

    /// The one thread that alone could end the wait, if it has no time limit.
    fn sole_hope(&self, node: Node) -> Option<Node<'a>> {
        let is_file_lock = matches!(node.thread.wait, Some(Wait::FileLock { .. }));
        match Self::parties(node)[..] {
            _ if node.thread.is_timed => None,
            // A process may write to its own pipe from a signal handler.
            [pid] if pid != node.process.pid || is_file_lock => {
                let process = self.process(pid)?;
                if let [thread] = &process.threads[..] { Some(Node { process, thread }) } else { None }
            }
            _ => self.owner(node),
        }
    }

    fn cycles(&self) -> Vec<Vec<Node<'a>>> {
        let (mut cycles, mut seen) = (Vec::new(), HashSet::new());
        for process in self.all {
            for thread in &process.threads {
                let (mut path, mut next) = (Vec::new(), Some(Node { process, thread }));
                while let Some(node) = next.filter(|node| seen.insert(node.id())) {
                    path.push(node);
                    next = self.sole_hope(node);
                }
                let start = next.and_then(|again| path.iter().position(|node| node.id() == again.id()));
                cycles.extend(start.map(|start| path.split_off(start)));
            }
        }
        // An idle worker reads from a master that waits for it, and for a signal.
        let may_be_idle = |cycle: &Vec<Node>| {
            let is_quiet = |node: &Node| {
                matches!(
                    node.thread.wait,
                    Some(Wait::Children { .. } | Wait::Pipe { is_writing: false, .. } | Wait::Socket(_))
                )
            };
            cycle.iter().all(is_quiet) && self.situation.occasion == Occasion::Question
        };
        cycles.retain(|cycle| !may_be_idle(cycle));
        cycles
    }

    /// The chain that best accounts for the hang.
    pub fn cause(&self) -> Chain<'_> {
        let tops = self.all.iter().filter(|process| self.process(process.parent).is_none());
        let root = self
            .process(self.situation.root)
            .filter(|root| root.threads.iter().any(|thread| thread.state != State::Exited));
        let starts: Vec<&Process> = root.map_or_else(|| tops.collect(), |root| vec![root]);
        let chains = starts.into_iter().filter_map(|process| self.enter(process, &[]));
        let chain = chains.max_by_key(Chain::weight).unwrap_or_default();

        let cycles = self.cycles();
        let touches = |cycle: &&Vec<Node>| cycle.iter().any(|&node| chain.has(node));
        let told = |cycle: &Vec<Node>| {
            let own = chain
                .clue
                .map_or(&[][..], |(start, clue)| chain.nodes.get(start..start + clue.chain.len()).unwrap_or_default());
            cycle.iter().any(|node| own.iter().any(|own| own.id() == node.id()))
        };
        match cycles.iter().find(touches).or(cycles.first()) {
            Some(cycle) if !told(cycle) => Chain { nodes: cycle.clone(), is_deadlock: true, clue: None },
            _ => chain,
        }
    }

    /// What holds up a thread that `chain` does not lead to.
    pub fn beside(&self, chain: &Chain<'a>, node: Node<'a>) -> Chain<'_> {
        self.walk(node, chain.nodes.clone()).after(chain.nodes.len())
    }

    /// The most telling chain among the children of the process where `chain` ends. A supervisor, a
    /// pool or `npm start` waits for them in no way that the kernel can see.
    pub fn below(&self, chain: &Chain<'a>) -> Option<Chain<'_>> {
        let parent = chain.nodes.last()?.process.pid;
        let is_new = |node: &Node| chain.nodes.iter().all(|own| own.process.pid != node.process.pid);
        let children = self.all.iter().filter(|process| process.parent == parent);
        let chains = children.filter_map(|child| Some(self.enter(child, &chain.nodes)?.after(chain.nodes.len())));
        chains
            .filter(|it| {
                it.nodes.iter().all(is_new)
                    && (it.clue.is_some() || it.nodes.iter().any(|node| node.thread.is_telling()))
            })
            .max_by_key(Chain::weight)
    }

    /// Goes on into a process, at the thread that speaks for it.
    fn enter<'s>(&'s self, process: &'a Process, before: &[Node<'a>]) -> Option<Chain<'s>> {
        let is_halted = process.threads.iter().any(|thread| thread.state == State::Stopped);
        if let Some(clue) = self.clues.get(&process.pid).filter(|_| !is_halted) {
            let own = clue.chain.iter().filter_map(|&tid| self.threads.get(&(process.pid, tid)).copied());
            let mut nodes: Vec<Node> = before.iter().copied().chain(own).collect();
            if clue.is_open && nodes.len() > before.len() {
                let last = nodes.pop()?;
                let rest = self.walk(last, nodes);
                return Some(Chain { clue: rest.clue.or(Some((before.len(), clue))), ..rest });
            }
            return Some(Chain { nodes, is_deadlock: false, clue: Some((before.len(), clue)) });
        }
        let nodes = || process.threads.iter().rev().map(|thread| Node { process, thread });
        let heaviest = nodes().max_by_key(|&node| (node.thread.weight(), self.crowd(node)))?;
        // A main thread that only serves or sleeps gives way to one that waits for a lock.
        let least = match heaviest.thread.weight() {
            6.. => 5,
            5 => 3,
            _ => 1,
        };
        let main = process.main_thread().filter(|main| main.weight() >= least);
        Some(self.walk(main.map_or(heaviest, |thread| Node { process, thread }), before.to_vec()))
    }

    fn walk<'s>(&'s self, node: Node<'a>, mut nodes: Vec<Node<'a>>) -> Chain<'s> {
        nodes.push(node);
        self.hops.set(self.hops.get() + 1);
        if self.hops.get() < MAX_HOPS && nodes.len() < MAX_LENGTH {
            if let Some(owner) = self.owner(node).filter(|owner| nodes.iter().all(|seen| seen.id() != owner.id())) {
                return self.walk(owner, nodes);
            }
            let unseen =
                Self::parties(node).into_iter().filter(|&pid| nodes.iter().all(|seen| seen.process.pid != pid));
            let onward = unseen.filter_map(|pid| self.enter(self.process(pid)?, &nodes));
            if let Some(best) = onward.max_by_key(Chain::weight) {
                return best;
            }
        }
        Chain { nodes, ..Chain::default() }
    }
}
