//! Puts one thread and its wait into words.

use indexmap::IndexSet;

use super::{Frame, NamedProcess, Process, Protocol, Socket, SocketState, State, Thread, Wait};
use crate::text;

const MAX_CALLERS: usize = 3;
const MAX_LISTED: usize = 3;
const PAUSES: [&str; 8] = ["sleep", "pause", "delay", "nap", "snooze", "backoff", "back_off", "retry"];
const OUT_OF_SIGHT: &str = "a process that is out of sight";

/// The words for a wait. The place in the code goes between the two parts.
struct Phrase {
    wait: String,
    /// Who could end the wait, or why nobody does. It begins with a comma, or is empty.
    remark: String,
}

impl Phrase {
    fn of(wait: impl Into<String>) -> Self {
        Self { wait: wait.into(), remark: String::new() }
    }

    fn with(self, remark: impl Into<String>) -> Self {
        Self { remark: remark.into(), ..self }
    }
}

impl Thread {
    /// What the thread is called within its process.
    pub fn title(&self, process: &Process) -> String {
        if self.tid == process.pid && process.main_thread().is_some_and(|main| main.tid == self.tid) {
            "the main thread".to_owned()
        } else if self.name == process.name {
            format!("thread {}", self.tid)
        } else {
            text::quote(&self.name)
        }
    }

    /// The program's own innermost frame.
    pub fn own_frame(&self) -> Option<&Frame> {
        self.stack.iter().find(|frame| !frame.is_library)
    }

    /// Where the program called the dependency that [`Self::own_frame`] is in.
    pub fn dependency_caller(&self) -> Option<&Frame> {
        self.own_frame().filter(|frame| frame.is_dependency)?;
        self.stack.iter().find(|frame| !frame.is_library && !frame.is_dependency)
    }

    /// " at " and the program's own innermost frame. It is empty if there is no such frame.
    pub fn at_own_frame(&self) -> String {
        self.own_frame().map(|frame| format!(" at {frame}")).unwrap_or_default()
    }

    /// A function that only passes the time says nothing about what the program is waiting for. Its caller does.
    fn caller_of_pause(&self) -> Option<&Frame> {
        let is_pause = |frame: &&Frame| {
            let name = frame.function.rsplit(['.', ':']).next().unwrap_or_default().to_lowercase();
            PAUSES.iter().any(|word| name.contains(word))
        };
        self.own_frame().filter(|frame| is_pause(frame) && (self.is_timed || self.wait == Some(Wait::Sleep)))?;
        self.stack.iter().filter(|frame| !frame.is_library).find(|frame| !is_pause(frame))
    }

    fn place(&self) -> Option<String> {
        let caller = self
            .dependency_caller()
            .or_else(|| self.caller_of_pause())
            .map(|caller| format!(", under {caller}"))
            .unwrap_or_default();
        Some(format!("{}{caller}", self.own_frame()?))
    }

    /// The program's innermost frames. They show how a thread came back to a lock that it already holds.
    fn call_path(&self) -> Option<String> {
        let own = self.stack.iter().filter(|frame| !frame.is_library).take(1 + MAX_CALLERS).map(Frame::to_string);
        own.reduce(|inner, caller| format!("{inner} under {caller}"))
    }

    /// Where the thread is, as in "in Queue.get, called from flush(app.c:12)".
    pub fn site(&self) -> Option<String> {
        let own = self.stack.iter().position(|frame| !frame.is_library);
        Some(match own {
            Some(0) => format!("at {}", self.place()?),
            Some(own) => format!("in {}, called from {}", self.stack[own - 1].function, self.place()?),
            None => format!("in {}", self.stack.first()?.function),
        })
    }

    /// The thread's state, in a few words that many threads may share. They follow "is".
    pub fn doing(&self) -> String {
        let place =
            self.syscall.as_ref().or(self.wchan.as_ref()).map(|place| format!(" in {place}")).unwrap_or_default();
        match (self.state, &self.wait) {
            (State::Spinning, _) => "spinning on the CPU".to_owned(),
            (State::Running, _) => "running".to_owned(),
            (State::Uninterruptible, _) => format!("in uninterruptible I/O{place}"),
            (State::Stopped, _) => "stopped by a signal or a debugger".to_owned(),
            (State::Exited, _) => "a zombie".to_owned(),
            (_, Some(Wait::Signal)) if self.tid < 0 => "waiting for a signal".to_owned(),
            (_, Some(Wait::Runtime { what })) if !self.is_idle => format!("waiting in {what}"),
            _ => format!("{}{place}", if self.is_idle { "idle" } else { "asleep" }),
        }
    }

    /// What the thread waits for, where, and who could end that wait. The words follow its name.
    /// `owner` is the name of the thread that it waits for, and `child` gives the name of a process.
    pub fn describe_wait(&self, owner: Option<String>, child: impl Fn(i32) -> String) -> String {
        // Where the wait has been named, the library call that makes it adds nothing.
        let site = match &self.wait {
            None | Some(Wait::Futex | Wait::Sleep) => self.site(),
            Some(Wait::Mutex { owner, .. } | Wait::Lock { owner: Some(owner), .. }) if *owner == self.tid => {
                self.call_path().map(|path| format!("at {path}"))
            }
            Some(_) => self.place().map(|place| format!("at {place}")),
        };
        self.describe_wait_at(site, owner, child)
    }

    /// The same, with the words for the place given.
    pub fn describe_wait_at(
        &self,
        site: Option<String>,
        owner: Option<String>,
        child: impl Fn(i32) -> String,
    ) -> String {
        let Phrase { wait, remark } = match (self.state, &self.wait) {
            (State::Uninterruptible, Some(Wait::File { path })) => Phrase::of(format!("is {} on {path}", self.doing())),
            (State::Uninterruptible, Some(wait @ Wait::Children { .. }))
            | (State::Sleeping | State::Running, Some(wait)) => self.phrase(wait, owner.as_deref(), child),
            _ => Phrase::of(format!("is {}", self.doing())),
        };
        format!("{wait}{}{remark}", site.map(|site| format!(" {site}")).unwrap_or_default())
    }

    fn phrase(&self, wait: &Wait, owner: Option<&str>, child: impl Fn(i32) -> String) -> Phrase {
        let call = self.syscall.as_deref().unwrap_or("a system call");
        let held = format!(", held by {}", owner.unwrap_or("a thread that has exited"));
        match wait {
            Wait::Lock { name, owner: None } => Phrase::of(format!("waits for {name}")),
            Wait::Lock { name, .. } => Phrase::of(format!("waits for {name}")).with(held),
            Wait::Mutex { name: Some(name), .. } => Phrase::of(format!("waits for the mutex {name}")).with(held),
            Wait::Mutex { .. } => Phrase::of("waits for a mutex").with(held),
            Wait::Join { .. } => Phrase::of(format!("waits for {} to end", owner.unwrap_or("a thread"))),
            Wait::Result { .. } => Phrase::of(format!("waits for a result from {}", owner.unwrap_or("a thread"))),
            Wait::Runtime { what } => Phrase::of(format!("waits in {what}")),
            Wait::FileLock { path, holder } => {
                let holder = holder.as_ref().map_or(OUT_OF_SIGHT.to_owned(), NamedProcess::to_string);
                Phrase::of(format!("waits in {call} for the lock on {path}")).with(format!(", held by {holder}"))
            }
            Wait::Fifo { path, is_writing } => {
                let other_end = if *is_writing { "reading" } else { "writing" };
                Phrase::of(format!("waits to open the FIFO {path}"))
                    .with(format!(", which nobody opens for {other_end}"))
            }
            Wait::Pipe { path, fd, is_writing, others } => on_pipe(path.as_deref(), *fd, *is_writing, others),
            Wait::Socket(socket) => on_socket(call, socket),
            Wait::File { path } => Phrase::of(format!("waits in {call} on {path}")),
            Wait::Children { pids } if pids.is_empty() => {
                Phrase::of("waits for a child").with(", which began during this look, as in a retry loop")
            }
            Wait::Children { pids } => {
                let names: Vec<String> = pids.iter().map(|&pid| child(pid)).collect();
                let noun = if names.len() == 1 { "child" } else { "children" };
                Phrase::of(format!("waits for its {noun} {}", text::some_of(&names, MAX_LISTED)))
            }
            Wait::Events { sockets } => Phrase::of(format!("waits in {call} for events")).with(watched(sockets)),
            Wait::Futex if self.stack.is_empty() => Phrase::of("waits on a condition variable, semaphore or lock"),
            Wait::Futex => Phrase::of("waits"),
            Wait::Signal => Phrase::of("waits for a signal"),
            Wait::Sleep => Phrase::of("is asleep on a timer"),
        }
    }
}

impl Socket {
    /// The process at the other end, after the words `lead`. It is empty if that process is not known.
    pub fn peer_after(&self, lead: &str) -> String {
        self.peer.as_ref().map(|peer| format!("{lead} {peer}")).unwrap_or_default()
    }
}

fn on_pipe(path: Option<&str>, fd: i32, is_writing: bool, others: &[NamedProcess]) -> Phrase {
    let pipe = path.map_or("a pipe".to_owned(), |path| format!("the FIFO {path}"));
    let stream = usize::try_from(fd).ok().and_then(|fd| ["stdin", "stdout", "stderr"].get(fd));
    let pipe = stream.map_or(pipe.clone(), |stream| format!("its {stream}, {pipe}"));
    let others = if others.is_empty() { OUT_OF_SIGHT.to_owned() } else { text::some_of(others, MAX_LISTED) };
    if is_writing {
        Phrase::of(format!("waits to write to {pipe}")).with(format!(", which is full and not being read by {others}"))
    } else {
        Phrase::of(format!("waits to read from {pipe}")).with(format!(", whose writing end is held by {others}"))
    }
}

fn on_socket(call: &str, socket: &Socket) -> Phrase {
    let address = &socket.address;
    let direction = if socket.is_inbound { "from" } else { "to" };
    let connection = match socket.protocol {
        _ if address == Socket::UNNAMED && socket.is_stdin => "its stdin".to_owned(),
        _ if address == Socket::UNNAMED => "a Unix socket".to_owned(),
        Protocol::Unix => format!("a Unix connection to {address}"),
        Protocol::Tcp => format!("a TCP connection {direction} {address}"),
        Protocol::Udp => format!("a UDP connection {direction} {address}"),
    };
    let waits = Phrase::of(format!("waits in {call} on {connection}"));
    match socket.state {
        SocketState::Listening => Phrase::of(format!("waits in {call} for a client on {address}")),
        SocketState::Connecting => Phrase::of(format!("waits to connect to {address}"))
            .with(format!(", which does not answer{}", socket.peer_after(" and belongs to"))),
        SocketState::Unaccepted => waits.with(format!(", which has not been accepted{}", socket.peer_after(" by"))),
        SocketState::Closing => waits.with(", which is half closed"),
        SocketState::Established if address.ends_with(":53") => {
            Phrase::of(format!("waits for an answer from the DNS server {address}"))
        }
        SocketState::Established if call.starts_with("write") || call.starts_with("send") => {
            waits.with(format!(", which is full and not being read{}", socket.peer_after(" by")))
        }
        SocketState::Established => waits.with(socket.peer_after(", whose other end is")),
    }
}

/// The servers that a process's event loops have a connection to. One of them may owe it an answer.
pub fn servers(process: &Process) -> Option<String> {
    let polled = process.threads.iter().flat_map(|thread| match &thread.wait {
        Some(Wait::Events { sockets }) => &sockets[..],
        Some(Wait::Socket(socket)) if thread.is_idle => std::slice::from_ref(socket),
        _ => &[],
    });
    let outbound =
        polled.filter(|it| !it.is_inbound && it.state != SocketState::Listening && it.address != Socket::UNNAMED);
    let describe = |socket: &Socket| {
        let state = match socket.state {
            SocketState::Connecting => " (still connecting)",
            SocketState::Unaccepted => " (not yet accepted)",
            _ => "",
        };
        format!("{}{}{state}", socket.address, socket.peer_after(" of"))
    };
    Some(format!("it has a connection open to {}", list_distinct(outbound.map(describe), MAX_LISTED)?))
}

/// A remark on the sockets that a wait for events watches.
fn watched(sockets: &[Socket]) -> String {
    let shown = sockets.iter().filter(|it| it.protocol != Protocol::Unix || it.state == SocketState::Listening);
    let describe = |socket: &Socket| match socket.state {
        SocketState::Listening => format!("listening on {}", socket.address),
        SocketState::Connecting => format!("still connecting to {}", socket.address),
        _ => format!("connected to {}", socket.address),
    };
    list_distinct(shown.map(describe), MAX_LISTED).map(|list| format!(", {list}")).unwrap_or_default()
}

/// Lists up to `limit` of the items, each only once. None if there are no items.
pub fn list_distinct(items: impl Iterator<Item = String>, limit: usize) -> Option<String> {
    let distinct = Vec::from_iter(items.collect::<IndexSet<_>>());
    (!distinct.is_empty()).then(|| text::some_of(&distinct, limit))
}
