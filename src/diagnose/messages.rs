//! Tells whether a process may have used its UDP or Unix sockets between two looks. The kernel counts neither
//! `send` among a thread's bytes nor the traffic of such a socket.

use std::collections::{HashMap, HashSet};

use crate::sys::proc::Task;
use crate::sys::{Pid, net};

const MAX_UNIX_SOCKETS: usize = 256;

#[derive(Default)]
pub struct Messages {
    /// How many datagrams its network namespace has sent and received, if it has a UDP socket.
    datagrams: Option<u64>,
    /// The bytes that wait in each of its Unix sockets.
    queued: HashMap<u64, Option<u64>>,
    /// Its Unix connections to a server, or from a client.
    connections: HashSet<u64>,
}

impl Messages {
    /// `sockets` are the inodes of its sockets that are not TCP.
    pub fn of(pid: Pid, mut sockets: HashSet<u64>) -> Self {
        let (task, us) = (Task::main(pid), Task::main(Pid::this()));
        // What it inherited through us, such as the journal's socket on stdout, says nothing about the program.
        for inherited in us.descriptors().filter_map(|fd| net::socket_inode(&us.descriptor(fd)?)) {
            sockets.remove(&inherited);
        }
        if sockets.is_empty() {
            return Self::default();
        }
        let has_udp = net::udp_sockets(task).any(|socket| sockets.contains(&socket.inode));
        let own = net::unix_sockets(task).filter(|socket| !socket.is_listening && sockets.contains(&socket.inode));
        let own = Vec::from_iter(own.take(MAX_UNIX_SOCKETS));
        let mut peers: HashMap<u64, u64> =
            own.iter().filter_map(|it| Some((net::unix_peer(it.inode)?, it.inode))).collect();
        // The two ends of a socket pair have no name. The other end is its own, or that of a child, whose work is seen.
        for unnamed in net::unix_sockets(task).filter(|socket| socket.path.is_none()) {
            peers.remove(&unnamed.inode);
        }
        let named = own.iter().filter(|socket| socket.path.is_some()).map(|socket| socket.inode);
        Self {
            datagrams: has_udp.then(|| net::datagram_count(task)).flatten(),
            queued: own.iter().map(|socket| (socket.inode, net::unix_queued_bytes(socket.inode))).collect(),
            connections: named.chain(peers.into_values()).collect(),
        }
    }

    pub fn may_have_passed_since(&self, earlier: &Self) -> bool {
        self.datagrams != earlier.datagrams
            || self.queued.iter().any(|(inode, bytes)| earlier.queued.get(inode).is_some_and(|then| then != bytes))
            || !self.connections.is_disjoint(&earlier.connections)
    }
}
