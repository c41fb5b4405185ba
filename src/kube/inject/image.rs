//! What the lock says that one container's image runs, on the platforms that its pod may get.

use serde_json::Value;

use super::plan::literal;
use super::{items, words};
use crate::kube::lock::{Lock, Process, Runs};

/// The record repeats the command in a variable, and Linux limits the size of one.
const MAX_COMMAND_BYTES: usize = 16 << 10;

/// Why the lock gives no command for a container.
#[derive(Debug, PartialEq)]
pub enum Unknown {
    NotInLock,
    LookUpFailed(String),
    PlatformsDiffer,
    NotForLinux,
    NoCommand,
    TooLong,
}

pub struct Candidates<'a>(Vec<&'a Process>);

impl<'a> Candidates<'a> {
    pub fn of(lock: &'a Lock, pod: &Value, container: &Value) -> Result<Self, Unknown> {
        let name = container["image"].as_str().unwrap_or_default();
        let Some(image) = lock.get(name) else {
            return Err(lock.failure(name).map_or(Unknown::NotInLock, |why| Unknown::LookUpFailed(why.to_owned())));
        };
        let platforms = match &image.runs {
            Runs::Everywhere(process) => return Ok(Self(vec![process])),
            Runs::ByPlatform(platforms) => platforms,
        };
        if !platforms.keys().any(|name| name.starts_with("linux/")) {
            return Err(Unknown::NotForLinux);
        }
        let possible = platforms.iter().filter(|(name, _)| may_run_on(pod, name));
        Ok(Self(possible.map(|(_, process)| process).collect()))
    }

    /// Returns the words that the runtime would put before the container's `args`, escaped for the kubelet.
    pub fn command(&self, has_args: bool) -> Result<Vec<String>, Unknown> {
        let command = self.agreed(|process| {
            // `ENTRYPOINT [""]` is how an image takes back the entrypoint of its base.
            let entrypoint = if process.entrypoint == [""] { &[][..] } else { &process.entrypoint };
            [entrypoint, if has_args { &[] } else { &process.cmd }].concat()
        });
        match command.ok_or(Unknown::PlatformsDiffer)? {
            words if words.is_empty() && !has_args => Err(Unknown::NoCommand),
            words if Value::from(words.as_slice()).to_string().len() > MAX_COMMAND_BYTES => Err(Unknown::TooLong),
            words => Ok(words.iter().map(|word| literal(word)).collect()),
        }
    }

    pub fn stop_signal(&self) -> Option<&'a str> {
        self.agreed(|process| process.stop_signal.as_deref())?
    }

    fn agreed<T: PartialEq>(&self, read: impl Fn(&'a Process) -> T) -> Option<T> {
        let first = read(self.0.first()?);
        self.0.iter().all(|process| read(process) == first).then_some(first)
    }
}

/// Whether the pod's selector and required affinity admit a node of this `OS/ARCHITECTURE[/VARIANT]`.
fn may_run_on(pod: &Value, platform: &str) -> bool {
    let mut parts = platform.split('/');
    let (os, architecture) = (parts.next(), parts.next());
    let label = |key: &str| match key.trim_start_matches("beta.") {
        "kubernetes.io/os" => os,
        "kubernetes.io/arch" => architecture,
        _ => None,
    };
    let passes = |test: &Value| {
        let Some(own) = test["key"].as_str().and_then(label) else { return true };
        let is_listed = words(test, "values").iter().any(|value| value == own);
        match test["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            _ => true,
        }
    };
    let affinity = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = items(affinity, "nodeSelectorTerms");
    let mut selector = pod["nodeSelector"].as_object().into_iter().flatten();
    pod["os"]["name"].as_str().is_none_or(|name| Some(name) == os)
        && selector.all(|(key, value)| label(key).is_none_or(|own| value == own))
        && (terms.is_empty() || terms.iter().any(|term| items(term, "matchExpressions").iter().all(passes)))
}
