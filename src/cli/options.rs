//! What each subcommand was asked to do.

use std::path::PathBuf;

use clap::ArgMatches;

use super::{Request, Settings, Usage, generated};
use crate::policy::from_table;
use crate::types::truth;
use crate::{document, report, text};

pub struct CheckOptions {
    pub files: Vec<PathBuf>,
    pub read_as: Option<document::Format>,
    pub env_file: Option<PathBuf>,
    pub format: report::Format,
    pub fix: Fix,
    pub is_lenient: bool,
}

#[derive(PartialEq)]
pub enum Fix {
    No,
    Print,
    Write,
}

pub struct FileOption {
    pub path: PathBuf,
    pub read_as: Option<document::Format>,
}

pub struct InjectOptions {
    /// `-` is stdin.
    pub file: PathBuf,
    pub image: Option<String>,
    pub containers: Vec<String>,
    pub entrypoints: Vec<String>,
    pub init_resources: Vec<String>,
    pub lock: Option<PathBuf>,
    pub skip_unknown: bool,
    pub image_volume: bool,
    pub undo: bool,
    pub write: bool,
}

/// What `explain` is to look at.
pub enum Subject {
    Pid(i32),
    Name(String),
    /// The id that its runtime gave it.
    Container(String),
}

pub enum Target {
    Pid(i32),
    Name(String),
}

pub enum Topic {
    Profiles(Option<String>),
    Rules(Option<String>),
    Schema,
}

pub fn request<'a>(subcommand: &str, matches: &ArgMatches, settings: &Settings) -> Result<Request<'a>, Usage> {
    let name = || matches.get_one("name").cloned();
    let file = || {
        Ok::<_, Usage>(FileOption {
            path: matches.get_one("file").cloned().unwrap_or_default(),
            read_as: word(matches, settings, "as")?,
        })
    };
    Ok(match subcommand {
        "check" => Request::Check(check(matches, settings)?),
        "show" => Request::Show(file()?),
        "explain" => Request::Explain(subject(matches)?, word(matches, settings, "format")?.unwrap_or_default()),
        "install" => Request::Install(matches.get_one("directory").cloned().unwrap_or_default()),
        "inject" => Request::Inject(inject(matches, settings)),
        "completions" => Request::Print(matches.get_one("shell").map(generated::completions).unwrap_or_default()),
        "man" => Request::Print(generated::man_page()),
        "watch" => Request::Watch(target(matches, settings)?),
        "draft" if word::<String>(matches, settings, "as")?.is_some_and(|format| format == "help") => {
            Request::DraftFlags(matches.get_one("file").cloned().unwrap_or("-".into()))
        }
        "draft" => Request::Draft(matches.contains_id("file").then(file).transpose()?),
        "profiles" => Request::Manual(Topic::Profiles(name())),
        "rules" => Request::Manual(Topic::Rules(name())),
        _ => Request::Manual(Topic::Schema),
    })
}

/// Reads an option whose value is one of an enum's, from its flag or else from its variable.
fn word<T: serde::de::DeserializeOwned>(
    matches: &ArgMatches,
    settings: &Settings,
    name: &str,
) -> Result<Option<T>, Usage> {
    let given = matches.get_one::<String>(name).map(String::as_str).or_else(|| settings.option(name));
    given.map(|word| from_table(word.to_lowercase()).map_err(|fault| Usage(format!("--{name}: {fault}")))).transpose()
}

fn subject(matches: &ArgMatches) -> Result<Subject, Usage> {
    let given = |name| matches.get_one::<String>(name).cloned();
    let Some(process) = given("process").or(given("pid")) else {
        let id = || Subject::Container(given("container-id").unwrap_or_default());
        return Ok(given("name").map_or_else(id, Subject::Name));
    };
    match process.parse() {
        Ok(pid @ 1..) => Ok(Subject::Pid(pid)),
        _ if given("pid").is_some() || process.bytes().all(|byte| byte.is_ascii_digit()) => {
            Err(Usage(format!("{} is not a pid", crate::text::quote(&process))))
        }
        _ => Ok(Subject::Name(process)),
    }
}

fn inject(matches: &ArgMatches, settings: &Settings) -> InjectOptions {
    let values = |name| -> Vec<String> {
        match matches.get_many(name) {
            Some(given) => given.cloned().collect(),
            None => settings.option(name).unwrap_or_default().lines().map(str::to_owned).collect(),
        }
    };
    let is_on = |name| matches.get_flag(name) || settings.option(name).and_then(|word| truth(word, None)) == Some(true);
    InjectOptions {
        file: matches.get_one("file").cloned().unwrap_or("-".into()),
        image: values("image").pop(),
        containers: values("container").iter().flat_map(|names| names.split(',')).map(|n| n.trim().into()).collect(),
        entrypoints: values("entrypoint"),
        init_resources: values("init-resources"),
        lock: values("lock").pop().map(PathBuf::from),
        skip_unknown: is_on("skip-unknown"),
        image_volume: is_on("image-volume"),
        undo: matches.get_flag("undo"),
        write: matches.get_flag("write"),
    }
}

/// Reads the options of `kubectl unwedge inject`, for which `--skip-unknown` is on.
#[cfg(feature = "cluster")]
pub fn inject_for_any_pod(matches: &ArgMatches) -> (Settings, InjectOptions) {
    let settings = settings_for_any_pod(matches);
    let options = InjectOptions { skip_unknown: true, ..inject(matches, &settings) };
    (settings, options)
}

/// The settings that the second program injects, among which `--auto` is on.
#[cfg(feature = "cluster")]
pub fn settings_for_any_pod(matches: &ArgMatches) -> Settings {
    let ours =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let ours = ours.filter(|(name, _)| name.starts_with(crate::policy::VARIABLE_PREFIX));
    let variables = Vec::from_iter([("UNWEDGE_AUTO".to_owned(), "true".to_owned())].into_iter().chain(ours));
    let mut settings = Settings::from_variables(variables.iter().map(|(name, value)| (name, value)));
    settings.add_flags(matches);
    settings
}

fn target(matches: &ArgMatches, settings: &Settings) -> Result<Target, Usage> {
    let flags = ["pid", "name"].map(|name| matches.get_one::<String>(name).map(String::as_str));
    match if flags == [None; 2] { ["pid", "name"].map(|name| settings.option(name)) } else { flags } {
        [Some(pid), None] => {
            let number = pid.parse().ok().filter(|&pid| pid > 0);
            number.map(Target::Pid).ok_or_else(|| Usage(format!("--pid: {} is not a process id", text::quote(pid))))
        }
        [None, Some(name)] if !name.is_empty() => Ok(Target::Name(name.to_owned())),
        _ => Err(Usage("watch needs either --pid N or --name NAME".to_owned())),
    }
}

fn check(matches: &ArgMatches, settings: &Settings) -> Result<CheckOptions, Usage> {
    let options = CheckOptions {
        files: matches.get_many("file").into_iter().flatten().cloned().collect(),
        read_as: word(matches, settings, "as")?,
        env_file: matches.get_one("env-file").cloned().or_else(|| settings.option("env-file").map(PathBuf::from)),
        format: word(matches, settings, "format")?.unwrap_or_default(),
        is_lenient: matches.get_flag("lenient"),
        fix: match (matches.get_flag("fix"), matches.get_flag("write")) {
            (_, true) => Fix::Write,
            (true, _) => Fix::Print,
            _ => Fix::No,
        },
    };
    if options.fix == Fix::Print && options.format != report::Format::Text {
        return Err(Usage("--fix and --format would both print to stdout; add --write".to_owned()));
    }
    Ok(options)
}
