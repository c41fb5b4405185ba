//! How a run ended: its outcome, exit code and summary.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{findings, names};
use crate::diagnose::{Diagnosis, ExecFailure, Process, Step};
use crate::lifecycle::{Ending, Limits, Sign, Stop, Symptom, Verdict};
use crate::preflight::Finding;
use crate::sys::signal;
use crate::text::{self, clip, duration, escape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    /// It was looked at, and left running.
    Running,
    Exited,
    DependencyTimeout,
    Rejected,
    StartupStall,
    StuckShutdown,
    FatalLog,
    Unhealthy,
    Usage,
    ExecFailed,
    OutputLost,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::DependencyTimeout => "dependency-timeout",
            Self::Rejected => "rejected",
            Self::StartupStall => "startup-stall",
            Self::StuckShutdown => "stuck-shutdown",
            Self::FatalLog => "fatal-log",
            Self::Unhealthy => "unhealthy",
            Self::Usage => "usage",
            Self::ExecFailed => "exec-failed",
            Self::OutputLost => "output-lost",
        }
    }

    /// The outcome of a verdict, and its exit code.
    pub fn of(verdict: Verdict) -> (Self, u8) {
        match verdict {
            Verdict::StartupStall(_) => (Self::StartupStall, 121),
            Verdict::StuckShutdown(..) | Verdict::StuckExit { .. } => (Self::StuckShutdown, 122),
            Verdict::FatalButAlive(_) | Verdict::FatalThenSuccess => (Self::FatalLog, 123),
            Verdict::Sign { sign: Sign::FailedExit | Sign::StuckExit, .. } => (Self::StuckShutdown, 122),
            Verdict::Unhealthy(_) | Verdict::Deadlock(_) | Verdict::Sign { .. } => (Self::Unhealthy, 124),
        }
    }

    pub fn code_of(ending: Ending) -> u8 {
        match ending {
            Ending::Exited(code) => code,
            Ending::Verdict(verdict) => Self::of(verdict).1,
        }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub outcome: Outcome,
    /// None in a report on a child that is left running.
    pub exit_code: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<Sign>,
    pub summary: String,
    pub cause: String,
    pub findings: Vec<Finding>,
    pub chain: Vec<Step>,
    pub processes: Vec<Process>,
    pub last_output: Vec<String>,
}

impl Report {
    pub(super) fn new(outcome: Outcome, exit_code: Option<u8>, summary: &str, cause: &str) -> Self {
        let report = Self {
            outcome,
            exit_code,
            sign: None,
            summary: escape(&names::mask(summary)),
            cause: String::new(),
            findings: Vec::new(),
            chain: Vec::new(),
            processes: Vec::new(),
            last_output: Vec::new(),
        };
        report.because(cause)
    }

    pub fn because(self, cause: &str) -> Self {
        Self { cause: clip(&escape(&names::mask(cause)), crate::diagnose::MAX_CAUSE_BYTES), ..self }
    }

    pub fn with(self, Diagnosis { cause, mut chain, mut processes, .. }: Diagnosis) -> Self {
        for step in &mut chain {
            step.text = names::mask(&step.text);
        }
        processes.iter_mut().for_each(names::mask_process);
        Self { chain, processes, ..self.because(&cause) }
    }

    pub fn explained(who: &str) -> Self {
        Self::new(Outcome::Running, None, &format!("looked at {who}, and left it running"), "unknown")
    }

    pub fn explanation(&self) -> String {
        let mut lines = vec![self.cause.clone()];
        lines.extend(self.sign.map(|_| self.summary.clone()));
        lines.push(String::new());
        lines.extend(super::tree::draw(&self.chain, &self.processes));
        lines.join("\n")
    }

    pub fn killed_for_memory(who: &str, kills: u64) -> Self {
        let cause = format!(
            "its cgroup counts {}, so it most likely ran out of memory",
            text::count(kills as usize, "OOM kill")
        );
        Self::new(
            Outcome::Exited,
            Some(137),
            &format!("{who} was ended by a SIGKILL that was not ours; {cause}"),
            &cause,
        )
    }

    pub fn code(&self) -> u8 {
        self.exit_code.unwrap_or_default()
    }

    pub fn usage(mistake: &str) -> Self {
        Self::new(Outcome::Usage, Some(125), mistake, mistake)
    }

    pub fn exec_failed(program: &str, failure: &ExecFailure, code: u8) -> Self {
        Self::new(
            Outcome::ExecFailed,
            Some(code),
            &format!("cannot execute {program}, exit code {code}"),
            &failure.reason,
        )
    }

    /// `failures` has the last failure of each probe that never succeeded.
    pub fn dependency_timeout(failures: &[String], limit: Duration, observes: bool) -> Self {
        let charge = format!(
            "dependency timeout: {} did not succeed in {}",
            text::count(failures.len(), "probe"),
            duration(limit)
        );
        let (code, summary) = match observes {
            true => (None, format!("observing: {charge}; would give up with exit code 69")),
            false => (Some(69), format!("{charge}; giving up, exit code 69")),
        };
        Self::new(Outcome::DependencyTimeout, code, &summary, &failures.join("; "))
    }

    pub fn rejected(program: &str, found: Vec<Finding>) -> Self {
        let summary = format!("preflight found {}; not starting {program}, exit code 78", findings::tally(&found));
        Self::of_findings(Outcome::Rejected, 78, &summary, found)
    }

    pub fn of_check(found: Vec<Finding>, observes: bool) -> Self {
        let summary = format!("preflight found {}", findings::tally(&found));
        match found.iter().any(Finding::is_error) && !observes {
            true => Self::of_findings(Outcome::Rejected, 78, &summary, found),
            false => Self::of_findings(Outcome::Exited, 0, &summary, found),
        }
    }

    fn of_findings(outcome: Outcome, code: u8, summary: &str, found: Vec<Finding>) -> Self {
        let with_fix = |error: &Finding| match &error.fix {
            Some(fix) => format!("{} (fix: {fix})", findings::headline(error)),
            None => findings::headline(error),
        };
        let errors: Vec<_> = found.iter().filter(|finding| finding.is_error()).take(10).map(with_fix).collect();
        Self { findings: found, ..Self::new(outcome, Some(code), summary, &errors.join("; ")) }
    }

    /// `how` is "exited with code 3" or the like.
    pub fn exited(who: &str, how: &str, code: u8) -> Self {
        let summary = format!("{who} {how}");
        Self::new(Outcome::Exited, Some(code), &summary, &summary)
    }

    pub fn condemned(who: &str, verdict: Verdict) -> Self {
        let (outcome, code) = Outcome::of(verdict);
        let deed = match verdict {
            _ if verdict.stop().is_some() => "killing it, ",
            Verdict::FatalThenSuccess => "",
            _ => "stopping it, ",
        };
        let summary = format!("{}; {deed}exit code {code}", charge(who, verdict));
        Self { sign: verdict.sign(), ..Self::new(outcome, Some(code), &summary, "unknown") }
    }

    pub fn observed(who: &str, verdict: Verdict) -> Self {
        let (outcome, code) = Outcome::of(verdict);
        let summary = format!("observing: {}; would end it with exit code {code}", charge(who, verdict));
        Self { sign: verdict.sign(), ..Self::new(outcome, None, &summary, "unknown") }
    }

    pub fn slow_stop(who: &str, stop: Stop, waited: Duration, limits: &Limits) -> Self {
        let outlook = match (limits.proof_for(stop), limits.stop_timeout) {
            (Some(proof), _) => format!(
                "it is still at work, and is left until it stands still for {} or a --stop-timeout is set",
                duration(proof)
            ),
            (None, Some(timeout)) => format!("the grace period ends before the stop timeout of {}", duration(timeout)),
            (None, None) => "still waiting, as no --stop-timeout is set".to_owned(),
        };
        let summary = format!("slow shutdown: {}; {outlook}", stopping(who, stop, waited));
        Self::new(Outcome::StuckShutdown, None, &summary, "unknown")
    }

    /// The start-up deadline passed before there was a process to watch.
    pub fn start_hung(program: &str, limit: Duration, cause: &str) -> Self {
        let summary = format!("start-up stall: {program} has not started after {}; exit code 121", duration(limit));
        Self::new(Outcome::StartupStall, Some(121), &summary, cause)
    }

    /// A stop signal came before the program had started. `meanwhile` says what was delaying the start.
    pub fn stopped_early(signal: i32, meanwhile: &str) -> Self {
        let summary = format!("stopped by {} before the program started, {meanwhile}", signal::name(signal));
        Self::new(Outcome::Exited, Some(128 + signal as u8), &summary, &summary)
    }

    pub fn output_lost(who: &str, cause: &str) -> Self {
        let summary = format!("{who} exited with 0, but some of its output was lost; exit code 74");
        Self::new(Outcome::OutputLost, Some(74), &summary, cause)
    }

    /// The summary, and then the cause unless the findings or the summary already give it.
    fn heading(&self) -> Vec<String> {
        let is_told = matches!(self.outcome, Outcome::Exited | Outcome::Rejected | Outcome::Usage);
        let cause = (!is_told).then(|| format!("  cause: {}", self.cause));
        [format!("unwedge: {}", self.summary)].into_iter().chain(cause).collect()
    }

    pub(super) fn log_text(&self, is_terminal: bool) -> String {
        let mut lines = self.heading();
        lines.extend(if is_terminal {
            super::tree::draw(&self.chain, &self.processes)
        } else {
            super::threads::text(&self.processes)
        });
        lines.extend((!self.last_output.is_empty()).then(|| "  last output:".to_owned()));
        lines.extend(self.last_output.iter().map(|line| format!("    | {line}")));
        lines.join("\n")
    }

    /// The termination message. It quotes none of the child's lines, since more people can read a pod's status than
    /// its log.
    pub(super) fn termination_text(&self, limit: usize) -> String {
        let mut lines = self.heading();
        lines.extend(self.findings.iter().filter(|finding| finding.is_error()).take(20).map(findings::brief));
        lines.extend(super::threads::text(&self.processes));
        text::clip(&lines.join("\n"), limit - 1) + "\n"
    }
}

fn charge(who: &str, verdict: Verdict) -> String {
    match verdict {
        Verdict::StartupStall(limit) => format!("start-up stall: {who} is not ready after {}", duration(limit)),
        Verdict::StuckShutdown(stop, limit) => format!("stuck shutdown: {}", stopping(who, stop, limit)),
        Verdict::StuckExit { stop, waited, still } => {
            format!("stuck shutdown: {}, and has done no work for {}", stopping(who, stop, waited), duration(still))
        }
        Verdict::FatalButAlive(limit) => {
            format!("fatal line: {who} logged one {} ago and has not exited", duration(limit))
        }
        Verdict::FatalThenSuccess => format!("fatal line: {who} logged one and then exited with 0"),
        Verdict::Unhealthy(Symptom::Probe { failures: 1, .. }) => format!("unhealthy: {who} failed a liveness probe"),
        Verdict::Unhealthy(Symptom::Probe { failures, .. }) => {
            format!("unhealthy: {who} failed a liveness probe {failures} times in a row")
        }
        Verdict::Unhealthy(Symptom::Silent(limit)) => {
            format!("unhealthy: {who} has sent no WATCHDOG=1 for {}", duration(limit))
        }
        Verdict::Unhealthy(Symptom::Triggered) => format!("unhealthy: {who} sent WATCHDOG=trigger"),
        Verdict::Deadlock(held) => format!("deadlock: no thread of {who} has been able to run for {}", duration(held)),
        Verdict::Sign { sign, held, .. } => super::signs::charge(who, sign, held),
    }
}

fn stopping(who: &str, stop: Stop, waited: Duration) -> String {
    let how = match stop {
        Stop::Requested(number) => format!("was sent {}", signal::name(number)),
        Stop::Exiting { on_signal: true, .. } => "began to exit on a signal".to_owned(),
        Stop::Exiting { on_signal: false, .. } => "began to exit".to_owned(),
        Stop::Logged => "logged a stopping line".to_owned(),
        Stop::Notified => "sent STOPPING=1".to_owned(),
    };
    format!("{who} {how} {} ago", duration(waited))
}
