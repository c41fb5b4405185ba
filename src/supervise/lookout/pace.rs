//! How often the program is looked at.

use std::time::Duration;

use crate::lifecycle::Limits;

/// With the usual wedge timeout we wake less often than tini, which wakes each second.
const IDLE_POLL: Duration = Duration::from_millis(1100);
/// A sign may need one look to begin and another to be seen, and the look that finds it has lasted may be
/// late by a third. Three of these parts are a quarter of the wedge timeout.
const LOOKS_FOR_A_SIGN: u32 = 12;
const FASTEST_LOOKS: Duration = Duration::from_millis(250);
const SLOWEST_LOOKS: Duration = Duration::from_secs(5);
/// A proof that an exit stands still rests on at least this many looks.
const LOOKS_FOR_A_PROOF: u32 = 4;
const FASTEST_POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pace {
    /// Between two looks for signs, and for new processes.
    pub look: Duration,
    /// Between two polls of whether an exit has begun. A look is made at every so many of them.
    pub poll: Duration,
    /// Between two looks at an exit that is under way.
    pub exit: Duration,
    pub wants_signs: bool,
}

impl Pace {
    pub fn of(limits: &Limits) -> Self {
        let timeout = limits.wedge_timeout.unwrap_or(Duration::MAX);
        let look = (timeout / LOOKS_FOR_A_SIGN).clamp(FASTEST_LOOKS, SLOWEST_LOOKS);
        let polls_per_look = (look.div_duration_f32(IDLE_POLL) as u32).max(1);
        Self {
            look,
            poll: look / polls_per_look,
            exit: (timeout / LOOKS_FOR_A_PROOF).clamp(FASTEST_POLL, IDLE_POLL),
            wants_signs: limits.wedge_timeout.is_some(),
        }
    }
}
