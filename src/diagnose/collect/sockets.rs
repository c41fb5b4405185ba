//! A socket's state, its address, and the process at its other end.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::descriptors::Descriptors;
use crate::diagnose::budget::Budget;
use crate::diagnose::{Socket, SocketState};
use crate::sys::net::{self, InetSocket, UnixSocket};
use crate::sys::proc::Task;

const SOCKET_BYTES: u64 = 384;

/// The tables of one network namespace, each read when first needed.
pub struct Sockets<'a> {
    budget: &'a Budget,
    task: Task,
    inet: OnceCell<(Vec<InetSocket>, HashMap<u64, usize>)>,
    unix: OnceCell<HashMap<u64, UnixSocket>>,
}

impl<'a> Sockets<'a> {
    pub fn new(task: Task, budget: &'a Budget) -> Self {
        Self { budget, task, inet: OnceCell::new(), unix: OnceCell::new() }
    }

    pub fn describe(&self, inode: u64, task: Task, descriptors: &Descriptors) -> Option<Socket> {
        let owner = |inode| descriptors.socket_owner(inode, task.pid);
        let (inet, by_inode) = self.inet.get_or_init(|| {
            let all = self.budget.collect("some sockets", SOCKET_BYTES, net::inet_sockets(self.task));
            let by_inode = all.iter().zip(0..).map(|(socket, index)| (socket.inode, index)).collect();
            (all, by_inode)
        });
        if let Some(own) = by_inode.get(&inode).map(|&index| &inet[index]) {
            let protocol = if own.is_tcp { "TCP" } else { "UDP" }.to_owned();
            if own.remote.port() == 0 {
                return Some(Socket {
                    protocol,
                    state: SocketState::Listening,
                    address: own.local.to_string(),
                    peer: None,
                    is_inbound: false,
                });
            }
            let alike = || inet.iter().filter(|other| other.is_tcp == own.is_tcp);
            let far = alike().find(|other| (other.local, other.remote) == (own.remote, own.local));
            let is_listener = |other: &&InetSocket| {
                let is_here = other.local.ip().is_unspecified() && (far.is_some() || own.remote.ip().is_loopback());
                other.remote.port() == 0
                    && other.local.port() == own.remote.port()
                    && (is_here || other.local == own.remote)
            };
            let state = match (own.state, far) {
                (net::SYN_SENT, _) => SocketState::Connecting,
                (net::ESTABLISHED, Some(far)) if far.inode == 0 => SocketState::Unaccepted,
                (net::ESTABLISHED, _) => SocketState::Established,
                _ => SocketState::Closing,
            };
            let peer =
                far.filter(|far| far.inode != 0).or_else(|| alike().find(is_listener)).and_then(|far| owner(far.inode));
            let is_inbound = alike().any(|other| other.remote.port() == 0 && other.local.port() == own.local.port());
            return Some(Socket { protocol, state, address: own.remote.to_string(), peer, is_inbound });
        }
        let unix = self.unix.get_or_init(|| {
            let all = self.budget.collect("some sockets", SOCKET_BYTES, net::unix_sockets(self.task));
            all.into_iter().map(|socket| (socket.inode, socket)).collect()
        });
        let (own, far) = (unix.get(&inode)?, net::unix_peer(inode));
        let state = match far {
            _ if own.is_listening => SocketState::Listening,
            Some(0) => SocketState::Unaccepted,
            _ => SocketState::Established,
        };
        let path = far.and_then(|far| unix.get(&far)?.path.as_ref()).or(own.path.as_ref());
        let address = path.map_or_else(|| Socket::UNNAMED.to_owned(), |path| crate::text::clip(path, 200));
        let is_inbound = own.path.is_some() && !own.is_listening;
        Some(Socket { protocol: "Unix".to_owned(), state, address, peer: far.and_then(owner), is_inbound })
    }
}
