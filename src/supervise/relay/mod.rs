//! Carries the child's output to ours, byte for byte, and reads it on the way.

mod lines;
mod markers;
mod needles;
mod tail;

#[cfg(test)]
mod profile_tests;

use std::future::pending;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{Mode, fchmod, fstat};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use self::lines::{Lines, Piece};
use self::markers::Markers;
pub use self::markers::Witness;
use self::tail::Tail;
use crate::diagnose::Tap;
use crate::lifecycle::{Event, Observation};
use crate::policy::Policy;
use crate::report::sink::{self, Sink};
use crate::sys::terminal::{self, Diversion};
use crate::sys::{Pid, pipe, reactor};

const READ_BYTES: usize = 64 * 1024;
/// The kernel copies a pipe's pages faster to a buffer that begins on a page too.
const PAGE: usize = 4096;
/// The most that a pipe can be made to hold without privilege. A drain reads no further, since
/// the writer may never pause.
const DRAIN_BYTES: usize = 1 << 20;

pub struct Relay<'a> {
    streams: Vec<Stream>,
    markers: Markers<'a>,
    tail: Tail,
    /// Set after a panic in reading the lines. The output is still carried.
    is_unreadable: bool,
    /// As PID 1, these bring what is written to /proc/1/fd/1 and 2 into the relay too.
    diversions: Vec<Diversion>,
    /// Set while output is relayed.
    pub tap: Option<Tap>,
    buffer: Vec<u8>,
    /// Whose turn it is, so that a flood on one stream cannot starve the other.
    turn: usize,
}

struct Stream {
    /// None once it has ended.
    source: Option<AsyncFd<OwnedFd>>,
    sink: &'static Sink,
    lines: Lines,
    /// These bytes were waiting when the other stream gave a line that spares the child. They may
    /// have been written before that line, so in them the events that it takes back are `muted`.
    unordered_bytes: usize,
    muted: Vec<Event>,
}

impl<'a> Relay<'a> {
    /// One with no output to carry.
    pub fn idle() -> Self {
        Self {
            streams: Vec::new(),
            markers: Markers::default(),
            tail: Tail::default(),
            is_unreadable: false,
            diversions: Vec::new(),
            tap: None,
            buffer: Vec::new(),
            turn: 0,
        }
    }

    /// With the descriptors for the child's stdout and stderr. None if no setting reads output.
    pub fn open(policy: &'a Policy) -> io::Result<(Self, Option<[OwnedFd; 2]>)> {
        let mut relay = Self { markers: Markers::of(policy), ..Self::idle() };
        if relay.markers.is_empty() && !policy.output.capture {
            return Ok((relay, None));
        }
        relay.buffer = vec![0; READ_BYTES + PAGE];
        relay.tap = Some(Tap::default());
        let stderr = relay.add(&sink::STDERR)?;
        // Only one pipe keeps the order of lines that were bound for one place.
        let identity = |fd| fstat(terminal::standard(fd)).map(|file| (file.st_dev, file.st_ino)).ok();
        let stdout = if identity(1) == identity(2) { stderr.try_clone()? } else { relay.add(&sink::STDOUT)? };
        relay.copy_window_size();
        if Pid::this().as_raw() == 1 {
            relay.diversions.extend(terminal::divert(1, stdout.as_fd()));
            relay.diversions.extend(terminal::divert(2, stderr.as_fd()));
        }
        // On two streams, a stopping line may be read after the ready line that took it back.
        relay.markers.may_be_stopping = relay.streams.len() > 1;
        Ok((relay, Some([stdout, stderr])))
    }

    pub fn is_active(&self) -> bool {
        !self.streams.is_empty()
    }

    pub fn reserve_threads(&self) {
        for stream in &self.streams {
            stream.sink.reserve_writer();
        }
    }

    /// Lets go of our own copies of the pipes, so that they can reach their end.
    pub fn end_diversion(&mut self) {
        self.diversions.clear();
    }

    fn add(&mut self, sink: &'static Sink) -> io::Result<OwnedFd> {
        // A program that writes to a terminal keeps its colours and line buffering.
        let pty = terminal::standard(sink.fd()).is_terminal().then(terminal::open_raw).and_then(Result::ok);
        let (source, child_end) = pty.map_or_else(|| nix::unistd::pipe2(OFlag::O_CLOEXEC), Ok)?;
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        if !child_end.is_terminal() {
            // Or a child that changes user cannot reopen /dev/stdout.
            let _ = fchmod(&child_end, Mode::from_bits_truncate(0o666));
        }
        let source = Some(reactor::readable(source)?);
        self.streams.push(Stream { source, sink, lines: Lines::default(), unordered_bytes: 0, muted: Vec::new() });
        Ok(child_end)
    }

    /// True if the child writes to a terminal of ours.
    pub fn copy_window_size(&self) -> bool {
        let copy = |stream: &Stream| {
            stream
                .source
                .as_ref()
                .is_some_and(|source| terminal::copy_size(terminal::standard(stream.sink.fd()), source.as_fd()))
        };
        self.streams.iter().filter(|stream| copy(stream)).count() > 0
    }

    /// Waits for output and passes one chunk on. Cancel-safe.
    pub async fn pump(&mut self) -> Vec<Event> {
        let (first, second) = (self.turn, 1 - self.turn);
        let index = tokio::select! {
            biased;
            () = ready(self.streams.get(first)) => first,
            () = ready(self.streams.get(second)) => second,
        };
        self.turn = 1 - index;
        let mut events = Vec::new();
        if self.carry(index, &mut events) == 0
            && let Some(source) = &self.streams[index].source
        {
            let _ = source.try_io(Interest::READABLE, |_| io::Result::<()>::Err(io::ErrorKind::WouldBlock.into()));
        }
        events
    }

    /// Reads what the child has written so far, whether or not our own reader keeps up.
    pub fn drain(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for index in 0..self.streams.len() {
            let mut total = 0;
            while let carried @ 1.. = self.carry(index, &mut events)
                && total < DRAIN_BYTES
            {
                total += carried;
            }
            let stream = &self.streams[index];
            let unfinished = Piece::Fragment(stream.lines.unfinished());
            if catch_unwind(AssertUnwindSafe(|| self.markers.scan(unfinished, &stream.muted, &mut events))).is_err() {
                events.push(Event::Health(Observation::OutputUnreadable));
            }
        }
        events
    }

    /// Passes one chunk on, and returns its length.
    fn carry(&mut self, index: usize, events: &mut Vec<Event>) -> usize {
        let Self { streams, markers, tail, tap, buffer, is_unreadable, .. } = self;
        let Stream { source, sink, lines, unordered_bytes, muted } = &mut streams[index];
        let start = buffer.as_ptr().addr().wrapping_neg() % PAGE;
        let most = if *unordered_bytes > 0 { READ_BYTES.min(*unordered_bytes) } else { READ_BYTES };
        let buffer = buffer.get_mut(start..start + most).unwrap_or_default();
        let length = match source.as_ref().map(|source| nix::unistd::read(source, buffer)) {
            None | Some(Err(nix::errno::Errno::EAGAIN)) => return 0,
            Some(result) => result.unwrap_or(0),
        };
        let chunk = &buffer[..length];
        sink.relay(chunk);
        if let Some(tap) = tap {
            tap.feed(index, chunk);
        }
        let mut found = Vec::new();
        let take = |piece: Piece| {
            crate::fault::inject("relay");
            markers.scan(piece, muted, &mut found);
            if let Piece::Lines(text) = piece {
                tail.push(text);
            }
        };
        // A fault in reading the output must not take the child down, or cost a byte of it.
        let read = || if length == 0 { lines.finish(take) } else { lines.feed(chunk, take) };
        if !*is_unreadable && catch_unwind(AssertUnwindSafe(read)).is_err() {
            *is_unreadable = true;
            *markers = Markers::default();
            found.push(Event::Health(Observation::OutputUnreadable));
        }
        *unordered_bytes = unordered_bytes.saturating_sub(length);
        if *unordered_bytes == 0 {
            muted.clear();
        }
        // With our reader gone, closing the pipe gives the child the SIGPIPE that it would have had.
        if length == 0 || sink.is_closed() {
            *source = None;
        }
        if let Some(other) = streams.get_mut(1 - index) {
            other.mute_what_is_taken_back(&found);
        }
        events.append(&mut found);
        length
    }

    /// As they were written, for a diagnosis to take names from.
    pub fn recent_lines(&self) -> Vec<String> {
        self.tail.lines()
    }

    pub fn markers(&self) -> &Markers<'a> {
        &self.markers
    }

    pub fn last_lines(&self, mask: impl Fn(&str) -> String) -> Vec<String> {
        let unfinished: Vec<_> = self.streams.iter().map(|stream| stream.lines.unfinished()).collect();
        self.tail.quote(&unfinished, self.markers.fatal_line().map(|(_, line)| line), mask)
    }
}

impl Stream {
    /// `events` came on the other stream. Where the order of two lines is unknown, the child is spared.
    fn mute_what_is_taken_back(&mut self, events: &[Event]) {
        let mut harsh = events.iter().copied().flat_map(markers::taken_back_by).copied().peekable();
        let Some(source) = self.source.as_ref().filter(|_| harsh.peek().is_some()) else { return };
        self.unordered_bytes = pipe::unread(source.as_fd());
        for event in harsh {
            if self.unordered_bytes > 0 && !self.muted.contains(&event) {
                self.muted.push(event);
            }
        }
    }
}

async fn ready(stream: Option<&Stream>) {
    let Some(Stream { source: Some(source), sink, .. }) = stream else { return pending().await };
    sink.room().await;
    let _ = source.readable().await;
}
