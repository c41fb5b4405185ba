//! The reporting half of the loop: gathering evidence, and telling how the run ended.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{Message, Supervisor};
use crate::diagnose::{self, Diagnosis, Licence, Occasion, Situation};
use crate::lifecycle::{Ending, Stop, Verdict};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Environment, Finding};
use crate::report::sink::{self, Patience};
use crate::report::{Outcome, Report, Secrets, log};
use crate::sys::cgroup::Cgroup;
use crate::sys::proc::Task;
use crate::sys::{Pid, signal};
use crate::text;

/// A child that fails within this time may have failed on its configuration.
const EARLY: Duration = Duration::from_secs(60);
/// How long the limits of our cgroup may take to read.
const SETTING_LIMIT: Duration = Duration::from_millis(500);
/// How often a wait for our own reader looks out for SIGTERM.
const FLUSH_SLICE: Duration = Duration::from_millis(100);
const STALLED_READER: Duration = Duration::from_millis(250);

impl Supervisor<'_> {
    pub(super) async fn condemn(&mut self, verdict: Verdict) {
        self.pending.extend(self.relay.drain());
        // Quoted now, since a dump that diagnosis asks for would bury them, and holds raw memory.
        let report = Report { last_output: self.last_output(), ..Report::condemned(&self.accused(verdict), verdict) };
        let gathering = self.gather(Licence::Doomed, Some(verdict));
        let diagnosis = self.while_relaying(gathering).await;
        self.mention_suspicions();
        let report = self.complete(report, diagnosis);
        self.reporter.announce(&report);
    }

    /// Reports on a child that is left running, so the loop goes on meanwhile.
    pub(super) fn report_later(&mut self, report: Report, verdict: Option<Verdict>) {
        self.pending.extend(self.relay.drain());
        let report = Box::new(Report { last_output: self.last_output(), ..report });
        let (mailbox, gathering) = (self.mailbox.clone(), self.gather(Licence::Ward, verdict));
        tokio::spawn(async move { mailbox.send(Message::Evidence(report, gathering.await)) });
    }

    pub(super) fn report_now(&mut self, report: Report, diagnosis: Diagnosis) {
        let report = self.complete(report, diagnosis);
        if self.policy.observe {
            log::report(&report);
            self.reporter.write_report(&report);
        } else {
            self.reporter.announce(&report);
        }
    }

    fn gather(&self, licence: Licence, verdict: Option<Verdict>) -> impl Future<Output = Diagnosis> + use<> {
        let (occasion, root) = match (verdict, self.stop_signal) {
            (Some(Verdict::StuckShutdown(Stop::JvmExiting(pid) | Stop::JvmSignalled(pid), _)), _) => {
                (Occasion::Exiting, Some(pid))
            }
            (Some(Verdict::StuckShutdown(Stop::Logged, _)), _) => (Occasion::Exiting, None),
            (_, signal) => (signal.map_or(Occasion::Stall, Occasion::Signalled), None),
        };
        let situation =
            Situation { occasion, root: root.unwrap_or(self.tree.child.as_raw()), output: self.relay.recent_lines() };
        // A JVM that cannot write its dump stays paused.
        let tap = self.relay.tap.clone().filter(|_| sink::stalled(STALLED_READER).is_none());
        let (descendants, (sender, mut results)) =
            (self.tree.descendants.clone(), tokio::sync::mpsc::unbounded_channel());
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
        let secrets = Secrets::of(self.policy, &Environment::from_entries(&self.launch.env));
        self.relay.last_lines(|line| secrets.mask(line))
    }

    fn complete(&mut self, report: Report, diagnosis: Diagnosis) -> Report {
        let stalled = sink::stalled(STALLED_READER)
            .map(|name| format!("nothing is reading our {name}, so its output is blocked"));
        let probe = self.probe_failure.as_ref().filter(|_| report.outcome == Outcome::StartupStall);
        let own = match self.status {
            Some(_) if diagnosis.processes.is_empty() => "it has exited, and left no process behind".to_owned(),
            _ => diagnosis.cause,
        };
        let parts: Vec<String> =
            stalled.into_iter().chain([own]).chain(probe.map(|failure| format!("last probe: {failure}"))).collect();
        Report { findings: self.findings.clone(), ..report.with(Diagnosis { cause: parts.join("; "), ..diagnosis }) }
    }

    pub(super) fn accused(&self, verdict: Verdict) -> String {
        match verdict {
            Verdict::StuckShutdown(Stop::JvmExiting(pid) | Stop::JvmSignalled(pid), _) => {
                self.name_of(Pid::from_raw(pid))
            }
            Verdict::StuckShutdown(..) if !self.tree.is_child_alive() => {
                format!("what is left of {}", self.child_name())
            }
            _ => self.child_name(),
        }
    }

    pub(super) fn child_name(&self) -> String {
        self.name_of(self.tree.child)
    }

    fn name_of(&self, pid: Pid) -> String {
        let is_there = crate::sys::proc::is_usable() && (pid != self.tree.child || self.tree.is_child_alive());
        let stat = is_there.then(|| Task::main(pid).stat()).flatten();
        format!("{} (pid {pid})", stat.map_or_else(|| self.launch.name(), |stat| stat.name))
    }

    pub(super) fn report_leftovers(&self) {
        let names: Vec<String> = self.tree.descendants.all().into_iter().map(|pid| self.name_of(pid)).collect();
        let names = if names.is_empty() { "other processes".to_owned() } else { text::some_of(&names, 5) };
        let deed = if self.policy.observe { "would kill" } else { "killing" };
        log::warn(&format!("{deed} {names}, which outlived {} and SIGTERM", self.child_name()));
    }

    /// The findings that were kept quiet while the child seemed well.
    fn mention_suspicions(&mut self) {
        if std::mem::replace(&mut self.has_mentioned_suspicions, true) {
            return;
        }
        // Under --strict they were looked for before the start.
        if !self.policy.check.strict && !self.policy.check.skip {
            self.findings.extend(self.suspicions());
        }
        self.findings.iter().filter(|finding| finding.is_quiet()).for_each(log::finding);
    }

    /// Neither a read that hangs nor a panic may hold up a verdict, or change the exit code.
    fn suspicions(&self) -> Vec<Finding> {
        let (command, (sender, answer)) = (self.launch.words(), mpsc::channel());
        let _ = signal::spawn_thread("setting", move || _ = sender.send(Setting::here(command)));
        let setting = answer.recv_timeout(SETTING_LIMIT).unwrap_or_default();
        let env = Environment::from_entries(&self.launch.env);
        let found = catch_unwind(AssertUnwindSafe(|| suspicions::check(self.policy, &env, &setting)));
        preflight::settle(self.policy, found.unwrap_or_default())
    }

    /// Returns the exit code.
    pub(super) fn finish(&mut self, ending: Ending) -> u8 {
        self.relay.drain();
        let code = match ending {
            Ending::Exited(code) => code,
            Ending::Verdict(verdict) => {
                sink::flush(Patience::AFTER_FAILURE);
                return Outcome::of(verdict).1;
            }
        };
        let is_success = code == 0 || self.policy.process.success_codes.iter().any(|success| success.0 == code);
        if is_success || self.stop_signal.is_some_and(|number| i32::from(code) == 128 + number) {
            self.reporter.withdraw();
        } else if self.started.elapsed() < EARLY {
            self.mention_suspicions();
            if let (2 | 126 | 127, Some(script)) =
                (code, self.launch.found().filter(|path| diagnose::has_crlf_shebang(path)))
            {
                log::warn(&format!(
                    "{} has CRLF line endings, which its #! line cannot bear; save it with LF endings",
                    script.display()
                ));
            }
        }
        let passed_on = if is_success { 0 } else { code };
        // A shell passes its child's SIGKILL on as 137.
        if let Some(kills @ 1..) = (passed_on == 137).then(|| Cgroup::own().oom_kills()).flatten() {
            self.reporter.announce(&Report {
                findings: self.findings.clone(),
                ..Report::killed_for_memory(&self.child_name(), kills)
            });
        } else if self.reporter.wants_report() {
            let how = match self.status.and_then(|status| status.signal()) {
                Some(number) => format!("was ended by {}", signal::name(number)),
                None => format!("exited with code {code}"),
            };
            self.reporter.record(&Report {
                findings: self.findings.clone(),
                ..Report::exited(&self.child_name(), &how, passed_on)
            });
        }
        self.deliver_output();
        passed_on
    }

    /// Waits for a slow reader as the child would have, but not for a dead one, nor for long once
    /// we have been told to stop.
    fn deliver_output(&mut self) {
        let limits = self.policy.limits();
        let mut told_at = None;
        while !sink::flush(Patience { without_progress: None, total: Some(FLUSH_SLICE) }) {
            self.take_signals();
            told_at = told_at.or(self.stop_signal.map(|_| Instant::now()));
            let is_overdue = told_at.zip(limits.kill_after).is_some_and(|(since, limit)| since.elapsed() >= limit);
            if is_overdue || limits.stop_from_inside.and_then(sink::stalled).is_some() {
                return;
            }
        }
    }
}
