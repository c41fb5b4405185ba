//! Reports on a program that is left running: signs, and the failures of probes that are somebody else's.
//! Each stands in the termination message until it is withdrawn.

use std::time::Duration;

use nix::sys::signalfd::siginfo;

use super::Supervisor;
use super::evidence::Purpose;
use crate::diagnose::runtime::Sighting;
use crate::lifecycle::{EVIDENCE_LIMIT, Event, Look, Sign, Stop};
use crate::report::{Report, log};
use crate::sys::Pid;

/// A stop signal waits for a diagnosis for no more than one part in this many of the grace period.
const SHARE_OF_GRACE: u32 = 5;

/// What a report on a running program is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Sign(Sign),
    /// The `--diagnose-on` probe with this index.
    Probe(usize),
}

#[derive(Default)]
pub struct Notices {
    /// What the latest look found, and in which process.
    sightings: Vec<(Pid, Sighting)>,
    /// Oldest first.
    standing: Vec<(Subject, Report)>,
    /// A stop signal that waits for the diagnosis with this id.
    held_stop: Option<(siginfo, u64)>,
}

impl Notices {
    pub fn sighting(&self, sign: Sign) -> Option<&(Pid, Sighting)> {
        self.sightings.iter().find(|(_, sighting)| sighting.sign == sign)
    }

    pub fn add(&mut self, subject: Subject, report: Report) {
        self.standing.retain(|(other, _)| *other != subject);
        self.standing.push((subject, report));
    }

    pub fn latest(&self) -> Option<&Report> {
        self.standing.last().map(|(_, report)| report)
    }

    /// The id of the diagnosis that a stop signal is waiting for.
    pub fn awaited_inquiry(&self) -> Option<u64> {
        self.held_stop.map(|(_, id)| id)
    }
}

impl Supervisor<'_> {
    pub(super) fn note_sightings(&mut self, sightings: Vec<(Pid, Sighting)>, is_wholly_deadlocked: bool) {
        let signs = sightings.iter().map(|(_, sighting)| sighting.sign).collect();
        self.notices.sightings = sightings;
        self.pending.push_back(Event::Looked(Look { signs, is_wholly_deadlocked }));
    }

    pub(super) fn report_sign(&mut self, sign: Sign, held: Duration, stop: Option<Stop>) {
        self.status.raise_sign(sign);
        let report = Report::sign(&self.accused(stop, Some(sign)), sign, held, stop, self.lifecycle.limits());
        self.open_notice(Purpose::Standing(Subject::Sign(sign)), report, stop, EVIDENCE_LIMIT);
    }

    pub(super) fn report_failing_probe(&mut self, index: usize, failures: u32) {
        let report = Report::failing_probe(&self.child_name(), failures, false);
        self.open_notice(Purpose::Standing(Subject::Probe(index)), report, None, EVIDENCE_LIMIT);
    }

    pub(super) fn withdraw_notice(&mut self, subject: Subject) {
        self.evidence.drop_inquiries(Purpose::Standing(subject));
        let news = match subject {
            Subject::Sign(sign) => {
                self.status.lower_sign(sign);
                format!("the sign {} has passed", sign.name())
            }
            Subject::Probe(_) => "the probe passes again".to_owned(),
        };
        log::warn(&news);
        self.notices.standing.retain(|(other, _)| *other != subject);
        match self.notices.latest() {
            Some(report) if self.policy.observe => self.reporter.write_report(report),
            Some(report) => self.reporter.record(report),
            None => {
                self.reporter.withdraw();
                self.reporter.write_report(&Report::recovered(&news));
            }
        }
    }

    /// A stop that comes while a probe fails is most likely the kubelet's verdict, and may end the program at
    /// once. So the signal is held for a short look. Returns whether it is held.
    pub(super) fn hold_if_unexplained(&mut self, info: &siginfo) -> bool {
        let Some((index, failures)) = self.lifecycle.unexplained_probe() else { return false };
        if !self.program.is_first_stop(info) {
            return false;
        }
        self.evidence.drop_inquiries(Purpose::Standing(Subject::Probe(index)));
        let grace_period = self.lifecycle.limits().grace_period.unwrap_or(Duration::MAX);
        let limit = EVIDENCE_LIMIT.min(grace_period / SHARE_OF_GRACE);
        let report = Report::failing_probe(&self.child_name(), failures, true);
        let id = self.open_notice(Purpose::Standing(Subject::Probe(index)), report, None, limit);
        self.notices.held_stop = Some((*info, id));
        true
    }

    /// The stop goes ahead of all that has happened meanwhile, since its sender has owned the deadline from the start.
    pub(super) fn release_stop(&mut self) {
        let Some((info, ..)) = self.notices.held_stop.take() else { return };
        let mut later = std::mem::take(&mut self.pending);
        self.program.on_signal(&info, &mut self.relay, &mut self.pending);
        self.pending.append(&mut later);
        self.has_more_signals = true;
    }
}
