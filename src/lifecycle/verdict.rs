//! Why a run ends, as opposed to where it is.

use std::time::Duration;

use super::Sign;

/// How a stop began. Only the first kind is a stop from outside, whose sender owns the deadline.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    /// We were sent this signal.
    Requested(i32),
    /// The program's runtime began an exit that cannot be taken back. `on_signal` says that a
    /// signal which did not come through us started it.
    Exiting { pid: i32, on_signal: bool },
    /// The program logged a stopping line.
    Logged,
    /// The program sent STOPPING=1.
    Notified,
}

/// How a ready program shows that it is unhealthy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Symptom {
    /// The liveness probe at `index` failed this many times in a row.
    Probe { index: usize, failures: u32 },
    /// No WATCHDOG=1 came for this long.
    Silent(Duration),
    /// It sent WATCHDOG=trigger.
    Triggered,
}

/// A decision that the program is stuck, with the limit that it ran past.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    StartupStall(Duration),
    StuckShutdown(Stop, Duration),
    /// An exit began `waited` ago, and what it waits for has done no work for `still`.
    StuckExit {
        stop: Stop,
        waited: Duration,
        still: Duration,
    },
    FatalButAlive(Duration),
    /// It logged a fatal line and then exited with 0.
    FatalThenSuccess,
    Unhealthy(Symptom),
    /// A cycle of locks has left no thread able to run for this long.
    Deadlock(Duration),
    /// A sign that the user said to end on. `stop` is set if the sign is a runtime's own exit.
    Sign {
        sign: Sign,
        held: Duration,
        stop: Option<Stop>,
    },
}

impl Verdict {
    /// The stop that did not finish, if that is the verdict.
    pub fn stop(self) -> Option<Stop> {
        match self {
            Self::StuckShutdown(stop, _) | Self::StuckExit { stop, .. } => Some(stop),
            Self::Sign { stop, .. } => stop,
            Self::StartupStall(_) | Self::FatalButAlive(_) | Self::FatalThenSuccess => None,
            Self::Unhealthy(_) | Self::Deadlock(_) => None,
        }
    }

    /// The sign that the verdict rests on, if it rests on one.
    pub fn sign(self) -> Option<Sign> {
        if let Self::Sign { sign, .. } = self { Some(sign) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Exited(u8),
    Verdict(Verdict),
}
