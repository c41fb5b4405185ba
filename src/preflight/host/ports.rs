//! Whether a port can be bound. It is never listened on, so no client or probe can mistake us for
//! the program.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

use crate::policy::RuleId;
use crate::policy::host::Port;
use crate::preflight::Finding;
use crate::sys::net;

const EVERYWHERE: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::UNSPECIFIED), IpAddr::V6(Ipv6Addr::UNSPECIFIED)];

pub fn check(port: Port) -> Option<Finding> {
    let finding = |message| Finding::new(RuleId::HostPort, &port.to_string(), message);
    let addresses = if port.address.is_some() { port.address.as_slice() } else { &EVERYWHERE };
    addresses.iter().find_map(|&address| match bind(SocketAddr::new(address, port.number), port.is_udp).err()?.kind() {
        ErrorKind::AddrInUse if port.is_udp || !only_lingers(port.number) => Some(
            finding("this port is already in use")
                .cause("another process has bound it; a pod's containers share their ports, and with hostNetwork the node's")
                .fix("stop that process, or choose another port"),
        ),
        ErrorKind::AddrNotAvailable if port.address.is_some() => Some(finding("this machine has no such address")),
        // The program's own file may carry the capability that we lack.
        ErrorKind::PermissionDenied => Some(
            finding("this user may not bind this port")
                .suspicion()
                .fix("choose a port from 1024 up, or grant NET_BIND_SERVICE"),
        ),
        _ => None,
    })
}

fn bind(address: SocketAddr, is_udp: bool) -> io::Result<()> {
    if is_udp {
        return UdpSocket::bind(address).map(drop);
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)
}

/// Whether only old connections hold the port, and no listener. SO_REUSEADDR gets past an old connection
/// only if that connection had the option too.
fn only_lingers(port: u16) -> bool {
    let states = net::own_tcp_states(port);
    !states.is_empty() && !states.contains(&net::LISTEN)
}
