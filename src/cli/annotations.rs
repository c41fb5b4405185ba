//! Adds a pod's annotations to the settings, as if they were flags. The pod's author is not trusted, so no annotation
//! may name a file or a command, and no message repeats a value.

use super::flags::{self, Flag, Kind};
use super::settings::Setting;
use super::{Settings, Usage};
use crate::kube::inject::{Annotation, Config};
use crate::policy::{self, Probe};
use crate::text;

/// A short pattern such as `\w{200}` can take a webhook tens of milliseconds to compile.
const MAX_PATTERN_BYTES: usize = 1 << 20;

pub fn annotate(base: &Config, annotations: &[Annotation]) -> Result<Config, String> {
    let mut settings = Settings::from_variables(&base.variables);
    for annotation in annotations {
        settings.given.push(setting(annotation).map_err(|why| format!("the annotation {} {why}", annotation.key))?);
    }
    settings.export().map_err(|Usage(message)| {
        // Each value is right by itself, so the mistake lies between them. Only a profile's `var` may be quoted then.
        let has_var = annotations.iter().any(|annotation| annotation.flag == "var");
        let reason = if has_var { "`unwedge check` with the same flags says why" } else { &message };
        format!("its annotations do not fit together: {reason}")
    })
}

fn setting(Annotation { key, flag, value }: &Annotation) -> Result<Setting, String> {
    let Some(flag) = flags::all().find(|known| known.name == flag) else {
        let near = text::nearest(flag, flags::all().map(|known| known.name).chain(["inject", "entrypoint"]));
        return Err(format!(
            "is not a setting{}",
            near.map(|near| format!(" (did you mean {near}?)")).unwrap_or_default()
        ));
    };
    let values = Vec::from_iter(value.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
    let form = match flag.kind {
        Kind::Switch => "true or false",
        Kind::One(form) | Kind::Many(form) | Kind::List(form) => form,
    };
    if let Some(refusal) = values.iter().find_map(|value| refusal(flag, form, value)) {
        return Err(refusal.to_owned());
    }
    let setting = Setting { flag, source: key.clone(), values };
    let is_one_line = setting.values.len() == 1 || matches!(flag.kind, Kind::Many(_) | Kind::List(_));
    if !is_one_line || value.contains('\0') || setting.layer().is_err() {
        let form = if form == "D" { "a duration such as 30s" } else { form };
        return Err(format!("is not what --{} takes: {form}", flag.name));
    }
    Ok(setting)
}

/// A flag is judged by the form of its value, so that a new flag for a file or a probe is covered too.
fn refusal(flag: &Flag, form: &str, value: &str) -> Option<&'static str> {
    let is_built_in = |given: &str| given.trim().is_empty() || policy::is_built_in(given.trim());
    let compile = || regex::bytes::RegexBuilder::new(value).size_limit(MAX_PATTERN_BYTES).build();
    match form {
        "FILE" | "DIR" => Some("names a file, which no annotation may"),
        "RE" if matches!(compile(), Err(regex::Error::CompiledTooBig(_))) => Some("is too complex a pattern"),
        "PROBE" => match Probe::try_from(value.to_owned()) {
            Ok(Probe::Exec(_)) => Some("runs a command, which no annotation may"),
            Ok(Probe::Pidfile(_)) => Some("reads a file, which no annotation may"),
            _ => None,
        },
        _ if flag.key == "profile" && !value.split(',').all(is_built_in) => Some("does not name a built-in profile"),
        _ => None,
    }
}
