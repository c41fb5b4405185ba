//! What an injection added, kept in a variable of its init container, where no rewriting of the
//! manifest can lose it. Users store these: every later release must read each earlier version.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{items, name_of};
use crate::document::lists::{Origin, Removal};
use crate::text;

pub const VARIABLE: &str = "UNWEDGE_INJECTION";
const VERSION: u64 = 1;

/// For each list that was not there or had no items of its own.
pub type Origins = IndexMap<String, Origin>;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u64,
    pub volume: String,
    /// Where the wrapped containers find unwedge.
    pub program: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub was: Origins,
    pub containers: IndexMap<String, Wrapped>,
}

#[derive(Serialize, Deserialize)]
pub struct Wrapped {
    /// The names of the variables that were added.
    pub env: Vec<String>,
    /// The words that stand for the image's own, where there was no `command`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<Vec<String>>,
    /// The port that unwedge listens on, where the one that was asked for was in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub was: Origins,
}

impl Record {
    pub fn new(volume: String, program: String, was: Origins) -> Self {
        Self { version: VERSION, volume, program, was, containers: IndexMap::new() }
    }

    /// The record in a pod, and which init container holds it.
    pub fn find(pod: &Value) -> Result<Option<(usize, Self)>, String> {
        let mut holders = items(pod, "initContainers").iter().enumerate().filter_map(|(index, container)| {
            Some((index, &items(container, "env").iter().find(|variable| name_of(variable) == VARIABLE)?["value"]))
        });
        let Some((index, value)) = holders.next() else { return Ok(None) };
        let damaged = |_| format!("its {VARIABLE} is damaged; restore it, or take unwedge out by hand");
        let record: Value = serde_json::from_str(value.as_str().unwrap_or_default()).map_err(damaged)?;
        if record["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err("a later release of unwedge injected it; use that one".to_owned());
        }
        Ok(Some((index, serde_json::from_value(record).map_err(damaged)?)))
    }

    /// Finds what was added by its name, since other programs reorder and add to it.
    pub fn removals(&self, pod: &Value, pointer: &str, installer: usize) -> Result<Vec<Removal>, String> {
        let mut all = Vec::new();
        for list in ["containers", "initContainers"] {
            for (index, container) in items(pod, list).iter().enumerate() {
                let mounts = positions(container, "volumeMounts", |name| name == self.volume);
                match self.containers.get(name_of(container)) {
                    Some(wrapped) => {
                        let env = positions(container, "env", |name| wrapped.env.iter().any(|own| own == name));
                        let command = (0..self.added_words(container, wrapped)?).collect();
                        let lists = [("command", command), ("env", env), ("volumeMounts", mounts)];
                        all.push(removal(format!("{pointer}/{list}/{index}"), lists, &wrapped.was));
                    }
                    None if mounts.is_empty() || (list, index) == ("initContainers", installer) => {}
                    None => {
                        return Err(format!(
                            "container {} mounts unwedge's volume, but inject did not wrap it under that name; \
                             take unwedge out of it by hand",
                            text::quote(name_of(container))
                        ));
                    }
                }
            }
        }
        let volumes = positions(pod, "volumes", |name| name == self.volume);
        all.push(removal(pointer.to_owned(), [("initContainers", vec![installer]), ("volumes", volumes)], &self.was));
        Ok(all)
    }

    /// How many words at the front of `command` are ours. An entrypoint that was edited is the user's.
    fn added_words(&self, container: &Value, wrapped: &Wrapped) -> Result<usize, String> {
        let words = items(container, "command");
        match words {
            [program, dashes, rest @ ..] if *program == *self.program && dashes == "--" => {
                Ok(if wrapped.entrypoint.as_ref().is_some_and(|own| rest == own.as_slice()) { words.len() } else { 2 })
            }
            _ if words.iter().filter_map(Value::as_str).any(|word| word.contains(&self.program)) => Err(format!(
                "the command of container {} was changed; begin it with {} and -- again, or take unwedge out of it",
                text::quote(name_of(container)),
                self.program
            )),
            _ => Ok(0),
        }
    }
}

fn positions(map: &Value, list: &str, is_ours: impl Fn(&str) -> bool) -> Vec<usize> {
    items(map, list).iter().enumerate().filter(|(_, item)| is_ours(name_of(item))).map(|(index, _)| index).collect()
}

fn removal(map: String, lists: impl IntoIterator<Item = (&'static str, Vec<usize>)>, was: &Origins) -> Removal {
    let lists = lists.into_iter().filter(|(_, doomed)| !doomed.is_empty());
    Removal { map, lists: lists.map(|(key, doomed)| (key, doomed, was.get(key).cloned())).collect() }
}
