//! The end of the last run: the report on it, and the last of its output.

use std::time::{Duration, Instant};

use crate::diagnose;
use crate::lifecycle::Ending;
use crate::report::sink::{self, Patience};
use crate::report::{Outcome, Report, log};
use crate::supervise::{Launch, Supervisor};
use crate::sys::cgroup::Cgroup;

/// A child that fails within this time may have failed on its configuration.
const EARLY: Duration = Duration::from_secs(60);
/// How often a wait for our own reader looks out for SIGTERM.
const FLUSH_SLICE: Duration = Duration::from_millis(100);

impl Supervisor<'_> {
    /// Returns the exit code.
    pub(super) fn finish(&mut self, ending: Ending, launch: &Launch) -> u8 {
        self.relay.drain();
        let code = match ending {
            Ending::Exited(code) => code,
            Ending::Verdict(verdict) => {
                sink::flush(Patience::AFTER_FAILURE);
                return Outcome::of(verdict).1;
            }
        };
        if code == 0 || self.subject.stop_signal().is_some_and(|number| i32::from(code) == 128 + number) {
            self.reporter.withdraw();
        } else if self.started.elapsed() < EARLY {
            self.mention_suspicions();
            if let (2 | 126 | 127, Some(script)) =
                (code, launch.found().filter(|path| diagnose::has_crlf_shebang(path)))
            {
                log::warn(&format!(
                    "{} has CRLF line endings, which its #! line cannot bear; save it with LF endings",
                    script.display()
                ));
            }
        }
        // A shell passes its child's SIGKILL on as 137.
        if let Some(kills @ 1..) = (code == 137).then(|| Cgroup::own().oom_kills()).flatten() {
            self.reporter.announce(&Report {
                findings: self.findings.clone(),
                ..Report::killed_for_memory(&self.child_name(), kills)
            });
        } else if self.reporter.wants_report() {
            self.reporter.record(&Report {
                findings: self.findings.clone(),
                ..Report::exited(&self.child_name(), &self.how_it_ended(), code)
            });
        }
        self.deliver_output();
        code
    }

    /// Waits for a slow reader as the child would have, but not for a dead one, nor for long once
    /// we have been told to stop.
    fn deliver_output(&mut self) {
        let limits = self.policy.limits();
        let mut told_at = None;
        while !sink::flush(Patience { without_progress: None, total: Some(FLUSH_SLICE) }) {
            self.take_signals();
            told_at = told_at.or(self.subject.stop_signal().map(|_| Instant::now()));
            let is_overdue = told_at.zip(limits.kill_after).is_some_and(|(since, limit)| since.elapsed() >= limit);
            if is_overdue || limits.stop_from_inside.and_then(sink::stalled).is_some() {
                return;
            }
        }
    }
}
