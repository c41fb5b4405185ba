//! A TCP server that has accepted before, and now leaves a client waiting while it does no work.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::diagnose::activity::{self, Activity, Awaited};
use crate::diagnose::runtime::Sighting;
use crate::lifecycle::Sign;
use crate::sys::proc::{self, Task};
use crate::sys::tcp::{self, TcpSocket};
use crate::sys::{Pid, net};
use crate::text;

/// The kernel keeps a trace of a closed connection for 60 s, so a survey this often misses none.
const LONGEST_BETWEEN_SURVEYS: Duration = Duration::from_secs(45);
/// A listening socket is among the first descriptors of a process.
const MAX_DESCRIPTORS: usize = 1024;
const MAX_QUEUES: usize = 4;

#[derive(Default)]
pub struct Accepts {
    /// Every listening socket of the network namespace, by its inode.
    listeners: HashMap<u64, Listener>,
    next_survey: Option<Instant>,
    between_surveys: Duration,
}

#[derive(Default)]
struct Listener {
    /// The processes of the tree that have it open, topmost first, with their descriptors for it.
    holders: Vec<(Pid, i32)>,
    has_accepted: bool,
    /// Set while clients wait.
    queue: Option<Queue>,
}

struct Queue {
    /// It counts the clients that have reset their connection, which no socket table shows any more.
    length: u32,
    waiting: HashSet<u64>,
    activity: Activity,
}

impl Accepts {
    pub fn look(&mut self, pids: &[Pid]) -> Option<(Pid, Sighting)> {
        let sockets = tcp::listeners();
        let has_new = sockets.iter().any(|socket| !self.listeners.contains_key(&socket.inode));
        let mut known = std::mem::take(&mut self.listeners);
        self.listeners = sockets.iter().map(|it| (it.inode, known.remove(&it.inode).unwrap_or_default())).collect();
        if has_new {
            self.between_surveys = Duration::ZERO;
        }
        let is_unproven = self.listeners.values().any(|listener| !listener.has_accepted);
        if has_new || is_unproven && self.next_survey.is_some_and(|due| due <= Instant::now()) {
            self.survey(&sockets, pids);
        }

        let mut found = None;
        let mut queues = 0;
        for socket in &sockets {
            let Some(listener) = self.listeners.get_mut(&socket.inode) else { continue };
            let earlier = listener.queue.take();
            if socket.queued > 0 && !listener.holders.is_empty() && queues < MAX_QUEUES {
                queues += 1;
                found = listener.follow_queue(socket, earlier, pids).or(found);
            }
        }
        found
    }

    /// Finds out whose each listener is, and which have accepted. It costs more than a look, so it backs off.
    fn survey(&mut self, sockets: &[TcpSocket], pids: &[Pid]) {
        self.next_survey = Some(Instant::now() + self.between_surveys);
        self.between_surveys = (self.between_surveys * 2).clamp(Duration::from_secs(1), LONGEST_BETWEEN_SURVEYS);
        self.listeners.values_mut().for_each(|listener| listener.holders.clear());
        for (pid, fd, inode) in pids.iter().flat_map(|&pid| sockets_of(pid)) {
            if let Some(listener) = self.listeners.get_mut(&inode) {
                listener.holders.push((pid, fd));
            }
        }
        for socket in sockets {
            let Some(listener) = self.listeners.get_mut(&socket.inode) else { continue };
            if !listener.has_accepted && !listener.holders.is_empty() {
                listener.has_accepted = listener.is_awaiting_clients()
                    || listener.shows_an_accept(socket.local_port, &tcp::connections(socket.local_port));
            }
        }
    }
}

impl Listener {
    /// A server that waits in `accept` is past its start-up, whether or not a client has come yet.
    fn is_awaiting_clients(&self) -> bool {
        let waits = |&(pid, fd): &(Pid, i32)| proc::threads(pid).iter().any(|&it| activity::waits_on_one_of(it, &[fd]));
        self.holders.iter().any(waits)
    }

    /// A connection that closed before the server started was of an earlier run.
    fn shows_an_accept(&self, port: u16, connections: &[TcpSocket]) -> bool {
        let age = self.holders.first().and_then(|&(pid, _)| Task::main(pid).age()).unwrap_or_default();
        let is_accepted = |socket: &TcpSocket| socket.local_port == port && socket.inode != 0;
        connections.iter().any(|socket| is_accepted(socket) || socket.closed_ago.is_some_and(|ago| ago < age))
    }

    fn follow_queue(&mut self, socket: &TcpSocket, earlier: Option<Queue>, pids: &[Pid]) -> Option<(Pid, Sighting)> {
        // The process that opened the socket may have left it to others since.
        let holds = |&pid: &Pid| sockets_of(pid).any(|(_, _, inode)| inode == socket.inode);
        let pid = pids.iter().copied().find(holds)?;
        let port = socket.local_port;
        let connections = tcp::connections(port);
        self.has_accepted |= self.shows_an_accept(port, &connections);
        let waiting = connections.iter().filter(|it| it.local_port == port && it.is_unaccepted).map(|it| it.cookie);
        let queue = Queue { length: socket.queued, waiting: waiting.collect(), activity: Activity::of(pid) };
        let queue = self.queue.insert(queue);
        let earlier = earlier?;
        if queue.has_moved_since(&earlier) {
            self.has_accepted = true;
            return None;
        }
        if !self.has_accepted || queue.activity.shows_work_since(&earlier.activity, Awaited::Any(&|_| true)) {
            return None;
        }
        let clients = text::count(queue.length as usize, "client");
        let detail = format!("it has left {clients} waiting on port {port}, accepts none, and does no work");
        Some((pid, Sighting { sign: Sign::NoAccept, detail }))
    }
}

impl Queue {
    /// Whether any client that waited then has been accepted since.
    fn has_moved_since(&self, earlier: &Self) -> bool {
        let reset = (self.length as usize).saturating_sub(self.waiting.len());
        self.waiting.intersection(&earlier.waiting).count() + reset < earlier.length as usize
    }
}

/// Each socket of a process, with its descriptor and its inode.
fn sockets_of(pid: Pid) -> impl Iterator<Item = (Pid, i32, u64)> {
    let task = Task::main(pid);
    let socket = move |fd| Some((pid, fd, net::socket_inode(&task.descriptor(fd)?)?));
    task.descriptors().take(MAX_DESCRIPTORS).filter_map(socket)
}
