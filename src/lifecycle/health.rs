//! How the program is doing while it runs: its start-up, standby, fatal lines and liveness.

use std::time::{Duration, Instant};

use super::timers::{Timer, Timers};
use super::{Limits, Stage, Symptom, Verdict};

/// What the program, or a probe of it, tells about its health.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Observation {
    Ready,
    Standby,
    Active,
    Fatal,
    Recovered,
    /// It logged a line that says why it cannot do its work, and it will try again.
    ErrorLine,
    /// An error line that the program logs once, and after which it does not try again.
    LastingErrorLine,
    /// A line that takes error lines back, and nothing else.
    ErrorsOver,
    /// The liveness probe at `index` was tried.
    Probed {
        index: usize,
        has_passed: bool,
    },
    /// sd_notify's WATCHDOG=1.
    Heartbeat,
    /// sd_notify's WATCHDOG=trigger.
    Triggered,
    /// sd_notify's WATCHDOG_USEC.
    HeartbeatLimit(Duration),
    /// The program needs this much more time, or we do before we can judge it.
    Extend(Duration),
    /// The program's lines can no longer be read, so no deadline may wait for one.
    OutputUnreadable,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It is starting, and has logged no line yet that would start the start-up deadline.
    Unheard,
    Starting,
    /// It has never been ready. The start-up deadline is paused, with this much left.
    StandbyAtStart(Option<Duration>),
    Ready,
    /// It has been ready before.
    Standby,
}

pub struct Health {
    limits: Limits,
    role: Role,
    /// Error lines are coming, so a replica that seems to be in standby could not take over.
    has_errors: bool,
    is_stopping: bool,
    /// When the first fatal line came that has not been taken back.
    fatal_since: Option<Instant>,
    /// The failures in a row of each liveness probe.
    failures: Vec<u32>,
    has_missed_heartbeat: bool,
    /// What [`Timer::Symptom`] is armed for.
    symptom: Option<Symptom>,
    /// A verdict that was only observed, and that the program has not recovered from.
    observed: Option<Verdict>,
}

impl Health {
    pub fn new(limits: Limits, timers: &mut Timers, now: Instant) -> Self {
        let mut health = Self {
            limits,
            role: match (limits.awaits_ready, limits.awaits_active_line) {
                (true, true) => Role::Unheard,
                (true, false) => Role::Starting,
                (false, _) => Role::Ready,
            },
            has_errors: false,
            is_stopping: false,
            fatal_since: None,
            failures: Vec::new(),
            has_missed_heartbeat: false,
            symptom: None,
            observed: None,
        };
        timers.arm(Timer::Startup, now, limits.startup.filter(|_| health.role != Role::Unheard));
        health.restart_liveness(timers, now);
        health
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.role, Role::Unheard | Role::Starting | Role::StandbyAtStart(_))
    }

    /// Liveness counts only while the program is ready, and neither in standby nor stopping.
    pub fn is_probing(&self) -> bool {
        self.role == Role::Ready && !self.is_stopping
    }

    pub fn has_failing_probe(&self) -> bool {
        self.failures.iter().any(|&failures| failures > 0)
    }

    pub fn observed(&self) -> Option<Verdict> {
        self.observed
    }

    pub fn note_observed(&mut self, verdict: Verdict) {
        self.observed = Some(verdict);
    }

    pub fn forget_observed(&mut self, is_over: impl Fn(Verdict) -> bool) {
        self.observed = self.observed.filter(|&verdict| !is_over(verdict));
    }

    pub fn stage(&self) -> Stage {
        match self.role {
            _ if self.fatal_since.is_some() => Stage::Failing,
            Role::Unheard | Role::Starting => Stage::Starting,
            Role::StandbyAtStart(_) | Role::Standby if self.has_errors => Stage::Starting,
            Role::StandbyAtStart(_) | Role::Standby => Stage::Standby,
            Role::Ready => Stage::Ready,
        }
    }

    /// Whether an exit with 0 would now hide a fatal line. A shutdown that outlasts the fatal
    /// timeout is taken to have dealt with the failure.
    pub fn has_unanswered_fatal_line(&self, timers: &Timers, now: Instant) -> bool {
        let is_in_time = timers.get(Timer::Fatal).is_none_or(|due| now <= due);
        self.fatal_since.is_some() && (!self.is_stopping || is_in_time)
    }

    /// The script around a runtime that has exited gets its own time to act on a fatal line.
    pub fn restart_fatal_timer(&mut self, timers: &mut Timers, now: Instant) {
        if self.fatal_since.is_some() {
            self.set_fatal(Some(now), timers);
        }
    }

    pub fn set_stopping(&mut self, is_stopping: bool, timers: &mut Timers, now: Instant) {
        if self.is_stopping != is_stopping {
            self.is_stopping = is_stopping;
            timers.forget_extension();
            self.restart_liveness(timers, now);
            self.forget_verdict_if_recovered();
        }
    }

    pub fn note(&mut self, observation: Observation, timers: &mut Timers, now: Instant) {
        let was_probing = self.is_probing();
        match observation {
            Observation::Ready => self.note_ready(timers),
            Observation::Standby => self.note_standby(timers, now),
            Observation::Active => self.note_active(timers, now),
            Observation::Fatal => self.set_fatal(self.fatal_since.or(Some(now)), timers),
            Observation::Recovered => {
                self.set_fatal(None, timers);
                self.forget_observed(|verdict| matches!(verdict, Verdict::FatalButAlive(_)));
            }
            Observation::ErrorLine | Observation::LastingErrorLine | Observation::ErrorsOver => {}
            Observation::Probed { .. } | Observation::Heartbeat | Observation::Triggered if !was_probing => {}
            Observation::Probed { index, has_passed } => self.note_probe(index, has_passed, timers, now),
            Observation::Heartbeat => self.expect_heartbeat(timers, now),
            Observation::Triggered if self.limits.heartbeat.is_none() => {}
            Observation::Triggered => self.set_symptom(Some(Symptom::Triggered), timers, now),
            Observation::HeartbeatLimit(limit) => {
                // Only a heartbeat that the policy asked for can be given another limit. Zero turns it off.
                let limit = if limit.is_zero() { Duration::MAX } else { limit };
                self.limits.heartbeat = self.limits.heartbeat.and(Some(limit));
                self.expect_heartbeat(timers, now);
            }
            Observation::Extend(span) => timers.extend(now.checked_add(span)),
            Observation::OutputUnreadable => {
                self.limits.startup = None;
                timers.disarm(Timer::Startup);
                self.set_fatal(None, timers);
            }
        }
        if self.is_probing() != was_probing {
            self.restart_liveness(timers, now);
        }
        self.forget_verdict_if_recovered();
    }

    /// Error lines have been coming for `lasted`. That time counts towards a start-up deadline that a standby has
    /// paused, but only when a line comes, so that errors which pass leave the standby as it was.
    pub fn note_errors(&mut self, lasted: Duration, is_lasting: bool, timers: &mut Timers, now: Instant) {
        self.has_errors = true;
        if let Role::StandbyAtStart(Some(left)) = self.role
            && (is_lasting || lasted >= left)
        {
            self.role = Role::StandbyAtStart(Some(left.saturating_sub(lasted)));
            self.note_active(timers, now);
        }
    }

    pub fn forget_errors(&mut self) {
        self.has_errors = false;
    }

    pub fn startup_verdict(&self) -> Option<Verdict> {
        self.limits.startup.map(Verdict::StartupStall)
    }

    pub fn take_fatal_verdict(&mut self) -> Option<Verdict> {
        self.fatal_since = None;
        self.limits.fatal.map(Verdict::FatalButAlive)
    }

    pub fn take_heartbeat_verdict(&mut self) -> Option<Verdict> {
        self.has_missed_heartbeat = true;
        Some(Verdict::Unhealthy(Symptom::Silent(self.limits.heartbeat?)))
    }

    pub fn take_symptom_verdict(&mut self, timers: &mut Timers) -> Option<Verdict> {
        let symptom = self.symptom.take()?;
        if symptom == Symptom::Triggered {
            self.has_missed_heartbeat = true;
            timers.disarm(Timer::Heartbeat);
        }
        Some(Verdict::Unhealthy(symptom))
    }

    fn note_ready(&mut self, timers: &mut Timers) {
        if self.is_starting() {
            timers.disarm(Timer::Startup);
            timers.forget_extension();
        }
        self.role = Role::Ready;
    }

    fn note_standby(&mut self, timers: &mut Timers, now: Instant) {
        match self.role {
            Role::Starting => {
                let left = timers.get(Timer::Startup).map(|due| due.saturating_duration_since(now));
                self.role = Role::StandbyAtStart(left);
                timers.disarm(Timer::Startup);
            }
            Role::Unheard => self.role = Role::StandbyAtStart(self.limits.startup),
            Role::Ready => self.role = Role::Standby,
            Role::StandbyAtStart(_) | Role::Standby => {}
        }
    }

    fn note_active(&mut self, timers: &mut Timers, now: Instant) {
        match self.role {
            Role::StandbyAtStart(left) => {
                self.role = Role::Starting;
                timers.arm(Timer::Startup, now, self.limits.startup.and(left));
            }
            Role::Unheard => {
                self.role = Role::Starting;
                timers.arm(Timer::Startup, now, self.limits.startup);
            }
            Role::Standby => self.role = Role::Ready,
            Role::Starting | Role::Ready => {}
        }
    }

    fn note_probe(&mut self, index: usize, has_passed: bool, timers: &mut Timers, now: Instant) {
        self.failures.resize(self.failures.len().max(index + 1), 0);
        self.failures[index] = if has_passed { 0 } else { self.failures[index].saturating_add(1) };
        let symptom = Symptom::Probe { index, failures: self.limits.probe_failures };
        if self.failures[index] == self.limits.probe_failures {
            self.set_symptom(Some(symptom), timers, now);
        } else if has_passed && self.symptom == Some(symptom) {
            self.set_symptom(None, timers, now);
        }
    }

    fn set_symptom(&mut self, symptom: Option<Symptom>, timers: &mut Timers, now: Instant) {
        self.symptom = symptom;
        timers.arm(Timer::Symptom, now, symptom.and(Some(Duration::ZERO)));
    }

    fn set_fatal(&mut self, since: Option<Instant>, timers: &mut Timers) {
        self.fatal_since = since;
        match since {
            Some(since) => timers.arm(Timer::Fatal, since, self.limits.fatal),
            None => timers.disarm(Timer::Fatal),
        }
    }

    fn expect_heartbeat(&mut self, timers: &mut Timers, now: Instant) {
        self.has_missed_heartbeat = false;
        timers.arm(Timer::Heartbeat, now, self.limits.heartbeat.filter(|_| self.is_probing()));
    }

    fn restart_liveness(&mut self, timers: &mut Timers, now: Instant) {
        self.failures.clear();
        self.set_symptom(None, timers, now);
        self.expect_heartbeat(timers, now);
    }

    fn forget_verdict_if_recovered(&mut self) {
        let has_failed_probe = self.failures.iter().any(|&failures| failures >= self.limits.probe_failures);
        self.observed = self.observed.filter(|verdict| match verdict {
            Verdict::StartupStall(_) => self.role == Role::Starting,
            Verdict::StuckShutdown(..) | Verdict::StuckExit { .. } => self.is_stopping,
            Verdict::FatalButAlive(_) | Verdict::FatalThenSuccess | Verdict::Deadlock(_) | Verdict::Sign { .. } => true,
            Verdict::Unhealthy(_) => has_failed_probe || self.has_missed_heartbeat,
        });
    }
}
