//! The service manager that started us. While we stand in for it, it still hears the program's messages.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr};

use crate::report::log;
use crate::supervise::Surroundings;
use crate::sys::Pid;

pub struct Outer {
    socket: OwnedFd,
    has_warned: bool,
}

/// The longest time between two heartbeats that the manager allows us.
pub fn heartbeat(surroundings: &Surroundings) -> Option<Duration> {
    let is_for_us = surroundings.value("WATCHDOG_PID").is_none_or(|pid| pid.trim().parse() == Ok(Pid::this().as_raw()));
    let micros = surroundings.value("WATCHDOG_USEC")?.trim().parse().ok()?;
    (is_for_us && micros > 0).then(|| Duration::from_micros(micros))
}

fn warn(error: nix::Error) {
    log::warn(&format!("cannot pass the program's notifications on to NOTIFY_SOCKET: {}", error.desc().to_lowercase()));
}

impl Outer {
    /// None if there is no such manager, or it cannot be reached.
    pub fn connect(surroundings: &Surroundings) -> Option<Self> {
        let name = surroundings.value("NOTIFY_SOCKET").filter(|name| !name.is_empty())?;
        let connect = || {
            let address = match name.strip_prefix('@') {
                Some(name) => UnixAddr::new_abstract(name.as_bytes())?,
                None => UnixAddr::new(name)?,
            };
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let socket = socket::socket(AddressFamily::Unix, SockType::Datagram, flags, None)?;
            socket::connect(socket.as_raw_fd(), &address)?;
            Ok(Self { socket, has_warned: false })
        };
        connect().map_err(warn).ok()
    }

    /// MAINPID is left out, since the manager must go on signalling us and listening to us.
    pub fn pass_up(&mut self, message: &[u8], descriptors: &[RawFd]) {
        let lines = message.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"MAINPID"));
        let message: Vec<u8> = lines.flatten().copied().collect();
        if message.is_empty() {
            return;
        }
        let rights = [ControlMessage::ScmRights(descriptors)];
        let control = if descriptors.is_empty() { &[][..] } else { &rights };
        let parts = [IoSlice::new(&message)];
        let sent = socket::sendmsg::<()>(self.socket.as_raw_fd(), &parts, control, MsgFlags::MSG_NOSIGNAL, None);
        if let Err(error) = sent
            && !self.has_warned
        {
            self.has_warned = true;
            warn(error);
        }
    }
}
