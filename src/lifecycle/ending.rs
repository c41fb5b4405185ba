//! The steps by which a run ends: the verdict, the evidence, the stop signal, SIGKILL, and then an exit or a restart.

use std::time::{Duration, Instant};

use super::timers::Timer;
use super::{Action, EVIDENCE_LIMIT, Ending, Lifecycle, State, Stop, Verdict};

/// How long a process gets to vanish after SIGKILL. One in uninterruptible I/O never does.
const KILL_WAIT: Duration = Duration::from_secs(5);
/// A stop from inside has had its time already, so the stop signal gets only this long before SIGKILL.
const LAST_CHANCE: Duration = Duration::from_millis(400);

impl Lifecycle {
    pub(super) fn note_child_exited(&mut self, code: u8, now: Instant) -> Vec<Action> {
        self.child_code = Some(code);
        if self.limits.wait_all {
            return vec![];
        }
        let hides_failure = code == 0 && self.health.has_unanswered_fatal_line(&self.timers, now);
        if hides_failure && !self.limits.observe {
            return self.reach_verdict(Verdict::FatalThenSuccess, now);
        }
        self.state = State::Terminating { ending: Ending::Exited(code), wants_dump: false };
        self.timers.arm(Timer::KillAfter, now, self.limits.kill_after);
        let observed = hides_failure.then_some(Action::Observe(Verdict::FatalThenSuccess));
        observed.into_iter().chain([Action::TerminateDescendants]).collect()
    }

    pub(super) fn reach_verdict(&mut self, verdict: Verdict, now: Instant) -> Vec<Action> {
        if self.limits.observe {
            self.health.note_observed(verdict);
            return vec![Action::Observe(verdict)];
        }
        self.state = State::Diagnosing(verdict);
        self.timers.arm(Timer::Evidence, now, Some(EVIDENCE_LIMIT));
        vec![Action::Diagnose(verdict)]
    }

    /// The evidence is in, or its time is over.
    pub(super) fn enforce(&mut self, verdict: Verdict, wants_dump: bool, now: Instant) -> Vec<Action> {
        let ending = Ending::Verdict(verdict);
        let next = match verdict.stop() {
            _ if self.have_all_exited => self.conclude(ending, now),
            // It has had the stop signal, from the sender.
            Some(Stop::Requested(_)) => self.kill(ending, now),
            stop => {
                let last_chance = self.limits.kill_after.map_or(LAST_CHANCE, |limit| limit.min(LAST_CHANCE));
                self.state = State::Terminating { ending, wants_dump };
                self.timers.arm(Timer::KillAfter, now, stop.map_or(self.limits.kill_after, |_| Some(last_chance)));
                let orphans = self.child_code.map(|_| Action::TerminateDescendants);
                [Action::SendStopSignal].into_iter().chain(orphans).collect()
            }
        };
        [vec![Action::ReportVerdict], next].concat()
    }

    /// The time that follows the stop signal is over.
    pub(super) fn escalate(&mut self, ending: Ending, wants_dump: bool, now: Instant) -> Vec<Action> {
        match ending {
            Ending::Verdict(verdict) if wants_dump => {
                self.state = State::Dumping(verdict);
                self.timers.arm(Timer::Evidence, now, Some(EVIDENCE_LIMIT));
                vec![Action::DiagnoseByDump(verdict)]
            }
            Ending::Verdict(_) => self.kill(ending, now),
            Ending::Exited(_) if self.limits.observe => [vec![Action::ReportLeftovers], self.exit(ending)].concat(),
            Ending::Exited(_) => [vec![Action::ReportLeftovers], self.kill(ending, now)].concat(),
        }
    }

    pub(super) fn finish_dump(&mut self, verdict: Verdict, now: Instant) -> Vec<Action> {
        let ending = Ending::Verdict(verdict);
        let next = if self.have_all_exited { self.conclude(ending, now) } else { self.kill(ending, now) };
        [vec![Action::ReportVerdict], next].concat()
    }

    fn kill(&mut self, ending: Ending, now: Instant) -> Vec<Action> {
        self.state = State::Killing(ending);
        self.timers.arm(Timer::GiveUp, now, Some(KILL_WAIT));
        vec![Action::KillAll]
    }

    /// Nothing is left of the program.
    pub(super) fn conclude(&mut self, ending: Ending, now: Instant) -> Vec<Action> {
        if !self.limits.restart.covers(ending) || self.was_stop_requested {
            return self.exit(ending);
        }
        if self.limits.observe || self.streak.restarts >= self.limits.max_restarts {
            return [vec![Action::ReportNoRestart], self.exit(ending)].concat();
        }
        let (streak, pause) = self.streak.next();
        self.streak = streak;
        self.state = State::BackingOff(ending);
        self.timers.arm(Timer::Restart, now, Some(pause));
        vec![Action::ReportRestart { ending, count: streak.restarts, pause }]
    }

    pub(super) fn exit(&mut self, ending: Ending) -> Vec<Action> {
        self.state = State::Over;
        vec![Action::Exit(ending)]
    }
}
