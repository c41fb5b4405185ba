//! systemd's sd_notify protocol, from the manager's side.

mod outer;

use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::sys::socket::{
    self, AddressFamily, ControlMessageOwned, MsgFlags, SockFlag, SockType, UnixAddr, UnixCredentials,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use self::outer::Outer;
use super::Surroundings;
use crate::lifecycle::{Event, Observation, Stop};
use crate::policy::{Policy, Probe};
use crate::sys::{Pid, proc, reactor, user};

/// As in systemd, which drops a longer message too.
const MAX_MESSAGE: usize = 4096;
/// The most that one message can carry.
const MAX_DESCRIPTORS: usize = 253;
/// So that a flood cannot keep the loop from its deadlines.
const BATCH: usize = 64;

pub struct Notify {
    socket: AsyncFd<OwnedFd>,
    variables: Vec<(&'static str, Option<String>)>,
    counts_as_ready: bool,
    /// The manager that started us, if it listens too.
    outer: Option<Outer>,
    /// The last STATUS.
    pub status: Option<String>,
}

impl Notify {
    /// None unless a probe asks for it.
    pub fn open(policy: &Policy, surroundings: &Surroundings) -> io::Result<Option<Self>> {
        if !policy.uses_notify() {
            return Ok(None);
        }
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket::socket(AddressFamily::Unix, SockType::Datagram, flags, None)?;
        socket::setsockopt(&socket, socket::sockopt::PassCred, &true)?;
        // An abstract name needs no writable directory, and outlives a change of user.
        let name = format!("unwedge/{}/{:x}", Pid::this(), fastrand::u64(..));
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
        // The program must beat often enough for both managers.
        let heartbeat = [policy.limits().heartbeat, outer::heartbeat(surroundings)].into_iter().flatten().min();
        let variables = vec![
            ("NOTIFY_SOCKET", Some(format!("@{name}"))),
            ("WATCHDOG_USEC", heartbeat.map(|limit| limit.as_micros().to_string())),
            // Without it the watchdog is for any process, such as one behind a script.
            ("WATCHDOG_PID", None),
        ];
        let counts_as_ready = policy.startup.ready.contains(&Probe::Notify);
        Ok(Some(Self {
            socket: reactor::readable(socket)?,
            variables,
            counts_as_ready,
            outer: Outer::connect(surroundings),
            status: None,
        }))
    }

    /// What to set in the child's environment, or to take out of it.
    pub fn variables(&self) -> &[(&'static str, Option<String>)] {
        &self.variables
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Vec<Event> {
        let _ = self.socket.readable().await;
        self.drain()
    }

    pub fn drain(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..BATCH {
            match self.receive() {
                Ok(message) => {
                    let (new, status) = parse(&String::from_utf8_lossy(&message));
                    events.extend(
                        new.into_iter()
                            .filter(|event| *event != Event::Health(Observation::Ready) || self.counts_as_ready),
                    );
                    self.status = status.or(self.status.take());
                }
                Err(_) => {
                    let _ = self
                        .socket
                        .try_io(Interest::READABLE, |_| io::Result::<()>::Err(io::ErrorKind::WouldBlock.into()));
                    break;
                }
            }
        }
        events
    }

    /// One message. It is empty where it is not to be heeded.
    fn receive(&mut self) -> nix::Result<Vec<u8>> {
        let (mut message, mut control) =
            (vec![0; MAX_MESSAGE], nix::cmsg_space!(UnixCredentials, [RawFd; MAX_DESCRIPTORS]));
        let mut parts = [IoSliceMut::new(&mut message)];
        let received =
            socket::recvmsg::<()>(self.socket.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
        let mut is_heeded = false;
        let mut descriptors = Vec::new();
        for part in received.cmsgs().into_iter().flatten() {
            match part {
                ControlMessageOwned::ScmCredentials(sender) => is_heeded = is_descendant(sender),
                ControlMessageOwned::ScmRights(all) => descriptors.extend(all),
                _ => {}
            }
        }
        let length = if is_heeded && !received.flags.contains(MsgFlags::MSG_TRUNC) { received.bytes } else { 0 };
        message.truncate(length);
        if let Some(outer) = &mut self.outer {
            outer.pass_up(&message, &descriptors);
        }
        // A sender's BARRIER=1 waits for its descriptor to be closed.
        for fd in descriptors {
            let _ = nix::unistd::close(fd);
        }
        Ok(message)
    }
}

fn is_descendant(sender: UnixCredentials) -> bool {
    let pid = Pid::from_raw(sender.pid());
    let mut lineage = proc::lineage(pid).peekable();
    match lineage.peek() {
        // It is in another PID namespace.
        _ if sender.pid() <= 0 => false,
        // It has ended since. To lose its READY=1 would kill a healthy child, and its user could
        // have signalled the child anyway.
        None => [sender.uid(), 0].contains(&user::ids().0),
        Some(_) => lineage.any(|above| above == Pid::this()),
    }
}

/// The events in one message, and its STATUS.
pub fn parse(message: &str) -> (Vec<Event>, Option<String>) {
    let (mut events, mut status) = (Vec::new(), None);
    for (name, value) in message.lines().filter_map(|line| line.split_once('=')) {
        let span = || value.parse().ok().map(Duration::from_micros);
        match (name, value) {
            ("READY", "1") => events.extend([Event::Revived, Event::Health(Observation::Ready)]),
            ("STOPPING", "1") => events.push(Event::Stopping(Stop::Notified)),
            ("WATCHDOG", "1") => events.push(Event::Health(Observation::Heartbeat)),
            ("WATCHDOG", "trigger") => events.push(Event::Health(Observation::Triggered)),
            ("WATCHDOG_USEC", _) => events.extend(span().map(Observation::HeartbeatLimit).map(Event::Health)),
            ("EXTEND_TIMEOUT_USEC", _) => events.extend(span().map(Observation::Extend).map(Event::Health)),
            ("STATUS", _) => status = Some(value.to_owned()),
            _ => {}
        }
    }
    // An extension is for the state that the same message announces.
    events.sort_by_key(|event| matches!(event, Event::Health(Observation::Extend(_))));
    (events, status)
}
