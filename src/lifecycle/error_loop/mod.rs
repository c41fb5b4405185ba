//! Times error lines. They are a sign once they have kept coming for the wedge timeout, and a blip if they stop sooner.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use super::timers::Timer;
use super::{Action, Lifecycle, Observation, Sign};

/// With a short wedge timeout, a program that retries this often is still seen to keep failing.
const USUAL_PAUSE: Duration = Duration::from_secs(15);
/// A pause that is doubled, and has jitter, can be this many times as long as the one before.
const BACK_OFF: u32 = 4;

#[derive(Default)]
pub struct ErrorLoop {
    /// When the first line came, while the loop goes on.
    since: Option<Instant>,
    /// It outlives a quiet spell, so that a loop whose retries are slow from the start is seen too.
    last_line: Option<Instant>,
    longest_pause: Duration,
    /// A line has come after which the program does not try again, so silence is no recovery.
    is_lasting: bool,
    is_concluded: bool,
}

impl ErrorLoop {
    /// Returns how long the loop has gone on.
    fn note_line(&mut self, limit: Duration, now: Instant) -> Duration {
        let pause = self.last_line.replace(now).map(|last| now - last).filter(|&pause| pause <= longest_wait(limit));
        let earlier = if self.since.is_some() { self.longest_pause } else { Duration::ZERO };
        self.longest_pause = earlier.max(pause.unwrap_or_default());
        now - *self.since.get_or_insert(now)
    }

    /// How long no line must come for the loop to be over.
    fn quiet_spell(&self, limit: Duration) -> Duration {
        (limit / 2).max(USUAL_PAUSE).max(self.longest_pause.saturating_mul(BACK_OFF)).min(longest_wait(limit))
    }
}

fn longest_wait(limit: Duration) -> Duration {
    limit.saturating_add(limit / 2)
}

impl Lifecycle {
    pub fn is_in_error_loop(&self) -> bool {
        self.errors.since.is_some()
    }

    pub(super) fn follow_error_lines(&mut self, observation: Observation, now: Instant) -> Vec<Action> {
        use Observation::*;
        match observation {
            ErrorLine => self.note_error_line(false, now),
            LastingErrorLine => self.note_error_line(true, now),
            Ready | Active | Recovered | ErrorsOver | OutputUnreadable => {
                self.errors.last_line = None;
                self.end_error_loop()
            }
            Standby | Fatal | Probed { .. } | Heartbeat | Triggered | HeartbeatLimit(_) | Extend(_) => vec![],
        }
    }

    fn note_error_line(&mut self, is_lasting: bool, now: Instant) -> Vec<Action> {
        // With signs turned off, error lines still end a standby.
        let limit = self.limits.wedge_timeout.unwrap_or(USUAL_PAUSE * BACK_OFF);
        let lasted = self.errors.note_line(limit, now);
        self.health.note_errors(lasted, is_lasting, &mut self.timers, now);
        if is_lasting && !self.errors.is_lasting {
            self.errors.is_lasting = true;
            self.timers.disarm(Timer::NoMoreErrors);
            self.timers.arm(
                Timer::LastingError,
                now,
                self.limits.wedge_timeout.map(|limit| limit.saturating_sub(lasted)),
            );
        } else if !self.errors.is_lasting {
            self.timers.arm(Timer::NoMoreErrors, now, Some(self.errors.quiet_spell(limit)));
        }
        // A program that gives up after retrying for most of the timeout has nothing left to wait for.
        let needed = self.wedge_timeout(now).map(|limit| if is_lasting { limit - limit / 4 } else { limit });
        if needed.is_some_and(|needed| lasted >= needed) { self.conclude_error_loop(now) } else { vec![] }
    }

    pub(super) fn conclude_error_loop(&mut self, now: Instant) -> Vec<Action> {
        self.timers.disarm(Timer::LastingError);
        match self.errors.since.zip(self.limits.wedge_timeout) {
            Some((since, limit)) if !self.errors.is_concluded => {
                self.errors.is_concluded = true;
                self.conclude_sign_after(Sign::ErrorLoop, limit.min(now - since), None, now)
            }
            _ => vec![],
        }
    }

    pub(super) fn end_error_loop(&mut self) -> Vec<Action> {
        self.timers.disarm(Timer::NoMoreErrors);
        self.timers.disarm(Timer::LastingError);
        self.health.forget_errors();
        self.health.forget_observed(|verdict| verdict.sign() == Some(Sign::ErrorLoop));
        let fresh = ErrorLoop { last_line: self.errors.last_line, ..ErrorLoop::default() };
        let was_concluded = std::mem::replace(&mut self.errors, fresh).is_concluded;
        Vec::from_iter(was_concluded.then_some(Action::WithdrawSign(Sign::ErrorLoop)))
    }
}
