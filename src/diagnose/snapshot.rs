//! What a process tree was seen to be doing. Collecting fills it in, and reasoning reads nothing else,
//! so a recorded one gives the same cause. It holds names, and never a value or an argument.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    /// "JVM 17", "CPython 3.12", "Go 1.22", "Node 20".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    pub signals: Signals,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back: Option<HeldBack>,
    /// Its runtime has begun to run its shutdown hooks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_exiting: bool,
    pub threads: Vec<Thread>,
    /// What keeps its event loop alive: "a listening socket on port 8080", "a timer".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handles: Vec<String>,
    /// What could not be seen, and why: "no thread dump, as /tmp is read-only".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Its stacks can be had only from a dump that ends it.
    #[serde(skip)]
    pub wants_fatal_dump: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Runtime {
    pub kind: RuntimeKind,
    pub version: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    Jvm,
    Python,
    Go,
    Node,
}

/// Masks with bit n-1 for signal n.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub struct Signals {
    pub ignored: u64,
    pub caught: u64,
    /// Of the pending ones, those that every thread blocks.
    pub blocked: u64,
    pub pending: u64,
}

/// By its cgroup.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeldBack {
    Frozen,
    Throttled,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    /// Negative for one that only its runtime knows, such as a goroutine.
    pub tid: i32,
    pub name: String,
    pub state: State,
    pub syscall: Option<String>,
    pub wchan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// The wait has a time limit, or was seen to end, so it is no part of a deadlock.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_timed: bool,
    /// A pool's worker with no work, or a thread of the runtime itself. It is never a cause.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_idle: bool,
    /// It does not keep its process alive.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_daemon: bool,
    /// How many more goroutines have this same stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies: Option<usize>,
    /// Innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Spinning,
    Running,
    #[default]
    Sleeping,
    Uninterruptible,
    Stopped,
    Exited,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// As short as still says which: "Operator.stop", "main.worker", "load_config".
    pub function: String,
    /// Its last segment only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Of the runtime, its standard library or libc.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_library: bool,
    /// Of a package that the program depends on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_dependency: bool,
}

/// What a thread waits for, and who could end the wait. Owners are threads of its own process.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "for", rename_all = "kebab-case")]
pub enum Wait {
    /// `name` follows "waits for": "a LeaderElector monitor", "the initialisation of class Config".
    Lock {
        name: String,
        owner: Option<i32>,
    },
    /// A pthread mutex. `name` is the symbol at its address.
    Mutex {
        address: u64,
        name: Option<String>,
        owner: i32,
    },
    Join {
        thread: i32,
    },
    /// A wait that only the runtime can name. `what` follows "waits in": "chan receive".
    Runtime {
        what: String,
    },
    FileLock {
        path: String,
        holder: Option<Party>,
    },
    /// Opening a FIFO whose other end nobody opens.
    Fifo {
        path: String,
        is_writing: bool,
    },
    /// `path` is set for a FIFO.
    Pipe {
        path: Option<String>,
        fd: i32,
        is_writing: bool,
        others: Vec<Party>,
    },
    Socket(Socket),
    /// A terminal, a device or a file on a slow mount.
    File {
        path: String,
    },
    Children {
        pids: Vec<i32>,
    },
    /// poll, select or epoll, with the sockets among what it watches.
    Events {
        sockets: Vec<Socket>,
    },
    /// A condition variable, a semaphore, or a lock that names no owner.
    Futex,
    Sleep,
    Signal,
}

/// A process, in the tree or not.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Party {
    pub pid: i32,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Socket {
    /// "TCP", "UDP" or "Unix".
    pub protocol: String,
    pub state: SocketState,
    /// The peer's or, for a listener, its own.
    pub address: String,
    pub peer: Option<Party>,
    /// The peer is a client of one of our listeners.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inbound: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SocketState {
    Listening,
    Connecting,
    /// The kernel has set it up, but the server has not called accept.
    Unaccepted,
    Established,
    Closing,
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (pid {})", self.name, self.pid)
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self.kind {
            RuntimeKind::Jvm => "JVM",
            RuntimeKind::Python => "CPython",
            RuntimeKind::Go => "Go",
            RuntimeKind::Node => "Node",
        })?;
        self.version.iter().try_for_each(|version| write!(formatter, " {version}"))
    }
}

impl fmt::Display for Party {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (pid {})", self.name, self.pid)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{}({file}:{line})", self.function),
            (Some(file), None) => write!(formatter, "{}({file})", self.function),
            (None, _) => formatter.write_str(&self.function),
        }
    }
}

impl Process {
    pub fn thread(&self, tid: i32) -> Option<&Thread> {
        self.threads.iter().find(|thread| thread.tid == tid)
    }

    /// The JVM's and Go's are not the process's first thread.
    pub fn main_thread(&self) -> Option<&Thread> {
        let is_named = |thread: &&Thread| matches!(thread.name.as_str(), "main" | "goroutine 1");
        self.threads.iter().filter(|_| self.runtime.is_some()).find(is_named).or(self.thread(self.pid))
    }
}
