//! The time that deadlines run on. It stands still while we are paused, since a frozen container, or
//! a job after Ctrl-Z, has had no chance to meet them. It goes on while a CPU limit holds us back,
//! since the kubelet's own clock does too.

use std::time::{Duration, Instant};

use crate::sys::Pid;
use crate::sys::proc::Task;

/// A wake-up that is later than this was no ordinary delay.
pub const SLACK: Duration = Duration::from_millis(250);
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);
/// The kernel's counts cost a few system calls to read, so the clock reads them no more often than this.
const MARK_LIFETIME: Duration = Duration::from_secs(1);

/// A moment, and how long the loop's thread had been running or waiting for a CPU by then.
#[derive(Clone, Copy)]
pub struct Mark {
    at: Instant,
    runnable: Duration,
}

fn time_runnable() -> Duration {
    let scheduling = Task::main(Pid::this()).scheduling().unwrap_or_default();
    scheduling.on_cpu + scheduling.held_back
}

impl Mark {
    pub fn now() -> Self {
        Self { at: Instant::now(), runnable: time_runnable() }
    }

    /// The time since the mark for which we were asleep or paused.
    pub fn time_asleep(self) -> Duration {
        self.less_time_runnable(self.at.elapsed())
    }

    /// How much of a wake-up's `lateness` was a pause. A thread that is paused is not waiting for a CPU.
    pub fn pause_in(self, lateness: Duration) -> Duration {
        if lateness <= SLACK {
            return Duration::ZERO;
        }
        Some(self.less_time_runnable(lateness)).filter(|&pause| pause > SLACK).unwrap_or_default()
    }

    fn less_time_runnable(self, span: Duration) -> Duration {
        span.saturating_sub(time_runnable().saturating_sub(self.runnable))
    }
}

#[derive(Default)]
pub struct Clock {
    paused: Duration,
    /// While a deadline is armed, we look at the clock again by this time.
    awake_by: Option<Instant>,
    mark: Option<Mark>,
}

impl Clock {
    pub fn now(&mut self) -> Instant {
        self.at(Instant::now())
    }

    fn at(&mut self, real: Instant) -> Instant {
        if let Some((awake_by, mark)) = self.awake_by.filter(|&awake_by| awake_by < real).zip(self.mark) {
            self.paused += mark.pause_in(real - awake_by);
            self.awake_by = Some(real);
        }
        real - self.paused
    }

    /// The real time at which to wake on the way to `deadline`. A pause shows only as a late
    /// wake-up, so each sleep is a small part of what is left, and no more than that can be lost.
    pub fn alarm(&mut self, deadline: Option<Instant>) -> Option<Instant> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(self.now()));
        self.awake_by = left.and_then(|left| Instant::now().checked_add(left.min(SHORTEST_SLEEP.max(left / 8))));
        if self.awake_by.is_some() && self.mark.is_none_or(|mark| mark.at.elapsed() >= MARK_LIFETIME) {
            self.mark = Some(Mark::now());
        }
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
