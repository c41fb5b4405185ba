//! Asks the kernel about the sockets of our network namespace, through sock_diag(7).

use std::os::fd::AsRawFd;

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub enum Sockets {
    One,
    All,
}

/// Sends `request`, and hands over each message of the answer. Neither has a netlink header.
pub fn ask(about: Sockets, request: &[u8], mut take: impl FnMut(&[u8])) -> Option<()> {
    let flags = match about {
        Sockets::One => libc::NLM_F_REQUEST,
        Sockets::All => libc::NLM_F_REQUEST | libc::NLM_F_DUMP,
    };
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&((HEADER_BYTES + request.len()) as u32).to_le_bytes());
    header[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_le_bytes());
    header[6..8].copy_from_slice(&(flags as u16).to_le_bytes());
    let protocol = SockProtocol::NetlinkSockDiag;
    let kernel = socket::socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol).ok()?;
    socket::send(kernel.as_raw_fd(), &[&header, request].concat(), MsgFlags::empty()).ok()?;
    let mut answer = vec![0; 32 * 1024];
    loop {
        let length = socket::recv(kernel.as_raw_fd(), &mut answer, MsgFlags::MSG_DONTWAIT).ok()?;
        let mut rest = answer.get(..length).filter(|rest| !rest.is_empty())?;
        while !rest.is_empty() {
            let length = u32::from_le_bytes(bytes_at(rest, 0)?) as usize;
            if u16::from_le_bytes(bytes_at(rest, 4)?) != SOCK_DIAG_BY_FAMILY {
                return Some(());
            }
            take(rest.get(HEADER_BYTES..length)?);
            rest = rest.get(length.next_multiple_of(4)..)?;
        }
    }
}

/// The value of one of the `attributes` with which a message ends.
pub fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_le_bytes(bytes_at(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_le_bytes(bytes_at(attributes, 2)?) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

pub fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
