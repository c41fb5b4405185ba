//! Tells whether a process does any work between two looks. A doubt counts as work, since the lack of
//! work is grounds for a kill.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::messages::Messages;
use crate::sys::counters::{self, Scheduling};
use crate::sys::proc::{self, Task};
use crate::sys::tcp::{self, TcpSocket};
use crate::sys::{Pid, net, syscall};

/// A thread that is on a CPU for one part in this many is computing. A poll each millisecond stays below that.
const COMPUTING_SHARE: u32 = 20;
/// A thread is also computing if its turns on a CPU last this long, however seldom a CPU limit gives it one.
const COMPUTING_TURN: Duration = Duration::from_millis(1);
/// Less CPU time than one part in this many is next to none, whatever its turns are.
const NEGLIGIBLE_SHARE: u32 = 500;
const MAX_DESCENDANTS: usize = 256;

/// The counters of a process at one moment.
pub struct Activity {
    at: Instant,
    pub threads: HashMap<i32, ThreadActivity>,
    /// The whole process's bytes, read before and after those of its threads.
    io_bytes: [Option<u64>; 2],
    sockets: Vec<TcpSocket>,
    messages: Messages,
    /// The bytes and the CPU ticks of each descendant.
    descendants: HashMap<Pid, (Option<u64>, u64)>,
}

#[derive(Default)]
pub struct ThreadActivity {
    pub name: String,
    /// When it started, in clock ticks since boot.
    pub started: u64,
    /// It is in uninterruptible I/O, or stopped by a debugger.
    is_held_up: bool,
    io_bytes: Option<u64>,
    scheduling: Option<Scheduling>,
    /// It waits for clients on a listening socket, so its I/O may be no more than answers to health probes.
    is_listening: bool,
}

/// Whose work counts.
pub enum Awaited<'a> {
    /// The process is known to wait for these threads and no others.
    Only(&'a [i32]),
    /// It may wait for any thread that this accepts, for its connections, and for its children.
    Any(&'a dyn Fn(&ThreadActivity) -> bool),
}

impl Activity {
    pub fn of(pid: Pid) -> Self {
        let inode = |fd| net::socket_inode(&Task::main(pid).descriptor(fd)?);
        let mut descriptors: HashMap<u64, i32> =
            Task::main(pid).descriptors().filter_map(|fd| Some((inode(fd)?, fd))).collect();
        let sockets =
            if descriptors.is_empty() { Vec::new() } else { tcp::sockets(|inode| descriptors.contains_key(&inode)) };
        let listeners = sockets.iter().filter(|socket| socket.is_listening);
        let listeners: Vec<i32> = listeners.filter_map(|socket| descriptors.get(&socket.inode).copied()).collect();
        for socket in &sockets {
            descriptors.remove(&socket.inode);
        }
        let messages = Messages::of(pid, descriptors.into_keys().collect());

        let bytes_before = counters::process_io_bytes(pid);
        let threads =
            proc::threads(pid).into_iter().filter_map(|task| Some((task.tid.as_raw(), thread(task, &listeners)?)));
        let threads = threads.collect();
        let io_bytes = [bytes_before, counters::process_io_bytes(pid)];

        let descendant = |pid| {
            let stat = Task::main(pid).stat().filter(|stat| stat.state != 'Z')?;
            let ticks = proc::threads(pid).into_iter().filter_map(Task::stat).map(|stat| stat.cpu_ticks).sum::<u64>();
            Some((pid, (counters::process_io_bytes(pid), ticks.max(stat.cpu_ticks))))
        };
        let descendants =
            proc::family_of(vec![pid], MAX_DESCENDANTS).into_iter().skip(1).filter_map(descendant).collect();
        Self { at: Instant::now(), threads, io_bytes, sockets, messages, descendants }
    }

    pub fn shows_work_since(&self, earlier: &Self, awaited: Awaited) -> bool {
        let span = self.at - earlier.at;
        let has_worked = |tid: &i32, now: &ThreadActivity| now.has_worked_since(earlier.threads.get(tid), span);
        match awaited {
            Awaited::Only(tids) => tids.iter().any(|tid| self.threads.get(tid).is_none_or(|now| has_worked(tid, now))),
            Awaited::Any(counts) => {
                let was_listening = |tid| earlier.threads.get(tid).is_some_and(|then| then.is_listening);
                let threads =
                    || self.threads.iter().filter(|(tid, now)| counts(now) && !now.is_listening && !was_listening(tid));
                let turns = |thread: &ThreadActivity| thread.scheduling.map(|counts| counts.turns);
                let has_any_run = threads().any(|(tid, now)| earlier.threads.get(tid).and_then(turns) != turns(now));
                threads().any(|(tid, now)| has_worked(tid, now))
                    || has_any_run && self.messages.may_have_passed_since(&earlier.messages)
                    || self.has_io_of_ended_threads(earlier)
                    || self.has_traffic_since(earlier)
                    || self.descendants != earlier.descendants
                    || self.descendants.values().any(|(bytes, _)| bytes.is_none())
            }
        }
    }

    /// A thread or a child may start, work and end between two looks.
    fn has_io_of_ended_threads(&self, earlier: &Self) -> bool {
        let ([Some(now), _], [_, Some(then)]) = (self.io_bytes, earlier.io_bytes) else { return true };
        let bytes = |activity: &Self, tid| activity.threads.get(tid).and_then(|thread| thread.io_bytes).unwrap_or(0);
        let explained: u64 = self.threads.keys().map(|tid| bytes(self, tid).saturating_sub(bytes(earlier, tid))).sum();
        now.saturating_sub(then) > explained
    }

    /// A client that has only just connected may be a health probe, and does not count.
    fn has_traffic_since(&self, earlier: &Self) -> bool {
        let known: HashMap<u64, u64> = earlier.sockets.iter().map(|socket| (socket.inode, socket.bytes)).collect();
        let listeners: Vec<u16> = self.sockets.iter().filter(|it| it.is_listening).map(|it| it.local_port).collect();
        self.sockets.iter().any(|socket| match known.get(&socket.inode) {
            Some(&bytes) => socket.bytes != bytes,
            None => socket.bytes > 0 && !listeners.contains(&socket.local_port),
        })
    }
}

impl ThreadActivity {
    /// `earlier` is None for a thread that has started since.
    fn has_worked_since(&self, earlier: Option<&Self>, span: Duration) -> bool {
        let (Some(bytes), Some(now)) = (self.io_bytes, self.scheduling) else { return true };
        let then = earlier.and_then(|earlier| earlier.scheduling).unwrap_or_default();
        let on_cpu = now.on_cpu.saturating_sub(then.on_cpu);
        let turns = u32::try_from(now.turns.saturating_sub(then.turns)).unwrap_or(u32::MAX).max(1);
        let is_computing =
            on_cpu >= span / COMPUTING_SHARE || on_cpu >= span / NEGLIGIBLE_SHARE && on_cpu / turns >= COMPUTING_TURN;
        self.is_held_up || is_computing || bytes != earlier.and_then(|earlier| earlier.io_bytes).unwrap_or(0)
    }
}

fn thread(task: Task, listeners: &[i32]) -> Option<ThreadActivity> {
    let stat = task.stat()?;
    Some(ThreadActivity {
        name: stat.name,
        started: stat.started,
        is_held_up: matches!(stat.state, 'D' | 'T' | 't'),
        io_bytes: task.io_bytes(),
        scheduling: task.scheduling(),
        is_listening: !listeners.is_empty() && waits_on_one_of(task, listeners),
    })
}

/// Whether a thread waits for clients on one of these descriptors.
pub fn waits_on_one_of(task: Task, listeners: &[i32]) -> bool {
    let Some(call) = task.syscall() else { return false };
    let fd = call.args[0] as i32;
    match syscall::name(call.number) {
        Some("accept" | "accept4") => listeners.contains(&fd),
        Some(name) if name.starts_with("epoll") => task.epoll_set(fd).any(|fd| listeners.contains(&fd)),
        _ => false,
    }
}
