//! Why a run ends, as opposed to where it is.

use std::time::Duration;

/// How a stop began.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    /// We were sent this signal.
    Requested(i32),
    /// The JVM with this pid runs its hooks on a signal that went straight to it.
    JvmSignalled(i32),
    /// The JVM with this pid runs its hooks unasked.
    JvmExiting(i32),
    /// The child logged a stopping line.
    Logged,
    /// The child sent STOPPING=1.
    Notified,
}

/// How a ready child shows that it is unhealthy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Symptom {
    /// The liveness probe at `index` failed this many times in a row.
    Probe { index: usize, failures: u32 },
    /// No WATCHDOG=1 came for this long.
    Silent(Duration),
    /// It sent WATCHDOG=trigger.
    Triggered,
}

/// A decision that the child is stuck, with the limit that it ran past.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    StartupStall(Duration),
    StuckShutdown(Stop, Duration),
    FatalButAlive(Duration),
    /// It logged a fatal line and then exited with 0.
    FatalThenSuccess,
    Unhealthy(Symptom),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Exited(u8),
    Verdict(Verdict),
}
