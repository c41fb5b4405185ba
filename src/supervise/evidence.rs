//! The reporting half of the loop: gathering evidence, and telling of it.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{Message, Supervisor};
use crate::diagnose::{self, Diagnosis, Licence, Occasion, Situation};
use crate::document::Environment;
use crate::lifecycle::{Ending, Stop, Verdict};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Finding};
use crate::report::sink;
use crate::report::{Outcome, Report, Secrets, log};
use crate::sys::proc::Task;
use crate::sys::{Pid, signal};
use crate::text;

/// How long the limits of our cgroup may take to read.
const SETTING_LIMIT: Duration = Duration::from_millis(500);
const MAX_STATUS_BYTES: usize = 300;
const STALLED_READER: Duration = Duration::from_millis(250);

impl Supervisor<'_> {
    pub(super) async fn condemn(&mut self, verdict: Verdict) {
        self.board.count_verdict(Outcome::of(verdict).0);
        self.subject.condemn();
        self.pending.extend(self.relay.drain());
        // Quoted now, since a dump that diagnosis asks for would bury them, and holds raw memory.
        let report = Report { last_output: self.last_output(), ..Report::condemned(&self.accused(verdict), verdict) };
        let gathering = self.gather(Licence::Doomed, Some(verdict));
        let diagnosis = self.while_relaying(gathering).await;
        self.mention_suspicions();
        let report = self.complete(report, Some(verdict), diagnosis);
        self.reporter.announce(&report);
    }

    pub(super) fn observe(&mut self, verdict: Verdict) {
        self.board.count_verdict(Outcome::of(verdict).0);
        let report = Report::observed(&self.accused(verdict), verdict);
        match self.subject.is_alive() {
            true => self.report_later(report, Some(verdict)),
            false => self.report_now(report, Some(verdict), Diagnosis::unknown("it has exited")),
        }
    }

    /// Reports on a child that is left running, so the loop goes on meanwhile.
    pub(super) fn report_later(&mut self, report: Report, verdict: Option<Verdict>) {
        self.pending.extend(self.relay.drain());
        let report = Box::new(Report { last_output: self.last_output(), ..report });
        let (mailbox, gathering) = (self.mailbox.clone(), self.gather(self.subject.licence(), verdict));
        tokio::spawn(async move { mailbox.send(Message::Evidence(report, verdict, gathering.await)) });
    }

    pub(super) fn report_now(&mut self, report: Report, verdict: Option<Verdict>, diagnosis: Diagnosis) {
        let report = self.complete(report, verdict, diagnosis);
        if self.policy.observe {
            log::report(&report);
            self.reporter.write_report(&report);
        } else {
            self.reporter.announce(&report);
        }
    }

    fn gather(&self, licence: Licence, verdict: Option<Verdict>) -> impl Future<Output = Diagnosis> + use<> {
        let (occasion, root) = match (verdict, self.subject.stop_signal()) {
            (Some(Verdict::StuckShutdown(Stop::JvmExiting(pid) | Stop::JvmSignalled(pid), _)), _) => {
                (Occasion::Exiting, Some(pid))
            }
            (Some(Verdict::StuckShutdown(Stop::Logged | Stop::Notified, _)), _) => (Occasion::Exiting, None),
            (_, signal) => (signal.map_or(Occasion::Stall, Occasion::Signalled), None),
        };
        let situation = Situation {
            occasion,
            root: root.unwrap_or(self.subject.pid().as_raw()),
            output: self.relay.recent_lines(),
        };
        // A JVM that cannot write its dump stays paused.
        let tap = self.relay.tap.clone().filter(|_| sink::stalled(STALLED_READER).is_none());
        let (descendants, (sender, mut results)) =
            (self.subject.descendants().clone(), tokio::sync::mpsc::unbounded_channel());
        diagnose::start(move || descendants.all(), (licence, tap), situation, move |result| _ = sender.send(result));
        async move {
            let (until, mut best) = (Instant::now() + diagnose::LIMIT, Diagnosis::unknown("diagnosis failed"));
            while let Ok(Some(better)) = tokio::time::timeout_at(until.into(), results.recv()).await {
                best = better;
            }
            best
        }
    }

    fn last_output(&self) -> Vec<String> {
        let secrets = Secrets::of(self.policy, &Environment::from_entries(&self.surroundings.env));
        let status = self.notify.iter().flat_map(|notify| &notify.status);
        let status = status
            .map(|status| format!("STATUS={}", text::escape(&text::clip(&secrets.mask(status), MAX_STATUS_BYTES))));
        self.relay.last_lines(|line| secrets.mask(line)).into_iter().chain(status).collect()
    }

    fn complete(&mut self, report: Report, verdict: Option<Verdict>, diagnosis: Diagnosis) -> Report {
        let stalled = sink::stalled(STALLED_READER)
            .map(|name| format!("nothing is reading our {name}, so its output is blocked"));
        // A failed liveness probe is the news. At start-up, the news is what holds the program back.
        let (first, last) = match verdict.and_then(|verdict| self.probes.failure(verdict)) {
            Some(failure) if report.outcome == Outcome::Unhealthy => (Some(failure.to_owned()), None),
            failure => (None, failure.map(|failure| format!("last probe: {failure}"))),
        };
        let own = match self.subject.status() {
            Some(_) if diagnosis.processes.is_empty() => "it has exited, and left no process behind".to_owned(),
            _ => diagnosis.cause,
        };
        let parts: Vec<String> = [first, stalled, Some(own), last].into_iter().flatten().collect();
        Report { findings: self.findings.clone(), ..report.with(Diagnosis { cause: parts.join("; "), ..diagnosis }) }
    }

    pub(super) fn accused(&self, verdict: Verdict) -> String {
        match verdict {
            Verdict::StuckShutdown(Stop::JvmExiting(pid) | Stop::JvmSignalled(pid), _) => {
                self.name_of(Pid::from_raw(pid))
            }
            Verdict::StuckShutdown(..) if !self.subject.is_alive() => {
                format!("what is left of {}", self.child_name())
            }
            _ => self.child_name(),
        }
    }

    pub(super) fn child_name(&self) -> String {
        self.name_of(self.subject.pid())
    }

    fn name_of(&self, pid: Pid) -> String {
        let is_there = crate::sys::proc::is_usable() && (pid != self.subject.pid() || self.subject.is_alive());
        let stat = is_there.then(|| Task::main(pid).stat()).flatten();
        format!("{} (pid {pid})", stat.map_or_else(|| self.subject.name(), |stat| stat.name))
    }

    pub(super) fn report_leftovers(&self) {
        let names: Vec<String> = self.subject.descendants().all().into_iter().map(|pid| self.name_of(pid)).collect();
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
        let (name, limit) = (self.child_name(), self.policy.limits().max_restarts);
        log::warn(&format!("{name} {how}; restart {count} of {limit} in {}", text::duration(pause)));
    }

    pub(super) fn report_no_restart(&self) {
        log::warn(&match self.policy.observe {
            true => format!("observing: would restart {}", self.subject.name()),
            false => {
                let restarts = text::count(self.policy.limits().max_restarts as usize, "restart");
                format!("giving up on {} after {restarts}", self.subject.name())
            }
        });
    }

    pub(super) fn how_it_ended(&self) -> String {
        let status = self.subject.status().unwrap_or_default();
        match status.signal() {
            Some(number) => format!("was ended by {}", signal::name(number)),
            None => format!("exited with code {}", status.code().unwrap_or_default()),
        }
    }

    /// The findings that were kept quiet while the child seemed well.
    pub(super) fn mention_suspicions(&mut self) {
        let Some(launch) = self.launch.filter(|_| !self.has_mentioned_suspicions) else { return };
        self.has_mentioned_suspicions = true;
        // Under --strict they were looked for before the start.
        if !self.policy.check.strict && !self.policy.check.skip {
            self.findings.extend(self.suspicions(launch.words()));
        }
        self.findings.iter().filter(|finding| finding.is_quiet()).for_each(log::finding);
    }

    /// Neither a read that hangs nor a panic may hold up a verdict, or change the exit code.
    fn suspicions(&self, command: Vec<String>) -> Vec<Finding> {
        let (sender, answer) = mpsc::channel();
        let _ = signal::spawn_thread("setting", move || _ = sender.send(Setting::here(command)));
        let setting = answer.recv_timeout(SETTING_LIMIT).unwrap_or_default();
        let env = Environment::from_entries(&self.surroundings.env);
        let found = catch_unwind(AssertUnwindSafe(|| suspicions::check(self.policy, &env, &setting)));
        preflight::settle(self.policy, found.unwrap_or_default())
    }
}
