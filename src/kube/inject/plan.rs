//! What the user asked for, and what follows from it for one container.

use std::cell::{Cell, OnceCell};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Resources, name_of, words};
use crate::policy::{self, Identity, Layer, Layers, Policy};

pub struct Plan {
    pub image: String,
    pub resources: Resources,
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

    /// Whether it is `WORKLOAD/NAME` for this container.
    pub fn names_in_full(&self, workload: &str, container: &str) -> bool {
        self.given.split_once('/') == Some((workload, container))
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
