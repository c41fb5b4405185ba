//! A socket's state, its address, and the process at its other end.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::descriptors::Descriptors;
use crate::diagnose::budget::Budget;
use crate::diagnose::{NamedProcess, Protocol, Socket, SocketState, clip_name};
use crate::sys::net::{self, InetSocket, UnixSocket};
use crate::sys::proc::Task;

/// What is said to be left out when the budget refuses a socket.
pub const SOME_SOCKETS: &str = "some sockets";
const SOCKET_BYTES: u64 = 384;
/// By default, Linux gives a client a port from this one up.
const FIRST_CHOSEN_PORT: u16 = 32768;

/// The socket tables of one network namespace. Each is read when it is first needed.
pub struct Sockets<'a> {
    budget: &'a Budget,
    task: Task,
    /// The sockets, and the index of each by its inode.
    inet: OnceCell<(Vec<InetSocket>, HashMap<u64, usize>)>,
    unix: OnceCell<HashMap<u64, UnixSocket>>,
    listening_ports: OnceCell<HashSet<u16>>,
}

impl<'a> Sockets<'a> {
    pub fn new(task: Task, budget: &'a Budget) -> Self {
        Self { budget, task, inet: OnceCell::new(), unix: OnceCell::new(), listening_ports: OnceCell::new() }
    }

    fn inet(&self) -> &(Vec<InetSocket>, HashMap<u64, usize>) {
        self.inet.get_or_init(|| {
            let all = self.budget.collect(SOME_SOCKETS, SOCKET_BYTES, net::inet_sockets(self.task));
            let by_inode = all.iter().zip(0..).map(|(socket, index)| (socket.inode, index)).collect();
            (all, by_inode)
        })
    }

    fn unix(&self) -> &HashMap<u64, UnixSocket> {
        self.unix.get_or_init(|| {
            let all = self.budget.collect(SOME_SOCKETS, SOCKET_BYTES, net::unix_sockets(self.task));
            all.into_iter().map(|socket| (socket.inode, socket)).collect()
        })
    }

    /// Whether it is a server's end of a connection. A server that is stopping may have closed its listener, and
    /// is then told from a client by its ports: the client's is one that the kernel chose, and nothing listens on it.
    pub fn is_accepted(&self, inode: u64) -> bool {
        let (inet, by_inode) = self.inet();
        let Some(own) = by_inode.get(&inode).map(|&index| &inet[index]) else {
            return self.unix().get(&inode).is_some_and(|own| own.path.is_some() && !own.is_listening);
        };
        let listening = self.listening_ports.get_or_init(|| {
            inet.iter().filter(|it| it.is_tcp && it.state == net::LISTEN).map(|it| it.local.port()).collect()
        });
        let is_clients_port = |port| port >= FIRST_CHOSEN_PORT && !listening.contains(&port);
        own.is_tcp
            && own.state == net::ESTABLISHED
            && (listening.contains(&own.local.port())
                || own.local.port() < FIRST_CHOSEN_PORT
                || is_clients_port(own.remote.port()))
    }

    pub fn describe(&self, inode: u64, waiter: Task, descriptors: &Descriptors) -> Option<Socket> {
        let owner = |inode| descriptors.socket_owner(inode, waiter.pid);
        let (inet, by_inode) = self.inet();
        match by_inode.get(&inode) {
            Some(&index) => Some(describe_inet(&inet[index], inet, owner)),
            None => self.describe_unix(inode, owner),
        }
    }

    fn describe_unix(&self, inode: u64, owner: impl Fn(u64) -> Option<NamedProcess>) -> Option<Socket> {
        let all = self.unix();
        let own = all.get(&inode)?;
        let peer = net::unix_peer(inode);
        let state = match peer {
            _ if own.is_listening => SocketState::Listening,
            Some(0) => SocketState::Unaccepted,
            _ => SocketState::Established,
        };
        let path = peer.and_then(|peer| all.get(&peer)?.path.as_deref()).or(own.path.as_deref());
        let address = clip_name(path.unwrap_or(Socket::UNNAMED));
        let is_inbound = own.path.is_some() && !own.is_listening;
        Some(Socket {
            protocol: Protocol::Unix,
            state,
            address,
            peer: peer.and_then(owner),
            is_inbound,
            is_stdin: false,
        })
    }
}

fn describe_inet(own: &InetSocket, all: &[InetSocket], owner: impl Fn(u64) -> Option<NamedProcess>) -> Socket {
    let protocol = if own.is_tcp { Protocol::Tcp } else { Protocol::Udp };
    let is_listening = |socket: &&InetSocket| socket.remote.port() == 0;
    if is_listening(&own) {
        let address = own.local.to_string();
        return Socket {
            protocol,
            state: SocketState::Listening,
            address,
            peer: None,
            is_inbound: false,
            is_stdin: false,
        };
    }
    let same_protocol = || all.iter().filter(|other| other.is_tcp == own.is_tcp);
    let other_end = same_protocol().find(|other| other.local == own.remote && other.remote == own.local);
    let is_remote_local = other_end.is_some() || own.remote.ip().is_loopback();
    let serves_remote = |listener: &&InetSocket| {
        listener.local.port() == own.remote.port()
            && (listener.local == own.remote || listener.local.ip().is_unspecified() && is_remote_local)
    };
    let state = match (own.state, other_end) {
        (net::SYN_SENT, _) => SocketState::Connecting,
        (net::ESTABLISHED, Some(other_end)) if other_end.inode == 0 => SocketState::Unaccepted,
        (net::ESTABLISHED, _) => SocketState::Established,
        _ => SocketState::Closing,
    };
    let accepted = other_end.filter(|other_end| other_end.inode != 0);
    let peer = accepted.or_else(|| same_protocol().filter(is_listening).find(serves_remote));
    let is_inbound = same_protocol().filter(is_listening).any(|listener| listener.local.port() == own.local.port());
    Socket {
        protocol,
        state,
        address: own.remote.to_string(),
        peer: peer.and_then(|peer| owner(peer.inode)),
        is_inbound,
        is_stdin: false,
    }
}
