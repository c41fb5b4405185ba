//! Every timer by name, in one table.

use std::time::{Duration, Instant};

/// Of two timers that are due at the same moment, the one that is listed first fires first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timer {
    /// The program must have exited or recovered after a fatal line.
    Fatal,
    /// The program must be ready.
    Startup,
    /// A probe has failed too often, or the program asked for a verdict. It is due at once.
    Symptom,
    /// The next WATCHDOG=1 must have come.
    Heartbeat,
    /// A sign has held for long enough, if the next look confirms it.
    Sign,
    /// No error line has come for so long that an error loop is over.
    NoMoreErrors,
    /// An error line that the program logs only once has stood for long enough.
    LastingError,
    /// The stop must have finished.
    Stop,
    /// An exit has stood still for long enough, if one more look confirms it.
    Proof,
    /// A stop that we will not end is reported.
    SlowStop,
    /// The diagnosis is cut off.
    Evidence,
    /// The time that follows the stop signal is over.
    KillAfter,
    /// We stop waiting for processes that outlive SIGKILL.
    GiveUp,
    Restart,
}

#[derive(Default)]
pub struct Timers {
    due: [Option<Instant>; Timer::Restart as usize + 1],
    /// The program has asked, with EXTEND_TIMEOUT_USEC, that no deadline end before this.
    extended_until: Option<Instant>,
}

impl Timer {
    const EXTENSIBLE: [Self; 5] = [Self::Startup, Self::Heartbeat, Self::LastingError, Self::Stop, Self::Proof];
}

impl Timers {
    pub fn get(&self, timer: Timer) -> Option<Instant> {
        self.due[timer as usize]
    }

    /// No limit, or one that is too long for the clock, disarms the timer.
    pub fn arm(&mut self, timer: Timer, from: Instant, limit: Option<Duration>) {
        let earliest = self.extended_until.filter(|_| Timer::EXTENSIBLE.contains(&timer));
        let due = limit.and_then(|limit| from.checked_add(limit));
        self.due[timer as usize] = due.map(|due| earliest.map_or(due, |earliest| due.max(earliest)));
    }

    pub fn disarm(&mut self, timer: Timer) {
        self.due[timer as usize] = None;
    }

    pub fn extend(&mut self, until: Option<Instant>) {
        self.extended_until = self.extended_until.max(until);
        for timer in Timer::EXTENSIBLE {
            if let Some(due) = self.get(timer) {
                self.arm(timer, due, Some(Duration::ZERO));
            }
        }
    }

    pub fn is_extended(&self, now: Instant) -> bool {
        self.extended_until.is_some_and(|until| now < until)
    }

    /// Time that the program asked for in one phase is not time for the next.
    pub fn forget_extension(&mut self) {
        self.extended_until = None;
    }

    /// The one of `timers` that fires next.
    pub fn next(&self, timers: &[Timer]) -> Option<(Instant, Timer)> {
        timers.iter().filter_map(|&timer| Some((self.get(timer)?, timer))).min_by_key(|(due, _)| *due)
    }
}
