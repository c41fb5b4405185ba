//! Whether a run that has ended is followed by another, and how soon.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Ending;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// As long as the kubelet takes to forget a crash loop.
pub const HEALTHY_SPELL: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    #[default]
    Never,
    /// After a verdict.
    OnWedge,
    /// After a verdict, or an exit with a failure code.
    OnFailure,
}

impl Restart {
    pub fn covers(self, ending: Ending) -> bool {
        match (self, ending) {
            (Self::Never, _) => false,
            (_, Ending::Verdict(_)) => true,
            (_, Ending::Exited(code)) => self == Self::OnFailure && code != 0,
        }
    }
}

/// What one run hands to the next.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Streak {
    /// Since the last healthy spell.
    pub restarts: u32,
    /// For the jitter.
    pub seed: u64,
}

impl Streak {
    /// The streak with one more restart, and the pause before it: between 75% and 100% of a doubling limit.
    pub fn next(self) -> (Self, Duration) {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let limit = LONGEST_PAUSE.min(FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.restarts)));
        let pause = limit.mul_f64(1.0 - random.f64() / 4.0);
        (Self { restarts: self.restarts.saturating_add(1), seed: random.u64(..) }, pause)
    }
}
