//! Stdout and stderr, each behind a queue and a thread, so that no writer ever waits for a reader.
//!
//! The descriptors stay blocking, since other processes share that flag.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::fstat;
use tokio::sync::Notify;

use crate::sys::{pipe, signal, terminal};

/// With this much queued the relay stops reading, and the child blocks as it would without us.
const RELAY_LIMIT: usize = 256 * 1024;
/// With this much queued, our own lines are dropped.
const LOG_LIMIT: usize = 16 << 20;
const WRITE_BYTES: usize = 64 * 1024;
/// What a pipe that polls as writable takes without blocking.
const PIPE_BUF: usize = 4096;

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
    /// When the reader last took something, while there is more to give.
    busy_since: Option<Instant>,
    has_writer: bool,
    is_mid_line: bool,
    /// None until it is known.
    can_skip_queue: Option<bool>,
    error: Option<Errno>,
}

/// How long to wait for queued output to be read. `None` is for ever.
#[derive(Clone, Copy)]
pub struct Patience {
    pub without_progress: Option<Duration>,
    pub total: Option<Duration>,
}

impl Patience {
    pub const ENDLESS: Self = Self { without_progress: None, total: None };
    pub const AFTER_FAILURE: Self =
        Self { without_progress: Some(Duration::from_secs(1)), total: Some(Duration::from_secs(5)) };
}

/// Waits for both queues to empty. False if patience ran out first.
pub fn flush(patience: Patience) -> bool {
    let start = Instant::now();
    [&STDERR, &STDOUT].map(|sink| sink.flush(start, patience)) == [true; 2]
}

/// The name of a stream whose reader has taken nothing for `span`.
pub fn stalled(span: Duration) -> Option<&'static str> {
    let is_stalled = |sink: &Sink| sink.lock().busy_since.is_some_and(|since| since.elapsed() >= span);
    [(&STDOUT, "stdout"), (&STDERR, "stderr")].into_iter().find(|(sink, _)| is_stalled(sink)).map(|(_, name)| name)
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
        };
        Self { fd, state: Mutex::new(state), changed: Condvar::new(), room: Notify::const_new() }
    }

    pub fn fd(&self) -> u8 {
        self.fd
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
        state.has_writer = state.has_writer || signal::spawn_thread("writer", || self.write_for_ever()).is_ok();
        if !state.has_writer {
            self.write_what_fits(&mut state);
        }
        drop(state);
        self.changed.notify_all();
    }

    /// As [`push`](Self::push), but what the reader has room for is spared the queue and the thread.
    pub fn pass(&'static self, bytes: &[u8]) {
        let mut state = self.lock();
        let mut written = 0;
        let fd = terminal::standard(self.fd);
        // A file system may block whatever it is asked.
        let is_pipe = || fstat(fd).is_ok_and(|file| file.st_mode & libc::S_IFMT == libc::S_IFIFO);
        if state.busy_since.is_none() && !bytes.is_empty() && *state.can_skip_queue.get_or_insert_with(is_pipe) {
            let result = pipe::write_at_once(fd, bytes);
            // Any other error is the thread's to find.
            state.can_skip_queue = Some(matches!(result, Ok(_) | Err(Errno::EAGAIN)));
            written = result.unwrap_or(0);
            state.is_mid_line = bytes.last() != Some(&b'\n');
        }
        drop(state);
        self.push(&bytes[written..]);
    }

    /// Queues lines of our own, which never begin in the middle of one of the child's.
    pub fn push_lines(&'static self, lines: &[u8]) {
        let state = self.lock();
        let (is_full, is_mid_line) = (state.queue.len() >= LOG_LIMIT, state.is_mid_line);
        drop(state);
        if !is_full {
            self.push(&[if is_mid_line { &b"\n"[..] } else { b"" }, lines].concat());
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

    fn flush(&self, start: Instant, patience: Patience) -> bool {
        let mut state = self.lock();
        while let Some(progress) = state.busy_since {
            let limits = [(progress.max(start), patience.without_progress), (start, patience.total)];
            let left =
                limits.into_iter().filter_map(|(since, limit)| Some(limit?.saturating_sub(since.elapsed()))).min();
            if left == Some(Duration::ZERO) || !state.has_writer && !self.write_what_fits(&mut state) && left.is_some()
            {
                return false;
            }
            if state.busy_since.is_some() {
                let wait = left.unwrap_or(Duration::from_secs(1));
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
                state.error = written.err().or(state.error);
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

    /// The way out where no thread can be started, as at a pids limit. True if nothing is left.
    fn write_what_fits(&self, state: &mut State) -> bool {
        let mut done = 0;
        while done < state.queue.len() && self.is_writable(PollTimeout::ZERO) {
            let rest = &state.queue[done..];
            done += self.write(&rest[..rest.len().min(PIPE_BUF)]).unwrap_or(rest.len());
        }
        state.queue.drain(..done);
        state.busy_since = state.busy_since.filter(|_| !state.queue.is_empty());
        state.queue.is_empty()
    }

    fn is_writable(&self, timeout: PollTimeout) -> bool {
        poll(&mut [PollFd::new(terminal::standard(self.fd), PollFlags::POLLOUT)], timeout) == Ok(1)
    }
}
