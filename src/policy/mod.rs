//! What to check and watch. A policy file, a profile and the flags are all layers of one TOML
//! table, and [`Policy`] is that table once they are merged.

mod error;
mod file;
pub mod host;
mod layers;
mod manifest;
mod probe;
mod profile;
mod rule;
mod rule_id;
mod schema;
mod validate;
mod values;
mod vars;

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use error::{Fault, PolicyError, from_table};
pub use file::{FileRule, Holder, HolderKind, Label, SetString};
pub use layers::{Layer, Layers, Selection};
pub use manifest::{Identity, Match, ObjectRule, VersionRule};
pub use probe::Probe;
pub use profile::{BUILT_IN, built_in};
pub use rule::{Comparison, Condition, Dialect, Empty, EmptyItems, Rule, Severity, Type};
pub use rule_id::{Allow, RuleId};
pub use schema::schema;
pub use values::{Glob, List, Pattern, Scalar, SignalName, Timeout};

use crate::lifecycle::Limits;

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
    pub fatal: Fatal,
    pub stop: Stop,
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
    pub timeout: Option<Timeout>,
    pub kill_after: Option<Timeout>,
    pub stopping_log: List<Pattern>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub exec: bool,
    pub wait_all: bool,
    pub subreaper: Option<bool>,
    pub signal_group: bool,
    pub warn_reaped: bool,
    pub success_codes: List<values::ExitCode>,
    pub parent_death_signal: Option<SignalName>,
}

#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub capture: bool,
    pub report: Option<PathBuf>,
    pub termination_log: Option<PathBuf>,
    pub log_format: LogFormat,
    pub verbose: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Policy {
    /// The deadlines, with their defaults filled in.
    pub fn limits(&self) -> Limits {
        let or = |timeout: Option<Timeout>, seconds| timeout.map_or(Some(Duration::from_secs(seconds)), |t| t.0);
        Limits {
            startup: self.startup.timeout.and_then(|timeout| timeout.0),
            fatal: or(self.fatal.timeout, 5),
            stop_from_outside: self.stop.timeout.and_then(|timeout| timeout.0),
            stop_from_inside: or(self.stop.timeout, 60),
            kill_after: or(self.stop.kill_after, 5),
            wait_all: self.process.wait_all,
            observe: self.observe,
        }
    }
}
