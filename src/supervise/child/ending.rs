//! The end of the last run: the report on it, and the last of its output.

use std::time::{Duration, Instant};

use crate::diagnose;
use crate::lifecycle::Ending;
use crate::report::sink::{self, FlushLimit};
use crate::report::{Outcome, Report, log};
use crate::supervise::{Launch, Supervisor};
use crate::sys::cgroup::Cgroup;
use crate::sys::worker;

/// A child that fails within this time may have failed on its configuration.
const EARLY: Duration = Duration::from_secs(60);
/// How often a wait for our own reader looks out for a stop signal.
const FLUSH_SLICE: Duration = Duration::from_millis(100);
/// How long the look at a script's first line may take.
const SCRIPT_LIMIT: Duration = Duration::from_millis(500);

impl Supervisor<'_> {
    /// Returns the exit code.
    pub(super) fn finish(&mut self, ending: Ending, launch: &Launch) -> u8 {
        self.relay.end_diversion();
        self.relay.drain();
        let code = match ending {
            Ending::Exited(code) => self.finish_own_exit(code, launch),
            Ending::Verdict(verdict) => Outcome::of(verdict).1,
        };
        self.reporter.finish();
        if !sink::flush(FlushLimit::AFTER_FAILURE) && matches!(ending, Ending::Verdict(_)) {
            warn_of_lost_output();
        }
        code
    }

    fn finish_own_exit(&mut self, code: u8, launch: &Launch) -> u8 {
        self.close_standing_inquiries();
        // Whoever stopped a program that was stuck did so for that reason, however well the program took it.
        let standing = self.notices.latest().filter(|_| code != 0 || self.program.stop_signal().is_some()).cloned();
        if code == 0 || self.program.stop_signal().is_some_and(|number| i32::from(code) == 128 + number) {
            match &standing {
                Some(report) if !self.policy.observe => self.reporter.record(report),
                _ => self.reporter.withdraw(),
            }
        } else if self.started.elapsed() < EARLY {
            self.mention_suspicions();
            if matches!(code, 2 | 126 | 127) {
                mention_crlf_script(launch);
            }
        }
        // A shell passes its child's SIGKILL on as 137.
        let oom_kills = if code == 137 { Cgroup::own().oom_kills().unwrap_or(0) } else { 0 };
        let is_unexplained = code != 0 && standing.is_none() && self.program.stop_signal().is_none();
        if oom_kills > 0 {
            let report = Report::killed_for_memory(&self.child_name(), oom_kills);
            self.reporter.announce(&Report { findings: self.findings.clone(), ..report });
        } else if is_unexplained && let Some(error) = self.last_retry() {
            let report = Report::exited_after_errors(&self.child_name(), &self.how_it_ended(), code, &error);
            let report = Report { findings: self.findings.clone(), ..report };
            self.reporter.announce(&report);
            if !self.policy.observe {
                self.reporter.leave_message(&report);
            }
        } else if self.reporter.wants_report() {
            let report = Report::exited(&self.child_name(), &self.how_it_ended(), code);
            let report = match standing {
                Some(Report { sign, cause, chain, processes, .. }) => {
                    Report { sign, cause, chain, processes, ..report }
                }
                None => report,
            };
            self.reporter.record(&Report { findings: self.findings.clone(), ..report });
        }
        self.deliver_output();
        match sink::loss() {
            Some(loss) if code == 0 => {
                let report =
                    Report { findings: self.findings.clone(), ..Report::output_lost(&self.child_name(), &loss) };
                self.reporter.announce(&report);
                report.code()
            }
            _ => {
                warn_of_lost_output();
                code
            }
        }
    }

    /// Waits for a slow reader of the child's output, as the child itself would have. Once we have
    /// been told to stop, a reader that takes nothing for `--kill-after` is given up.
    fn deliver_output(&mut self) {
        let kill_after = self.policy.limits().kill_after;
        let mut told_at = None;
        while self.relay.is_active() && !sink::flush(FlushLimit { without_progress: None, total: Some(FLUSH_SLICE) }) {
            self.take_signals();
            told_at = told_at.or(self.program.stop_signal().map(|_| Instant::now()));
            let is_overdue = told_at.zip(kill_after).is_some_and(|(since, limit)| since.elapsed() >= limit);
            if is_overdue && kill_after.and_then(sink::stalled).is_some() || sink::loss().is_none() {
                return;
            }
        }
    }
}

fn warn_of_lost_output() {
    if let Some(loss) = sink::loss() {
        log::warn(&format!("some of the program's output was lost: {loss}"));
    }
}

/// An interpreter that is handed "\r" as an option fails with one of the shell's own codes.
fn mention_crlf_script(launch: &Launch) {
    let paths = launch.paths();
    let look = move || paths.into_iter().find(|path| path.exists()).filter(|path| diagnose::has_crlf_shebang(path));
    if let Ok(Some(script)) = worker::run("script", look).and_then(|mut job| job.wait(SCRIPT_LIMIT)) {
        let script = script.display();
        log::warn(&format!("{script} has CRLF line endings, which its #! line cannot bear; save it with LF endings"));
    }
}
