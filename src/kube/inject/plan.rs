//! What the user asked for, and what follows from it for one container.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;

use super::grace::{Grace, RESERVE};
use super::{items, name_of, words};
use crate::policy::{self, Identity, Layer, Layers, Policy, Timeout};
use crate::text;

const STOP_TIMEOUT: &str = "UNWEDGE_STOP_TIMEOUT";
const INLINE_POLICY: &str = "UNWEDGE_POLICY_TOML";

pub struct Plan {
    pub image: String,
    pub selectors: Vec<Selector>,
    pub entrypoints: Vec<Entrypoint>,
    pub variables: IndexMap<String, String>,
    pub layers: Layers,
    pub policy: Policy,
}

/// `[WORKLOAD/]NAME`.
pub struct Selector {
    pub given: String,
    pub has_matched: Cell<bool>,
}

/// `[NAME=]COMMAND`.
pub struct Entrypoint {
    selector: Option<Selector>,
    words: Vec<String>,
    /// Of the first container that it was used for.
    image: OnceCell<String>,
}

impl Selector {
    pub fn new(given: &str) -> Self {
        Self { given: given.to_owned(), has_matched: Cell::new(false) }
    }

    pub fn names_workload(&self, workload: &str) -> bool {
        self.given.split_once('/').is_some_and(|(own, _)| own == workload)
    }

    pub fn selects(&self, workload: &str, container: &str) -> bool {
        let selects = self.given.split_once('/').map_or(self.given == container, |own| own == (workload, container));
        self.has_matched.set(self.has_matched.get() || selects);
        selects
    }
}

impl Entrypoint {
    pub fn parse(given: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
        };
        let named = given.split_once('=').filter(|(name, _)| is_name(name));
        let command = named.map_or(given, |(_, command)| command);
        let words = match command.trim_start().starts_with('[') {
            true => serde_json::from_str(command).map_err(|_| "--entrypoint: this is not a JSON array of strings")?,
            // A shell would drop a word that begins with #, and all after it.
            false if command.split_whitespace().any(|word| word.starts_with('#')) => {
                return Err("--entrypoint: with a # in it, give it as a JSON array".to_owned());
            }
            false => shlex::split(command).ok_or("--entrypoint: a quotation mark is not closed")?,
        };
        Ok(Self { selector: named.map(|(name, _)| Selector::new(name)), words, image: OnceCell::new() })
    }

    /// As `command` would have them.
    pub fn words_for(&self, container: &Value, notes: &mut Vec<String>) -> Vec<String> {
        let identity = identity(container);
        let (image, _) = identity.image_and_tag();
        if self.image.get_or_init(|| image.to_owned()) != image {
            notes.push("gets the same --entrypoint as another image; WORKLOAD/NAME=COMMAND is for one alone".into());
        }
        self.words.iter().map(|word| literal(word)).collect()
    }
}

pub fn identity(container: &Value) -> Identity {
    Identity {
        name: name_of(container).to_owned(),
        image: container["image"].as_str().unwrap_or_default().to_owned(),
        command: [words(container, "command"), words(container, "args")].concat().join(" "),
    }
}

/// Keeps the kubelet from expanding `$(VAR)` and `$$`.
pub fn literal(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        safe.extend((c == '$' && text[at + 1..].starts_with(['$', '('])).then_some('$'));
        safe.push(c);
    }
    safe
}

impl Plan {
    /// The names given on the command line that no container has had.
    pub fn unmatched(&self) -> Option<(&'static str, &str)> {
        let selectors = self.selectors.iter().map(|selector| ("--container", selector));
        let named = self.entrypoints.iter().filter_map(|one| Some(("--entrypoint", one.selector.as_ref()?)));
        let mut unmatched = selectors.chain(named).filter(|(_, selector)| !selector.has_matched.get());
        unmatched.next().map(|(flag, selector)| (flag, selector.given.as_str()))
    }

    /// One that names the container outranks one that does not.
    pub fn given_entrypoint(&self, workload: &str, container: &str) -> Option<&Entrypoint> {
        let rank = |one: &Entrypoint| match &one.selector {
            Some(selector) => selector.selects(workload, container).then_some(selector.given.len()),
            None => Some(0),
        };
        let ranked = self.entrypoints.iter().filter_map(|one| Some((rank(one)?, one)));
        ranked.max_by_key(|(rank, _)| *rank).map(|(_, best)| best)
    }

    pub fn profile_entrypoint(&self, container: &Value) -> Option<Vec<String>> {
        Some(self.layers.entrypoint(&identity(container))?.iter().map(|word| literal(word)).collect())
    }

    /// The variables to add, by name, before escaping.
    pub fn variables(&self, pod: &Value, container: &Value, notes: &mut Vec<String>) -> Result<Variables, String> {
        let own = |name: &str| items(container, "env").iter().rfind(|variable| name_of(variable) == name);
        let mut added = IndexMap::new();
        for (name, value) in &self.variables {
            match own(name) {
                None => _ = added.insert(name.clone(), value.clone()),
                Some(variable) if variable["value"] == literal(value) => {}
                Some(_) => return Err(format!("it sets {name} to something else; remove that, or the option")),
            }
        }
        let (grace, wanted) = (Grace::of(pod, container), self.policy.stop.timeout);
        let own_timeout = match (own(STOP_TIMEOUT), own(INLINE_POLICY)) {
            (Some(variable), _) => Some(variable["value"].as_str().and_then(timeout_in_variable)),
            (None, Some(variable)) if !added.contains_key(STOP_TIMEOUT) => {
                variable["value"].as_str().and_then(timeout_in_policy).map(Some)
            }
            _ => None,
        };
        let longest = grace.longest_timeout();
        let too_long = |timeout: Duration| {
            let limit = grace.period.saturating_sub(grace.sleep).saturating_sub(RESERVE);
            (timeout > limit)
                .then(|| format!("a stop timeout of {} does not fit {}", text::duration(timeout), room(&grace)))
        };
        let raise = "raise terminationGracePeriodSeconds";
        let fitted = match (own_timeout, wanted) {
            (Some(own), _) => {
                let fault = own.and_then(|timeout| too_long(timeout.0?));
                notes.extend(fault.map(|fault| format!("{fault}, but is its own and is kept; {raise}")));
                None
            }
            _ if self.policy.process.exec => None,
            (None, Some(Timeout(None))) => None,
            (None, Some(Timeout(Some(timeout)))) => too_long(timeout).and_then(|fault| {
                let instead =
                    longest.map_or("the kubelet will act first".into(), |fit| format!("using {}s", fit.as_secs()));
                notes.push(format!("{fault}, so {instead}; {raise}"));
                longest
            }),
            (None, None) => {
                if longest.is_none() {
                    notes.push(format!("no stop timeout fits {}, so none is set; {raise}", room(&grace)));
                } else if grace.has_other_hook {
                    notes.push("cannot tell how long its preStop hook takes; --stop-timeout can allow for it".into());
                }
                longest
            }
        };
        added.extend(fitted.map(|timeout| (STOP_TIMEOUT.to_owned(), format!("{}s", timeout.as_secs()))));
        Ok(added)
    }
}

type Variables = IndexMap<String, String>;

fn room(grace: &Grace) -> String {
    let sleep = (!grace.sleep.is_zero()).then(|| format!("{} of preStop sleep and ", text::duration(grace.sleep)));
    let [period, reserve] = [grace.period, RESERVE].map(text::duration);
    format!("in a grace period of {period}, less {}{reserve} to diagnose", sleep.unwrap_or_default())
}

fn timeout_in_variable(value: &str) -> Option<Timeout> {
    policy::from_table(value).ok()
}

fn timeout_in_policy(text: &str) -> Option<Timeout> {
    let layers = Layers::new(vec![Layer::from_toml(INLINE_POLICY, text.to_owned()).ok()?]).ok()?;
    layers.resolve(|_| None).ok()?.stop.timeout
}

/// The built-in profile that knows what this container's image runs.
pub fn helpful_profile(container: &Value) -> Option<&'static str> {
    static PROFILES: std::sync::LazyLock<Vec<(&str, Layers)>> = std::sync::LazyLock::new(|| {
        let load = |name: &str| Layers::new(vec![Layer::from_setting(name, "profile", name.into()).ok()?]).ok();
        policy::BUILT_IN.iter().filter_map(|profile| Some((profile.name, load(profile.name)?))).collect()
    });
    let identity = identity(container);
    PROFILES.iter().find(|(_, layers)| layers.entrypoint(&identity).is_some()).map(|(name, _)| *name)
}
