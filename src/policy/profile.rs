//! The built-in profiles, and the keys that shape a layer rather than set something:
//! `profile`, `require`, `var`, `match`, `recognise`, `auto_profile`, `about`, `release` and `define`.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Table, Value};

use super::layers::{Require, merge};
use super::{Fault, Identity, List, Match, Mistake, Recognise, Rule, Tables, from_table, validate, vars};
use crate::text;

pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! built_in {
    ($($name:literal),*) => {
        &[$(BuiltIn { name: $name, text: include_str!(concat!("profiles/", $name, ".toml")) }),*]
    };
}

pub const BUILT_IN: &[BuiltIn] = built_in![
    "strimzi",
    "cloudflow",
    "helm-operator",
    "kapp",
    "flux",
    "client-go",
    "controller-runtime",
    "kopf",
    "fabric8",
    "java-operator-sdk",
    "spring-boot",
    "nginx",
    "httpd",
    "haproxy",
    "php-fpm",
    "postgres"
];

const EXTRA_KEYS: [&str; 8] = ["profile", "require", "var", "match", "recognise", "auto_profile", "about", "release"];

/// Whether `NAME[@VERSION]` is a built-in profile, so that loading it reads no file.
pub fn is_built_in(given: &str) -> bool {
    let (name, version) = given.split_once('@').unwrap_or((given, ""));
    !version.contains(['/', '@']) && BUILT_IN.iter().any(|known| known.name == name)
}

pub fn built_in(name: &str) -> Result<&'static BuiltIn, String> {
    BUILT_IN.iter().find(|known| known.name == name).ok_or_else(|| {
        let known: Vec<_> = BUILT_IN.iter().map(|known| known.name).collect();
        format!("no profile is called `{name}`; {}", text::suggest(name, &known))
    })
}

#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Extras {
    pub profile: List<String>,
    require: List<Require>,
    pub var: Option<vars::Given>,
    #[serde(rename = "match")]
    pub matches: List<Match>,
    pub recognise: List<Recognise>,
    /// Further profiles for `--auto` to pick from, each as the path of a file or as a table.
    #[schemars(with = "serde_json::Value")]
    pub auto_profile: List<Value>,
    about: About,
    release: Vec<Release>,
}

#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct About {
    /// One line, for `unwedge profiles`.
    summary: String,
    /// The variable in which the program's image names its release.
    version_from: Option<String>,
}

/// Settings that hold for some releases only.
#[derive(Clone, Deserialize, JsonSchema)]
struct Release {
    versions: List<String>,
    #[serde(skip)]
    settings: Table,
}

impl Extras {
    /// Moves the extra keys out of `table`.
    pub fn take(table: &mut Table) -> Result<Self, Fault> {
        let mut own = Table::new();
        for key in EXTRA_KEYS {
            own.extend(table.remove_entry(key));
        }
        // A release's settings are taken out before serde sees them, since it would copy them twice.
        let mut settings = Vec::new();
        let releases = own.get_mut("release").and_then(Value::as_array_mut).into_iter().flatten();
        for release in releases.filter_map(Value::as_table_mut) {
            let versions = Table::from_iter(release.remove_entry("versions"));
            settings.push(std::mem::replace(release, versions));
        }
        let mut extras: Self = from_table(own)?;
        for (release, settings) in extras.release.iter_mut().zip(settings) {
            release.settings = settings;
        }
        Require::expand(&extras.require, table);
        Ok(extras)
    }

    /// Whether the layer has a rule for this variable, in any release.
    pub fn declares(&self, table: &Table, variable: &str) -> bool {
        let mut tables = self.release.iter().map(|release| &release.settings).chain([table]);
        tables.any(|table| table.get("env").is_some_and(|env| env.get(variable).is_some()))
    }

    /// Checks each part of the layer on its own.
    pub fn check(&self, table: &Table) -> Result<(), Fault> {
        validate::matches(&self.matches)?;
        validate::recognise(&self.recognise)?;
        check_part(table)?;
        self.release.iter().enumerate().try_for_each(|(index, release)| {
            check_part(&release.settings).map_err(|fault| fault.under(&["release", &index.to_string()]))
        })
    }

    pub fn is_for(&self, container: &Identity) -> bool {
        self.matches.is_empty() || self.matches.iter().any(|one| one.fits(container))
    }

    /// The release that the program says it is. A manifest does not show the variables that the image sets,
    /// so there the image's tag is used.
    pub fn running(&self, variable: impl Fn(&str) -> Option<String>, container: Option<&Identity>) -> Option<String> {
        let name = self.about.version_from.as_deref()?;
        variable(name).or_else(|| Some(container?.image_and_tag().1?.to_owned()))
    }

    /// The layer's settings for the release in use, with every `use` replaced by its definition.
    pub fn apply(&self, mut table: Table, pin: Option<&str>, running: Option<&str>) -> Result<Table, Fault> {
        let candidates = self.candidates(pin, running);
        for release in &self.release {
            if !candidates.is_empty() && candidates.iter().all(|version| release.versions.contains(version)) {
                merge(&mut table, release.settings.clone());
            }
        }
        let definitions = table.remove("define");
        for_each_rule(&mut table, |rule| {
            let Some(name) = rule.remove("use") else { return Ok(()) };
            let mut base = definition(definitions.as_ref(), &name)?.clone();
            merge(&mut base, std::mem::take(rule));
            *rule = base;
            Ok(())
        })?;
        Ok(table)
    }

    /// The known releases that the program may be. A pin of "0.45" covers 0.45.0 to 0.45.2, unless the
    /// image names one of them.
    fn candidates(&self, pin: Option<&str>, running: Option<&str>) -> Vec<&String> {
        let matching = |wanted: &str| -> Vec<&String> {
            let wanted = wanted.trim().trim_start_matches('v');
            let covers = |version: &&String| {
                version.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            self.release.iter().flat_map(|release| release.versions.iter()).filter(covers).collect()
        };
        match (pin.map(matching), running.map(matching).unwrap_or_default()) {
            (Some(pinned), running) if running.is_empty() || running.iter().any(|one| !pinned.contains(one)) => pinned,
            (_, running) => running,
        }
    }
}

fn definition<'a>(definitions: Option<&'a Value>, name: &Value) -> Result<&'a Table, Fault> {
    let all = definitions.and_then(Value::as_table);
    let name = name.as_str().unwrap_or_default();
    all.and_then(|all| all.get(name)?.as_table()).ok_or_else(|| {
        let near = text::nearest(name, all.into_iter().flatten().map(|(known, _)| known.as_str()));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        Fault::new(&["use"], format!("this file has no [define.{name}]{hint}"))
    })
}

fn for_each_rule(table: &mut Table, mut visit: impl FnMut(&mut Table) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut visit_all = |rules: Option<&mut Value>, path: &[&str]| {
        let rules = rules.and_then(Value::as_table_mut).into_iter().flatten();
        for (name, rule) in rules.filter_map(|(name, rule)| Some((name, rule.as_table_mut()?))) {
            visit(rule).map_err(|fault| fault.under(&[name]).under(path))?;
        }
        Ok::<_, Fault>(())
    };
    visit_all(table.get_mut("env"), &["env"])?;
    visit_all(table.get_mut("flag"), &["flag"])?;
    for key in ["file", "object"] {
        for (index, one) in table.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
            visit_all(one.get_mut("expect"), &[key, &index.to_string(), "expect"])?;
        }
    }
    Ok(())
}

fn check_part(part: &Table) -> Result<(), Fault> {
    let mut part = part.clone();
    if let Some(definitions) = part.remove("define") {
        from_table::<indexmap::IndexMap<String, Rule>>(definitions).map_err(|fault| fault.under(&["define"]))?;
    }
    for_each_rule(&mut part, |rule| {
        rule.remove("use");
        Ok(())
    })?;
    let policy = from_table::<Tables>(part).map_err(|mut fault| {
        // The extra keys were taken out above, so serde could not suggest them.
        if let Mistake::UnknownKey { key, known } = &mut fault.mistake
            && fault.path.len() == 1
            && let Some(near) = text::nearest(key, EXTRA_KEYS.into_iter().chain(["define"]))
        {
            *known = vec![near.to_owned()];
        }
        fault
    })?;
    validate::markers(&policy)
}
