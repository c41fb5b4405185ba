//! What a diagnosis may do, and what it knows from outside the snapshot.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Tap;
use crate::sys::identity::Identity;

/// The bounds on looking at one process.
#[derive(Clone)]
pub struct Scope {
    /// A result that comes after this moment is not used.
    pub deadline: Instant,
    pub permission: Permission,
    /// The process's output. It is set only if we relay that output, and whatever reads ours keeps up.
    pub tap: Option<Tap>,
    pub supervisor: Supervisor,
}

impl Scope {
    /// Asks the supervisor for a signal that the permission allows, and returns whether it was sent.
    pub fn ask(&self, process: Identity, request: Request) -> bool {
        if self.permission.signal_for(request).is_none() {
            return false;
        }
        (self.supervisor)(process, request)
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

impl Permission {
    /// The signal for `request`, if this permission allows it.
    pub fn signal_for(self, request: Request) -> Option<i32> {
        match (request, self) {
            (Request::ThreadDump, _) => Some(libc::SIGQUIT),
            (Request::Pause, Self::UnderVerdict | Self::AboutToBeKilled) => Some(libc::SIGSTOP),
            (Request::FatalDump(number), Self::AboutToBeKilled) => Some(number),
            (Request::Pause | Request::FatalDump(_), _) => None,
        }
    }
}

/// How much a diagnosis may do to a process, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Permission {
    /// It is not our child. It must be left as it was, and nothing may appear in its output.
    NotOurChild,
    /// It is left running. It must not be harmed, but its log may get a thread dump.
    LeftRunning,
    /// A verdict stands against it. It may be paused, but it is still owed its stop signal and time to act on that.
    UnderVerdict,
    /// It has had its stop signal and its time, and SIGKILL is next, so a dump may end it.
    AboutToBeKilled,
}

/// Why the diagnosis is made. Reasoning needs to know, so this is recorded with a snapshot.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Situation {
    pub occasion: Occasion,
    /// The process that was started, or asked about.
    pub root: i32,
    /// Its last lines, oldest first. They are untrusted and may be secret, so only a name may be taken from them.
    pub output: Vec<String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    /// Somebody asked, and the process may well be healthy.
    #[default]
    Question,
    /// It is not ready, logged a fatal line, or fails its probes.
    Stall,
    /// It was sent this signal, and has not ended.
    Signalled(i32),
    /// It began to stop by itself.
    Exiting,
}
