//! The deadlines of a child that is being judged: which are armed, and which is next.

use std::time::{Duration, Instant};

use super::{Event, Limits, Stop, Verdict, after};

/// Just ahead of the SIGKILL that Docker sends at 10 s, and Kubernetes at 30 s.
const SLOW_STOP_REPORTS: [Duration; 2] = [Duration::from_secs(8), Duration::from_secs(25)];

pub enum Alarm {
    Verdict(Verdict),
    SlowStop(Stop, Duration),
}

#[derive(Clone, Copy)]
enum Startup {
    Counting { since: Instant, left: Duration },
    Standby { left: Duration },
    Over,
}

pub struct Watch {
    limits: Limits,
    startup: Startup,
    fatal_since: Option<Instant>,
    /// The first stop signal that we were sent.
    requested: Option<(Stop, Instant)>,
    /// A stop that the child began before any such signal.
    begun: Option<(Stop, Instant)>,
    slow_stop_reports: &'static [Duration],
}

impl Watch {
    pub fn new(limits: Limits, now: Instant) -> Self {
        Self {
            limits,
            startup: limits.startup.map_or(Startup::Over, |left| Startup::Counting { since: now, left }),
            fatal_since: None,
            requested: None,
            begun: None,
            slow_stop_reports: if limits.stop_from_outside.is_some() { &[] } else { &SLOW_STOP_REPORTS },
        }
    }

    pub fn is_starting(&self) -> bool {
        !matches!(self.startup, Startup::Over)
    }

    pub fn is_stop_requested(&self) -> bool {
        self.requested.is_some()
    }

    /// Whether a fatal line is still in its time to be answered.
    pub fn is_failing(&self, now: Instant) -> bool {
        let in_time = |since| after(since, self.limits.fatal).is_none_or(|until| now <= until);
        self.fatal_since.is_some_and(|since| self.begun.is_none() || in_time(since))
    }

    pub fn note(&mut self, event: Event, now: Instant) {
        match (event, self.startup) {
            (Event::Ready, _) => self.startup = Startup::Over,
            (Event::Standby, Startup::Counting { since, left }) => {
                self.startup = Startup::Standby { left: left.saturating_sub(now - since) };
            }
            (Event::Active, Startup::Standby { left }) => self.startup = Startup::Counting { since: now, left },
            (Event::Fatal, _) => _ = self.fatal_since.get_or_insert(now),
            (Event::Recovered, _) => self.fatal_since = None,
            (Event::Stopping(stop), _) => self.note_stop(stop, now),
            (Event::JvmSettled, _) if self.begun.is_some_and(|(stop, _)| stop != Stop::Logged) => {
                self.begun = None;
                // The script around the JVM gets its own time to act on the failure.
                self.fatal_since = self.fatal_since.map(|_| now);
            }
            _ => {}
        }
    }

    fn note_stop(&mut self, stop: Stop, now: Instant) {
        match (stop, self.begun) {
            (Stop::Requested(_), _) => _ = self.requested.get_or_insert((stop, now)),
            // Hooks and log lines that follow a request are its effect, not a new stop.
            (_, None) if self.requested.is_some() => {}
            (_, None) => self.begun = Some((stop, now)),
            // The JVM says more about the same stop than its log line did.
            (_, Some((Stop::Logged, since))) => self.begun = Some((stop, since)),
            _ => {}
        }
    }

    /// The earliest armed deadline.
    pub fn next(&self) -> Option<(Instant, Alarm)> {
        let alarms = match self.begun.or(self.requested) {
            // A child that is stopping answers to the stop deadline alone.
            Some((stop, since)) => [self.stuck_shutdown(stop, since), self.slow_stop()],
            None => [self.fatal_but_alive(), self.startup_stall()],
        };
        alarms.into_iter().flatten().min_by_key(|(at, _)| *at)
    }

    /// Disarms the earliest deadline, so that it rings once.
    pub fn take_next(&mut self) -> Option<Alarm> {
        let (_, alarm) = self.next()?;
        match alarm {
            Alarm::SlowStop(..) => self.slow_stop_reports = &self.slow_stop_reports[1..],
            Alarm::Verdict(Verdict::StartupStall(_)) => self.startup = Startup::Over,
            Alarm::Verdict(Verdict::StuckShutdown(..)) => {
                (self.limits.stop_from_inside, self.limits.stop_from_outside) = (None, None);
            }
            Alarm::Verdict(Verdict::FatalButAlive(_) | Verdict::FatalThenSuccess) => self.fatal_since = None,
        }
        Some(alarm)
    }

    fn startup_stall(&self) -> Option<(Instant, Alarm)> {
        let Startup::Counting { since, left } = self.startup else { return None };
        Some((since.checked_add(left)?, Alarm::Verdict(Verdict::StartupStall(self.limits.startup?))))
    }

    fn fatal_but_alive(&self) -> Option<(Instant, Alarm)> {
        let limit = self.limits.fatal?;
        Some((self.fatal_since?.checked_add(limit)?, Alarm::Verdict(Verdict::FatalButAlive(limit))))
    }

    fn stuck_shutdown(&self, stop: Stop, since: Instant) -> Option<(Instant, Alarm)> {
        let limit = match stop {
            Stop::Requested(_) | Stop::JvmSignalled(_) => self.limits.stop_from_outside?,
            Stop::JvmExiting(_) | Stop::Logged => self.limits.stop_from_inside?,
        };
        Some((since.checked_add(limit)?, Alarm::Verdict(Verdict::StuckShutdown(stop, limit))))
    }

    fn slow_stop(&self) -> Option<(Instant, Alarm)> {
        let ((stop, since), &waited) = (self.requested?, self.slow_stop_reports.first()?);
        Some((since + waited, Alarm::SlowStop(stop, waited)))
    }
}
