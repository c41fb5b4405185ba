//! Signs: states in which a program is nearly always stuck, but that a healthy program can be in too.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    /// The program's main ended with an exception or a failure code, and the process stays.
    FailedExit,
    /// An exit goes on, and is no proof.
    StuckExit,
    /// Threads or processes wait for each other's locks, while others run.
    Deadlock,
    /// A JVM does little but collect garbage, or keeps running out of memory.
    GcThrash,
    /// A server that has accepted before leaves a client waiting, and does no work.
    NoAccept,
    /// An error line keeps coming, with no sign of recovery.
    ErrorLoop,
}

impl Sign {
    pub const ALL: [Self; 6] =
        [Self::FailedExit, Self::StuckExit, Self::Deadlock, Self::GcThrash, Self::NoAccept, Self::ErrorLoop];

    pub fn name(self) -> &'static str {
        match self {
            Self::FailedExit => "failed-exit",
            Self::StuckExit => "stuck-exit",
            Self::Deadlock => "deadlock",
            Self::GcThrash => "gc-thrash",
            Self::NoAccept => "no-accept",
            Self::ErrorLoop => "error-loop",
        }
    }
}
