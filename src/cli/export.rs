//! Turns settings back into variables, for an injected unwedge that cannot read the files on this machine.

use indexmap::IndexMap;

use super::flags::Kind;
use super::settings::{INLINE_POLICY, Setting};
use super::{Settings, Usage};
use crate::kube::inject::Config;
use crate::{document, text};

/// Linux refuses to execute a program that has a variable longer than this.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 64;
/// The keys whose values add up across layers. For any other, a flag replaces its variable.
const ADDITIVE: [&str; 6] = ["profile", "auto_profile", "require", "var", "check.allow", "error.log"];

impl Settings {
    pub fn export(&self) -> Result<Config, Usage> {
        // The settings are first checked as they were given, so that an error names the flag or file at
        // fault.
        self.layers()?;
        let mut values: IndexMap<String, Vec<&str>> = IndexMap::new();
        let mut profile_files = Vec::new();
        let mut policy_files = Vec::new();
        for setting in &self.given {
            let mut own = lines(setting)?;
            match setting.flag.key {
                "" => policy_files = std::mem::take(&mut own),
                "profile" => profile_files.extend(own.extract_if(.., |name| is_file(name) && !name.contains('@'))),
                _ => {}
            }
            let all = values.entry(setting.flag.variable()).or_default();
            if !ADDITIVE.contains(&setting.flag.key) {
                all.clear();
            }
            all.extend(own);
        }
        let files = profile_files.into_iter().chain(policy_files).map(read);
        let policies = files.chain(self.inline_policies.values().map(|(_, text)| Ok(text.clone())));
        let mut variables: IndexMap<_, _> =
            values.into_iter().filter(|(_, all)| !all.is_empty()).map(|(name, all)| (name, all.join("\n"))).collect();
        for (index, policy) in policies.enumerate() {
            let name = if index == 0 { INLINE_POLICY.to_owned() } else { format!("{INLINE_POLICY}_{}", index + 1) };
            variables.insert(name, policy?);
        }
        if let Some((name, _)) = variables.iter().find(|(_, value)| value.len() > MAX_VARIABLE_BYTES) {
            return Err(Usage(format!("{name} would be longer than the 128 KiB that a variable can hold")));
        }
        let layers = Self::from_variables(&variables).layers()?;
        let policy = layers.resolve(|_| None)?;
        Ok(Config { variables, layers, policy })
    }

    pub fn from_variables<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut settings = Self::default();
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
            settings.add_variable(name, value);
        }
        settings
    }
}

fn is_file(profile: &str) -> bool {
    profile.contains('/') || profile.ends_with(".toml")
}

/// The values of a setting, as the lines of its variable. A blank value is refused, since it would count as
/// unset.
fn lines(setting: &Setting) -> Result<Vec<&str>, Usage> {
    let values = setting.values.iter().map(String::as_str);
    if let Kind::List(_) = setting.flag.kind {
        return Ok(values.flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty()).collect());
    }
    if setting.values.iter().any(|value| value.trim().is_empty() || value.contains(['\n', '\r'])) {
        return Err(Usage(format!("{}: a variable cannot carry a blank value or a line break", setting.source)));
    }
    Ok(values.collect())
}

fn read(path: &str) -> Result<String, Usage> {
    let text = document::read_regular(path.as_ref(), document::MAX_BYTES)
        .map_err(|error| Usage(format!("cannot read the policy {path}: {}", text::reason(&error))))?;
    Ok(text.replace("\r\n", "\n"))
}
