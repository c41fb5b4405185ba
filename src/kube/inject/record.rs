//! The record of what an injection added. It is kept in variables, where it survives any rewriting of the
//! manifest. Users store these records, so every release must read all earlier versions.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, Workload, items, name_of};
use crate::document::edit::lists::{Change, Operation, Origin};

pub const VARIABLE: &str = "UNWEDGE_INJECTION";
/// A record of this version is in the installer, and has all the wrapped containers.
const WHOLE: u64 = 1;
/// A pod with an image volume has no installer. Each wrapped container has a record of this version, about itself.
const PART: u64 = 2;

/// Where a record is kept.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Home {
    /// In the init container at this index.
    Installer(usize),
    #[default]
    Containers,
}

/// What each list was before the injection, for the lists that were absent or had no items of their own.
pub type Origins = IndexMap<String, Origin>;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u64,
    #[serde(skip)]
    pub home: Home,
    pub volume: String,
    /// The path of unwedge in the wrapped containers.
    pub program: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub was: Origins,
    pub containers: IndexMap<String, Wrapped>,
}

#[derive(Clone, Serialize, Deserialize)]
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
    pub fn new(home: Home, volume: String, program: String, was: Origins) -> Self {
        let version = if home == Home::Containers { PART } else { WHOLE };
        Self { version, home, volume, program, was, containers: IndexMap::new() }
    }

    /// Returns the pod's record, with its parts put together if it has parts.
    pub fn find(spec: &Value) -> Result<Option<Self>, Error> {
        let mut whole: Option<Self> = None;
        for list in ["initContainers", "containers"] {
            for (index, container) in items(spec, list).iter().enumerate() {
                match (Self::read(container)?, &mut whole) {
                    (Some(record), Some(whole)) if record.version == PART => whole.containers.extend(record.containers),
                    (Some(record), None) if record.version == PART => whole = Some(record),
                    (Some(record), _) if list == "initContainers" => {
                        return Ok(Some(Self { home: Home::Installer(index), ..record }));
                    }
                    _ => {}
                }
            }
        }
        Ok(whole)
    }

    fn read(container: &Value) -> Result<Option<Self>, Error> {
        let Some(variable) = items(container, "env").iter().find(|variable| name_of(variable) == VARIABLE) else {
            return Ok(None);
        };
        let text = variable["value"].as_str().unwrap_or_default();
        let record: Value = serde_json::from_str(text).map_err(|_| Error::DamagedRecord)?;
        if record["version"].as_u64().is_some_and(|version| version > PART) {
            return Err(Error::NewerRecord);
        }
        serde_json::from_value(record).map(Some).map_err(|_| Error::DamagedRecord)
    }

    /// Returns the record that one container keeps about itself.
    pub fn part(&self, container: &str, wrapped: &Wrapped) -> Self {
        let mut part = Self::new(Home::Containers, self.volume.clone(), self.program.clone(), self.was.clone());
        part.containers.insert(container.to_owned(), wrapped.clone());
        part
    }

    /// Returns the item of `env` that holds the record.
    pub fn variable(&self) -> Value {
        json!({ "name": VARIABLE, "value": json!(self).to_string() })
    }

    /// Where the wrapped containers mount the volume.
    pub fn directory(&self) -> &str {
        self.program.rsplit_once('/').map_or("", |(directory, _)| directory)
    }

    pub fn is_mounted_in(&self, container: &Value) -> bool {
        let is_ours = |mount: &Value| name_of(mount) == self.volume && mount["mountPath"] == self.directory();
        items(container, "volumeMounts").iter().any(is_ours)
    }

    /// Returns the changes that undo the injection. Items are found by name, since other programs reorder lists.
    pub fn removals(&self, workload: &Workload, spec: &Value) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        let mut remove = |parent: &str, key: &'static str, indices: Vec<usize>, was: &Origins| {
            if !indices.is_empty() {
                changes.push(Change::new(parent, key, Operation::Remove { indices, origin: was.get(key).cloned() }));
            }
        };
        let pod = &workload.pointer;
        let installer = match self.home {
            Home::Installer(index) => Some(index),
            Home::Containers => None,
        };
        let installers_pointer = installer.map(|index| format!("{pod}/initContainers/{index}"));
        for (pointer, container) in workload.containers(spec) {
            let mounts = indices(container, "volumeMounts", |name| name == self.volume);
            if let Some(wrapped) = self.containers.get(name_of(container)) {
                let command = (0..self.count_added_words(container, wrapped)?).collect();
                let env =
                    indices(container, "env", |name| name == VARIABLE || wrapped.env.iter().any(|added| added == name));
                remove(&pointer, "command", command, &wrapped.was);
                remove(&pointer, "env", env, &wrapped.was);
                remove(&pointer, "volumeMounts", mounts, &wrapped.was);
            } else if !mounts.is_empty() && Some(&pointer) != installers_pointer.as_ref() {
                return Err(Error::UnrecordedMount { container: name_of(container).to_owned() });
            }
        }
        remove(pod, "initContainers", Vec::from_iter(installer), &self.was);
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
