//! From the system call that a thread is blocked in to what it waits for.

use std::collections::HashMap;
use std::os::unix::fs::FileTypeExt;

use super::descriptors::Descriptors;
use super::futex;
use super::sockets::{SOME_SOCKETS, Sockets};
use crate::diagnose::budget::Budget;
use crate::diagnose::{NamedProcess, Process, Socket, State, Wait, clip_name};
use crate::sys::memory::Memory;
use crate::sys::proc::Task;
use crate::sys::{descriptors, net, syscall};

const MAX_WATCHED: usize = 32;
const MAX_DESCRIPTORS: usize = 4096;
const MAX_CLIENTS: usize = 3;
/// The memory that each socket costs which a thread is seen to watch.
const WATCHED_BYTES: u64 = 1 << 10;
/// The kernel formats an epoll set whole, in a buffer that it charges to us and doubles until the text fits.
const EPOLL_BYTES_PER_DESCRIPTOR: u64 = 256;
/// The starts of the names of the calls that write to the descriptor in their first argument.
const WRITING_CALLS: [&str; 3] = ["write", "pwrite", "send"];
/// The starts of the names of the other calls that wait on the descriptor in their first argument.
const READING_CALLS: [&str; 10] =
    ["read", "pread", "recv", "accept", "connect", "splice", "ioctl", "fsync", "fdatasync", "getdents"];

/// What is known of the whole process tree, and serves to decode the call of each thread.
pub struct Context<'a> {
    budget: &'a Budget,
    descriptors: Descriptors<'a>,
    sockets: Sockets<'a>,
    /// Each thread, by its id in its own PID namespace.
    threads: HashMap<u64, ThreadId>,
    /// The live children of each process.
    children: HashMap<i32, Vec<i32>>,
}

#[derive(Clone, Copy)]
struct ThreadId {
    pid: i32,
    tid: i32,
}

impl<'a> Context<'a> {
    /// None if every process has exited.
    pub fn new(processes: &[Process], budget: &'a Budget) -> Option<Self> {
        let tree: Vec<Task> = processes.iter().filter_map(Process::live_task).collect();
        let sockets = Sockets::new(*tree.first()?, budget);
        let mut threads = HashMap::new();
        let mut children = HashMap::<i32, Vec<i32>>::new();
        for process in processes {
            for (inner, tid) in process.tids_by_inner_tid() {
                threads.insert(inner as u64, ThreadId { pid: process.pid, tid });
            }
            if process.live_task().is_some() {
                children.entry(process.parent).or_default().push(process.pid);
            }
        }
        Some(Self { budget, descriptors: Descriptors::new(tree, budget), sockets, threads, children })
    }

    /// Adds the connections that clients have to the process.
    pub fn add_clients(&self, process: &mut Process) {
        let Some(task) = process.live_task() else { return };
        let inodes = task.descriptors().take(MAX_DESCRIPTORS).filter_map(|fd| net::socket_inode(&task.descriptor(fd)?));
        for inode in inodes.filter(|&inode| self.sockets.is_accepted(inode)) {
            process.client_count += 1;
            if process.clients.len() < MAX_CLIENTS {
                process.clients.extend(self.sockets.describe(inode, task, &self.descriptors));
            }
        }
    }
}

pub struct BlockedCall<'a> {
    pub name: &'static str,
    args: [u64; 6],
    context: &'a Context<'a>,
    task: Task,
    memory: Option<&'a Memory>,
    state: State,
    is_only_thread: bool,
}

/// A descriptor that `poll`, `select` or epoll waits on.
#[derive(Clone, Copy)]
struct Watched {
    fd: i32,
    is_writing: bool,
}

impl<'a> BlockedCall<'a> {
    /// None unless the thread is blocked in a call that we know.
    pub fn read(
        context: &'a Context<'a>,
        task: Task,
        memory: Option<&'a Memory>,
        state: State,
        is_only_thread: bool,
    ) -> Option<Self> {
        let call = task.syscall().filter(|_| matches!(state, State::Sleeping | State::Uninterruptible))?;
        Some(Self { name: syscall::name(call.number)?, args: call.args, context, task, memory, state, is_only_thread })
    }

    /// Whether the wait has a time limit. A wait for a signal counts as having one, since anybody may send a signal.
    pub fn is_timed(&self) -> bool {
        match self.name {
            "futex" | "epoll_pwait2" => self.args[3] != 0,
            "poll" => self.args[2] as i32 >= 0,
            "epoll_wait" | "epoll_pwait" => self.args[3] as i32 >= 0,
            "ppoll" => self.args[2] != 0,
            "select" | "pselect6" => self.args[4] != 0,
            "nanosleep" | "clock_nanosleep" | "restart_syscall" | "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => true,
            _ => false,
        }
    }

    pub fn wait(&self) -> Option<Wait> {
        let args = self.args;
        let fd = args[0] as i32;
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| self.name.starts_with(start));
        match self.name {
            "futex" => Some(self.futex()),
            "nanosleep" | "clock_nanosleep" => Some(Wait::Sleep),
            "wait4" => self.children(args[0] as i32).or(Some(Wait::Children { pids: Vec::new() })),
            "waitid" => self.children(if args[0] == u64::from(libc::P_PID) { args[1] as i32 } else { -1 }),
            "vfork" | "clone" | "clone3" => self.children(-1),
            "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => {
                self.children(-1).filter(|_| self.is_only_thread).or(Some(Wait::Signal))
            }
            "open" => self.opening(libc::AT_FDCWD, args[0], args[1]),
            "creat" => self.opening(libc::AT_FDCWD, args[0], libc::O_WRONLY as u64),
            "openat" => self.opening(fd, args[1], args[2]),
            "flock" => self.file_lock(fd),
            "fcntl" if matches!(args[1] as i32, libc::F_SETLKW | libc::F_OFD_SETLKW) => self.file_lock(fd),
            "poll" | "ppoll" => self.events(&self.poll_set()?),
            "select" | "pselect6" => self.events(&self.select_set()),
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => match self.epoll_set(fd) {
                Some(watched) => self.events(&watched),
                None => Some(Wait::Events { sockets: Vec::new() }),
            },
            // Closing a descriptor does not wake a thread that waits on it.
            _ if is_one_of(&READING_CALLS) && self.memory.is_some() && self.task.descriptor(fd).is_none() => {
                Some(Wait::File { path: "a descriptor that has since been closed".to_owned() })
            }
            _ if is_one_of(&WRITING_CALLS) => self.descriptor(fd, true),
            _ if is_one_of(&READING_CALLS) => self.descriptor(fd, false),
            _ => None,
        }
    }

    /// The other processes that could write to the pipes or socket pairs which this call polls.
    pub fn pipe_writers(&self) -> Vec<NamedProcess> {
        let writers = |fd| match self.descriptor(fd, false) {
            Some(Wait::Pipe { others, .. }) if self.task.access_mode(fd) == Some(libc::O_RDONLY) => others,
            Some(Wait::Socket(socket)) if socket.address == Socket::UNNAMED => Vec::from_iter(socket.peer),
            _ => Vec::new(),
        };
        let polled = self.name.starts_with("epoll").then(|| self.epoll_set(self.args[0] as i32)).flatten();
        let polled = polled.into_iter().flatten().map(|it| it.fd).filter(|&fd| fd != libc::STDIN_FILENO);
        polled.flat_map(writers).filter(|writer| writer.pid != self.task.pid.as_raw()).take(MAX_WATCHED).collect()
    }

    fn futex(&self) -> Wait {
        let thread = |inner| self.context.threads.get(&inner).map(|id| (id.tid, id.pid == self.task.pid.as_raw()));
        match futex::decode(self.args, |address| self.memory?.number(address, 4), thread) {
            // An owner that was left out of the snapshot must not be reported as one that has exited.
            Wait::Mutex { owner, .. } if self.may_be_left_out(owner) => Wait::Futex,
            wait => wait,
        }
    }

    fn may_be_left_out(&self, tid: i32) -> bool {
        let threads = &self.context.threads;
        let is_it = |id: &ThreadId| id.tid == tid;
        if threads.get(&(tid as u64)).is_some_and(is_it) || threads.values().any(is_it) {
            return false;
        }
        let listed = threads.values().filter(|id| id.pid == self.task.pid.as_raw()).count();
        self.task.stat().is_some_and(|stat| stat.threads > listed as u64)
    }

    /// A wait for the child that its own PID namespace calls `inner_pid`, or else for any child.
    fn children(&self, inner_pid: i32) -> Option<Wait> {
        let all = self.context.children.get(&self.task.pid.as_raw())?;
        let named = u64::try_from(inner_pid).ok().and_then(|inner| self.context.threads.get(&inner));
        let pids = named.filter(|id| all.contains(&id.pid)).map_or_else(|| all.clone(), |id| vec![id.pid]);
        Some(Wait::Children { pids })
    }

    fn opening(&self, directory: i32, name_address: u64, flags: u64) -> Option<Wait> {
        let name = self.memory?.string(name_address)?;
        let base = match directory {
            _ if name.starts_with('/') => "root".to_owned(),
            libc::AT_FDCWD => "cwd".to_owned(),
            fd => format!("fd/{fd}"),
        };
        let path = clip_name(&name);
        if self.is_fifo(&format!("{base}/{name}")) {
            return Some(Wait::Fifo { path, is_writing: flags as i32 & libc::O_ACCMODE == libc::O_WRONLY });
        }
        Some(Wait::File { path })
    }

    /// The file of a thread in uninterruptible I/O is not examined, since that might hang as the thread does.
    fn is_fifo(&self, path_in_proc: &str) -> bool {
        self.state == State::Sleeping
            && self.task.path(path_in_proc).metadata().is_ok_and(|file| file.file_type().is_fifo())
    }

    fn file_lock(&self, fd: i32) -> Option<Wait> {
        let path = self.task.descriptor(fd)?;
        let holder = self.context.descriptors.lock_holder(self.task, fd, &path);
        Some(Wait::FileLock { path: clip_name(&path), holder })
    }

    fn descriptor(&self, fd: i32, is_writing: bool) -> Option<Wait> {
        let link = self.task.descriptor(fd)?;
        if let Some(inode) = net::socket_inode(&link) {
            let socket = self.context.sockets.describe(inode, self.task, &self.context.descriptors)?;
            return Some(Wait::Socket(Socket { is_stdin: fd == libc::STDIN_FILENO, ..socket }));
        }
        let path = link.starts_with('/').then(|| clip_name(&link));
        if descriptors::is_pipe(&link) || path.is_some() && self.is_fifo(&format!("fd/{fd}")) {
            let others = self.context.descriptors.other_ends(&link, is_writing);
            return Some(Wait::Pipe { path, fd, is_writing, others });
        }
        Some(path.map_or(Wait::Events { sockets: Vec::new() }, |path| Wait::File { path }))
    }

    /// A program makes a read with a time limit by waiting for events on one socket, or only on pipes to
    /// other processes. Such a wait is reported as that read.
    fn events(&self, watched: &[Watched]) -> Option<Wait> {
        if watched.is_empty() && self.is_timed() {
            return Some(Wait::Sleep);
        }
        let mut waits: Vec<Wait> =
            watched.iter().take(MAX_WATCHED).filter_map(|it| self.descriptor(it.fd, it.is_writing)).collect();
        let is_pipe_to_another = |wait: &Wait| match wait {
            Wait::Pipe { others, .. } => others.iter().any(|other| other.pid != self.task.pid.as_raw()),
            _ => false,
        };
        let is_single = watched.len() == 1 && matches!(waits[..], [Wait::Socket(_) | Wait::File { .. }]);
        if is_single || !waits.is_empty() && waits.iter().all(is_pipe_to_another) {
            return waits.pop();
        }
        let sockets =
            waits.into_iter().filter_map(|wait| if let Wait::Socket(socket) = wait { Some(socket) } else { None });
        Some(Wait::Events { sockets: self.context.budget.collect(SOME_SOCKETS, WATCHED_BYTES, sockets) })
    }

    /// Each `struct pollfd` has a descriptor, the events that are wanted and the events that came.
    fn poll_set(&self) -> Option<Vec<Watched>> {
        let bytes = self.memory?.bytes(self.args[0], 8 * MAX_WATCHED.min(self.args[1] as usize))?;
        let entries = bytes.as_chunks().0.iter().map(|&entry| i64::from_le_bytes(entry));
        let watched = |entry: i64| Watched { fd: entry as i32, is_writing: (entry >> 32) as i16 & libc::POLLOUT != 0 };
        Some(entries.map(watched).filter(|watched| watched.fd >= 0).collect())
    }

    fn select_set(&self) -> Vec<Watched> {
        let count = (self.args[0] as i32).clamp(0, 1024) as usize;
        let set = |address, is_writing| {
            let bits = self.memory.and_then(|memory| memory.bytes(address, count.div_ceil(8))).unwrap_or_default();
            let is_set = move |fd: &usize| bits.get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1);
            (0..count).filter(is_set).map(move |fd| Watched { fd: fd as i32, is_writing })
        };
        set(self.args[1], false).chain(set(self.args[2], true)).collect()
    }

    /// The first descriptors in an epoll set. None if the set may be too large to list.
    fn epoll_set(&self, epoll: i32) -> Option<Vec<Watched>> {
        if self.task.status()?.descriptor_slots()? * EPOLL_BYTES_PER_DESCRIPTOR > self.context.budget.left() {
            self.context.budget.leave_out(SOME_SOCKETS);
            return None;
        }
        Some(self.task.epoll_set(epoll).take(MAX_WATCHED).map(|fd| Watched { fd, is_writing: false }).collect())
    }
}
