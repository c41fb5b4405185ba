//! The words for a sign, and for the failure of a probe that is somebody else's.

use std::time::Duration;

use super::{Outcome, Report};
use crate::lifecycle::{Limits, Sign, Stop};
use crate::text::{self, duration};

impl Report {
    /// `stop` is set if the sign is a runtime's own exit.
    pub fn sign(who: &str, sign: Sign, held: Duration, stop: Option<Stop>, limits: &Limits) -> Self {
        let outlook = match stop.and_then(|stop| limits.proof_for(stop)) {
            Some(proof) => format!("it is still at work, and is left until it stands still for {}", duration(proof)),
            None => "it is left running".to_owned(),
        };
        let summary = format!("{}; {outlook}; --end-on {} would end it", charge(who, sign, held), sign.name());
        Self { sign: Some(sign), ..Self::new(Outcome::Running, None, &summary, "unknown") }
    }

    pub fn failing_probe(who: &str, failures: u32, is_stopped: bool) -> Self {
        let failed = format!("has failed its probe {}", text::count(failures as usize, "time"));
        let failed = if failures > 1 { failed + " in a row" } else { failed };
        let summary = match is_stopped {
            true => format!("failing probe: {who} {failed}, and is now told to stop"),
            false => format!("failing probe: {who} {failed}; the verdict is left to whoever else probes it"),
        };
        Self::new(Outcome::Running, None, &summary, "unknown")
    }

    /// Adds a sign that `explain` has just seen, and so cannot say has lasted.
    pub fn with_sign(self, sign: Sign, detail: &str) -> Self {
        let summary = format!("{}; sign {}: {}", self.summary, sign.name(), text::escape(detail));
        Self { sign: Some(sign), summary, ..self }
    }

    /// The program has exited by itself before its error lines became a sign.
    pub fn exited_after_errors(who: &str, how: &str, code: u8, error: &str) -> Self {
        Self::new(Outcome::Exited, Some(code), &format!("{who} {how}; its last error: {error}"), error)
    }

    /// It takes the place of a report that no longer holds.
    pub fn recovered(news: &str) -> Self {
        Self::new(Outcome::Running, None, news, news)
    }
}

pub(super) fn charge(who: &str, sign: Sign, held: Duration) -> String {
    let state = match sign {
        Sign::FailedExit => "has stayed after its main failed",
        Sign::StuckExit => "has been exiting",
        Sign::Deadlock => "has had a cycle of locks",
        Sign::GcThrash => "has been short of heap",
        Sign::NoAccept => "has left a client waiting",
        Sign::ErrorLoop => "has not recovered from an error",
    };
    format!("sign {}: {who} {state} for {}", sign.name(), duration(held))
}
