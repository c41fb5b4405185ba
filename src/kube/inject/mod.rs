//! Puts unwedge into workloads, and takes it out again.
//!
//! `pod` and `record` read a pod's spec as plain JSON, and yield the changes that inject or undo.
//! `rewrite` applies those changes to the text of a manifest, and `admission` turns them into a JSON Patch.

#[cfg(feature = "cluster")]
mod admission;
mod annotations;
mod batches;
mod error;
mod grace;
mod hazard;
mod image;
mod installer;
mod plan;
mod pod;
mod ports;
mod probes;
#[cfg(feature = "cluster")]
mod pulls;
mod record;
mod resources;
mod rewrite;
mod select;
mod settings;
mod wrap;

#[cfg(feature = "cluster")]
pub use admission::{Injector, Mutation, Needed};
pub use annotations::Annotation;
pub use plan::{Config, Entrypoint, Mode, Plan, Selector, first_unmatched};
#[cfg(feature = "cluster")]
pub use pulls::{Pull, pulls};
pub use resources::Resources;
pub use rewrite::{inject, undo};

use serde_json::Value;

use crate::document::shell;
use error::{Error, Problem};

/// What happened to the documents of one input.
#[derive(Default)]
pub struct Summary {
    pub warnings: Vec<String>,
    pub workloads: usize,
    /// How many workloads were injected or undone.
    pub changed: usize,
    /// How many containers were left alone because of a profile's `match`.
    pub not_in_profile: usize,
    /// How many containers were wrapped, and how many were left alone for any reason.
    pub wrapped: usize,
    pub skipped: usize,
}

impl Summary {
    fn skip(&mut self, place: &str, containers: usize, reason: &str) {
        self.warnings.push(format!("{place}: left alone, as {reason}"));
        self.skipped += containers;
    }
}

#[derive(Default)]
struct Workload {
    name: String,
    #[cfg(feature = "cluster")]
    namespace: String,
    /// How messages name it, as in "app.yaml:3: Deployment web".
    title: String,
    is_built_in: bool,
    /// The JSON pointer of its pod's spec.
    pointer: String,
}

impl Workload {
    fn problem(&self, error: Error) -> Problem {
        Problem { place: self.title.clone(), error }
    }

    /// The containers and then the init containers of the pod, each with its JSON pointer.
    fn containers<'a>(&self, spec: &'a Value) -> Vec<(String, &'a Value)> {
        let mut all = Vec::new();
        for list in ["containers", "initContainers"] {
            for (index, container) in items(spec, list).iter().enumerate() {
                all.push((format!("{}/{list}/{index}", self.pointer), container));
            }
        }
        all
    }
}

fn items<'a>(map: &'a Value, key: &str) -> &'a [Value] {
    map[key].as_array().map_or(&[], Vec::as_slice)
}

fn name_of(map: &Value) -> &str {
    map["name"].as_str().unwrap_or_default()
}

fn words(map: &Value, key: &str) -> Vec<String> {
    items(map, key).iter().map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned)).collect()
}
