//! The TCP sockets of our network namespace with their traffic, which only sock_diag(7) gives.

use std::net::IpAddr;
use std::time::Duration;

use super::net::{ESTABLISHED, LISTEN};
use super::sock_diag::{self, Sockets, attribute, bytes_at};

const INET_DIAG_INFO: u16 = 2;
const TCP_TIME_WAIT: u8 = 6;
const TCP_CLOSE_WAIT: u8 = 8;
/// How long the kernel keeps a closed connection in TIME_WAIT.
const TIME_WAIT: Duration = Duration::from_secs(60);
const MAX_CONNECTIONS: usize = 8192;
/// The size of an `inet_diag_msg`, after which come the attributes.
const MESSAGE_BYTES: usize = 72;
/// Where `tcp_info` has `tcpi_bytes_acked`. `tcpi_bytes_received` follows.
const BYTES_ACKED: usize = 120;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TcpSocket {
    pub inode: u64,
    pub local_port: u16,
    pub is_listening: bool,
    /// For a listener, how many connections wait to be accepted.
    pub queued: u32,
    /// The kernel has set the connection up, and the server has yet to accept it.
    pub is_unaccepted: bool,
    /// Set for a connection that both ends have closed.
    pub closed_ago: Option<Duration>,
    /// A number that no other socket has, even one with no inode.
    pub cookie: u64,
    /// The bytes received, plus the bytes that were sent and acknowledged.
    pub bytes: u64,
}

/// The sockets whose inode passes `is_wanted`. The list is empty if the kernel refuses the query.
pub fn sockets(is_wanted: impl Fn(u64) -> bool) -> Vec<TcpSocket> {
    let mut found = Vec::new();
    each(!(1 << TCP_TIME_WAIT), |message| found.extend(parse(message).filter(|socket| is_wanted(socket.inode))));
    found
}

/// The listening sockets. The kernel keeps them apart, so this is quick however many connections there are.
pub fn listeners() -> Vec<TcpSocket> {
    let mut found = Vec::new();
    each(1 << LISTEN, |message| found.extend(parse(message)));
    found
}

/// The addresses on which something listens on this port.
pub fn listening_addresses(port: u16) -> Vec<IpAddr> {
    let address = |message: &[u8]| match i32::from(*message.first()?) {
        libc::AF_INET => bytes_at::<4>(message, 8).map(IpAddr::from),
        _ => bytes_at::<16>(message, 8).map(IpAddr::from),
    };
    let mut found = Vec::new();
    each(1 << LISTEN, |message| {
        found.extend(address(message).filter(|_| parse(message).is_some_and(|socket| socket.local_port == port)));
    });
    found
}

/// The connections of the server on this port, with the ends that its clients on loopback have closed.
pub fn connections(port: u16) -> Vec<TcpSocket> {
    let mut found = Vec::new();
    each(!(1 << LISTEN), |message| {
        let Some(socket) = parse(message).filter(|_| found.len() < MAX_CONNECTIONS) else { return };
        let is_from_client = socket.closed_ago.is_some() && bytes_at(message, 6) == Some(port.to_be_bytes());
        // A connection from an address to that same address stays on this machine.
        let is_local = message.get(8..24) == message.get(24..40);
        if socket.local_port == port || is_from_client && is_local {
            found.push(socket);
        }
    });
    found
}

/// Hands over the kernel's message on each socket that is in one of the `states`, which has a bit for each.
fn each(states: u32, mut take: impl FnMut(&[u8])) {
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An `inet_diag_req_v2` that names no socket.
        let mut request = [0; 56];
        request[..3].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1)]);
        request[4..8].copy_from_slice(&states.to_le_bytes());
        sock_diag::ask(Sockets::All, &request, &mut take);
    }
}

fn parse(message: &[u8]) -> Option<TcpSocket> {
    let info = message.get(MESSAGE_BYTES..).and_then(|attributes| attribute(attributes, INET_DIAG_INFO));
    let count = |at| info.and_then(|info| bytes_at(info, at)).map_or(0, u64::from_le_bytes);
    let number = |at| bytes_at(message, at).map(u32::from_le_bytes);
    let state = *message.get(1)?;
    let expires = Duration::from_millis(number(52)?.into());
    Some(TcpSocket {
        inode: number(68)?.into(),
        queued: number(56)?,
        is_unaccepted: number(68)? == 0 && matches!(state, ESTABLISHED | TCP_CLOSE_WAIT),
        closed_ago: (state == TCP_TIME_WAIT).then(|| TIME_WAIT.saturating_sub(expires)),
        cookie: u64::from_le_bytes(bytes_at(message, 44)?),
        local_port: u16::from_be_bytes(bytes_at(message, 4)?),
        is_listening: state == LISTEN,
        bytes: count(BYTES_ACKED).wrapping_add(count(BYTES_ACKED + 8)),
    })
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn the_traffic_of_a_real_connection_is_counted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        client.write_all(b"12345").unwrap();
        server.read_exact(&mut [0; 5]).unwrap();
        let inodes =
            [nix::sys::stat::fstat(&listener), nix::sys::stat::fstat(&server)].map(|stat| stat.unwrap().st_ino);
        let found = super::sockets(|inode| inodes.contains(&inode));
        let port = listener.local_addr().unwrap().port();
        let seen: Vec<_> = found.iter().map(|socket| (socket.is_listening, socket.local_port, socket.bytes)).collect();
        assert_eq!(seen, [(true, port, 0), (false, port, 5)]);
    }
}
