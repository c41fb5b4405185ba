//! What to check and watch. A policy file, a profile and the flags are all layers of one TOML
//! table, and [`Policy`] is that table once they are merged and validated.

mod auto;
mod behaviour;
mod command;
mod decode;
mod end_on;
mod error;
mod file;
pub mod host;
mod layers;
mod manifest;
mod marker;
mod probe;
mod profile;
mod rule_id;
mod schema;
mod settings;
mod validate;
mod vars;

#[cfg(test)]
mod tests;

use std::ffi::CStr;
use std::num::NonZeroU32;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use crate::types::rule::{Comparison, Condition, Dialect, Empty, Rule, Severity, Takes, Type};
pub use crate::types::stop_signal::StopSignal;
pub use crate::types::values::{Address, Count, ExitCode, Glob, Interval, List, Pattern, Scalar, SignalName, Timeout};
pub use auto::{NamedSignal, Picked, Recognise, Traits};
pub use behaviour::{ExecCodes, InitBehaviour, Leftovers, Placement};
pub use command::{Command, Parser, UnknownFlags, is_flag_name};
pub use decode::from_table;
pub use end_on::EndOn;
pub use error::{Fault, Mistake, PolicyError};
pub use file::{FileRule, Holder, HolderKind, Label, SetString};
pub use layers::{Layer, Layers, Offered, Selection};
pub use manifest::{Grants, Identity, Match, ObjectRule, VersionRule};
pub use marker::{Marker, Part, parts};
pub use probe::{Header, Probe};
pub use profile::{BUILT_IN, built_in, is_built_in};
pub use rule_id::{Allow, RuleId};
pub use schema::schema;

use crate::lifecycle::{self, Limits};

/// How the name of each variable that holds one of our settings begins.
pub const VARIABLE_PREFIX: &str = "UNWEDGE_";

/// Whether an environment entry is meant for us, and so not for the child.
pub fn is_ours(entry: &CStr) -> bool {
    entry.to_bytes().starts_with(VARIABLE_PREFIX.as_bytes())
}

/// Tables that have passed validation. Only this module makes a policy, and nothing can change one.
#[derive(Debug, Default)]
pub struct Policy(Tables);

impl Deref for Policy {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.0
    }
}

impl Policy {
    /// Makes the policy for a process that we did not start, whose output we cannot read and whose
    /// descendants we cannot wait for. A standby would look like a stall there, so a policy with a standby
    /// line loses its start-up timeout. The caller must refuse a timeout that only a ready line could meet.
    pub fn for_sidecar(self) -> Self {
        let Self(mut tables) = self;
        tables.startup.ready_log = List::default();
        tables.process.wait_all = false;
        if !tables.startup.standby_log.is_empty() {
            tables.startup.timeout = None;
        }
        Self(tables)
    }
}

// A doc comment here would become part of the JSON Schema.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tables {
    pub env: IndexMap<String, Rule>,
    pub flag: IndexMap<String, Rule>,
    pub command: Command,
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
    pub error: ErrorLines,
    pub stop: Stop,
    pub wedge: Wedge,
    pub restart: Restart,
    pub process: Process,
    pub output: Output,
    pub observe: bool,
    pub auto: bool,
    /// The variables that a layer with a `match` declares, for this container.
    #[serde(skip)]
    pub matched: Vec<String>,
    /// A layer with a `match` declares flags, for this container.
    #[serde(skip)]
    pub has_matched_flags: bool,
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
    pub ready_log: List<Marker>,
    pub standby_log: List<Marker>,
    pub active_log: List<Marker>,
    pub log_level: Option<LogLevel>,
    /// The ready lines are those of a profile that `--auto` picked, so the program may never log them.
    #[serde(skip)]
    pub awaits_active_line: bool,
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
    pub diagnose_on: List<Probe>,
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
    pub log: List<Marker>,
    pub recovered_log: List<Marker>,
    pub timeout: Option<Timeout>,
}

/// Failures that the program retries. One that keeps coming is the sign `error-loop`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ErrorLines {
    pub log: List<Marker>,
    pub recovered_log: List<Marker>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    pub signal: Option<StopSignal>,
    /// Under `--auto`, the stop signal follows from the name of the program that runs at the time.
    #[serde(skip)]
    pub signals_by_name: Vec<NamedSignal>,
    pub grace_period: Option<Timeout>,
    pub timeout: Option<Timeout>,
    pub kill_after: Option<Timeout>,
    pub stopping_log: List<Marker>,
}

/// What is ended with no deadline of the user's.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wedge {
    pub timeout: Option<Timeout>,
    pub end_on: List<EndOn>,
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
    pub behaviour: InitBehaviour,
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

impl Tables {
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
            || !(self.wedge.end_on.is_empty() && self.live.diagnose_on.is_empty())
            || self.output.report.is_some()
    }

    pub fn uses_notify(&self) -> bool {
        self.startup.ready.contains(&Probe::Notify) || self.live.probe.contains(&Probe::Notify)
    }

    fn startup_timeout(&self) -> Option<Duration> {
        self.startup.timeout.and_then(|timeout| timeout.0)
    }

    fn has_ready_sign(&self) -> bool {
        !self.startup.ready.is_empty() || !self.startup.ready_log.is_empty()
    }

    /// Whether a start-up timeout is set, with no probe or line that could meet it.
    pub fn has_unmeetable_startup_timeout(&self) -> bool {
        self.startup_timeout().is_some() && !self.has_ready_sign()
    }

    /// How long a step that comes before the program's first instruction may hang.
    pub fn enforced_startup_timeout(&self) -> Option<Duration> {
        self.startup_timeout().filter(|_| !self.observe)
    }

    /// The deadlines, with their defaults filled in.
    pub fn limits(&self) -> Limits {
        let or = |timeout: Option<Timeout>, seconds| timeout.map_or(Some(Duration::from_secs(seconds)), |t| t.0);
        let probe_failures = self.live.failures.map_or(3, |count| count.0.get());
        Limits {
            startup: self.startup_timeout().filter(|_| self.has_ready_sign()),
            fatal: or(self.fatal.timeout, 5),
            stop_timeout: self.stop.timeout.and_then(|timeout| timeout.0),
            announced_stop: or(self.stop.timeout, 60),
            // A stop timeout is the user's word, and so is `never`. Either leaves nothing for a proof to decide.
            proof: or(self.wedge.timeout, 60).filter(|_| self.stop.timeout.is_none()),
            wedge_timeout: or(self.wedge.timeout, 60),
            end_on: self.wedge.end_on.iter().flat_map(EndOn::signs).collect(),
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
            awaits_ready: self.has_ready_sign() && (self.startup_timeout().is_some() || self.follows_readiness()),
            awaits_active_line: self.startup.awaits_active_line,
            wait_all: self.process.wait_all,
            observe: self.observe,
            is_sidecar: false,
        }
    }
}
