//! From the system call that a thread is in to what it waits for.

use std::collections::HashMap;
use std::os::unix::fs::FileTypeExt;
use std::time::Instant;

use super::descriptors::Descriptors;
use super::futex;
use super::sockets::Sockets;
use crate::diagnose::budget::Budget;
use crate::diagnose::{Process, State, Thread, Wait};
use crate::sys::memory::Memory;
use crate::sys::proc::{self, Task};
use crate::sys::{Pid, net, status, syscall};
use crate::text;

const UNTRACEABLE: &str = "we may not trace it (another user, Yama, or a security profile)";
const MAX_WATCHED: usize = 32;
/// What each socket costs that a thread is seen to watch.
const WATCHED_BYTES: u64 = 1 << 10;
/// The kernel formats an epoll set whole, in a buffer that it charges to us and doubles until the text fits.
const EPOLL_BYTES_PER_DESCRIPTOR: u64 = 256;
const MAX_NAME_BYTES: usize = 200;

/// What is shared by every thread's look.
struct Surroundings<'a> {
    budget: &'a Budget,
    descriptors: Descriptors<'a>,
    sockets: Sockets<'a>,
    /// From a tid as its own PID namespace knows it, to its pid and tid as we do.
    threads: HashMap<u64, (i32, i32)>,
    children: HashMap<i32, Vec<i32>>,
}

pub fn add_waits(processes: &mut [Process], budget: &Budget, deadline: Instant) {
    let budget = &budget.share();
    let task = |pid, tid| Task { pid: Pid::from_raw(pid), tid: Pid::from_raw(tid) };
    // With a zombie leader, only the other threads show descriptors and memory.
    let live = |process: &Process| {
        process.threads.iter().find(|thread| thread.state != State::Exited).map(|thread| task(process.pid, thread.tid))
    };
    let tree: Vec<Task> = processes.iter().filter_map(live).collect();
    let Some(&first) = tree.first() else { return };
    let (mut threads, mut children) = (HashMap::new(), HashMap::<i32, Vec<i32>>::new());
    for process in processes.iter() {
        let is_nested = live(process).is_some_and(|task| task.inner_tid() != Some(task.tid.as_raw()));
        for tid in process.threads.iter().map(|thread| thread.tid) {
            let inner = if is_nested { task(process.pid, tid).inner_tid() } else { Some(tid) };
            threads.extend(inner.map(|inner| (inner as u64, (process.pid, tid))));
        }
        children.entry(process.parent).or_default().extend(live(process).map(|_| process.pid));
    }
    let around = Surroundings {
        budget,
        descriptors: Descriptors::new(tree, budget),
        sockets: Sockets::new(first, budget),
        threads,
        children,
    };

    let look_at_all = |processes: &mut [Process], visit: &mut dyn FnMut(&mut Thread, Looker)| {
        for process in processes {
            let Some(memory) = live(process).map(Memory::open) else { continue };
            if memory.is_none() && !process.missing.iter().any(|it| it == UNTRACEABLE) {
                process.missing.push(UNTRACEABLE.to_owned());
            }
            let is_alone = process.threads.len() == 1;
            for thread in process.threads.iter_mut().take_while(|_| Instant::now() < deadline) {
                let task = task(process.pid, thread.tid);
                visit(thread, Looker { around: &around, task, memory: memory.as_ref(), is_alone });
            }
        }
    };
    let mut sleeps = HashMap::new();
    look_at_all(processes, &mut |thread, looker| {
        thread.wchan = looker.task.wchan();
        if let Some((call, wait, is_timed)) = looker.look(thread.state) {
            (thread.syscall, thread.wait, thread.is_timed) = (Some(call.to_owned()), wait, is_timed);
        }
        if !matches!(thread.wait, None | Some(Wait::Futex | Wait::Sleep | Wait::Signal | Wait::Events { .. })) {
            sleeps.insert(thread.tid, looker.sleeps());
        }
    });
    // Threads are read one after another while they run on, so locks that change hands can look like a cycle.
    look_at_all(processes, &mut |thread, looker| {
        let Some(before) = sleeps.get(&thread.tid) else { return };
        let is_same = looker.look(thread.state).is_some_and(|(_, wait, _)| wait == thread.wait);
        thread.is_timed |= !is_same || *before != looker.sleeps();
        match thread.wait.as_ref().filter(|_| !is_same) {
            Some(Wait::Mutex { .. } | Wait::Lock { .. }) => thread.wait = Some(Wait::Futex),
            // The path may have been read from a buffer that held something else by then.
            Some(Wait::File { .. } | Wait::Fifo { .. }) => thread.wait = None,
            _ => {}
        }
    });
    for process in processes {
        process.missing.extend(budget.shortfall());
    }
}

#[derive(Clone, Copy)]
struct Looker<'a> {
    around: &'a Surroundings<'a>,
    task: Task,
    memory: Option<&'a Memory>,
    is_alone: bool,
}

impl Looker<'_> {
    /// The system call, what it waits for, and whether that has a time limit.
    fn look(self, state: State) -> Option<(&'static str, Option<Wait>, bool)> {
        let Self { around, task, memory, is_alone } = self;
        let call = task.syscall().filter(|_| matches!(state, State::Sleeping | State::Uninterruptible))?;
        let name = syscall::name(call.number)?;
        let look = Look { around, task, memory, args: call.args, is_alone, is_in_io: state != State::Sleeping };
        Some((name, look.wait(name), look.is_timed(name)))
    }

    /// How often the thread has gone to sleep.
    fn sleeps(self) -> Option<u64> {
        proc::field(&self.task.text("status")?, "voluntary_ctxt_switches")?.parse().ok()
    }
}

struct Look<'a> {
    around: &'a Surroundings<'a>,
    task: Task,
    memory: Option<&'a Memory>,
    args: [u64; 6],
    /// It is its process's only thread.
    is_alone: bool,
    /// Then a look at its file might hang as it does.
    is_in_io: bool,
}

impl Look<'_> {
    /// A wait for a signal counts, since anybody may send one.
    fn is_timed(&self, call: &str) -> bool {
        match call {
            "futex" | "epoll_pwait2" => self.args[3] != 0,
            "poll" => self.args[2] as i32 >= 0,
            "epoll_wait" | "epoll_pwait" => self.args[3] as i32 >= 0,
            "ppoll" => self.args[2] != 0,
            "select" | "pselect6" => self.args[4] != 0,
            _ => matches!(
                call,
                "nanosleep" | "clock_nanosleep" | "restart_syscall" | "pause" | "rt_sigsuspend" | "rt_sigtimedwait"
            ),
        }
    }

    fn wait(&self, call: &str) -> Option<Wait> {
        let (args, fd) = (self.args, self.args[0] as i32);
        match call {
            "futex" => {
                let thread =
                    |inner| self.around.threads.get(&inner).map(|&(pid, tid)| (tid, pid == self.task.pid.as_raw()));
                match futex::decode(args, |address| self.memory?.number(address, 4), thread) {
                    // An owner that was left out of the snapshot must not be told as one that has exited.
                    Wait::Mutex { owner, .. } if self.is_left_out(owner) => Some(Wait::Futex),
                    wait => Some(wait),
                }
            }
            "nanosleep" | "clock_nanosleep" => Some(Wait::Sleep),
            "wait4" => self.children(fd).or(Some(Wait::Children { pids: Vec::new() })),
            "waitid" => self.children(if args[0] == u64::from(libc::P_PID) { args[1] as i32 } else { -1 }),
            "vfork" | "clone" | "clone3" => self.children(-1),
            "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => {
                self.children(-1).filter(|_| self.is_alone).or(Some(Wait::Signal))
            }
            "open" => self.opening(libc::AT_FDCWD, args[0], args[1]),
            "creat" => self.opening(libc::AT_FDCWD, args[0], libc::O_WRONLY as u64),
            "openat" => self.opening(fd, args[1], args[2]),
            "flock" => self.file_lock(fd),
            "fcntl" if matches!(args[1] as i32, libc::F_SETLKW | libc::F_OFD_SETLKW) => self.file_lock(fd),
            "poll" | "ppoll" => self.events(call, &self.polled()?),
            "select" | "pselect6" => self.events(call, &self.selected()),
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => match self.epoll_set(fd) {
                Some(watched) => self.events(call, &watched),
                None => Some(Wait::Events { sockets: Vec::new() }),
            },
            _ if ["write", "pwrite", "send"].iter().any(|start| call.starts_with(start)) => self.descriptor(fd, true),
            _ if [
                "read",
                "pread",
                "recv",
                "accept",
                "connect",
                "splice",
                "ioctl",
                "fsync",
                "fdatasync",
                "getdents",
            ]
            .iter()
            .any(|start| call.starts_with(start)) =>
            {
                self.descriptor(fd, false)
            }
            _ => None,
        }
    }

    fn is_left_out(&self, owner: i32) -> bool {
        let is_listed = self.around.threads.get(&(owner as u64)).is_some_and(|&(_, tid)| tid == owner)
            || self.around.threads.values().any(|&(_, tid)| tid == owner);
        let has_unlisted_threads = || {
            let listed = self.around.threads.values().filter(|&&(pid, _)| pid == self.task.pid.as_raw()).count();
            self.task.stat().is_some_and(|stat| stat.threads > listed as u64)
        };
        !is_listed && has_unlisted_threads()
    }

    /// The first descriptors in an epoll set. None if the set may be too large to list.
    fn epoll_set(&self, fd: i32) -> Option<Vec<(i32, bool)>> {
        if self.task.status()?.descriptor_slots()? * EPOLL_BYTES_PER_DESCRIPTOR > self.around.budget.left() {
            self.around.budget.leave_out("some sockets");
            return None;
        }
        let lines = status::lines(&self.task.path(&format!("fdinfo/{fd}")));
        let watched = lines.filter_map(|line| proc::field(&line, "tfd")?.split(' ').next()?.parse().ok());
        Some(watched.take(MAX_WATCHED).map(|fd| (fd, false)).collect())
    }

    fn children(&self, named: i32) -> Option<Wait> {
        let all = self.around.children.get(&self.task.pid.as_raw()).filter(|all| !all.is_empty())?;
        let named = u64::try_from(named).ok().and_then(|inner| self.around.threads.get(&inner)).map(|(pid, _)| *pid);
        Some(Wait::Children {
            pids: named.filter(|pid| all.contains(pid)).map_or_else(|| all.clone(), |pid| vec![pid]),
        })
    }

    fn opening(&self, directory: i32, name: u64, flags: u64) -> Option<Wait> {
        let name = self.memory?.string(name)?;
        let base = match directory {
            _ if name.starts_with('/') => "root".to_owned(),
            libc::AT_FDCWD => "cwd".to_owned(),
            fd => format!("fd/{fd}"),
        };
        let (is_writing, path) = (flags as i32 & libc::O_ACCMODE == libc::O_WRONLY, text::clip(&name, MAX_NAME_BYTES));
        Some(if self.is_fifo(&format!("{base}/{name}")) {
            Wait::Fifo { path, is_writing }
        } else {
            Wait::File { path }
        })
    }

    fn is_fifo(&self, inside_proc: &str) -> bool {
        !self.is_in_io && self.task.path(inside_proc).metadata().is_ok_and(|file| file.file_type().is_fifo())
    }

    fn file_lock(&self, fd: i32) -> Option<Wait> {
        let path = self.task.descriptor(fd)?;
        Some(Wait::FileLock {
            holder: self.around.descriptors.lock_holder(self.task, fd, &path),
            path: text::clip(&path, MAX_NAME_BYTES),
        })
    }

    fn descriptor(&self, fd: i32, is_writing: bool) -> Option<Wait> {
        let target = self.task.descriptor(fd)?;
        if let Some(inode) = net::socket_inode(&target) {
            return self.around.sockets.describe(inode, self.task, &self.around.descriptors).map(Wait::Socket);
        }
        let path = target.starts_with('/').then(|| text::clip(&target, MAX_NAME_BYTES));
        if target.starts_with("pipe:") || path.is_some() && self.is_fifo(&format!("fd/{fd}")) {
            return Some(Wait::Pipe {
                path,
                fd,
                is_writing,
                others: self.around.descriptors.other_ends(&target, is_writing),
            });
        }
        Some(path.map_or(Wait::Events { sockets: Vec::new() }, |path| Wait::File { path }))
    }

    /// A wait on one socket, or only on pipes to other processes, is how a read with a time limit
    /// is made.
    fn events(&self, call: &str, watched: &[(i32, bool)]) -> Option<Wait> {
        let mut waits: Vec<Wait> =
            watched.iter().take(MAX_WATCHED).filter_map(|&(fd, is_writing)| self.descriptor(fd, is_writing)).collect();
        let is_outward = |wait: &Wait| matches!(wait, Wait::Pipe { others, .. } if others.iter().any(|other| other.pid != self.task.pid.as_raw()));
        if watched.is_empty() && self.is_timed(call) {
            return Some(Wait::Sleep);
        }
        if watched.len() == 1 && matches!(waits[..], [Wait::Socket(_) | Wait::File { .. }])
            || !waits.is_empty() && waits.iter().all(is_outward)
        {
            return waits.pop();
        }
        let sockets =
            waits.into_iter().filter_map(|wait| if let Wait::Socket(socket) = wait { Some(socket) } else { None });
        Some(Wait::Events { sockets: self.around.budget.collect("some sockets", WATCHED_BYTES, sockets) })
    }

    /// Each `struct pollfd` is a descriptor, the events wanted and the events that came.
    fn polled(&self) -> Option<Vec<(i32, bool)>> {
        let bytes = self.memory?.bytes(self.args[0], 8 * MAX_WATCHED.min(self.args[1] as usize))?;
        let entries = bytes.as_chunks().0.iter().map(|&entry| i64::from_le_bytes(entry));
        Some(
            entries
                .map(|entry| (entry as i32, (entry >> 32) as i16 & libc::POLLOUT != 0))
                .filter(|(fd, _)| *fd >= 0)
                .collect(),
        )
    }

    fn selected(&self) -> Vec<(i32, bool)> {
        let count = (self.args[0] as i32).clamp(0, 1024);
        let set = |address, is_writing| {
            let bits =
                self.memory.and_then(|memory| memory.bytes(address, (count as usize).div_ceil(8))).unwrap_or_default();
            (0..count)
                .filter(move |fd| bits.get(*fd as usize / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1))
                .map(move |fd| (fd, is_writing))
        };
        set(self.args[1], false).chain(set(self.args[2], true)).collect()
    }
}
