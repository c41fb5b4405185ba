//! The time that deadlines run on. It stands still while we do, since a paused container, or a job
//! after Ctrl-Z, has had no chance to meet them.

use std::time::{Duration, Instant};

/// A wake-up that is later than this was no ordinary delay.
pub const SLACK: Duration = Duration::from_millis(250);
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Clock {
    paused: Duration,
    /// While a deadline is armed, we look at the clock again by this time.
    awake_by: Option<Instant>,
}

impl Clock {
    pub fn now(&mut self) -> Instant {
        self.at(Instant::now())
    }

    fn at(&mut self, real: Instant) -> Instant {
        if let Some(awake_by) = self.awake_by.filter(|&awake_by| awake_by < real) {
            self.paused += Some(real - awake_by).filter(|&late| late > SLACK).unwrap_or_default();
            self.awake_by = Some(real);
        }
        real - self.paused
    }

    /// The real time at which to wake on the way to `deadline`. A pause shows only as a late
    /// wake-up, so each sleep is a small part of what is left, and no more than that can be lost.
    pub fn alarm(&mut self, deadline: Option<Instant>) -> Option<Instant> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(self.now()));
        self.awake_by = left.and_then(|left| Instant::now().checked_add(left.min(SHORTEST_SLEEP.max(left / 8))));
        self.awake_by
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_costs_a_deadline_an_eighth_at_most_and_a_small_delay_is_no_pause() {
        let (mut clock, limit) = (Clock::default(), Duration::from_secs(800));
        let deadline = clock.now() + limit;
        let due = clock.alarm(Some(deadline)).unwrap();
        assert_eq!(clock.at(due + SLACK), due + SLACK);
        assert!(deadline - clock.at(due + 100 * limit) > limit * 6 / 7);
    }
}
