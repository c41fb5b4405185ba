//! Times the signs, and the proof of a deadlock. Each must be found by every look for the wedge timeout.
//! A verdict rests on a look or a line that has just come, and never on the lack of one.

use std::time::{Duration, Instant};

use super::timers::Timer;
use super::{Action, Lifecycle, Look, Sign, Stop, Verdict};

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Phase {
    #[default]
    Absent,
    Since(Instant),
    /// It has lasted, and the program was left running.
    Reported,
}

#[derive(Default)]
pub struct Lasting {
    signs: [Phase; Sign::ALL.len()],
    whole_deadlock: Phase,
}

impl Lasting {
    /// When the earliest of them that has yet to last was first seen.
    fn earliest(&self) -> Option<Instant> {
        let since = |phase: &Phase| if let Phase::Since(since) = *phase { Some(since) } else { None };
        self.signs.iter().chain([&self.whole_deadlock]).filter_map(since).min()
    }
}

impl Phase {
    /// Notes that it holds now. Returns true once, when it has held for `limit`.
    fn has_lasted(&mut self, limit: Option<Duration>, now: Instant) -> bool {
        if *self == Self::Absent {
            *self = Self::Since(now);
        }
        let has_lasted = matches!((*self, limit), (Self::Since(since), Some(limit)) if now - since >= limit);
        if has_lasted {
            *self = Self::Reported;
        }
        has_lasted
    }
}

impl Lifecycle {
    pub(super) fn note_look(&mut self, look: Look, now: Instant) -> Vec<Action> {
        let limit = self.wedge_timeout(now);
        let mut actions = Vec::new();
        if !look.is_wholly_deadlocked {
            self.lasting.whole_deadlock = Phase::Absent;
            self.health.forget_observed(|verdict| matches!(verdict, Verdict::Deadlock(_)));
        } else if self.lasting.whole_deadlock.has_lasted(limit, now) {
            self.lasting.signs[Sign::Deadlock as usize] = Phase::Reported;
            actions.extend(self.reach_verdict(Verdict::Deadlock(limit.unwrap_or_default()), now));
        }
        for sign in Sign::ALL.into_iter().filter(|&sign| sign != Sign::ErrorLoop) {
            // The proof of a deadlock needs one look more than its sign does, and takes the sign's place.
            let awaits_proof = sign == Sign::Deadlock && look.is_wholly_deadlocked && !self.limits.end_on.has(sign);
            if self.verdict().is_some() {
                break;
            } else if !look.signs.has(sign) {
                actions.extend(self.withdraw_sign(sign));
            } else if self.lasting.signs[sign as usize].has_lasted(limit.filter(|_| !awaits_proof), now) {
                actions.extend(self.conclude_sign(sign, None, now));
            }
        }
        let left = self.lasting.earliest().zip(limit).and_then(|(since, limit)| limit.checked_sub(now - since));
        self.timers.arm(Timer::Sign, now, left);
        actions
    }

    /// The runtime's own exit has gone on for the wedge timeout, and is no proof.
    pub(super) fn note_lasting_exit(&mut self, stop: Stop, now: Instant) -> Vec<Action> {
        if std::mem::replace(&mut self.lasting.signs[Sign::StuckExit as usize], Phase::Reported) == Phase::Reported {
            return vec![];
        }
        self.timers.disarm(Timer::SlowStop);
        self.conclude_sign(Sign::StuckExit, Some(stop), now)
    }

    pub(super) fn withdraw_sign(&mut self, sign: Sign) -> Vec<Action> {
        self.health.forget_observed(|verdict| verdict.sign() == Some(sign));
        match std::mem::take(&mut self.lasting.signs[sign as usize]) {
            Phase::Reported => vec![Action::WithdrawSign(sign)],
            Phase::Absent | Phase::Since(_) => vec![],
        }
    }

    /// Nobody looks for signs during a stop, so after one that is taken back their time starts again.
    pub(super) fn restart_sign_clocks(&mut self) {
        for phase in self.lasting.signs.iter_mut().chain([&mut self.lasting.whole_deadlock]) {
            if matches!(phase, Phase::Since(_)) {
                *phase = Phase::Absent;
            }
        }
    }

    /// None while the program has asked for more time.
    pub(super) fn wedge_timeout(&self, now: Instant) -> Option<Duration> {
        self.limits.wedge_timeout.filter(|_| !self.timers.is_extended(now))
    }

    fn conclude_sign(&mut self, sign: Sign, stop: Option<Stop>, now: Instant) -> Vec<Action> {
        self.conclude_sign_after(sign, self.limits.wedge_timeout.unwrap_or_default(), stop, now)
    }

    pub(super) fn conclude_sign_after(
        &mut self,
        sign: Sign,
        held: Duration,
        stop: Option<Stop>,
        now: Instant,
    ) -> Vec<Action> {
        if self.limits.end_on.has(sign) {
            self.reach_verdict(Verdict::Sign { sign, held, stop }, now)
        } else {
            vec![Action::ReportSign { sign, held, stop }]
        }
    }
}
