//! Merges profiles, policy files, variables and flags into one [`Policy`].

mod offered;

use std::borrow::Cow;
use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Table, Value};

pub use self::offered::Offered;
use super::error::{line_at, locate, suggest};
use super::profile::{self, Extras};
use super::{Fault, Identity, List, Mistake, Policy, PolicyError, Tables, Type, from_table, schema, validate, vars};
use crate::{document, text};

const MAX_POLICY_BYTES: u64 = 1 << 20;
const MAX_PROFILES: usize = 32;

/// The keys whose values add up across layers. Everywhere else the later layer wins.
const ADDITIVE: [&str; 5] = ["compare", "allow", "file", "object", "version"];

/// One source of settings.
#[derive(Clone)]
pub struct Layer {
    name: String,
    /// The TOML that it was read from. A flag or variable has none.
    text: Option<Cow<'static, str>>,
    table: Table,
    extras: Extras,
    /// The release asked for with `NAME@VERSION`.
    pin: Option<String>,
    /// Built-in layers are validated by the test suite, not at every start.
    is_built_in: bool,
}

impl Layer {
    pub fn from_file(path: &Path) -> Result<Self, PolicyError> {
        let name = path.display().to_string();
        let text = document::read_text(path, MAX_POLICY_BYTES)
            .map_err(|error| PolicyError(format!("cannot read the policy {name}: {}", text::reason(&error))))?;
        let mut layer = Self::from_toml(&name, text)?;
        // A schema's path is relative to the policy file, so that both can be copied from CI into the
        // image.
        let files = layer.table.get_mut("file").and_then(Value::as_array_mut).into_iter().flatten();
        for schema in files.filter_map(|file| file.get_mut("schema")) {
            *schema = path.with_file_name("").join(schema.as_str().unwrap_or_default()).display().to_string().into();
        }
        Ok(layer)
    }

    pub fn from_toml(name: &str, text: String) -> Result<Self, PolicyError> {
        let table = parse(name, &text)?;
        schema::refuse_misplaced_arrays(&table).map_err(|fault| blame_line(name, &text, &fault))?;
        Self::new(name, Some(text.into()), table)?.checked()
    }

    /// One flag or variable, which sets the key at a dotted `path`.
    pub fn from_setting(name: &str, path: &str, value: Value) -> Result<Self, PolicyError> {
        let mut steps = path.rsplit('.').map(str::to_owned);
        let leaf = Table::from_iter(steps.next().map(|key| (key, value)));
        let table = steps.fold(leaf, |inner, key| Table::from_iter([(key, inner.into())]));
        Self::new(name, None, table)?.checked()
    }

    fn new(name: &str, text: Option<Cow<'static, str>>, table: Table) -> Result<Self, PolicyError> {
        let extras = Extras::default();
        let mut layer = Self { name: name.to_owned(), text, table, extras, pin: None, is_built_in: false };
        layer.extras = Extras::take(&mut layer.table).map_err(|fault| layer.blame(&fault))?;
        Ok(layer)
    }

    /// Checks the layer on its own, so that a mistake is reported even if a later layer overrides it, or it
    /// is in a release that is not in use. A layer that uses `--var` is checked once its values are filled
    /// in.
    fn checked(self) -> Result<Self, PolicyError> {
        if self.vars().next().is_none() {
            self.extras.check(&self.table).map_err(|fault| self.blame(&fault))?;
        }
        Ok(self)
    }

    /// Whether it names a profile's file or a schema.
    pub fn needs_files(&self) -> bool {
        let rules = self.table.get("file").and_then(Value::as_array);
        self.extras.profile.iter().any(|given| given.contains('/') || given.contains(".toml"))
            || rules.into_iter().flatten().any(|rule| rule.get("schema").is_some())
            || self
                .extras
                .auto_profile
                .iter()
                .any(|given| given.as_table().is_none_or(|own| own.contains_key("profile")))
    }

    fn vars(&self) -> impl Iterator<Item = &str> {
        vars::used(self.text.as_deref().unwrap_or_default())
    }

    /// The layer's settings for the release in use.
    fn settings(&self, running: Option<&str>) -> Result<Table, PolicyError> {
        self.extras.apply(self.table.clone(), self.pin.as_deref(), running).map_err(|fault| self.blame(&fault))
    }

    /// Fills in each `${var.KEY}`. A profile named as `NAME@VERSION` also gets `--var version=VERSION`.
    fn fill(&mut self, given: &IndexMap<String, String>) -> Result<(), PolicyError> {
        if self.vars().next().is_some() {
            let pinned = self.pin.iter().map(|pin| ("version", pin.as_str()));
            let values = pinned.chain(given.iter().map(|(key, value)| (key.as_str(), value.trim())));
            vars::fill(&mut self.table, &values.collect());
            self.extras.check(&self.table).map_err(|fault| self.blame(&fault))?;
        }
        Ok(())
    }

    /// Loads the profile `NAME[@VERSION]`, where NAME is built in or is the path of a file.
    fn from_profile(given: &str, asker: &Layer) -> Result<Self, PolicyError> {
        let (name, pin) = match given.rsplit_once('@') {
            Some((name, pin)) if !pin.contains('/') => (name, Some(pin.to_owned())),
            _ => (given, None),
        };
        if name.contains('/') || name.ends_with(".toml") {
            return Ok(Self { pin, ..Self::from_file(name.as_ref())? });
        }
        let blame = |message| asker.blame(&Fault::new(&["profile"], message));
        Ok(Self { pin, ..Self::built_in(profile::built_in(name).map_err(blame)?)? })
    }

    fn built_in(profile: &profile::BuiltIn) -> Result<Self, PolicyError> {
        let name = format!("profile {}", profile.name);
        let table = parse(&name, profile.text)?;
        Ok(Self { is_built_in: true, ..Self::new(&name, Some(profile.text.into()), table)? })
    }

    fn blame(&self, fault: &Fault) -> PolicyError {
        match &self.text {
            Some(text) => blame_line(&self.name, text, fault),
            None => PolicyError(format!("{}: {fault}", self.name)),
        }
    }

    /// How many steps of `path` this layer sets.
    fn depth_of(&self, path: &[String]) -> usize {
        let mut table = Some(&self.table);
        for (depth, step) in path.iter().enumerate() {
            let Some(value) = table.and_then(|table| table.get(step)) else { return depth };
            table = value.as_table();
        }
        path.len()
    }
}

fn parse(name: &str, text: &str) -> Result<Table, PolicyError> {
    text.parse().map_err(|error: toml::de::Error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        PolicyError(format!("{name}, line {line}: not valid TOML: {}", error.message().trim()))
    })
}

fn blame_line(name: &str, text: &str, fault: &Fault) -> PolicyError {
    let line = line_at(text, locate(text, &fault.path));
    PolicyError(format!("{name}, line {line}: {}: {fault}", fault.path.join(".")))
}

#[derive(Default)]
pub struct Layers {
    /// In order. A later one overrides an earlier one.
    all: Vec<Layer>,
    /// The user's own profiles for `--auto`.
    offered: Offered,
}

impl Layers {
    /// Loads the profiles that the user's `own` layers name, and puts them first so that those layers
    /// override them.
    pub fn new(own: Vec<Layer>) -> Result<Self, PolicyError> {
        let layers = Self::without_offers(own)?;
        Ok(Self { offered: Offered::by(&layers.all)?, ..layers })
    }

    fn without_offers(own: Vec<Layer>) -> Result<Self, PolicyError> {
        let mut layers = Vec::new();
        let mut budget = MAX_PROFILES;
        for layer in &own {
            add_profiles(layer, &mut layers, &mut budget)?;
        }
        layers.extend(own);
        let given = given_vars(&layers)?;
        for layer in &mut layers {
            layer.fill(&given)?;
        }
        Ok(Self { all: layers, offered: Offered::default() })
    }

    /// The policy for the program that we run. `variable` reads its environment, where a release
    /// may be named.
    pub fn resolve(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Policy, PolicyError> {
        self.resolve_with(variable, |_| {})
    }

    /// Like `resolve`, but `adjust` may change the merged tables before they are validated.
    pub fn resolve_with(
        &self,
        variable: impl Fn(&str) -> Option<String>,
        adjust: impl FnOnce(&mut Tables),
    ) -> Result<Policy, PolicyError> {
        let mut merged = Table::new();
        for layer in &self.all {
            let table = layer.settings(layer.extras.running(&variable, None).as_deref())?;
            let documents: Table = ["file", "object", "version"]
                .iter()
                .filter_map(|&key| Some((key.to_owned(), table.get(key)?.clone())))
                .collect();
            from_table(documents).and_then(|own| validate::documents(&own)).map_err(|fault| layer.blame(&fault))?;
            merge_layer(&mut merged, table);
        }
        let mut tables = from_table(merged).map_err(|fault| self.blame(&fault))?;
        adjust(&mut tables);
        let own = || self.all.iter().filter(|layer| !layer.is_built_in);
        validate::policy(&tables, |name| own().any(|layer| layer.extras.declares(&layer.table, name)))
            .map_err(|fault| self.blame(&fault))?;
        Ok(Policy(tables))
    }

    /// Whether every layer is meant for this container.
    pub fn is_for(&self, container: &Identity) -> bool {
        self.all.iter().all(|layer| layer.extras.is_for(container))
    }

    pub fn entrypoint(&self, container: &Identity) -> Option<&[String]> {
        let matches = self.all.iter().rev().flat_map(|layer| layer.extras.matches.iter());
        matches.filter(|one| one.fits(container)).find_map(|one| one.entrypoint.as_deref())
    }

    /// The profiles and schemas that are read from files.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.all.iter().flat_map(|layer| {
            let profiles = layer.extras.profile.iter().map(String::as_str);
            let profiles =
                profiles.filter(|given| profile::built_in(given.split('@').next().unwrap_or(given)).is_err());
            let rules = layer.table.get("file").and_then(Value::as_array).into_iter().flatten();
            profiles
                .chain(layer.extras.auto_profile.iter().filter_map(Value::as_str))
                .chain(rules.filter_map(|rule| rule.get("schema")?.as_str()))
        })
    }

    pub fn select(&self, container: &Identity, variable: impl Fn(&str) -> Option<String>) -> Selection {
        let release = |layer: &Layer| layer.extras.running(&variable, Some(container));
        Selection(self.all.iter().map(|layer| layer.extras.is_for(container).then(|| release(layer))).collect())
    }

    /// The policy for the containers of a manifest that have this selection.
    pub fn resolve_for(&self, Selection(selection): &Selection) -> Result<Policy, PolicyError> {
        let mut merged = Table::new();
        let mut matched = Vec::new();
        let mut has_matched_flags = false;
        let layers = || self.all.iter().zip(selection);
        let others: Vec<_> = layers().filter(|(_, chosen)| chosen.is_none()).map(|(layer, _)| layer).collect();
        for (layer, running) in layers().filter_map(|(layer, chosen)| Some((layer, chosen.as_ref()?))) {
            let mut table = layer.settings(running.as_deref())?;
            has_matched_flags |= !layer.extras.matches.is_empty() && table.contains_key("flag");
            match table.get_mut("env").and_then(Value::as_table_mut) {
                // A layer with no `match` may amend a profile's rule for a variable. If that profile is for
                // other containers, the amendment is dropped with it.
                Some(env) if layer.extras.matches.is_empty() => env.retain(|name, _| {
                    matched.iter().any(|own| own == name)
                        || !others.iter().any(|other| other.extras.declares(&other.table, name))
                }),
                Some(env) => matched.extend(env.keys().cloned()),
                None => {}
            }
            merge_layer(&mut merged, table);
        }
        Ok(Policy(Tables { matched, has_matched_flags, ..from_table(merged).map_err(|fault| self.blame(&fault))? }))
    }

    fn blame(&self, fault: &Fault) -> PolicyError {
        match self.all.iter().max_by_key(|layer| layer.depth_of(&fault.path)) {
            Some(layer) => layer.blame(fault),
            None => PolicyError(fault.to_string()),
        }
    }
}

/// For each layer, whether it is for a container, and the release that the container names.
#[derive(PartialEq, Eq, Hash)]
pub struct Selection(Vec<Option<Option<String>>>);

fn given_vars(layers: &[Layer]) -> Result<IndexMap<String, String>, PolicyError> {
    let mut given = IndexMap::new();
    for (layer, vars) in layers.iter().filter_map(|layer| Some((layer, layer.extras.var.as_ref()?))) {
        let blame = |message: &str| layer.blame(&Fault::new(&["var"], message));
        let used: Vec<_> = layers.iter().flat_map(Layer::vars).collect();
        for (key, value) in vars.pairs().map_err(blame)? {
            if !used.contains(&key) {
                let hint =
                    if used.is_empty() { "is a --profile missing?".to_owned() } else { text::suggest(key, &used) };
                return Err(blame(&format!("no profile or policy in use takes `{key}`; {hint}")));
            }
            given.insert(key.to_owned(), value.to_owned());
        }
    }
    Ok(given)
}

fn add_profiles(asker: &Layer, layers: &mut Vec<Layer>, budget: &mut usize) -> Result<(), PolicyError> {
    for given in asker.extras.profile.iter() {
        let too_many = || format!("more than {MAX_PROFILES} profiles; does one name itself?");
        *budget = budget.checked_sub(1).ok_or_else(|| asker.blame(&Fault::new(&["profile"], too_many())))?;
        let layer = Layer::from_profile(given, asker)?;
        add_profiles(&layer, layers, budget)?;
        // A profile that is named again replaces the earlier one, so that the rules of two releases never
        // mix.
        layers.retain(|earlier| earlier.name != layer.name);
        layers.push(layer);
    }
    Ok(())
}

pub(super) fn merge(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(more)) => merge(inner, more),
            (Some(old), more) if ADDITIVE.contains(&key.as_str()) => append(old, more),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

/// Merges whole layers. Their error lines add up, since each library of a program has its own.
fn merge_layer(base: &mut Table, mut over: Table) {
    if let (Some(Value::Table(errors)), Some(Value::Table(more))) = (base.get_mut("error"), over.get_mut("error")) {
        for (key, markers) in std::mem::take(more) {
            append(errors.entry(key).or_insert(Value::Array(Vec::new())), markers);
        }
    }
    merge(base, over);
}

fn append(list: &mut Value, more: Value) {
    let items = |value| if let Value::Array(items) = value { items } else { vec![value] };
    *list = [items(list.clone()), items(more)].concat().into();
}

/// `VAR[:TYPE]`: shorthand for a required variable.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct Require(Table);

impl TryFrom<String> for Require {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let (name, kind) = given.split_once(':').map_or((&*given, None), |(name, kind)| (name, Some(kind)));
        if name.is_empty() || name.contains(['=', ' ']) {
            return Err("expected a variable's name, and perhaps a type: VAR or VAR:TYPE".to_owned());
        }
        let mut rule = Table::from_iter([("required".to_owned(), true.into())]);
        if let Some(kind) = kind {
            from_table::<Type>(kind).map_err(|fault| match &fault.mistake {
                Mistake::UnknownValue { value, known } => format!("unknown type `{value}`; {}", suggest(value, known)),
                _ => fault.to_string(),
            })?;
            rule.insert("type".to_owned(), kind.into());
        }
        Ok(Self(Table::from_iter([(name.to_owned(), rule.into())])))
    }
}

impl Require {
    /// Adds the rules to a layer's `env` table.
    pub(super) fn expand(all: &List<Self>, table: &mut Table) {
        for Self(rule) in all.iter() {
            merge(table, Table::from_iter([("env".to_owned(), rule.clone().into())]));
        }
    }
}
