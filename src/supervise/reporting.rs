//! What the loop says about the program: reports, and lines in the log.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::Supervisor;
use super::evidence::{Purpose, STALLED_READER};
use super::notices::Subject;
use crate::diagnose::Diagnosis;
use crate::document::Environment;
use crate::lifecycle::{Ending, Sign, Stop};
use crate::preflight;
use crate::preflight::suspicions::{self, Setting};
use crate::report::{Outcome, Report, Secrets, log, sink};
use crate::sys::proc::{self, Task};
use crate::sys::{Pid, signal};
use crate::text;

const MAX_STATUS_BYTES: usize = 300;

impl Supervisor<'_> {
    /// Completes a report with its cause, and sends it out.
    pub(super) fn tell(&mut self, report: Report, purpose: Purpose, diagnosis: Diagnosis) {
        let cause = self.with_marker(purpose, self.cause(report.outcome, purpose, &diagnosis));
        let report = Report { findings: self.findings.clone(), ..report.with(Diagnosis { cause, ..diagnosis }) };
        if self.policy.observe {
            log::report(&report);
            self.reporter.write_report(&report);
        } else {
            self.reporter.announce(&report);
        }
        if let Purpose::Standing(subject) = purpose {
            self.notices.add(subject, report);
        }
    }

    fn cause(&self, outcome: Outcome, purpose: Purpose, diagnosis: &Diagnosis) -> String {
        let mut parts = Vec::new();
        if let Some(name) = sink::stalled(STALLED_READER) {
            parts.push(format!("nothing is reading our {name}, so its output is blocked"));
        }
        parts.push(match self.program.exit_status() {
            Some(_) if diagnosis.processes.is_empty() => "it has exited, and left no process behind".to_owned(),
            _ => diagnosis.cause.clone(),
        });
        // The diagnosis of a deadlock names its threads and locks, which says all that the sighting does.
        let sighting = purpose.sign().and_then(|sign| self.notices.sighting(sign));
        if let Some((_, sighting)) = sighting.filter(|_| !diagnosis.cause.starts_with("deadlock")) {
            parts.insert(0, sighting.detail.clone());
        }
        if let Purpose::Standing(Subject::Probe(index)) = purpose {
            parts.insert(0, self.probes.mirror_failure(index).to_owned());
        }
        // A failed liveness probe is the news. At start-up, the news is what holds the program back.
        match purpose.verdict().and_then(|verdict| self.probes.failure(verdict)) {
            Some(failure) if outcome == Outcome::Unhealthy => parts.insert(0, failure.to_owned()),
            Some(failure) => parts.push(format!("last probe: {failure}")),
            None => {}
        }
        parts.join("; ")
    }

    pub(super) fn secrets(&self) -> Secrets {
        let command = self.launch.map(|launch| launch.words()).unwrap_or_default();
        Secrets::of(self.policy, &Environment::from_entries(&self.surroundings.env), &command)
    }

    /// The program's last lines up to this moment, with its secrets masked.
    pub(super) fn last_output(&mut self) -> Vec<String> {
        self.pending.extend(self.relay.drain());
        let secrets = self.secrets();
        let mut lines = self.relay.last_lines(|line| secrets.mask(line));
        if let Some(status) = self.notify.as_ref().and_then(|notify| notify.status.as_ref()) {
            lines.push(format!("STATUS={}", text::escape(&text::clip(&secrets.mask(status), MAX_STATUS_BYTES))));
        }
        lines
    }

    /// The process in which this stop or sign was seen, if it was seen in one.
    pub(super) fn suspect(&self, stop: Option<Stop>, sign: Option<Sign>) -> Option<Pid> {
        match stop {
            Some(Stop::Exiting { pid, .. }) => Some(Pid::from_raw(pid)),
            _ => self.notices.sighting(sign?).map(|(pid, _)| *pid),
        }
    }

    /// Who a report is about, given the stop or the sign that it concerns.
    pub(super) fn accused(&self, stop: Option<Stop>, sign: Option<Sign>) -> String {
        match self.suspect(stop, sign) {
            Some(pid) => self.name_of(pid),
            None if stop.is_some() && !self.program.is_alive() => format!("what is left of {}", self.child_name()),
            None => self.child_name(),
        }
    }

    pub(super) fn child_name(&self) -> String {
        self.name_of(self.program.pid())
    }

    fn name_of(&self, pid: Pid) -> String {
        let is_there = proc::is_usable() && (pid != self.program.pid() || self.program.is_alive());
        let summary = is_there.then(|| Task::main(pid).summary()).flatten();
        format!("{} (pid {pid})", summary.map_or_else(|| self.program.name(), |summary| summary.name))
    }

    pub(super) fn report_leftovers(&self) {
        let names: Vec<String> = self.program.descendants().all().into_iter().map(|pid| self.name_of(pid)).collect();
        let names = if names.is_empty() { "other processes".to_owned() } else { text::some_of(&names, 5) };
        let deed = if self.policy.observe { "would kill" } else { "killing" };
        log::warn(&format!("{deed} {names}, which outlived {} and SIGTERM", self.child_name()));
    }

    pub(super) fn report_restart(&mut self, ending: Ending, count: u32, pause: Duration) {
        self.relay.drain();
        let how = match ending {
            Ending::Verdict(verdict) => format!("was ended ({})", Outcome::of(verdict).0.name()),
            Ending::Exited(_) => {
                self.mention_suspicions();
                self.how_it_ended()
            }
        };
        let limit = self.policy.limits().max_restarts;
        log::warn(&format!("{} {how}; restart {count} of {limit} in {}", self.child_name(), text::duration(pause)));
    }

    pub(super) fn report_no_restart(&self) {
        let name = self.program.name();
        if self.policy.observe {
            log::warn(&format!("observing: would restart {name}"));
        } else {
            let restarts = text::count(self.policy.limits().max_restarts as usize, "restart");
            log::warn(&format!("giving up on {name} after {restarts}"));
        }
    }

    pub(super) fn how_it_ended(&self) -> String {
        let status = self.program.exit_status().unwrap_or_default();
        match status.signal() {
            Some(number) => format!("was ended by {}", signal::name(number)),
            None => format!("exited with code {}", status.code().unwrap_or_default()),
        }
    }

    /// Logs the findings that were kept quiet while the child seemed well.
    pub(super) fn mention_suspicions(&mut self) {
        let Some(launch) = self.launch.filter(|_| !self.has_mentioned_suspicions) else { return };
        self.has_mentioned_suspicions = true;
        // Under --strict they were looked for before the start.
        if !self.policy.check.strict && !self.policy.check.skip {
            let env = Environment::from_entries(&self.surroundings.env);
            // A panic here must not hold up a verdict, or change the exit code.
            let look = || suspicions::check(self.policy, &env, &Setting::here(launch.words()));
            let found = catch_unwind(AssertUnwindSafe(look)).unwrap_or_default();
            self.findings.extend(preflight::settle(self.policy, found));
        }
        for finding in self.findings.iter().filter(|finding| finding.is_quiet()) {
            log::finding(finding);
        }
    }
}
