//! The sockets of a network namespace, and who is at their other end.

use std::net::{IpAddr, SocketAddr};

use super::proc::Task;
use super::sock_diag::{self, Sockets, attribute, bytes_at};
use super::status::lines;

pub const ESTABLISHED: u8 = 1;
pub const SYN_SENT: u8 = 2;
pub const LISTEN: u8 = 10;

#[derive(Debug, Clone, PartialEq)]
pub struct InetSocket {
    pub is_tcp: bool,
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub state: u8,
    /// The inode is 0 for a connection that nobody has accepted.
    pub inode: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct UnixSocket {
    pub is_listening: bool,
    pub inode: u64,
    pub path: Option<String>,
}

/// The tables are read lazily, since those of a busy server are tens of megabytes long.
pub fn inet_sockets(task: Task) -> impl Iterator<Item = InetSocket> {
    tables(task, ["tcp", "tcp6"], true).chain(udp_sockets(task))
}

pub fn udp_sockets(task: Task) -> impl Iterator<Item = InetSocket> {
    tables(task, ["udp", "udp6"], false)
}

fn tables(task: Task, names: [&'static str; 2], is_tcp: bool) -> impl Iterator<Item = InetSocket> {
    let rows = names.into_iter().flat_map(move |name| lines(&task.path(&format!("net/{name}"))));
    rows.filter_map(move |row| parse_inet(&row, is_tcp))
}

/// How many UDP datagrams the network namespace of `task` has sent and received.
pub fn datagram_count(task: Task) -> Option<u64> {
    let counts_in = |line: String| match Vec::from_iter(line.split_whitespace())[..] {
        ["Udp:", received, _, _, sent, ..] => received.parse::<u64>().ok()?.checked_add(sent.parse().ok()?),
        ["Udp6InDatagrams" | "Udp6OutDatagrams", count] => count.parse().ok(),
        _ => None,
    };
    let rows = lines(&task.path("net/snmp")).chain(lines(&task.path("net/snmp6")));
    rows.filter_map(counts_in).reduce(u64::wrapping_add)
}

/// The state of each TCP socket on a local port of our own network namespace.
pub fn own_tcp_states(port: u16) -> Vec<u8> {
    let rows = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(|table| lines(table.as_ref()));
    rows.filter_map(|row| parse_inet(&row, true)).filter(|it| it.local.port() == port).map(|it| it.state).collect()
}

pub fn unix_sockets(task: Task) -> impl Iterator<Item = UnixSocket> {
    lines(&task.path("net/unix")).filter_map(|line| parse_unix(&line))
}

/// The inode of the socket that a descriptor points to, from a link such as `socket:[123]`.
pub fn socket_inode(link: &str) -> Option<u64> {
    link.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

pub fn socket_link(inode: u64) -> String {
    format!("socket:[{inode}]")
}

pub fn parse_inet(line: &str, is_tcp: bool) -> Option<InetSocket> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let state = u8::from_str_radix(state, 16).ok()?;
    Some(InetSocket { is_tcp, local: address(local)?, remote: address(remote)?, state, inode: inode.parse().ok()? })
}

/// The address is printed as 32-bit words in the machine's own byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let words =
        (0..host.len()).step_by(8).map(|at| Some(u32::from_str_radix(host.get(at..at + 8)?, 16).ok()?.to_ne_bytes()));
    let bytes = words.collect::<Option<Vec<_>>>()?.concat();
    let host =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(host.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

pub fn parse_unix(line: &str) -> Option<UnixSocket> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, _, _, flags, _, _, inode, ref path @ ..] = fields[..] else { return None };
    let path = (!path.is_empty()).then(|| path.join(" "));
    Some(UnixSocket { is_listening: flags == "00010000", inode: inode.parse().ok()?, path })
}

/// The inode at the other end of a Unix socket in our own network namespace.
pub fn unix_peer(inode: u64) -> Option<u64> {
    const SHOW_PEER: u32 = 4;
    const PEER: u16 = 2;
    Some(u32::from_le_bytes(unix_attribute(inode, SHOW_PEER, PEER)?).into())
}

/// The bytes that have come to such a socket, and have not been read.
pub fn unix_queued_bytes(inode: u64) -> Option<u64> {
    const SHOW_QUEUES: u32 = 16;
    const QUEUES: u16 = 4;
    Some(u32::from_le_bytes(unix_attribute(inode, SHOW_QUEUES, QUEUES)?).into())
}

/// The first word of an attribute that /proc does not show.
fn unix_attribute(inode: u64, show: u32, wanted: u16) -> Option<[u8; 4]> {
    /// The size of a `unix_diag_msg`, after which come the attributes.
    const MESSAGE_BYTES: usize = 16;
    // A `unix_diag_req`, as little-endian words. The last two say "any cookie".
    let request = [libc::AF_UNIX as u32, !0, inode.try_into().ok()?, show, !0, !0];
    let mut word = None;
    sock_diag::ask(Sockets::One, request.map(u32::to_le_bytes).as_flattened(), |message| {
        word = message.get(MESSAGE_BYTES..).and_then(|attributes| bytes_at(attribute(attributes, wanted)?, 0));
    });
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_end_of_a_real_unix_socket_names_the_other() {
        let (left, right) = std::os::unix::net::UnixStream::pair().unwrap();
        let [left, right] = [&left, &right].map(|end| nix::sys::stat::fstat(end).unwrap().st_ino);
        assert_eq!([unix_peer(left), unix_peer(right)], [Some(right), Some(left)]);
    }

    #[test]
    fn addresses_of_both_families_are_read() {
        let row = |local| format!("0: {local} 00000000:0000 0A 0:0 0:0 0 0 0 77 1");
        let read = |local| parse_inet(&row(local), true).unwrap().local.to_string();
        assert_eq!(read("0100007F:1F90"), "127.0.0.1:8080");
        assert_eq!(read("00000000000000000000000001000000:0050"), "[::1]:80");
        assert_eq!(read("0000000000000000FFFF00000100007F:0050"), "127.0.0.1:80");
    }
}
