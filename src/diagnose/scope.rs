//! What a diagnosis may do, and what it knows from outside the snapshot.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::sys::identity::Identity;

/// A dump of 10,000 threads fits.
const MAX_HEARD_BYTES: usize = 16 << 20;

/// The bounds on looking at one process.
#[derive(Clone)]
pub struct Scope {
    /// What is not done by then is lost.
    pub deadline: Instant,
    pub licence: Licence,
    /// The process's output, where we relay it and our own reader keeps up.
    pub tap: Option<Tap>,
    pub supervisor: Supervisor,
}

impl Scope {
    /// Asks the supervisor for a signal that the licence allows, and returns whether it was sent.
    pub fn ask(&self, process: Identity, request: Request) -> bool {
        self.licence.signal_for(request).is_some() && (self.supervisor)(process, request)
    }
}

/// A diagnosis sends no signal by itself. It asks whoever started it, and learns whether the signal was sent.
pub type Supervisor = Arc<dyn Fn(Identity, Request) -> bool + Send + Sync>;

/// A signal that a diagnosis may ask for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Request {
    /// SIGQUIT, for a JVM that is known to answer it and live on.
    ThreadDump,
    /// SIGSTOP, so that the registers of a spinning thread can be read. The supervisor resumes the process.
    Pause,
    /// A signal that makes the process print its stacks and end.
    FatalDump(i32),
}

impl Licence {
    /// The signal for `request`, if this licence allows it.
    pub fn signal_for(self, request: Request) -> Option<i32> {
        match (request, self) {
            (Request::ThreadDump, _) => Some(libc::SIGQUIT),
            (Request::Pause, Self::Condemned | Self::AboutToBeKilled) => Some(libc::SIGSTOP),
            (Request::FatalDump(number), Self::AboutToBeKilled) => Some(number),
            (Request::Pause | Request::FatalDump(_), _) => None,
        }
    }
}

/// How much a look may do to a process, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Licence {
    /// It is not our child. It must be left as it was, and nothing may appear in its output.
    Stranger,
    /// It is left running. It must not be harmed, but its log may get a thread dump.
    LeftRunning,
    /// A verdict stands against it. It may be paused, but it is still owed its stop signal and time to act on that.
    Condemned,
    /// It has had its stop signal and its time, and SIGKILL is next, so a dump may end it.
    AboutToBeKilled,
}

/// Why we look. Reasoning needs it, so it is recorded with a snapshot.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Situation {
    pub occasion: Occasion,
    /// The process that was started, or asked about.
    pub root: i32,
    /// Its last lines, oldest first. Untrusted, and perhaps secret: only a name may be taken from them.
    pub output: Vec<String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    /// Somebody asked, and it may well be healthy.
    #[default]
    Question,
    /// It is not ready, logged a fatal line, or fails its probes.
    Stall,
    /// It was sent this signal, and has not ended.
    Signalled(i32),
    /// It began to stop by itself.
    Exiting,
}

/// Lets a diagnosis hear what the child writes, such as the dump that it asked for.
#[derive(Clone, Default)]
pub struct Tap(Arc<Wire>);

#[derive(Default)]
struct Wire {
    turn: Mutex<()>,
    heard: Mutex<Option<Heard>>,
}

struct Heard {
    streams: [Vec<u8>; 2],
    /// How many more bytes may be kept.
    room: usize,
}

/// Only one listens at a time, so that two dumps do not mix.
pub struct Listening<'a> {
    wire: &'a Wire,
    _turn: MutexGuard<'a, ()>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tap {
    /// `stream` is 0 or 1.
    pub fn feed(&self, stream: usize, bytes: &[u8]) {
        if let Some(heard) = lock(&self.0.heard).as_mut() {
            let kept = &bytes[..bytes.len().min(heard.room)];
            heard.streams[stream].extend(kept);
            heard.room -= kept.len();
        }
    }

    /// Keeps up to `limit` bytes of what is written from now on.
    pub fn listen(&self, limit: usize) -> Listening<'_> {
        let turn = lock(&self.0.turn);
        *lock(&self.0.heard) = Some(Heard { streams: Default::default(), room: limit.min(MAX_HEARD_BYTES) });
        Listening { wire: &self.0, _turn: turn }
    }
}

impl Listening<'_> {
    /// All that was written since we began to listen: one stream, and then the other.
    pub fn text(&self) -> String {
        let bytes = lock(&self.wire.heard).as_ref().map(|heard| heard.streams.join(&b'\n'));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        *lock(&self.wire.heard) = None;
    }
}
