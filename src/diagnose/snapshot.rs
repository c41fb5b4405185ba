//! What a process tree was seen to be doing. Collecting fills it in, and reasoning reads nothing else,
//! so a recorded one gives the same cause. It holds names, and never a value or an argument.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::runtime;
use crate::text;

/// A runtime gives this name to the thread that runs the program's `main`.
pub const MAIN_THREAD: &str = "main";
pub const MAX_NAME_BYTES: usize = 200;

/// Cuts a name that was read from the program to the length that a snapshot keeps.
pub fn clip_name(name: &str) -> String {
    text::clip(name, MAX_NAME_BYTES)
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<User>,
    /// None for a native program, or one that was not inspected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<RuntimeInfo>,
    pub signals: Signals,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back: Option<HeldBack>,
    /// It has begun to exit, and runs its shutdown hooks or exit handlers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_exiting: bool,
    /// Its `main` has ended with an exception.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_main_failed: bool,
    /// A JVM's heap, if it is full or has run out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<super::jvm::Pressure>,
    pub threads: Vec<Thread>,
    /// What keeps its event loop alive: "a listening socket on port 8080", "a timer".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handles: Vec<String>,
    /// The files of the ES modules that are suspended at a top-level await.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaiting_modules: Vec<String>,
    /// Set if it is a shell that runs a script.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
    /// How it ended, as `wait` would tell, if it has ended and has not been reaped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_status: Option<i32>,
    /// During a stop, the first few connections that clients have to it, and how many there are in all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<Socket>,
    #[serde(skip_serializing_if = "is_zero")]
    pub client_count: usize,
    /// The other processes that could write to a pipe which its event loop reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pipe_writers: Vec<NamedProcess>,
    /// What could not be seen, and why: "no thread dump, as /tmp is read-only".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Its stacks can be had only from a dump that ends it.
    #[serde(skip)]
    pub wants_fatal_dump: bool,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    /// The last segment of its path. None for `sh -c`.
    pub name: Option<String>,
    /// The program that its loop keeps trying. There are several if it may be in any of several loops.
    pub retried: Vec<String>,
    /// The programs that it started in the background, and that have ended.
    pub ended_jobs: Vec<String>,
}

/// The effective ids that a process runs with.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuntimeInfo {
    /// See [`runtime::Runtime::KIND`].
    pub kind: String,
    pub version: Option<String>,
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

/// How a process's cgroup keeps it from running.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeldBack {
    Frozen,
    Throttled,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    /// It is negative for a thread or task that only its runtime knows.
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
    /// It is a task that has been cancelled, and has not ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cancelled: bool,
    /// The type of the uncaught exception that ended its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// How many more of the runtime's own tasks have this same stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies: Option<usize>,
    /// The threads that also refer to the lock, channel, WaitGroup or condition variable that it waits on.
    /// They need not hold it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub referrers: Vec<i32>,
    /// How many tasks wait for a thread of its pool, where the runtime shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_tasks: Option<u64>,
    /// The innermost frame comes first.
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
    /// The shortest name that still identifies the function: "Operator.stop", "main.worker", "load_config".
    pub function: String,
    /// The last segment of the source file's path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The function belongs to the runtime, its standard library or libc.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_library: bool,
    /// The function belongs to a package that the program depends on.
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
    /// The result of the job that a pool's thread is running.
    Result {
        thread: i32,
    },
    /// A wait that only the runtime can name. `what` follows "waits in": "chan receive".
    Runtime {
        what: String,
    },
    FileLock {
        path: String,
        holder: Option<NamedProcess>,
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
        others: Vec<NamedProcess>,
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

/// A process that a wait refers to. It need not be in the snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NamedProcess {
    pub pid: i32,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Socket {
    pub protocol: Protocol,
    pub state: SocketState,
    /// The peer's address or, for a listener, its own.
    pub address: String,
    pub peer: Option<NamedProcess>,
    /// The peer is a client of one of our listeners.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inbound: bool,
    /// Node gives its children sockets in place of pipes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stdin: bool,
}

impl Socket {
    /// The address of a Unix socket that has no path.
    pub const UNNAMED: &str = "an unnamed socket";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Protocol {
    #[serde(rename = "TCP")]
    Tcp,
    #[serde(rename = "UDP")]
    Udp,
    Unix,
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

impl fmt::Display for RuntimeInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = runtime::find(Some(self)).name;
        match &self.version {
            Some(version) => write!(formatter, "{name} {version}"),
            None => formatter.write_str(name),
        }
    }
}

impl fmt::Display for NamedProcess {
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

    /// Its name, with that of its script if it is a shell.
    pub fn with_script(&self) -> String {
        match self.script.as_ref().and_then(|script| script.name.as_ref()).filter(|&name| *name != self.name) {
            Some(script) => format!("{self} running {script}"),
            None => self.to_string(),
        }
    }

    pub fn has_thread_in(&self, state: State) -> bool {
        self.threads.iter().any(|thread| thread.state == state)
    }

    /// Some runtimes run the program's `main` on another thread than the process's first.
    pub fn main_thread(&self) -> Option<&Thread> {
        let named = self.threads.iter().find(|thread| thread.name == MAIN_THREAD);
        named.filter(|_| self.runtime.is_some()).or(self.thread(self.pid))
    }
}

impl Thread {
    pub fn is_in_epoll(&self) -> bool {
        self.syscall.as_ref().is_some_and(|call| call.starts_with("epoll"))
    }
}
