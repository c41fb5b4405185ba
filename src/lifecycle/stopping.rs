//! The states of a stop that is under way, and who owns its deadline.

use std::time::{Duration, Instant};

use super::timers::Timer;
use super::{Action, EVIDENCE_LIMIT, Lifecycle, State, Stop, Verdict};

/// With no `--grace-period`, these come just ahead of the SIGKILL that Docker sends at 10 s and Kubernetes at 30 s.
const USUAL_REPORTS: [Duration; 2] = [Duration::from_secs(8), Duration::from_secs(25)];
/// A report begins this long before the end of the grace period.
const REPORT_LEAD: Duration = Duration::from_secs(3);
/// When a stop from inside is reported if nothing will end it.
const UNBOUNDED_STOP_REPORT: Duration = Duration::from_secs(60);
const SETTLING: Duration = Duration::from_millis(1500);

impl Lifecycle {
    /// A stop from outside. From the first one on, its sender owns the deadline, whatever began before.
    pub(super) fn note_request(&mut self, signal: i32, now: Instant) -> Vec<Action> {
        self.was_stop_requested = true;
        self.state = State::Requested { signal, since: now };
        self.health.set_stopping(true, &mut self.timers, now);
        self.timers.arm(Timer::Stop, now, self.limits.stop_timeout);
        self.timers.arm(Timer::SlowStop, now, self.first_report());
        if self.child_code.is_some() { vec![Action::TerminateDescendants] } else { vec![] }
    }

    /// When a stop from outside is first reported.
    fn first_report(&self) -> Option<Duration> {
        match self.limits.grace_period {
            Some(grace) => Some(grace.saturating_sub(REPORT_LEAD).max(grace / 2)),
            None if self.limits.stop_timeout.is_none() => Some(USUAL_REPORTS[0]),
            None => None,
        }
    }

    /// A stopping line or STOPPING=1.
    pub(super) fn note_announcement(&mut self, stop: Stop, now: Instant) {
        self.state = State::Announced { stop, since: now };
        self.health.set_stopping(true, &mut self.timers, now);
        self.timers.arm(Timer::Stop, now, self.limits.announced_stop);
        let is_unbounded = self.timers.get(Timer::Stop).is_none();
        self.timers.arm(Timer::SlowStop, now, is_unbounded.then_some(UNBOUNDED_STOP_REPORT));
    }

    /// The runtime's own exit, which may have been announced at `since`. Without a stop timeout, only a proof ends it.
    pub(super) fn note_exit(&mut self, stop: Stop, since: Instant, now: Instant) {
        self.state = State::Exiting { stop, since, still_since: now };
        self.health.set_stopping(true, &mut self.timers, now);
        self.timers.arm(Timer::Stop, since, self.limits.stop_timeout.filter(|_| !self.has_observed_stop()));
        self.timers.arm(Timer::Proof, now, self.limits.proof_for(stop));
        if self.limits.is_from_outside(stop) {
            return self.timers.arm(Timer::SlowStop, since, self.first_report());
        }
        // An exit that is seen at work is reported sooner. This is for one of which nothing more is heard.
        let report = self.limits.proof_for(stop).and_then(|proof| proof.checked_mul(2)?.checked_add(REPORT_LEAD));
        let report = report.filter(|&report| now.checked_add(report).is_some()).unwrap_or(UNBOUNDED_STOP_REPORT);
        let is_unbounded = self.timers.get(Timer::Stop).is_none() && !self.has_observed_stop();
        self.timers.arm(Timer::SlowStop, now, is_unbounded.then_some(report));
    }

    /// The stop was taken back, or the runtime that was exiting has gone and the program goes on.
    pub(super) fn resume(&mut self, now: Instant) {
        self.state = State::Running;
        self.restart_sign_clocks();
        self.health.set_stopping(false, &mut self.timers, now);
    }

    pub(super) fn note_work(&mut self, stop: Stop, since: Instant, now: Instant) -> Vec<Action> {
        self.state = State::Exiting { stop, since, still_since: now };
        self.timers.arm(Timer::Proof, now, self.limits.proof_for(stop));
        self.note_if_lasting(stop, since, now)
    }

    /// An exit that goes on for the wedge timeout is a sign, unless somebody else owns its deadline.
    fn note_if_lasting(&mut self, stop: Stop, since: Instant, now: Instant) -> Vec<Action> {
        let has_lasted = self.wedge_timeout(now).is_some_and(|limit| now - since >= limit);
        if has_lasted && !self.limits.is_from_outside(stop) && !self.has_observed_stop() {
            return self.note_lasting_exit(stop, now);
        }
        vec![]
    }

    /// The proof rests on a look that found no work, and never on the lack of a look.
    pub(super) fn note_standstill(
        &mut self,
        stop: Stop,
        since: Instant,
        still_since: Instant,
        now: Instant,
    ) -> Vec<Action> {
        let is_excused = self.timers.is_extended(now) || self.has_observed_stop();
        match self.limits.proof_for(stop).filter(|&proof| now - still_since >= proof && !is_excused) {
            Some(still) => {
                self.timers.disarm(Timer::SlowStop);
                self.reach_verdict(Verdict::StuckExit { stop, waited: still_since - since + still, still }, now)
            }
            // An exit does a little work as it begins. A proof that is due that soon is not announced by a sign.
            None if self.limits.proof_for(stop).is_some_and(|proof| still_since - since <= SETTLING.max(proof / 8)) => {
                vec![]
            }
            None => self.note_if_lasting(stop, since, now),
        }
    }

    /// The stop that is under way, and when it began.
    fn stop(&self) -> Option<(Stop, Instant)> {
        match self.state {
            State::Announced { stop, since } | State::Exiting { stop, since, .. } => Some((stop, since)),
            State::Requested { signal, since } => Some((Stop::Requested(signal), since)),
            _ => None,
        }
    }

    fn has_observed_stop(&self) -> bool {
        self.health.observed().and_then(Verdict::stop).is_some()
    }

    pub(super) fn stop_verdict(&self) -> Option<Verdict> {
        let (stop, _) = self.stop()?;
        let limit = match stop {
            Stop::Logged | Stop::Notified => self.limits.announced_stop,
            Stop::Requested(_) | Stop::Exiting { .. } => self.limits.stop_timeout,
        };
        Some(Verdict::StuckShutdown(stop, limit?))
    }

    /// `due` is when [`Timer::SlowStop`] was to fire.
    pub(super) fn report_slow_stop(&mut self, due: Instant) -> Vec<Action> {
        let Some((stop, since)) = self.stop() else { return vec![] };
        let waited = due - since;
        let mut within = EVIDENCE_LIMIT;
        match self.limits.grace_period {
            _ if !self.limits.is_from_outside(stop) => {}
            // The last third of the time that is left is kept for writing the report.
            Some(grace) => within = within.min(grace.saturating_sub(waited) * 2 / 3),
            None => self.timers.arm(Timer::SlowStop, since, USUAL_REPORTS.into_iter().find(|&next| next > waited)),
        }
        vec![Action::ReportSlowStop { stop, waited, within }]
    }
}
