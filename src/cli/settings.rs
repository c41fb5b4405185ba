//! The settings that variables and flags give, and their way into a policy.

use std::collections::BTreeMap;
use std::ffi::CStr;

use clap::ArgMatches;
use toml::Value;

use super::Usage;
use super::flags::{self, Flag, Kind, PREFIX};
use super::personality::Personality;
use crate::policy::{Layer, Layers, Output, Policy, PolicyError, Scalar, Timeout};
use crate::preflight::types::truth;
use crate::text;

pub(super) const INLINE_POLICY: &str = "UNWEDGE_POLICY_TOML";
const DISABLE: &str = "UNWEDGE_DISABLE";

pub(super) struct Setting {
    pub flag: &'static Flag,
    /// The flag or variable, as the user would write it.
    pub source: String,
    pub values: Vec<String>,
}

/// Weakest first: variables, then flags.
#[derive(Default)]
pub struct Settings {
    pub(super) given: Vec<Setting>,
    /// Each with its variable, by its number.
    pub(super) inline_policies: BTreeMap<u32, (String, String)>,
    /// The other variables, by the name of the subcommand's option that each may stand for.
    options: Vec<(String, String)>,
    pub(super) personality: Option<Personality>,
    pub is_disabled: bool,
    /// About variables that look like misspelt settings.
    pub warnings: Vec<String>,
}

/// Whether an environment entry is meant for us, and so not for the child.
pub fn is_ours(entry: &CStr) -> bool {
    entry.to_bytes().starts_with(PREFIX.as_bytes())
}

/// `UNWEDGE_POLICY_TOML` is the first inline policy, and `UNWEDGE_POLICY_TOML_2` lies over it.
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
            // Charts render a setting that is not in use as an empty one.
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
            // Not an error: a Service called unwedge gives every pod UNWEDGE_PORT and its like.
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
        let files = self.policy_files().iter().map(|path| Layer::from_file(path.as_ref()));
        let inline = self.inline_policies.values().map(|(name, text)| Layer::from_toml(name, text.clone()));
        let keys = self.given.iter().filter(|setting| !setting.flag.key.is_empty()).map(Setting::layer);
        Ok(Layers::new(files.chain(inline).chain(keys).collect::<Result<_, _>>()?)?)
    }

    /// Adds what the name that we were called by asks for. Returns a warning about the result.
    pub fn shape(&self, policy: &mut Policy) -> Option<&'static str> {
        let personality = self.personality.as_ref()?;
        personality.shape(policy, !self.is_empty());
        personality.warning(policy)
    }

    /// Where to tell of a mistake in the other settings.
    pub fn output(&self) -> Output {
        self.policy_of(&["output."]).output
    }

    /// The settings that already hold while the policy files are being read.
    pub fn essentials(&self) -> Policy {
        let mut policy = self.policy_of(&["stop.signal", "observe"]);
        policy.output = self.output();
        let timeout = self.given.iter().rfind(|setting| setting.flag.key == "startup.timeout");
        policy.startup.timeout = timeout.and_then(|setting| Timeout::try_from(Scalar(setting.values.concat())).ok());
        policy
    }

    /// The policy that is made of only those flags and variables whose keys begin in one of these ways.
    fn policy_of(&self, keys: &[&str]) -> Policy {
        let chosen = self.given.iter().filter(|setting| keys.iter().any(|key| setting.flag.key.starts_with(key)));
        let layers = Layers::new(chosen.filter_map(|setting| setting.layer().ok()).collect());
        layers.and_then(|layers| layers.resolve(|_| None)).unwrap_or_default()
    }
}

impl Setting {
    fn layer(&self) -> Result<Layer, PolicyError> {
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
