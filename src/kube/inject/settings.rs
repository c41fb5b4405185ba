//! The `UNWEDGE_*` variables of one container: those that it has, and those that it gets.

use indexmap::IndexMap;
use serde_json::Value;

use super::grace::{Grace, RESERVE};
use super::plan::{Config, Mode, Plan, literal};
use super::ports::{self, Ports};
use super::probes::Mirrors;
use super::{Error, items, name_of};
use crate::policy::{self, Address, Layer, Layers, List, Policy, StopSignal, Timeout};
use crate::text;

pub const LISTEN: &str = "UNWEDGE_LISTEN";
const STOP_TIMEOUT: &str = "UNWEDGE_STOP_TIMEOUT";
const STOP_SIGNAL: &str = "UNWEDGE_STOP_SIGNAL";
const TERMINATION_LOG: &str = "UNWEDGE_TERMINATION_LOG";
const GRACE_PERIOD: &str = "UNWEDGE_GRACE_PERIOD";
const DIAGNOSE_ON: &str = "UNWEDGE_DIAGNOSE_ON";
const INLINE_POLICY: &str = "UNWEDGE_POLICY_TOML";
const DEFAULT_TERMINATION_LOG: &str = "/dev/termination-log";
const RELEVANT_KEYS: [&str; 10] = [
    "stop.timeout",
    "stop.signal",
    "stop.grace_period",
    "output.listen",
    "output.termination_log",
    "live.probe",
    "live.diagnose_on",
    "live.interval",
    "live.timeout",
    "live.failures",
];

/// The settings that a container's manifest gives it already.
pub struct OwnSettings<'a> {
    container: &'a Value,
    /// Its inline policies, merged.
    policy: Policy,
}

impl<'a> OwnSettings<'a> {
    pub fn of(container: &'a Value) -> Self {
        let mut inline =
            Vec::from_iter(items(container, "env").iter().filter(|one| name_of(one).starts_with(INLINE_POLICY)));
        inline.sort_by_key(|variable| (name_of(variable).len(), name_of(variable)));
        let layers =
            Vec::from_iter(inline.into_iter().filter_map(|one| relevant_layers(one["value"].as_str()?)).flatten());
        let policy = if layers.is_empty() { None } else { resolve(layers) };
        Self { container, policy: policy.unwrap_or_default() }
    }

    fn variable(&self, name: &str) -> Option<&'a Value> {
        items(self.container, "env").iter().rfind(|variable| name_of(variable) == name)
    }

    fn parsed<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        policy::from_table(self.variable(name)?["value"].as_str()?).ok()
    }

    pub fn listen(&self) -> Option<Address> {
        if self.variable(LISTEN).is_some() { self.parsed(LISTEN) } else { self.policy.output.listen }
    }
}

/// Reads only those keys of an inline policy that bear on an injection. The pod's author is not trusted, and other keys
/// could name a file, or hold regular expressions that are slow to compile.
fn relevant_layers(text: &str) -> Option<Vec<Layer>> {
    let table = toml::Value::Table(text.parse().ok()?);
    let mut layers = Vec::new();
    for key in RELEVANT_KEYS {
        let value = key.split('.').try_fold(&table, |parent, step| parent.get(step));
        layers.extend(value.and_then(|value| Layer::from_setting(INLINE_POLICY, key, value.clone()).ok()));
    }
    let profiles = table.get("profile").and_then(|names| policy::from_table::<List<String>>(names.clone()).ok());
    for name in profiles.iter().flat_map(|names| names.iter()).filter(|name| policy::is_built_in(name)) {
        layers.extend(Layer::from_setting(INLINE_POLICY, "profile", name.as_str().into()).ok());
    }
    Some(layers)
}

fn resolve(layers: Vec<Layer>) -> Option<Policy> {
    Layers::new(layers).ok()?.resolve(|_| None).ok()
}

/// The variables that one container gets.
pub struct Settings<'a, 'p> {
    plan: &'p Plan,
    policy: &'p Policy,
    own: OwnSettings<'a>,
    /// The values are not yet escaped for the kubelet.
    pub added: IndexMap<String, String>,
}

impl<'a, 'p> Settings<'a, 'p> {
    /// Starts with the variables that the options stand for.
    pub fn new(plan: &'p Plan, config: &'p Config, container: &'a Value) -> Result<Self, Error> {
        let own = OwnSettings::of(container);
        let mut added = IndexMap::new();
        for (name, value) in &config.variables {
            match own.variable(name) {
                None => _ = added.insert(name.clone(), value.clone()),
                Some(variable) if variable["value"] == literal(value) || plan.mode == Mode::Admission => {}
                Some(_) => return Err(Error::ConflictingVariable(name.clone())),
            }
        }
        Ok(Self { plan, policy: &config.policy, own, added })
    }

    /// Whether the container decides a setting itself. A variable that we add outranks its inline policy.
    fn is_own(&self, name: &str, is_in_own_policy: bool) -> bool {
        self.own.variable(name).is_some() || is_in_own_policy && !self.added.contains_key(name)
    }

    pub fn fit_stop_timeout(&mut self, pod: &Value, warnings: &mut Vec<String>) {
        const RAISE: &str = "raise terminationGracePeriodSeconds";
        let grace = Grace::of(pod, self.own.container);
        let longest = grace.longest_timeout();
        let too_long = |Timeout(timeout): Timeout| {
            let timeout = timeout.filter(|timeout| *timeout > grace.time_left())?;
            Some(format!("a stop timeout of {} does not fit {}", text::duration(timeout), describe(&grace)))
        };
        if self.is_own(STOP_TIMEOUT, self.own.policy.stop.timeout.is_some()) {
            let is_variable = self.own.variable(STOP_TIMEOUT).is_some();
            let own = if is_variable { self.own.parsed(STOP_TIMEOUT) } else { self.own.policy.stop.timeout };
            if let Some(mut problem) = own.and_then(too_long) {
                if self.plan.mode == Mode::Admission {
                    problem = format!("the stop timeout does not fit {}", describe(&grace));
                }
                warnings.push(format!("{problem}, but is its own and is kept; {RAISE}"));
            }
            return;
        }
        // A stop timeout kills, so an injection that is meant for any pod has one only on the user's word.
        let is_for_any_pod = self.plan.mode == Mode::Admission || self.plan.config.policy.auto || self.policy.auto;
        if self.policy.process.exec || is_for_any_pod && self.policy.stop.timeout.is_none() {
            return;
        }
        match (self.policy.stop.timeout.map(too_long), longest) {
            (Some(None), _) => return,
            (Some(Some(problem)), Some(fit)) => {
                warnings.push(format!("{problem}, so using {}s; {RAISE}", fit.as_secs()))
            }
            (Some(Some(problem)), None) => warnings.push(format!("{problem}, so the kubelet will act first; {RAISE}")),
            (None, None) => {
                warnings.push(format!("no stop timeout fits {}, so none is set; {RAISE}", describe(&grace)))
            }
            (None, Some(_)) if grace.has_other_hook => {
                warnings.push("cannot tell how long its preStop hook takes; --stop-timeout can allow for it".into());
            }
            (None, Some(_)) => {}
        }
        if let Some(timeout) = longest {
            self.added.insert(STOP_TIMEOUT.to_owned(), format!("{}s", timeout.as_secs()));
        }
    }

    /// A file that the user chose is kept, since it may be meant for another reader than the kubelet.
    pub fn follow_termination_message_path(&mut self, warnings: &mut Vec<String>) {
        let path = self.own.container["terminationMessagePath"].as_str().unwrap_or_default();
        if path.is_empty() || path == DEFAULT_TERMINATION_LOG {
            return;
        }
        if self.is_own(TERMINATION_LOG, self.own.policy.output.termination_log.is_some()) {
            return;
        }
        match &self.policy.output.termination_log {
            None => _ = self.added.insert(TERMINATION_LOG.to_owned(), path.to_owned()),
            Some(chosen) if chosen.as_os_str() == path => {}
            Some(chosen) => warnings.push(format!(
                "the cause of a failure goes to {}, but the kubelet reads its terminationMessagePath",
                chosen.display()
            )),
        }
    }

    /// The container's `lifecycle.stopSignal` overrides the options, because it is the signal that the kubelet sends.
    /// It overrides the image's STOPSIGNAL too.
    pub fn follow_stop_signal(&mut self, of_image: Option<&str>, warnings: &mut Vec<String>) {
        let Some(name) = self.own.container["lifecycle"]["stopSignal"].as_str() else {
            return of_image.map_or((), |name| self.follow_images_stop_signal(name, warnings));
        };
        let layer = Layer::from_setting(STOP_SIGNAL, "stop.signal", name.into());
        let Some(sent) = layer.ok().and_then(|layer| resolve(vec![layer])?.stop.signal) else {
            warnings.push(format!("its stopSignal {} is not one that unwedge can act on", text::quote(name)));
            return;
        };
        if self.own.variable(STOP_SIGNAL).is_some() || self.own.policy.stop.signal.is_some() {
            if self.own.parsed(STOP_SIGNAL).or(self.own.policy.stop.signal) != Some(sent) {
                warnings
                    .push(format!("its stopSignal is {name}, but it gives unwedge its own stop signal, which is kept"));
            }
            return;
        }
        if self.policy.stop.signal.is_some_and(|chosen| chosen != sent) {
            warnings.push(format!("its stopSignal is {name}, which is used in place of the one in the options"));
        }
        self.added.insert(STOP_SIGNAL.to_owned(), name.to_owned());
    }

    fn follow_images_stop_signal(&mut self, name: &str, warnings: &mut Vec<String>) {
        if self.policy.stop.signal.is_some() || self.is_own(STOP_SIGNAL, self.own.policy.stop.signal.is_some()) {
            return;
        }
        match policy::from_table(name) {
            Ok(StopSignal(libc::SIGTERM)) => {}
            Ok(_) => _ = self.added.insert(STOP_SIGNAL.to_owned(), name.trim().to_owned()),
            Err(_) => warnings.push(format!("its image's STOPSIGNAL {} is not a signal", text::quote(name))),
        }
    }

    /// Under `--auto`, tells unwedge when the kubelet will kill and what it probes. Neither makes unwedge kill.
    pub fn follow_kubelet(&mut self, pod: &Value, moved_port: Option<u16>, warnings: &mut Vec<String>) {
        let own_auto = self.own.variable("UNWEDGE_AUTO").and_then(|variable| variable["value"].as_str());
        let is_turned_off = own_auto.is_some_and(|value| crate::types::truth(value.trim(), None) == Some(false));
        if !self.policy.auto || is_turned_off || self.policy.process.exec {
            return;
        }
        let grace = Grace::of(pod, self.own.container);
        if !grace.time_left().is_zero() && !self.is_set(GRACE_PERIOD, |policy| policy.stop.grace_period.is_some()) {
            let seconds = grace.period.saturating_sub(grace.sleep).as_secs();
            self.added.insert(GRACE_PERIOD.to_owned(), format!("{seconds}s"));
        }
        if self.is_set(DIAGNOSE_ON, |policy| !policy.live.diagnose_on.is_empty()) {
            return;
        }
        let own_port = moved_port.or(self.own.listen().or(self.policy.output.listen).map(|address| address.1));
        let Some(mirrors) = Mirrors::of(pod, self.own.container, own_port, warnings) else { return };
        self.added.insert(DIAGNOSE_ON.to_owned(), mirrors.probes.join("\n"));
        // `--live` shares the pace, and kills. A policy or profile of the container may have such a probe.
        let is_policy = |name: &str| name.starts_with("UNWEDGE_POLICY") || name == "UNWEDGE_PROFILE";
        let has_own_policy = items(self.own.container, "env").iter().any(|variable| is_policy(name_of(variable)));
        if has_own_policy || self.is_set("UNWEDGE_LIVE", |policy| !policy.live.probe.is_empty()) {
            return;
        }
        self.suggest("UNWEDGE_PROBE_INTERVAL", format!("{}s", mirrors.period), |policy| policy.live.interval.is_some());
        self.suggest("UNWEDGE_PROBE_TIMEOUT", format!("{}s", mirrors.timeout), |policy| policy.live.timeout.is_some());
        self.suggest("UNWEDGE_PROBE_FAILURES", mirrors.failures.to_string(), |policy| policy.live.failures.is_some());
    }

    /// Whether the options, the annotations or the container give a setting.
    fn is_set(&self, name: &str, is_in: fn(&Policy) -> bool) -> bool {
        self.own.variable(name).is_some() || is_in(&self.own.policy) || is_in(self.policy)
    }

    fn suggest(&mut self, name: &str, value: String, is_in: fn(&Policy) -> bool) {
        if !self.is_set(name, is_in) {
            self.added.insert(name.to_owned(), value);
        }
    }

    /// Returns the port, if it is not the one that was asked for.
    pub fn choose_port(
        &mut self,
        ports: &mut Ports<'a>,
        earlier: Option<u16>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<u16>, Error> {
        if self.policy.process.exec {
            return Ok(None);
        }
        if self.is_own(LISTEN, self.own.policy.output.listen.is_some()) {
            if let Some(address) = self.own.listen() {
                ports.check_own(self.own.container, address)?;
            }
            return Ok(None);
        }
        let Some(asked @ Address(ip, _)) = self.policy.output.listen else { return Ok(None) };
        let port = ports.take(self.own.container, asked, earlier, warnings)?;
        if port == asked.1 {
            return Ok(None);
        }
        self.added.insert(LISTEN.to_owned(), ports::to_setting(Address(ip, port)));
        Ok(Some(port))
    }
}

fn describe(grace: &Grace) -> String {
    let sleep = (!grace.sleep.is_zero()).then(|| format!("{} of preStop sleep and ", text::duration(grace.sleep)));
    let less = sleep.unwrap_or_default() + &text::duration(RESERVE);
    format!("in a grace period of {}, less {less} to diagnose", text::duration(grace.period))
}
