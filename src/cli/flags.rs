//! Each setting's flag, defined once. Its variable, help and policy key follow from here.

use clap::{Arg, ArgAction};

pub use crate::policy::VARIABLE_PREFIX as PREFIX;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Switch,
    One(&'static str),
    /// The flag can be repeated. Its variable holds one value a line.
    Many(&'static str),
    /// The flag can be repeated, and commas also separate its values.
    List(&'static str),
}

pub struct Flag {
    pub name: &'static str,
    pub short: Option<char>,
    pub kind: Kind,
    /// The dotted key that the flag sets in a policy. It is empty for `--policy`, which names a whole file.
    pub key: &'static str,
    pub help: &'static str,
}

const fn flag(name: &'static str, kind: Kind, key: &'static str, help: &'static str) -> Flag {
    Flag { name, short: None, kind, key, help }
}

use Kind::{List, Many, One, Switch};

#[rustfmt::skip]
const GROUPS: &[(&str, &[Flag])] = &[
    ("Preflight", &[
        flag("policy", Many("FILE"), "", "Read rules and settings from a TOML file"),
        flag("profile", List("NAME[@VERSION]"), "profile", "Use a built-in policy, such as strimzi@0.46"),
        flag("auto", Switch, "auto", "Recognise the program, and use the profiles that fit to explain it"),
        flag("auto-profile", Many("FILE"), "auto_profile", "Let --auto pick this profile too"),
        flag("var", Many("KEY=VALUE"), "var", "Give a profile a value, such as version=2.5.1"),
        flag("require", List("VAR[:TYPE]"), "require", "Refuse to start unless VAR is set, and is of TYPE"),
        flag("allow", List("RULE[:SUBJECT]"), "check.allow", "Drop a finding"),
        flag("strict", Switch, "check.strict", "Make warnings errors"),
        flag("no-check", Switch, "check.skip", "Skip preflight"),
        flag("repair", Switch, "check.repair", "Correct a variable whose fix has one reading, and log it"),
        flag("wait-for", Many("PROBE"), "wait.for", "Start only once PROBE succeeds"),
        flag("wait-timeout", One("D"), "wait.timeout", "Give up waiting, with exit code 69 [default: 5m]"),
        flag("exec", Switch, "process.exec", "Check, then exec COMMAND with no supervisor left"),
    ]),
    ("Watchdog", &[
        flag("startup-timeout", One("D"), "startup.timeout", "End a child that is not ready in time [default: never]"),
        flag("ready", Many("PROBE"), "startup.ready", "The child is ready when PROBE succeeds"),
        flag("ready-log", Many("RE"), "startup.ready_log", "The child is ready when it logs this"),
        flag("standby-log", Many("RE"), "startup.standby_log", "Pause the start-up deadline on this line"),
        flag("active-log", Many("RE"), "startup.active_log", "Resume the start-up deadline on this line"),
        flag("live", Many("PROBE"), "live.probe", "End a ready child for which PROBE keeps failing"),
        flag("diagnose-on", Many("PROBE"), "live.diagnose_on", "Explain why PROBE fails, and leave the verdict to whoever else probes"),
        flag("probe-interval", One("D"), "live.interval", "Time between liveness probes [default: 10s]"),
        flag("probe-timeout", One("D"), "live.timeout", "Time for a probe to answer [default: 1s to 5s]"),
        flag("probe-failures", One("N"), "live.failures", "Failures in a row that make a verdict [default: 3]"),
        flag("fatal-log", Many("RE"), "fatal.log", "The child has failed when it logs this"),
        flag("fatal-timeout", One("D"), "fatal.timeout", "Time to exit or recover after a fatal line [default: 5s]"),
        flag("error-log", Many("RE"), "error.log", "If this line keeps coming, that is the sign error-loop"),
        flag("recovered-log", Many("RE"), "fatal.recovered_log", "This line takes a fatal or error line back"),
        flag("stopping-log", Many("RE"), "stop.stopping_log", "The child has begun to shut down when it logs this"),
        flag("stop-signal", One("SIG"), "stop.signal", "The image's STOPSIGNAL: it asks for a stop, and a verdict sends it [default: TERM]"),
        flag("grace-period", One("D"), "stop.grace_period", "When the sender of a stop will SIGKILL; the cause is reported before that"),
        flag("stop-timeout", One("D"), "stop.timeout", "Time for a shutdown [default: 60s if the child announced it, else never]"),
        flag("wedge-timeout", One("D"), "wedge.timeout", "How long a proof or a sign must hold [default: 60s]"),
        flag("end-on", List("SIGN|all"), "wedge.end_on", "End the child on failed-exit, stuck-exit, deadlock, gc-thrash, no-accept or error-loop"),
        flag("kill-after", One("D"), "stop.kill_after", "Time from our stop signal to our SIGKILL [default: 5s]"),
        flag("restart", One("never|on-wedge|on-failure"), "restart.when", "Start the child again, with backoff [default: never]"),
        flag("max-restarts", One("N"), "restart.max", "Restarts in a row before giving up [default: 5]"),
        flag("observe", Switch, "observe", "Log what would be refused or killed, and do neither"),
    ]),
    ("Init", &[
        flag("wait-all", Switch, "process.wait_all", "Stay until every descendant has ended"),
        flag("subreaper", Switch, "process.subreaper", "Adopt orphans; on unless called as tini or dumb-init").short('s'),
        flag("signal-group", Switch, "process.signal_group", "Forward signals to the child's process group").short('g'),
        flag("warn-reaped", Switch, "process.warn_reaped", "Log each orphan that is reaped").short('w'),
        flag("success-code", List("N"), "process.success_codes", "Exit with 0 when the child exits with N").short('e'),
        flag("parent-death-signal", One("SIG"), "process.parent_death_signal", "Receive SIG when our parent dies").short('p'),
    ]),
    ("Output", &[
        flag("capture", Switch, "output.capture", "Relay output even with no marker, so that a report can use it"),
        flag("listen", One("ADDR"), "output.listen", "Serve /livez, /readyz and /metrics, as on :9090"),
        flag("report", One("FILE"), "output.report", "Write the outcome as JSON"),
        flag("termination-log", One("FILE"), "output.termination_log", "Where a failure's cause goes [default: /dev/termination-log]"),
        flag("log-format", One("text|json"), "output.log_format", "How our own lines on stderr look [default: text]"),
        flag("verbose", Switch, "output.verbose", "Log each event").short('v'),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Flag> {
    GROUPS.iter().flat_map(|(_, flags)| *flags)
}

pub fn arguments() -> impl Iterator<Item = Arg> {
    GROUPS.iter().flat_map(|(heading, flags)| flags.iter().map(|flag| flag.argument().help_heading(*heading)))
}

impl Flag {
    const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    pub fn variable(&self) -> String {
        format!("{PREFIX}{}", self.name.to_uppercase().replace('-', "_"))
    }

    fn argument(&self) -> Arg {
        let argument = Arg::new(self.name).long(self.name).short(self.short).help(self.help);
        match self.kind {
            Switch => argument.action(ArgAction::SetTrue),
            One(value) => argument.value_name(value),
            Many(value) | List(value) => argument.value_name(value).action(ArgAction::Append),
        }
    }
}
