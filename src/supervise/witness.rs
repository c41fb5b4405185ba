//! Finds the line that a report rests on, and words what its marker says of it.

use super::Supervisor;
use super::evidence::Purpose;
use super::relay::Witness;
use crate::diagnose::MAX_CAUSE_BYTES;
use crate::lifecycle::{Sign, Stop, Verdict};
use crate::report::marker;
use crate::text;

impl Supervisor<'_> {
    /// Adds the marker behind a report, if there is one, to the `cause` that the diagnosis found.
    pub(super) fn with_marker(&self, purpose: Purpose, cause: String) -> String {
        let markers = self.relay.markers();
        let is_error_loop = purpose.sign() == Some(Sign::ErrorLoop);
        let witness = match purpose.verdict() {
            _ if is_error_loop => markers.error_line(),
            Some(Verdict::FatalButAlive(_) | Verdict::FatalThenSuccess) => markers.fatal_line(),
            Some(Verdict::StuckShutdown(Stop::Logged, _)) => markers.stopping_line(),
            _ => self.current_error(),
        };
        let Some(witness @ (marker, _)) = witness else { return cause };
        let account = self.account(witness);
        let is_the_reason = matches!(
            purpose.verdict(),
            Some(Verdict::FatalButAlive(_) | Verdict::FatalThenSuccess | Verdict::StartupStall(_))
        );
        match marker.cause {
            // A program that is retrying has no stuck thread, so the diagnosis could only name a bystander.
            _ if is_error_loop => account,
            Some(_) if is_the_reason => format!("{account}; {cause}"),
            _ => format!("{}; {account}", text::clip(&cause, MAX_CAUSE_BYTES.saturating_sub(account.len() + 2))),
        }
    }

    /// What the program was retrying when it exited by itself.
    pub(super) fn last_retry(&self) -> Option<String> {
        self.current_error().filter(|(marker, _)| !marker.lasting).map(|witness| self.account(witness))
    }

    fn current_error(&self) -> Option<Witness<'_>> {
        self.relay.markers().error_line().filter(|_| self.lifecycle.is_in_error_loop())
    }

    fn account(&self, (marker, line): Witness) -> String {
        marker::account(marker, &String::from_utf8_lossy(line), &self.secrets())
    }
}
