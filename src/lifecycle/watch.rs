//! The deadlines of a child that is being judged: which are armed, and which is next.

use std::time::{Duration, Instant};

use super::liveness::Liveness;
use super::restart::HEALTHY_SPELL;
use super::{Event, Limits, Stage, Stop, Symptom, Verdict, after};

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

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Starting,
    Standby { was_ready: bool },
    Ready,
}

pub struct Watch {
    limits: Limits,
    startup: Startup,
    role: Role,
    liveness: Liveness,
    /// The child has asked that no deadline end before this.
    extended_until: Option<Instant>,
    /// A verdict that has rung, and that the child has not recovered from.
    standing: Option<Verdict>,
    /// Since when it has been ready or in standby, with nothing amiss.
    well_since: Option<Instant>,
    has_had_healthy_spell: bool,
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
            role: if limits.awaits_ready { Role::Starting } else { Role::Ready },
            liveness: Liveness::new(&limits, now),
            extended_until: None,
            standing: None,
            well_since: (!limits.awaits_ready).then_some(now),
            has_had_healthy_spell: false,
            fatal_since: None,
            requested: None,
            begun: None,
            slow_stop_reports: if limits.stop_from_outside.is_some() { &[] } else { &SLOW_STOP_REPORTS },
        }
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.role, Role::Starting | Role::Standby { was_ready: false })
    }

    /// Liveness counts only while the child is ready, and neither in standby nor stopping.
    pub fn is_probing(&self) -> bool {
        self.role == Role::Ready && self.begun.is_none() && self.requested.is_none()
    }

    pub fn has_had_healthy_spell(&self) -> bool {
        self.has_had_healthy_spell
    }

    pub fn stage(&self) -> Stage {
        match (self.begun, self.role) {
            _ if self.standing.is_some() => Stage::Wedged,
            (Some((Stop::JvmSignalled(_), _)), _) => Stage::Stopping,
            (Some(_), _) => Stage::Exiting,
            _ if self.requested.is_some() => Stage::Stopping,
            _ if self.fatal_since.is_some() => Stage::Failing,
            (_, Role::Starting) => Stage::Starting,
            (_, Role::Standby { .. }) => Stage::Standby,
            (_, Role::Ready) => Stage::Ready,
        }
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
        let was_probing = self.is_probing();
        self.note_deadlines(event, now);
        self.note_role(event);
        self.note_liveness(event, now);
        if self.is_probing() != was_probing {
            self.liveness.reset(now);
        }
        self.standing = self.standing.filter(|verdict| match verdict {
            Verdict::StartupStall(_) => self.role == Role::Starting,
            Verdict::StuckShutdown(..) => self.begun.or(self.requested).is_some(),
            Verdict::FatalButAlive(_) | Verdict::FatalThenSuccess => event != Event::Recovered,
            Verdict::Unhealthy(_) => !self.liveness.has_recovered(),
        });
        self.note_health(now);
    }

    pub fn note_health(&mut self, now: Instant) {
        self.has_had_healthy_spell |= self.well_since.is_some_and(|since| now - since >= HEALTHY_SPELL);
        let is_well = matches!(self.stage(), Stage::Ready | Stage::Standby) && !self.liveness.is_failing();
        self.well_since = is_well.then(|| self.well_since.unwrap_or(now));
    }

    fn note_role(&mut self, event: Event) {
        self.role = match (event, self.role) {
            (Event::Ready, _) | (Event::Active, Role::Standby { was_ready: true }) => Role::Ready,
            (Event::Active, Role::Standby { was_ready: false }) => Role::Starting,
            (Event::Standby, Role::Starting | Role::Ready) => Role::Standby { was_ready: self.role == Role::Ready },
            _ => self.role,
        };
    }

    fn note_liveness(&mut self, event: Event, now: Instant) {
        match event {
            Event::HeartbeatLimit(limit) => self.liveness.set_heartbeat_limit(limit, now),
            _ if !self.is_probing() => {}
            Event::Probed { index, has_passed } => self.liveness.probed(index, has_passed, now),
            Event::Heartbeat => self.liveness.beat(now),
            Event::Triggered => self.liveness.trigger(now),
            _ => {}
        }
    }

    fn note_deadlines(&mut self, event: Event, now: Instant) {
        match (event, self.startup) {
            (Event::Extend(span), _) => self.extended_until = now.checked_add(span).max(self.extended_until),
            (Event::Ready, _) if self.is_starting() => (self.startup, self.extended_until) = (Startup::Over, None),
            (Event::Standby, Startup::Counting { since, left }) => {
                self.startup = Startup::Standby { left: left.saturating_sub(now - since) };
            }
            (Event::Active, Startup::Standby { left }) => self.startup = Startup::Counting { since: now, left },
            (Event::Deaf, _) => (self.startup, self.fatal_since) = (Startup::Over, None),
            (Event::Fatal, _) => _ = self.fatal_since.get_or_insert(now),
            (Event::Recovered, _) => self.fatal_since = None,
            (Event::Stopping(stop), _) => self.note_stop(stop, now),
            (Event::Revived, _) => _ = self.begun.take_if(|(stop, _)| matches!(stop, Stop::Logged | Stop::Notified)),
            (Event::JvmSettled, _)
                if self.begun.is_some_and(|(stop, _)| !matches!(stop, Stop::Logged | Stop::Notified)) =>
            {
                self.begun = None;
                // The script around the JVM gets its own time to act on the failure.
                self.fatal_since = self.fatal_since.map(|_| now);
            }
            _ => {}
        }
    }

    fn note_stop(&mut self, stop: Stop, now: Instant) {
        // Time that was asked for the start is not time for the stop.
        self.extended_until = self.extended_until.filter(|_| self.begun.or(self.requested).is_some());
        match (stop, self.begun) {
            (Stop::Requested(_), _) => _ = self.requested.get_or_insert((stop, now)),
            // Hooks and log lines that follow a request are its effect, not a new stop.
            (_, None) if self.requested.is_some() => {}
            (_, None) => self.begun = Some((stop, now)),
            // The JVM says more about the same stop than its log line did.
            (_, Some((Stop::Logged | Stop::Notified, since))) => self.begun = Some((stop, since)),
            _ => {}
        }
    }

    /// The earliest armed deadline.
    pub fn next(&self) -> Option<(Instant, Alarm)> {
        let alarms = match self.begun.or(self.requested) {
            // A child that is stopping answers to the stop deadline alone.
            Some((stop, since)) => [self.stuck_shutdown(stop, since), self.slow_stop(), None],
            None => [self.fatal_but_alive(), self.startup_stall(), self.unhealthy()],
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
            Alarm::Verdict(Verdict::Unhealthy(symptom)) => self.liveness.disarm(symptom),
        }
        if let Alarm::Verdict(verdict) = alarm {
            self.standing = Some(verdict);
        }
        Some(alarm)
    }

    fn startup_stall(&self) -> Option<(Instant, Alarm)> {
        let Startup::Counting { since, left } = self.startup else { return None };
        Some((self.extended(since.checked_add(left)?), Alarm::Verdict(Verdict::StartupStall(self.limits.startup?))))
    }

    fn fatal_but_alive(&self) -> Option<(Instant, Alarm)> {
        let limit = self.limits.fatal?;
        Some((self.fatal_since?.checked_add(limit)?, Alarm::Verdict(Verdict::FatalButAlive(limit))))
    }

    fn stuck_shutdown(&self, stop: Stop, since: Instant) -> Option<(Instant, Alarm)> {
        let limit = match stop {
            Stop::Requested(_) | Stop::JvmSignalled(_) => self.limits.stop_from_outside?,
            Stop::JvmExiting(_) | Stop::Logged | Stop::Notified => self.limits.stop_from_inside?,
        };
        Some((self.extended(since.checked_add(limit)?), Alarm::Verdict(Verdict::StuckShutdown(stop, limit))))
    }

    fn unhealthy(&self) -> Option<(Instant, Alarm)> {
        let (at, symptom) = self.liveness.next().filter(|_| self.is_probing())?;
        let at = if matches!(symptom, Symptom::Silent(_)) { self.extended(at) } else { at };
        Some((at, Alarm::Verdict(Verdict::Unhealthy(symptom))))
    }

    fn extended(&self, due: Instant) -> Instant {
        self.extended_until.map_or(due, |until| until.max(due))
    }

    fn slow_stop(&self) -> Option<(Instant, Alarm)> {
        let ((stop, since), &waited) = (self.requested?, self.slow_stop_reports.first()?);
        Some((since + waited, Alarm::SlowStop(stop, waited)))
    }
}
