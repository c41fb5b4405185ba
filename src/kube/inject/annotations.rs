//! Reads what a pod's labels and annotations ask for. The pod's author is not trusted, so no message repeats a value.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::plan::{self, Config, Plan};
use crate::text;
use crate::types::truth;

pub const PREFIX: &str = "unwedge/";
const INJECT: &str = "unwedge/inject";
/// A webhook validates these for each pod, and a regular expression can be slow to compile.
const MAX_LINES: usize = 64;
const MAX_BYTES: usize = 8 << 10;

/// An annotation that stands for a flag.
#[derive(Clone)]
pub struct Annotation {
    pub key: String,
    pub flag: String,
    pub value: String,
}

/// What the annotations say about one container.
#[derive(Clone)]
pub struct Wishes {
    pub config: Arc<Config>,
    /// `unwedge/CONTAINER.inject`.
    pub is_wanted: Option<bool>,
    pub entrypoint: Option<Vec<String>>,
}

pub struct Annotations {
    common: Wishes,
    containers: IndexMap<String, Wishes>,
}

impl Annotations {
    /// An error is the reason to leave the whole pod alone. `names` are those of its containers.
    pub fn read(metadata: &Value, names: &[&str], plan: &Plan) -> Result<Self, String> {
        for (kind, list) in [("label", "labels"), ("annotation", "annotations")] {
            if switch(kind, INJECT, &as_text(&metadata[list][INJECT]))? == Some(false) {
                return Err(format!("it has the {kind} {INJECT}: \"false\""));
            }
        }
        let mut by_container = grouped(metadata, names)?;
        let mut common = by_container.shift_remove("").unwrap_or_default();
        common.retain(|annotation| annotation.key != INJECT);
        if common.iter().any(|annotation| annotation.flag == "entrypoint") {
            return Err(format!("the annotation {PREFIX}entrypoint needs a container: {PREFIX}CONTAINER.entrypoint"));
        }
        // A pod's annotations may be complete only with a container's, as a start-up timeout is with a ready line.
        let is_common_used = names.iter().any(|name| !by_container.contains_key(name));
        let common_lines: usize = common.iter().map(|annotation| annotation.value.lines().count()).sum();
        if common_lines * by_container.len() > 4 * MAX_LINES {
            return Err(format!("it has too many {PREFIX} annotations, both for the pod and for its containers"));
        }
        let mut containers = IndexMap::new();
        for (name, own) in by_container {
            containers.insert(name.to_owned(), wishes(&[common.clone(), own].concat(), plan)?);
        }
        Ok(Self { common: wishes(if is_common_used { &common } else { &[] }, plan)?, containers })
    }

    pub fn of(&self, container: &str) -> &Wishes {
        self.containers.get(container).unwrap_or(&self.common)
    }
}

/// Returns our annotations by the container that they name. Those for the whole pod are under the empty name.
fn grouped<'a>(metadata: &'a Value, names: &[&str]) -> Result<IndexMap<&'a str, Vec<Annotation>>, String> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    let mut lines = 0;
    let mut bytes = 0;
    for (key, value) in metadata["annotations"].as_object().into_iter().flatten() {
        let Some(rest) = key.strip_prefix(PREFIX) else { continue };
        let value = as_text(value);
        // Helm charts render an unused setting as an empty value.
        if value.trim().is_empty() {
            continue;
        }
        lines += value.lines().count();
        bytes += value.len();
        if lines > MAX_LINES || bytes > MAX_BYTES {
            return Err(format!("its {PREFIX} annotations have more than {MAX_LINES} lines or {MAX_BYTES} bytes"));
        }
        let key = text::clip(key, 100);
        let (container, flag) = rest.rsplit_once('.').unwrap_or(("", rest));
        if rest.contains('.') && !names.contains(&container) {
            return Err(format!("the annotation {key} names no container of the pod"));
        }
        groups.entry(container).or_default().push(Annotation { key, flag: flag.to_owned(), value });
    }
    Ok(groups)
}

fn wishes(annotations: &[Annotation], plan: &Plan) -> Result<Wishes, String> {
    let mut wishes = Wishes { config: plan.config.clone(), is_wanted: None, entrypoint: None };
    let mut settings = Vec::new();
    for annotation @ Annotation { key, flag, value } in annotations {
        match flag.as_str() {
            "inject" => wishes.is_wanted = switch("annotation", key, value)?,
            "entrypoint" => {
                let words =
                    plan::split_command(value).map_err(|why| format!("the annotation {key} is wrong: {why}"))?;
                wishes.entrypoint = Some(words.iter().map(|word| plan::literal(word)).collect());
            }
            _ => settings.push(annotation.clone()),
        }
    }
    if !settings.is_empty() {
        wishes.config = Arc::new((plan.annotate)(&plan.config, &settings)?);
    }
    Ok(wishes)
}

fn switch(kind: &str, key: &str, value: &str) -> Result<Option<bool>, String> {
    match value.trim() {
        "" => Ok(None),
        word => truth(word, None).map(Some).ok_or_else(|| format!("the {kind} {key} is neither true nor false")),
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
