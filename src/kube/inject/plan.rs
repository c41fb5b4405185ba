//! The options of `inject`, and what they mean for one container.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Annotation, Resources, name_of, words};
use crate::kube::lock::Lock;
use crate::policy::{self, Identity, Layer, Layers, Policy};
use crate::text;

pub struct Plan {
    pub image: String,
    pub resources: Resources,
    /// The image is mounted as a volume, so the pod needs no installer.
    pub uses_image_volume: bool,
    pub mode: Mode,
    pub selectors: Vec<Selector>,
    pub entrypoints: Vec<Entrypoint>,
    pub lock: Option<Lock>,
    pub config: Arc<Config>,
    pub annotate: Annotate,
}

/// The settings that a wrapped container gets.
pub struct Config {
    pub variables: IndexMap<String, String>,
    /// The layers that those variables give, and the policy that those layers give.
    pub layers: Layers,
    pub policy: Policy,
}

/// Adds annotations to the settings, or says why it cannot. The command line's layer supplies it, as it knows the flags.
pub type Annotate = fn(&Config, &[Annotation]) -> Result<Config, String>;

/// What happens to a container that cannot be wrapped.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The whole input is refused.
    Strict,
    /// It is left alone, with a warning.
    SkipUnknown,
    /// It is left alone, with a warning for the pod's author, who cannot give options. A container's own variables
    /// outrank the options, and no stop timeout is ever implied.
    Admission,
}

/// Names a container, as `[WORKLOAD/]NAME`.
pub struct Selector {
    given: String,
    has_matched: AtomicBool,
}

/// The value of one `--entrypoint`, which is `[NAME=]COMMAND`.
pub struct Entrypoint {
    selector: Option<Selector>,
    words: Vec<String>,
    /// The image of the first container that got this entrypoint.
    first_image: OnceLock<String>,
}

impl Selector {
    pub fn new(given: &str) -> Self {
        Self { given: given.to_owned(), has_matched: AtomicBool::new(false) }
    }

    pub fn names_workload(&self, workload: &str) -> bool {
        self.given.split_once('/').is_some_and(|(own, _)| own == workload)
    }

    /// Whether the selector names both the workload and the container.
    pub fn names_in_full(&self, workload: &str, container: &str) -> bool {
        self.given.split_once('/') == Some((workload, container))
    }

    fn matches(&self, workload: &str, container: &str) -> bool {
        self.names_in_full(workload, container) || !self.given.contains('/') && self.given == container
    }
}

/// Marks each selector that names the container as matched, and returns whether there was one.
pub fn mark_matches<'a>(selectors: impl IntoIterator<Item = &'a Selector>, workload: &str, container: &str) -> bool {
    let mut is_named = false;
    for selector in selectors.into_iter().filter(|selector| selector.matches(workload, container)) {
        selector.has_matched.store(true, Ordering::Relaxed);
        is_named = true;
    }
    is_named
}

/// Returns the first selector that has named no container so far, as the user gave it.
pub fn first_unmatched<'a>(selectors: impl IntoIterator<Item = &'a Selector>) -> Option<&'a str> {
    selectors
        .into_iter()
        .find(|selector| !selector.has_matched.load(Ordering::Relaxed))
        .map(|selector| selector.given.as_str())
}

impl Entrypoint {
    pub fn parse(given: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
        };
        let named = given.split_once('=').filter(|(name, _)| is_name(name));
        let command = named.map_or(given, |(_, command)| command);
        let words = split_command(command).map_err(|why| format!("--entrypoint: {why}"))?;
        Ok(Self { selector: named.map(|(name, _)| Selector::new(name)), words, first_image: OnceLock::new() })
    }

    /// Returns the words for the container's `command`, and warns if another image got them before.
    pub fn use_for(&self, container: &Value, warnings: &mut Vec<String>) -> Vec<String> {
        let identity = identity(container);
        let (image, _) = identity.image_and_tag();
        let first_image = self.first_image.get_or_init(|| image.to_owned());
        if first_image != image {
            warnings.push("gets the same --entrypoint as another image; WORKLOAD/NAME=COMMAND is for one alone".into());
        }
        self.words.iter().map(|word| literal(word)).collect()
    }
}

/// Reads a command that is written as shell-style words or as a JSON array.
pub fn split_command(command: &str) -> Result<Vec<String>, &'static str> {
    if command.trim_start().starts_with('[') {
        serde_json::from_str(command).map_err(|_| "this is not a JSON array of strings")
    } else if command.split_whitespace().any(|word| word.starts_with('#')) {
        // A shell would drop a word that begins with #, and everything after it.
        Err("with a # in it, give it as a JSON array")
    } else {
        shlex::split(command).ok_or("a quotation mark is not closed")
    }
}

pub fn identity(container: &Value) -> Identity {
    Identity {
        name: name_of(container).to_owned(),
        image: container["image"].as_str().unwrap_or_default().to_owned(),
        command: [words(container, "command"), words(container, "args")].concat().join(" "),
    }
}

/// Escapes the text so that the kubelet does not expand `$(VAR)` and `$$` in it.
pub fn literal(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if c == '$' && text[at + 1..].starts_with(['$', '(']) {
            safe.push('$');
        }
        safe.push(c);
    }
    safe
}

impl Plan {
    pub fn new(image: String, config: Config, annotate: Annotate) -> Result<Self, String> {
        if image.is_empty() || image.contains(char::is_whitespace) {
            return Err(format!("--image: {} is not the name of an image", text::quote(&image)));
        }
        Ok(Self {
            image,
            resources: Resources::default(),
            uses_image_volume: false,
            mode: Mode::Strict,
            selectors: Vec::new(),
            entrypoints: Vec::new(),
            lock: None,
            config: Arc::new(config),
            annotate,
        })
    }

    pub fn entrypoint_selectors(&self) -> impl Iterator<Item = &Selector> {
        self.entrypoints.iter().filter_map(|entrypoint| entrypoint.selector.as_ref())
    }

    /// Returns the `--entrypoint` that names the container most exactly, and marks all that name it as matched.
    pub fn given_entrypoint(&self, workload: &str, container: &str) -> Option<&Entrypoint> {
        mark_matches(self.entrypoint_selectors(), workload, container);
        let fits = |selector: &Selector| selector.matches(workload, container);
        let fitting = self.entrypoints.iter().filter(|entrypoint| entrypoint.selector.as_ref().is_none_or(fits));
        fitting.max_by_key(|entrypoint| entrypoint.selector.as_ref().map(|selector| selector.given.len()))
    }
}

impl Config {
    pub fn profile_entrypoint(&self, container: &Value) -> Option<Vec<String>> {
        Some(self.layers.entrypoint(&identity(container))?.iter().map(|word| literal(word)).collect())
    }
}

/// Returns the built-in profile that knows what this container's image runs.
pub fn helpful_profile(container: &Value) -> Option<&'static str> {
    static PROFILES: LazyLock<Vec<(&str, Layers)>> = LazyLock::new(|| {
        let load = |name: &str| Layers::new(vec![Layer::from_setting(name, "profile", name.into()).ok()?]).ok();
        policy::BUILT_IN.iter().filter_map(|profile| Some((profile.name, load(profile.name)?))).collect()
    });
    let identity = identity(container);
    PROFILES.iter().find(|(_, layers)| layers.entrypoint(&identity).is_some()).map(|(name, _)| *name)
}
