//! What to check and watch. A policy file, a profile and the flags are all layers of one TOML
//! table, and [`Policy`] is that table once they are merged.

mod decode;
mod error;
mod file;
pub mod host;
mod layers;
mod manifest;
mod manner;
mod probe;
mod profile;
mod rule;
mod rule_id;
mod schema;
mod stop_signal;
mod validate;
mod values;
mod vars;

#[cfg(test)]
mod tests;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use decode::from_table;
pub use error::{Fault, PolicyError};
pub use file::{FileRule, Holder, HolderKind, Label, SetString};
pub use layers::{Layer, Layers, Selection};
pub use manifest::{Identity, Match, ObjectRule, VersionRule};
pub use manner::{ExecCodes, Leftovers, Manner, Placement};
pub use probe::Probe;
pub use profile::{BUILT_IN, built_in};
pub use rule::{Comparison, Condition, Dialect, Empty, EmptyItems, Rule, Severity, Type};
pub use rule_id::{Allow, RuleId};
pub use schema::schema;
pub use stop_signal::StopSignal;
pub use values::{Address, Count, ExitCode, Glob, Interval, List, Pattern, Scalar, SignalName, Timeout};

use crate::lifecycle::{self, Limits};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub env: IndexMap<String, Rule>,
    pub compare: Vec<Comparison>,
    pub file: Vec<FileRule>,
    pub object: Vec<ObjectRule>,
    pub version: Vec<VersionRule>,
    pub host: host::Host,
    pub check: Check,
    pub wait: Wait,
    pub startup: Startup,
    pub live: Live,
    pub fatal: Fatal,
    pub stop: Stop,
    pub wedge: Wedge,
    pub restart: Restart,
    pub process: Process,
    pub output: Output,
    pub observe: bool,
    /// The variables that a layer with a `match` declares, for this container.
    #[serde(skip)]
    pub matched: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    pub allow: List<Allow>,
    pub strict: bool,
    pub skip: bool,
    pub repair: bool,
}

/// Dependencies that must be up before the child starts.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    #[serde(rename = "for")]
    pub probes: List<Probe>,
    pub timeout: Option<Timeout>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Startup {
    pub timeout: Option<Timeout>,
    pub ready: List<Probe>,
    pub ready_log: List<Pattern>,
    pub standby_log: List<Pattern>,
    pub active_log: List<Pattern>,
    pub log_level: Option<LogLevel>,
}

/// The variable that sets the child's log level, and the levels at which the markers are logged.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogLevel {
    pub var: String,
    pub shows: Vec<String>,
}

/// What must keep succeeding once the child is ready.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Live {
    pub probe: List<Probe>,
    pub interval: Option<Interval>,
    pub timeout: Option<Interval>,
    pub failures: Option<Count<NonZeroU32>>,
}

impl Live {
    pub fn interval(&self) -> Duration {
        self.interval.map_or(Duration::from_secs(10), |interval| interval.0)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(self.interval().clamp(Duration::from_secs(1), Duration::from_secs(5)), |timeout| timeout.0)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    pub when: lifecycle::Restart,
    pub max: Option<Count<u32>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fatal {
    pub log: List<Pattern>,
    pub recovered_log: List<Pattern>,
    pub timeout: Option<Timeout>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    pub signal: Option<StopSignal>,
    pub grace_period: Option<Timeout>,
    pub timeout: Option<Timeout>,
    pub kill_after: Option<Timeout>,
    pub stopping_log: List<Pattern>,
}

/// What is ended with no deadline of the user's.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wedge {
    pub timeout: Option<Timeout>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub exec: bool,
    pub wait_all: bool,
    pub subreaper: Option<bool>,
    pub signal_group: bool,
    pub warn_reaped: bool,
    pub success_codes: List<ExitCode>,
    pub parent_death_signal: Option<SignalName>,
    #[serde(skip)]
    pub manner: Manner,
}

impl Process {
    /// Our exit code for a child that ended with `code`.
    pub fn code_for(&self, code: u8) -> u8 {
        if self.success_codes.iter().any(|success| success.0 == code) { 0 } else { code }
    }
}

#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub capture: bool,
    pub report: Option<PathBuf>,
    pub termination_log: Option<PathBuf>,
    pub log_format: LogFormat,
    pub verbose: bool,
    pub listen: Option<Address>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Policy {
    /// Whether readiness and standby matter beyond the start-up deadline.
    pub fn follows_readiness(&self) -> bool {
        !self.live.probe.is_empty() || self.output.listen.is_some()
    }

    pub fn stop_signal(&self) -> i32 {
        self.stop.signal.map_or(libc::SIGTERM, |signal| signal.0)
    }

    /// Whether a setting may lead to a verdict or a report, so that what those need is worth setting up ahead.
    pub fn expects_reports(&self) -> bool {
        let timeouts = [self.startup.timeout, self.stop.timeout, self.stop.grace_period];
        timeouts.iter().any(Option::is_some)
            || !(self.fatal.log.is_empty() && self.stop.stopping_log.is_empty() && self.live.probe.is_empty())
            || self.output.report.is_some()
    }

    pub fn uses_notify(&self) -> bool {
        self.startup.ready.contains(&Probe::Notify) || self.live.probe.contains(&Probe::Notify)
    }

    fn startup_timeout(&self) -> Option<Duration> {
        self.startup.timeout.and_then(|timeout| timeout.0)
    }

    /// How long a step that comes before the program's first instruction may hang.
    pub fn enforced_startup_timeout(&self) -> Option<Duration> {
        self.startup_timeout().filter(|_| !self.observe)
    }

    /// The deadlines, with their defaults filled in.
    pub fn limits(&self) -> Limits {
        let or = |timeout: Option<Timeout>, seconds| timeout.map_or(Some(Duration::from_secs(seconds)), |t| t.0);
        let probe_failures = self.live.failures.map_or(3, |count| count.0.get());
        let has_ready_sign = !self.startup.ready.is_empty() || !self.startup.ready_log.is_empty();
        Limits {
            startup: self.startup_timeout(),
            fatal: or(self.fatal.timeout, 5),
            stop_timeout: self.stop.timeout.and_then(|timeout| timeout.0),
            announced_stop: or(self.stop.timeout, 60),
            // A stop timeout is the user's word, and so is `never`. Either leaves nothing for a proof to decide.
            proof: or(self.wedge.timeout, 60).filter(|_| self.stop.timeout.is_none()),
            grace_period: self.stop.grace_period.and_then(|period| period.0),
            kill_after: or(self.stop.kill_after, 5),
            heartbeat: self
                .live
                .probe
                .contains(&Probe::Notify)
                .then(|| self.live.interval().saturating_mul(probe_failures)),
            probe_failures,
            restart: self.restart.when,
            max_restarts: self.restart.max.map_or(5, |count| count.0),
            awaits_ready: has_ready_sign && (self.startup_timeout().is_some() || self.follows_readiness()),
            wait_all: self.process.wait_all,
            observe: self.observe,
            is_sidecar: false,
        }
    }
}
