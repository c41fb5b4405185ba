//! One thread and its wait, in words.

use super::{Frame, Party, Process, Socket, SocketState, State, Thread, Wait};
use crate::text;

const MAX_CALLERS: usize = 3;

impl Socket {
    pub const UNNAMED: &str = "an unnamed socket";
}

impl Thread {
    /// What it is called within its process.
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

    fn place(&self) -> Option<String> {
        let caller = self.dependency_caller().map(|caller| format!(", under {caller}")).unwrap_or_default();
        Some(format!("{}{caller}", self.own_frame()?))
    }

    /// How a thread came back to a lock that it holds is in its callers.
    fn path(&self) -> Option<String> {
        let own = self.stack.iter().filter(|frame| !frame.is_library).take(1 + MAX_CALLERS).map(Frame::to_string);
        own.reduce(|inner, caller| format!("{inner} under {caller}"))
    }

    /// "in CompletableFuture.join, called from StuckHook.flush(StuckHook.java:12)".
    pub fn site(&self) -> Option<String> {
        let own = self.stack.iter().position(|frame| !frame.is_library);
        Some(match own {
            Some(0) => format!("at {}", self.place()?),
            Some(own) => format!("in {}, called from {}", self.stack[own - 1].function, self.place()?),
            None => format!("in {}", self.stack.first()?.function),
        })
    }

    /// In a few words that many threads may share. Follows "is".
    pub fn doing(&self) -> String {
        let place =
            self.syscall.as_ref().or(self.wchan.as_ref()).map(|place| format!(" in {place}")).unwrap_or_default();
        match (self.state, &self.wait) {
            (State::Spinning, _) => "spinning on the CPU".to_owned(),
            (State::Running, _) => "running".to_owned(),
            (State::Uninterruptible, _) => format!("in uninterruptible I/O{place}"),
            (State::Stopped, _) => "stopped by a signal or a debugger".to_owned(),
            (State::Exited, _) => "a zombie".to_owned(),
            (_, Some(Wait::Runtime { what })) if !self.is_idle => format!("waiting in {what}"),
            _ => format!("{}{place}", if self.is_idle { "idle" } else { "asleep" }),
        }
    }

    /// What it waits for, where, and who could end that. Follows its name. `owner` and `child` give
    /// the names of a thread and of a process.
    pub fn account(&self, owner: Option<String>, child: impl Fn(i32) -> String) -> String {
        let call = self.syscall.as_deref().unwrap_or("a system call");
        let held = || match &owner {
            Some(owner) => format!(", held by {owner}"),
            None => ", held by a thread that has exited".to_owned(),
        };
        let (what, whom) = match (self.state, &self.wait) {
            (State::Uninterruptible, Some(Wait::File { path })) => {
                (format!("is {} on {path}", self.doing()), String::new())
            }
            (State::Uninterruptible, Some(Wait::Children { .. }))
            | (State::Sleeping, Some(_))
            | (State::Running, Some(_)) => match self.wait.as_ref() {
                Some(Wait::Lock { name, owner: None }) => (format!("waits for {name}"), String::new()),
                Some(Wait::Lock { name, .. }) => (format!("waits for {name}"), held()),
                Some(Wait::Mutex { name: Some(name), .. }) => (format!("waits for the mutex {name}"), held()),
                Some(Wait::Mutex { .. }) => ("waits for a mutex".to_owned(), held()),
                Some(Wait::Join { .. }) => {
                    (format!("waits for {} to end", owner.as_deref().unwrap_or("a thread")), String::new())
                }
                Some(Wait::Runtime { what }) => (format!("waits in {what}"), String::new()),
                Some(Wait::FileLock { path, holder }) => {
                    let holder = holder.as_ref().map_or("a process that is out of sight".to_owned(), Party::to_string);
                    (format!("waits in {call} for the lock on {path}"), format!(", held by {holder}"))
                }
                Some(Wait::Fifo { path, is_writing }) => (
                    format!("waits to open the FIFO {path}"),
                    format!(", which nobody opens for {}", if *is_writing { "reading" } else { "writing" }),
                ),
                Some(Wait::Pipe { path, fd, is_writing, others }) => pipe(path.as_deref(), *fd, *is_writing, others),
                Some(Wait::Socket(socket)) => on_socket(call, socket),
                Some(Wait::File { path }) => (format!("waits in {call} on {path}"), String::new()),
                Some(Wait::Children { pids }) if pids.is_empty() => {
                    ("waits for a child".to_owned(), ", which began during this look, as in a retry loop".to_owned())
                }
                Some(Wait::Children { pids }) => {
                    let names: Vec<String> = pids.iter().map(|&pid| child(pid)).collect();
                    (
                        format!(
                            "waits for its {} {}",
                            if names.len() == 1 { "child" } else { "children" },
                            text::some_of(&names, 3)
                        ),
                        String::new(),
                    )
                }
                Some(Wait::Events { sockets }) => (format!("waits in {call} for events"), watching(sockets)),
                Some(Wait::Futex) if self.stack.is_empty() => {
                    ("waits on a condition variable, semaphore or lock".to_owned(), String::new())
                }
                Some(Wait::Futex) => ("waits".to_owned(), String::new()),
                Some(Wait::Signal) => ("waits for a signal".to_owned(), String::new()),
                Some(Wait::Sleep) | None => ("is asleep on a timer".to_owned(), String::new()),
            },
            _ => (format!("is {}", self.doing()), String::new()),
        };
        // Where the wait has been named, the library call that makes it adds nothing.
        let site = match &self.wait {
            None | Some(Wait::Futex | Wait::Sleep) => self.site(),
            Some(Wait::Mutex { owner, .. } | Wait::Lock { owner: Some(owner), .. }) if *owner == self.tid => {
                self.path().map(|path| format!("at {path}"))
            }
            Some(_) => self.place().map(|place| format!("at {place}")),
        };
        format!("{what}{}{whom}", site.map(|site| format!(" {site}")).unwrap_or_default())
    }
}

fn pipe(path: Option<&str>, fd: i32, is_writing: bool, others: &[Party]) -> (String, String) {
    let pipe = path.map_or("a pipe".to_owned(), |path| format!("the FIFO {path}"));
    let stream = usize::try_from(fd).ok().and_then(|fd| ["stdin", "stdout", "stderr"].get(fd));
    let pipe = stream.map_or(pipe.clone(), |stream| format!("its {stream}, {pipe}"));
    let others = if others.is_empty() { "a process that is out of sight".to_owned() } else { text::some_of(others, 3) };
    match is_writing {
        true => (format!("waits to write to {pipe}"), format!(", which is full and not being read by {others}")),
        false => (format!("waits to read from {pipe}"), format!(", whose writing end is held by {others}")),
    }
}

fn on_socket(call: &str, socket: &Socket) -> (String, String) {
    let Socket { protocol, address, .. } = socket;
    let peer = |lead: &str| socket.peer.as_ref().map(|peer| format!("{lead} {peer}")).unwrap_or_default();
    let connection = match address.as_str() {
        Socket::UNNAMED => format!("waits in {call} on a Unix socket"),
        _ => format!(
            "waits in {call} on a {protocol} connection {} {address}",
            if socket.is_inbound && protocol != "Unix" { "from" } else { "to" }
        ),
    };
    match socket.state {
        SocketState::Listening => (format!("waits in {call} for a client on {address}"), String::new()),
        SocketState::Connecting => {
            (format!("waits to connect to {address}"), format!(", which does not answer{}", peer(" and belongs to")))
        }
        SocketState::Unaccepted => (connection, format!(", which has not been accepted{}", peer(" by"))),
        SocketState::Closing => (connection, ", which is half closed".to_owned()),
        SocketState::Established if address.ends_with(":53") => {
            (format!("waits for an answer from the DNS server {address}"), String::new())
        }
        SocketState::Established if call.starts_with("write") || call.starts_with("send") => {
            (connection, format!(", which is full and not being read{}", peer(" by")))
        }
        SocketState::Established => (connection, peer(", whose other end is")),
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
    let told = |socket: &Socket| {
        let state = match socket.state {
            SocketState::Connecting => " (still connecting)",
            SocketState::Unaccepted => " (not yet accepted)",
            _ => "",
        };
        format!(
            "{}{}{state}",
            socket.address,
            socket.peer.as_ref().map(|peer| format!(" of {peer}")).unwrap_or_default()
        )
    };
    let each = Vec::from_iter(outbound.map(told).collect::<indexmap::IndexSet<_>>());
    (!each.is_empty()).then(|| format!("it has a connection open to {}", text::some_of(&each, 3)))
}

fn watching(sockets: &[Socket]) -> String {
    let each = sockets.iter().filter(|socket| socket.protocol != "Unix" || socket.state == SocketState::Listening).map(
        |socket| match socket.state {
            SocketState::Listening => format!("listening on {}", socket.address),
            SocketState::Connecting => format!("still connecting to {}", socket.address),
            _ => format!("connected to {}", socket.address),
        },
    );
    let each: Vec<String> = each.collect::<indexmap::IndexSet<_>>().into_iter().collect();
    if each.is_empty() { String::new() } else { format!(", {}", text::some_of(&each, 3)) }
}
