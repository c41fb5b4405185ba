//! What a chart's own files say about the type that it expects of a value.

use std::path::{Path, PathBuf};

use super::syntax;
use crate::document::{self, MAX_BYTES, Node, Source, Value, yaml};

#[derive(Default)]
pub struct Chart {
    directory: PathBuf,
    values: Option<Node>,
    /// The keys that switch its subcharts on and off.
    conditions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Condition,
    Switch,
    /// Its default is a string that is not empty.
    Word,
    Unknown,
}

fn read(path: &Path) -> Option<Node> {
    yaml::parse(Source::new("", None, document::read_regular(path, MAX_BYTES).ok()?)).root
}

impl Chart {
    pub fn open(directory: &Path) -> Option<Self> {
        let about = read(&directory.join("Chart.yaml")).filter(|about| about.get("name").is_some())?;
        // Charts of API version 1 list their dependencies in a file of their own.
        let lists = [Some(about), read(&directory.join("requirements.yaml"))];
        let dependencies = lists.iter().flatten().flat_map(|list| list.items_at(&["dependencies"]));
        let mut conditions = Vec::new();
        for dependency in dependencies {
            let paths = dependency.str_at(&["condition"]).into_iter().flat_map(|paths| paths.split(','));
            conditions.extend(paths.map(|path| path.trim().to_owned()));
            conditions.extend(
                dependency.items_at(&["tags"]).iter().filter_map(|tag| Some(format!("tags.{}", tag.as_str()?))),
            );
        }
        Some(Self { directory: directory.to_owned(), values: read(&directory.join("values.yaml")), conditions })
    }

    pub fn role(&self, key: &str) -> Role {
        let steps = syntax::steps(key);
        let steps: Vec<&str> = steps.iter().map(String::as_str).collect();
        let role = |default: &Node| match &default.value {
            Value::Bool(_) => Role::Switch,
            Value::String(text) if !text.is_empty() => Role::Word,
            _ => Role::Unknown,
        };
        let in_subchart = || {
            let (name, inner) = steps.split_first().filter(|(name, _)| !name.contains('/'))?;
            read(&self.directory.join("charts").join(name).join("values.yaml"))?.at(inner).map(role)
        };
        match self.values.as_ref().and_then(|values| values.at(&steps)) {
            _ if self.conditions.iter().any(|condition| condition == key) => Role::Condition,
            Some(default) => role(default),
            None => self.values.as_ref().and_then(|_| in_subchart()).unwrap_or(Role::Unknown),
        }
    }
}
