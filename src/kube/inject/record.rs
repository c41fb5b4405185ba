//! The record of what an injection added. It is kept in a variable of the init container, where it survives
//! any rewriting of the manifest. Users store these records, so every release must read all earlier versions.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, Workload, items, name_of};
use crate::document::edit::lists::{Change, Operation, Origin};

pub const VARIABLE: &str = "UNWEDGE_INJECTION";
const VERSION: u64 = 1;

/// What each list was before the injection, for the lists that were absent or had no items of their own.
pub type Origins = IndexMap<String, Origin>;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u64,
    pub volume: String,
    /// The path of unwedge in the wrapped containers.
    pub program: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub was: Origins,
    pub containers: IndexMap<String, Wrapped>,
}

#[derive(Serialize, Deserialize)]
pub struct Wrapped {
    /// The names of the variables that were added.
    pub env: Vec<String>,
    /// The words that were added for the image's entrypoint, if the container had no `command`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<Vec<String>>,
    /// The port that unwedge listens on, if the one that was asked for was in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub was: Origins,
}

impl Record {
    pub fn new(volume: String, program: String, was: Origins) -> Self {
        Self { version: VERSION, volume, program, was, containers: IndexMap::new() }
    }

    /// Returns the index of the init container that holds the pod's record, and the record.
    pub fn find(spec: &Value) -> Result<Option<(usize, Self)>, Error> {
        for (index, container) in items(spec, "initContainers").iter().enumerate() {
            let Some(variable) = items(container, "env").iter().find(|variable| name_of(variable) == VARIABLE) else {
                continue;
            };
            let text = variable["value"].as_str().unwrap_or_default();
            let record: Value = serde_json::from_str(text).map_err(|_| Error::DamagedRecord)?;
            if record["version"].as_u64().is_some_and(|version| version > VERSION) {
                return Err(Error::NewerRecord);
            }
            return Ok(Some((index, serde_json::from_value(record).map_err(|_| Error::DamagedRecord)?)));
        }
        Ok(None)
    }

    /// Returns the changes that undo the injection. Items are found by name, since other programs reorder lists.
    pub fn removals(&self, workload: &Workload, spec: &Value, installer: usize) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        let mut remove = |parent: &str, key: &'static str, indices: Vec<usize>, was: &Origins| {
            if !indices.is_empty() {
                changes.push(Change::new(parent, key, Operation::Remove { indices, origin: was.get(key).cloned() }));
            }
        };
        let pod = &workload.pointer;
        for (pointer, container) in workload.containers(spec) {
            let mounts = indices(container, "volumeMounts", |name| name == self.volume);
            if let Some(wrapped) = self.containers.get(name_of(container)) {
                let command = (0..self.count_added_words(container, wrapped)?).collect();
                let env = indices(container, "env", |name| wrapped.env.iter().any(|added| added == name));
                remove(&pointer, "command", command, &wrapped.was);
                remove(&pointer, "env", env, &wrapped.was);
                remove(&pointer, "volumeMounts", mounts, &wrapped.was);
            } else if !mounts.is_empty() && pointer != format!("{pod}/initContainers/{installer}") {
                return Err(Error::UnrecordedMount { container: name_of(container).to_owned() });
            }
        }
        remove(pod, "initContainers", vec![installer], &self.was);
        remove(pod, "volumes", indices(spec, "volumes", |name| name == self.volume), &self.was);
        Ok(changes)
    }

    /// Counts the words that we added at the front of `command`. An entrypoint that the user has edited since is not
    /// counted, so it is kept.
    fn count_added_words(&self, container: &Value, wrapped: &Wrapped) -> Result<usize, Error> {
        let words = items(container, "command");
        match words {
            [program, dashes, rest @ ..] if *program == *self.program && dashes == "--" => {
                Ok(if wrapped.entrypoint.as_ref().is_some_and(|own| rest == own.as_slice()) { words.len() } else { 2 })
            }
            _ if words.iter().filter_map(Value::as_str).any(|word| word.contains(&self.program)) => {
                Err(Error::EditedCommand { container: name_of(container).to_owned(), program: self.program.clone() })
            }
            _ => Ok(0),
        }
    }
}

fn indices(map: &Value, list: &str, is_ours: impl Fn(&str) -> bool) -> Vec<usize> {
    items(map, list).iter().enumerate().filter(|(_, item)| is_ours(name_of(item))).map(|(index, _)| index).collect()
}
