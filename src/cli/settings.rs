//! Collects the settings from variables and flags, and turns them into the layers of a policy.

use std::collections::BTreeMap;
use std::ffi::CStr;

use clap::ArgMatches;
use toml::Value;

use super::Usage;
use super::flags::{self, Flag, Kind, PREFIX};
use super::personality::Personality;
use crate::policy::{Layer, Layers, Output, Policy, PolicyError, Scalar, Startup, Stop, Tables, Timeout, is_ours};
use crate::text;
use crate::types::truth;

pub(super) const INLINE_POLICY: &str = "UNWEDGE_POLICY_TOML";
const DISABLE: &str = "UNWEDGE_DISABLE";

pub(super) struct Setting {
    pub flag: &'static Flag,
    /// The flag or variable, as the user would write it.
    pub source: String,
    pub values: Vec<String>,
}

/// All that the user has set. Variables come first, so that flags override them.
#[derive(Default)]
pub struct Settings {
    pub(super) given: Vec<Setting>,
    /// The variable name and text of each inline policy, by its number.
    pub(super) inline_policies: BTreeMap<u32, (String, String)>,
    /// Variables that are not settings. Each may stand for an option of a subcommand, and is kept under
    /// that name.
    options: Vec<(String, String)>,
    pub(super) personality: Option<Personality>,
    pub is_disabled: bool,
    /// Warnings about variables that look like misspelt settings.
    pub warnings: Vec<String>,
}

/// The number of an inline policy: 1 for `UNWEDGE_POLICY_TOML`, and 2 for `UNWEDGE_POLICY_TOML_2`, which
/// overrides it.
fn inline_number(variable: &str) -> Option<u32> {
    match variable.strip_prefix(INLINE_POLICY)? {
        "" => Some(1),
        suffix => suffix.strip_prefix('_')?.parse().ok().filter(|number| *number > 1),
    }
}

impl Settings {
    pub fn from_environment(env: &[&CStr]) -> Self {
        let mut settings = Self::default();
        for entry in env.iter().filter(|entry| is_ours(entry)) {
            // Helm charts render an unused setting as an empty variable, so that counts as unset.
            if let Some((name, value)) = entry.to_string_lossy().split_once('=')
                && !value.trim().is_empty()
            {
                settings.add_variable(name, value);
            }
        }
        settings
    }

    pub(super) fn add_variable(&mut self, name: &str, value: &str) {
        if let Some(number) = inline_number(name) {
            self.inline_policies.insert(number, (name.to_owned(), value.to_owned()));
            return;
        }
        match (name, flags::all().find(|flag| flag.variable() == name)) {
            (DISABLE, _) => self.is_disabled = truth(value.trim(), None) == Some(true),
            (_, Some(flag)) => {
                let values = value.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect();
                self.given.push(Setting { flag, source: name.to_owned(), values });
            }
            // An unknown variable is not an error, since a Service called unwedge gives every pod
            // UNWEDGE_PORT and others.
            (_, None) => {
                self.options.push((name[PREFIX.len()..].to_lowercase().replace('_', "-"), value.trim().to_owned()));
                let mut known = flags::all().map(Flag::variable).chain([INLINE_POLICY, DISABLE].map(str::to_owned));
                if let Some(near) = known.find(|known| {
                    known.len().abs_diff(name.len()) <= 2 && strsim::osa_distance(known, &name.to_uppercase()) <= 2
                }) && !name.ends_with("_PORT")
                {
                    self.warnings.push(format!("{} is not a setting; did you mean {near}?", text::clip(name, 100)));
                }
            }
        }
    }

    pub fn add_flags(&mut self, matches: &ArgMatches) {
        for flag in flags::all() {
            let values: Vec<String> = match flag.kind {
                Kind::Switch if matches.try_get_one(flag.name).ok().flatten() == Some(&true) => vec!["true".to_owned()],
                Kind::Switch => continue,
                _ => matches.try_get_many(flag.name).ok().flatten().into_iter().flatten().cloned().collect(),
            };
            if !values.is_empty() {
                self.given.push(Setting { flag, source: format!("--{}", flag.name), values });
            }
        }
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.given.is_empty() && self.inline_policies.is_empty()
    }

    pub fn policy_files(&self) -> &[String] {
        self.given.iter().rfind(|setting| setting.flag.key.is_empty()).map_or(&[], |setting| &setting.values)
    }

    pub fn layers(&self) -> Result<Layers, Usage> {
        Ok(Layers::new(self.own_layers()?)?)
    }

    /// The layers without the profiles that they name.
    pub(super) fn own_layers(&self) -> Result<Vec<Layer>, Usage> {
        let files = self.policy_files().iter().map(|path| Layer::from_file(path.as_ref()));
        let inline = self.inline_policies.values().map(|(name, text)| Layer::from_toml(name, text.clone()));
        let keys = self.given.iter().filter(|setting| !setting.flag.key.is_empty()).map(Setting::layer);
        Ok(files.chain(inline).chain(keys).collect::<Result<_, _>>()?)
    }

    /// Resolves `layers`, with the flags and defaults of tini or dumb-init if we were called as one.
    pub fn policy(&self, layers: &Layers, variable: impl Fn(&str) -> Option<String>) -> Result<Policy, PolicyError> {
        layers.resolve_with(variable, |tables| {
            if let Some(personality) = &self.personality {
                personality.apply(tables, !self.is_empty());
            }
        })
    }

    /// The warning that the init we were called as prints when orphans will not be reparented to it.
    pub fn reaper_warning(&self, policy: &Policy) -> Option<&'static str> {
        self.personality.as_ref()?.warning(policy)
    }

    /// The output settings alone, which say where to report a mistake in any of the others.
    pub fn output(&self) -> Output {
        self.policy_of(&["output."]).output.clone()
    }

    /// The settings that already hold while the policy files are being read.
    pub fn essentials(&self) -> Tables {
        let policy = self.policy_of(&["stop.signal", "observe"]);
        let timeout = self.given.iter().rfind(|setting| setting.flag.key == "startup.timeout");
        let timeout = timeout.and_then(|setting| Timeout::try_from(Scalar(setting.values.concat())).ok());
        Tables {
            startup: Startup { timeout, ..Startup::default() },
            stop: Stop { signal: policy.stop.signal, ..Stop::default() },
            output: self.output(),
            observe: policy.observe,
            ..Tables::default()
        }
    }

    /// Builds a policy from only those flags and variables whose keys begin with one of these prefixes.
    fn policy_of(&self, keys: &[&str]) -> Policy {
        let chosen = self.given.iter().filter(|setting| keys.iter().any(|key| setting.flag.key.starts_with(key)));
        let layers = Layers::new(chosen.filter_map(|setting| setting.layer().ok()).collect());
        layers.and_then(|layers| layers.resolve(|_| None)).unwrap_or_default()
    }
}

impl Setting {
    pub(super) fn layer(&self) -> Result<Layer, PolicyError> {
        let whole = || self.values.join("\n");
        let value: Value = match self.flag.kind {
            Kind::Switch => truth(whole().trim(), None)
                .ok_or_else(|| PolicyError(format!("{}: expected true or false, or 1 or 0", self.source)))?
                .into(),
            Kind::One(_) => whole().into(),
            Kind::Many(_) => self.values.clone().into(),
            Kind::List(_) => {
                let items = self.values.iter().flat_map(|value| value.split(',')).map(str::trim);
                items.filter(|item| !item.is_empty()).collect::<Vec<_>>().into()
            }
        };
        Layer::from_setting(&self.source, self.flag.key, value)
    }
}
