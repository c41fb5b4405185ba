//! Puts into words what keeps an event loop alive.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use indexmap::IndexMap;

use super::Child;
use super::libuv::{Handle, Loop};
use crate::diagnose::budget::Budget;
use crate::diagnose::{Socket, SocketState};
use crate::sys::net;
use crate::sys::proc::Task;
use crate::text;

const MAX_KINDS: usize = 20;
const MAX_CLIENTS: usize = 2;
const SOCKET_BYTES: u64 = 256;

/// A socket's own port, and its peer's address.
type Ends = (u16, SocketAddr);

/// `watched` are the sockets that the kernel saw the loop poll.
pub fn describe(event_loop: &Loop, task: Task, watched: &[Socket], children: &[Child], budget: &Budget) -> Vec<String> {
    let child = |inner_pid| match children.iter().find(|child| child.inner_pid == inner_pid) {
        Some(child) => format!(" process, {} (pid {})", child.name, child.pid),
        None => " process".to_owned(),
    };
    let ends = ends_by_descriptor(event_loop, task, budget);
    let own_port = |fd| ends.get(&fd).map(|(own, _)| format!(" on port {own}")).unwrap_or_default();
    // A process's name is known only for the first sockets that the loop polls.
    let peer = |address: SocketAddr| {
        let address = address.to_string();
        let socket = watched.iter().find(|it| it.state != SocketState::Listening && it.address == address);
        format!("{address}{}", socket.map(|socket| socket.peer_after(" of")).unwrap_or_default())
    };
    let connections = event_loop.holding.iter().filter_map(|handle| match handle {
        Handle::Tcp { fd, is_listening: false } => ends.get(fd).copied(),
        _ => None,
    });
    let listening: HashSet<u16> = ends.values().filter(|(_, peer)| peer.port() == 0).map(|(own, _)| *own).collect();
    // A closed server leaves no listener by which to recognise its clients. A client's port is ephemeral,
    // so the lower of the two ports is then taken to be the service's.
    let is_inbound = |&(own, peer): &Ends| {
        listening.contains(&own) || own < peer.port() && !(peer.ip().is_loopback() && listening.contains(&peer.port()))
    };
    let mut clients = HashMap::<u16, Vec<SocketAddr>>::new();
    for (own, address) in connections.filter(is_inbound) {
        clients.entry(own).or_default().push(address);
    }
    let name_clients = |addresses: &[SocketAddr]| {
        let more = (addresses.len() > MAX_CLIENTS).then(|| format!("{} more", addresses.len() - MAX_CLIENTS));
        text::list(addresses.iter().copied().take(MAX_CLIENTS).map(peer).chain(more), "and")
    };
    let connection = |fd| match ends.get(&fd) {
        Some(both @ (own, _)) if is_inbound(both) => format!(" on port {own} from {}", name_clients(&clients[own])),
        Some(&(_, address)) => format!(" to {}", peer(address)),
        None => String::new(),
    };
    let mut counts = IndexMap::<(&str, String), usize>::new();
    // The first few are all that a cause shows. Helpers that run for as long as the program does are started early.
    let mut holding = Vec::from_iter(&event_loop.holding);
    holding.sort_by_key(|handle| match **handle {
        Handle::Tcp { fd, is_listening: false } if ends.get(&fd).is_some_and(is_inbound) => (0, 0),
        Handle::Tcp { is_listening: false, .. } => (1, 0),
        Handle::Child(pid) => (2, -i64::from(pid)),
        Handle::Timer => (4, 0),
        _ => (3, 0),
    });
    for handle in holding {
        let kind = match *handle {
            Handle::Timer => ("timer", String::new()),
            Handle::Immediate => ("setImmediate callback", String::new()),
            Handle::Wakeup => ("worker thread or message port", String::new()),
            Handle::Watcher => ("file watcher", String::new()),
            Handle::Child(pid) => ("child", child(pid)),
            Handle::Signal(_) => ("signal handler", String::new()),
            Handle::Tcp { fd, is_listening: true } => ("listening socket", own_port(fd)),
            Handle::Tcp { fd, .. } => ("TCP connection", connection(fd)),
            Handle::Udp { fd } => ("UDP socket", own_port(fd)),
            Handle::Pipe { is_listening: true, .. } => ("listening Unix socket", String::new()),
            Handle::Pipe { fd: 0, .. } | Handle::Terminal => ("read", " of standard input".to_owned()),
            Handle::Pipe { .. } => ("pipe or Unix connection", String::new()),
            Handle::Other => ("handle", " of an add-on or a DNS query".to_owned()),
        };
        *counts.entry(kind).or_default() += 1;
    }
    let mut requests = event_loop.requests;
    for socket in watched.iter().filter(|socket| socket.state == SocketState::Connecting).take(event_loop.requests) {
        *counts.entry(("pending connection", format!(" to {}", socket.address))).or_default() += 1;
        requests -= 1;
    }
    if requests > 0 {
        counts.insert(("pending request", " (file, DNS or write)".to_owned()), requests);
    }
    let phrase = |((noun, detail), count)| match count {
        1 => format!("a {noun}{detail}"),
        _ => format!("{}{detail}", text::count(count, noun)),
    };
    counts.into_iter().take(MAX_KINDS).map(phrase).collect()
}

/// The ends of the loop's own sockets. The rest of the network namespace's are not kept.
fn ends_by_descriptor(event_loop: &Loop, task: Task, budget: &Budget) -> HashMap<i32, Ends> {
    let sockets = event_loop.holding.iter().filter_map(|handle| match *handle {
        Handle::Tcp { fd, .. } | Handle::Udp { fd } => Some((net::socket_inode(&task.descriptor(fd)?)?, fd)),
        _ => None,
    });
    let by_inode: HashMap<u64, i32> = budget.collect("some ports", SOCKET_BYTES, sockets).into_iter().collect();
    let ends = net::inet_sockets(task)
        .filter_map(|socket| Some((*by_inode.get(&socket.inode)?, (socket.local.port(), socket.remote))));
    ends.take(by_inode.len()).collect()
}
