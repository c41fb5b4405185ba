//! Stdout and stderr, each behind a queue and a thread, so that no writer ever waits for a reader.
//!
//! The descriptors stay blocking, since other processes share that flag.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::Notify;

use super::log;
use crate::sys::{pipe, terminal, worker};

/// When this much is queued, the relay stops reading, and the child blocks as it would without us.
const RELAY_LIMIT: usize = 256 * 1024;
/// When this much is queued, our own lines are dropped.
const LOG_LIMIT: usize = 16 << 20;
const WRITE_BYTES: usize = 64 * 1024;
/// A pipe that polls as writable takes this many bytes without blocking.
const PIPE_BUF: usize = 4096;
/// How soon work that found no thread is tried again.
pub const RETRY: Duration = Duration::from_millis(50);

pub static STDOUT: Sink = Sink::new(1);
pub static STDERR: Sink = Sink::new(2);

pub struct Sink {
    fd: u8,
    state: Mutex<State>,
    changed: Condvar,
    room: Notify,
}

struct State {
    queue: Vec<u8>,
    /// When the reader last took some output. It is None while no output is waiting.
    busy_since: Option<Instant>,
    has_writer: bool,
    is_mid_line: bool,
    /// Whether the descriptor is a pipe that we can write without blocking. It is None until the first write.
    can_skip_queue: Option<bool>,
    error: Option<Errno>,
    has_childs_output: bool,
}

/// How long to wait for queued output to be read. `None` means no limit.
#[derive(Clone, Copy)]
pub struct FlushLimit {
    pub without_progress: Option<Duration>,
    pub total: Option<Duration>,
}

impl FlushLimit {
    pub const ENDLESS: Self = Self { without_progress: None, total: None };
    pub const AFTER_FAILURE: Self =
        Self { without_progress: Some(Duration::from_secs(1)), total: Some(Duration::from_secs(5)) };
}

/// Waits for both queues to empty. Returns false if a limit ran out first.
pub fn flush(flush_limit: FlushLimit) -> bool {
    let start = Instant::now();
    [&STDERR, &STDOUT].map(|sink| sink.flush(start, flush_limit)) == [true; 2]
}

/// The name of a stream whose reader has taken nothing for `span`.
pub fn stalled(span: Duration) -> Option<&'static str> {
    let is_stalled = |sink: &Sink| sink.lock().busy_since.is_some_and(|since| since.elapsed() >= span);
    [&STDOUT, &STDERR].into_iter().find(|sink| is_stalled(sink)).map(Sink::name)
}

/// Says why some of the child's output was not delivered, or returns None if all of it was. Output that a reader
/// refused by closing its end does not count as lost.
pub fn loss() -> Option<String> {
    [&STDOUT, &STDERR].into_iter().find_map(|sink| {
        let state = sink.lock();
        let why = match state.error {
            _ if !state.has_childs_output => return None,
            Some(Errno::EPIPE) => return None,
            Some(error) => error.desc().to_lowercase(),
            None => state.busy_since.map(|_| "its reader did not take the rest in time".to_owned())?,
        };
        Some(format!("cannot write to {}: {why}", sink.name()))
    })
}

/// Tries again to write the output for which no thread could be started. Returns true if some is still waiting.
pub fn retry() -> bool {
    let has_backlog = |sink: &'static Sink| {
        let mut state = sink.lock();
        if !state.has_writer && !state.queue.is_empty() {
            sink.start_writing(&mut state);
        }
        !state.has_writer && !state.queue.is_empty()
    };
    [&STDOUT, &STDERR].map(has_backlog).contains(&true)
}

impl Sink {
    const fn new(fd: u8) -> Self {
        let state = State {
            queue: Vec::new(),
            busy_since: None,
            has_writer: false,
            is_mid_line: false,
            can_skip_queue: None,
            error: None,
            has_childs_output: false,
        };
        Self { fd, state: Mutex::new(state), changed: Condvar::new(), room: Notify::const_new() }
    }

    pub fn fd(&self) -> u8 {
        self.fd
    }

    fn name(&self) -> &'static str {
        if self.fd == 1 { "stdout" } else { "stderr" }
    }

    /// Starts the writer's thread early, before the program can use up the pids. A pipe does not need the thread, since
    /// `poll` says when it has room.
    pub fn reserve_writer(&'static self) {
        let mut state = self.lock();
        if !state.has_writer && !pipe::is_pipe(terminal::standard(self.fd)) {
            self.start_writing(&mut state);
        }
    }

    fn start_writing(&'static self, state: &mut State) {
        state.has_writer = worker::run("writer", || self.write_for_ever()).is_ok();
        if !state.has_writer {
            self.write_what_fits(state);
            self.room.notify_waiters();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&'static self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        let mut state = self.lock();
        state.queue.extend_from_slice(bytes);
        state.is_mid_line = last != b'\n';
        state.busy_since.get_or_insert_with(Instant::now);
        if !state.has_writer {
            self.start_writing(&mut state);
        }
        drop(state);
        self.changed.notify_all();
    }

    /// Passes the child's output on.
    pub fn relay(&'static self, bytes: &[u8]) {
        let mut state = self.lock();
        state.has_childs_output |= !bytes.is_empty();
        self.write_or_push(state, bytes);
    }

    /// Writes at once as much as a pipe has room for, and queues the rest for the thread.
    fn write_or_push(&'static self, mut state: MutexGuard<State>, bytes: &[u8]) {
        let mut written = 0;
        let fd = terminal::standard(self.fd);
        // Only a pipe may skip the queue, since a write to a file may block whatever flags it is given.
        let is_pipe = || pipe::is_pipe(fd);
        if state.busy_since.is_none() && !bytes.is_empty() && *state.can_skip_queue.get_or_insert_with(is_pipe) {
            let result = pipe::write_at_once(fd, bytes);
            // After any other error we use the queue, so that the writer's thread meets the error and records it.
            state.can_skip_queue = Some(matches!(result, Ok(_) | Err(Errno::EAGAIN)));
            written = result.unwrap_or(0);
            state.is_mid_line = bytes.last() != Some(&b'\n');
        }
        drop(state);
        self.push(&bytes[written..]);
    }

    /// Queues our own lines. If the child's last line is unfinished, a line break is written first.
    pub fn push_lines(&'static self, lines: &[u8]) {
        let state = self.lock();
        if state.queue.len() < LOG_LIMIT {
            let line_end: &[u8] = if state.is_mid_line { b"\n" } else { b"" };
            self.write_or_push(state, &[line_end, lines].concat());
        }
    }

    pub async fn room(&self) {
        loop {
            let freed = self.room.notified();
            if self.lock().queue.len() < RELAY_LIMIT {
                return;
            }
            freed.await;
        }
    }

    /// Whether the reader has gone for good.
    pub fn is_closed(&self) -> bool {
        self.lock().error == Some(Errno::EPIPE)
    }

    /// Why output was lost, unless the reader chose to stop reading.
    pub fn failure(&self) -> Option<&'static str> {
        self.lock().error.filter(|error| *error != Errno::EPIPE).map(Errno::desc)
    }

    fn flush(&self, start: Instant, flush_limit: FlushLimit) -> bool {
        let mut state = self.lock();
        while let Some(progress) = state.busy_since {
            let limits = [(progress.max(start), flush_limit.without_progress), (start, flush_limit.total)];
            let left =
                limits.into_iter().filter_map(|(since, limit)| Some(limit?.saturating_sub(since.elapsed()))).min();
            if left == Some(Duration::ZERO) {
                return false;
            }
            if !state.has_writer {
                self.write_what_fits(&mut state);
            }
            if state.busy_since.is_some() {
                let wait = left.filter(|_| state.has_writer).unwrap_or(RETRY);
                state = self.changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
        true
    }

    fn write_for_ever(&self) {
        let mut batch = Vec::new();
        loop {
            let waited = self.changed.wait_while(self.lock(), |state| state.queue.is_empty());
            std::mem::swap(&mut batch, &mut waited.unwrap_or_else(PoisonError::into_inner).queue);
            self.room.notify_waiters();
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                let written = self.write(&rest[..rest.len().min(WRITE_BYTES)]);
                rest = &rest[written.unwrap_or(rest.len())..];
                let mut state = self.lock();
                let is_first_loss = state.has_childs_output && state.error.is_none();
                state.error = written.err().or(state.error);
                if let Some(error) = state.error.filter(|&error| is_first_loss && error != Errno::EPIPE) {
                    drop(state);
                    let why = error.desc().to_lowercase();
                    log::warn(&format!("the program's output is being lost: cannot write to {}: {why}", self.name()));
                    state = self.lock();
                }
                state.busy_since = (!rest.is_empty() || !state.queue.is_empty()).then(Instant::now);
            }
            batch.clear();
            self.changed.notify_all();
        }
    }

    fn write(&self, bytes: &[u8]) -> nix::Result<usize> {
        loop {
            match nix::unistd::write(terminal::standard(self.fd), bytes) {
                Err(Errno::EAGAIN | Errno::EINTR) => _ = self.is_writable(PollTimeout::NONE),
                result => return result,
            }
        }
    }

    /// Writes only as much as the descriptor takes without blocking. This is for when no thread can be started, as at a
    /// pids limit.
    fn write_what_fits(&self, state: &mut State) {
        let mut done = 0;
        while done < state.queue.len() && self.is_writable(PollTimeout::ZERO) {
            let rest = &state.queue[done..];
            let written = self.write(&rest[..rest.len().min(PIPE_BUF)]);
            done += written.unwrap_or(rest.len());
            state.error = written.err().or(state.error);
        }
        state.queue.drain(..done);
        if done > 0 {
            state.busy_since = (!state.queue.is_empty()).then(Instant::now);
        }
    }

    fn is_writable(&self, timeout: PollTimeout) -> bool {
        poll(&mut [PollFd::new(terminal::standard(self.fd), PollFlags::POLLOUT)], timeout) == Ok(1)
    }
}
