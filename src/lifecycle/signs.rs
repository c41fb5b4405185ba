//! Signs: states in which a program is nearly always stuck, but that a healthy program can be in too.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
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

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct SignSet(u8);

impl SignSet {
    #[cfg(test)]
    pub const NONE: Self = Self(0);

    pub fn has(self, sign: Sign) -> bool {
        self.0 & 1 << sign as u8 != 0
    }
}

impl FromIterator<Sign> for SignSet {
    fn from_iter<I: IntoIterator<Item = Sign>>(signs: I) -> Self {
        Self(signs.into_iter().fold(0, |bits, sign| bits | 1 << sign as u8))
    }
}

/// What one look at the running program found.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Look {
    pub signs: SignSet,
    /// A cycle of locks leaves no thread able to run, and none has run since the last look.
    pub is_wholly_deadlocked: bool,
}
