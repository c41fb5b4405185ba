//! Rules for documents: config files, wherever they are found.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Glob, List, Rule, Severity};
use crate::document::{Format, KeyPath};

/// A config file, and what it must hold.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileRule {
    /// Where the program reads it. May have wildcards.
    pub path: Option<Glob>,
    /// By default, what the file's name says.
    pub format: Option<Format>,
    /// It may be absent.
    pub optional: bool,
    /// Other names that it has when given to `check`.
    pub names: List<Glob>,
    /// `check` also takes any document that has one of these keys for this file.
    pub having: List<KeyPath>,
    /// The ConfigMaps or Secrets that hold it, for a file that is not mounted.
    pub inside: List<Holder>,

    /// HOCON: nothing else defines a substitution, so an unresolved one is an error.
    pub complete: bool,
    /// HOCON: false if the program never resolves substitutions.
    pub resolve: Option<bool>,
    /// The program takes keys in any letter case.
    pub ignore_case: bool,
    /// How bad a repeated key is.
    pub duplicates: Option<Severity>,

    /// A JSON Schema that it must meet.
    pub schema: Option<PathBuf>,
    /// A rule for each key path.
    pub expect: IndexMap<KeyPath, Rule>,
    pub set_string: Option<SetString>,
}

/// A key of a ConfigMap or Secret. All that is given must hold.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    pub kind: Option<HolderKind>,
    pub name: Option<Glob>,
    pub label: Option<Label>,
    pub key: Glob,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub enum HolderKind {
    ConfigMap,
    Secret,
}

/// `KEY` or `KEY=VALUE`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String")]
pub struct Label {
    pub key: String,
    pub value: Option<String>,
}

impl From<String> for Label {
    fn from(given: String) -> Self {
        let (key, value) = given.split_once('=').map_or((&*given, None), |(key, value)| (key, Some(value)));
        Self { key: key.to_owned(), value: value.map(str::to_owned) }
    }
}

impl Label {
    /// Whether an object matches. `value` is the value of its label with this key, if it has one.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        value.is_some_and(|value| self.value.as_ref().is_none_or(|wanted| wanted == value))
    }
}

/// Maps whose entries reach a Helm chart as if by `--set-string KEY=VALUE`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetString {
    pub at: KeyPath,
    /// The key beside each map that names the chart's directory.
    pub chart: Option<KeyPath>,
    /// `$VAR` is expanded first, as by Go's os.ExpandEnv.
    #[serde(default)]
    pub expand_env: bool,
    /// A value with `{{` is a Go template, so it cannot be known.
    #[serde(default)]
    pub templates: bool,
    /// Where a real boolean can go instead.
    pub elsewhere: Option<String>,
}

impl FileRule {
    /// The path of the file. An empty one counts as none, so that a profile can leave it to an optional
    /// `--var`.
    pub fn path(&self) -> Option<&Glob> {
        self.path.as_ref().filter(|path| !path.as_str().is_empty())
    }

    pub fn format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of_name(self.path()?.as_str()))
    }

    /// The file's path and its other names.
    pub fn globs(&self) -> impl Iterator<Item = &Glob> {
        self.path().into_iter().chain(self.names.iter())
    }

    /// Whether the file at `path` may be a copy of this rule's file, in any directory. A name that matches
    /// only a wildcard, such as the `*.yaml` of `conf.d/*.yaml`, is not enough.
    pub fn has_name(&self, path: &str) -> bool {
        let is_telling = |step: &str| !matches!(step.split('.').next(), Some("*" | "**"));
        self.globs().any(|glob| match glob.as_str().contains('/') {
            true => glob.matches(path) || shared_steps(glob, path).any(is_telling),
            false => glob.matches_name(path),
        })
    }

    /// How many segments at the end of `path` match this rule's path or one of its names.
    pub fn likeness(&self, path: &str) -> usize {
        self.globs().map(|glob| shared_steps(glob, path).count()).max().unwrap_or(0)
    }
}

fn shared_steps<'a>(glob: &'a Glob, path: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = glob.as_str().rsplit('/').zip(path.rsplit('/'));
    pairs.map_while(|(own, step)| glob::Pattern::new(own).ok()?.matches(step).then_some(own))
}
