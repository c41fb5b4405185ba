//! Turns arguments and `UNWEDGE_*` variables into a request, and the settings of its policy.

mod annotations;
mod contained;
mod export;
mod flags;
mod generated;
mod grammar;
mod options;
mod personality;
mod settings;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

pub use annotations::annotate;
pub use contained::contained;
pub use options::{CheckOptions, FileOption, Fix, InjectOptions, Subject, Target, Topic};
pub use personality::Reply;
pub use settings::Settings;
#[cfg(feature = "cluster")]
pub use {
    flags::arguments as setting_arguments,
    grammar::inject as inject_arguments,
    options::{inject_for_any_pod, settings_for_any_pod},
};

use crate::policy::PolicyError;
use crate::sys::Invocation;

/// A program and its arguments. The list is never empty.
pub type CommandLine<'a> = &'a [&'static CStr];

pub enum Request<'a> {
    Run(CommandLine<'a>),
    /// `UNWEDGE_DISABLE` is set, so the command is executed at once.
    Bypass(CommandLine<'a>),
    Check(CheckOptions),
    Show(FileOption),
    Explain(Subject, crate::report::Format),
    Install(std::path::PathBuf),
    Inject(InjectOptions),
    Watch(Target),
    Draft(Option<FileOption>),
    /// Drafts rules for flags from the help text in this file.
    DraftFlags(std::path::PathBuf),
    Manual(Topic),
    Print(String),
    Reply(Reply),
}

/// A mistake in our own flags or policy.
#[derive(Debug)]
pub struct Usage(pub String);

impl Usage {
    /// Hides the values of variables in the message. A flag such as `-e` may have taken a `NAME=value` that was meant
    /// for the program, and the message would then quote it.
    pub fn without_variables(self, args: &[&CStr]) -> Self {
        let is_variable = |word: &str| {
            let name = word.split('=').next().unwrap_or_default();
            !name.contains(char::is_lowercase) || crate::preflight::suspicions::is_secret_name(name)
        };
        let words = args.iter().map(|word| word.to_string_lossy()).filter(|word| is_variable(word));
        Self(crate::text::without_assigned_values(&self.0, words))
    }
}

impl From<PolicyError> for Usage {
    fn from(PolicyError(message): PolicyError) -> Self {
        Self(message)
    }
}

/// Parses the command line. The settings are returned even after a mistake, since they say where to report
/// it.
pub fn parse(invocation: &Invocation) -> (Result<Request<'_>, Usage>, Settings) {
    let mut settings = Settings::from_environment(&invocation.env);
    let args = invocation.args.as_slice();
    let request = match personality::parse(invocation) {
        None => request(args, &mut settings),
        Some(Err(reply)) => Ok(Request::Reply(reply)),
        Some(Ok((command, personality))) => {
            settings.personality = Some(personality);
            Ok(Request::Run(command))
        }
    };
    let request = match request {
        Ok(Request::Run(command)) if settings.is_disabled => Ok(Request::Bypass(command)),
        // UNWEDGE_DISABLE must work even when the flags are wrong, so the command is then taken from after
        // `--`.
        broken @ (Err(_) | Ok(Request::Reply(Reply { code: 1.., .. }))) if settings.is_disabled => {
            match args.iter().position(|arg| *arg == c"--") {
                Some(at) if at + 1 < args.len() => Ok(Request::Bypass(&args[at + 1..])),
                _ => broken,
            }
        }
        other => other,
    };
    (request, settings)
}

fn request<'a>(args: &'a [&'static CStr], settings: &mut Settings) -> Result<Request<'a>, Usage> {
    // A command line that starts with `--` or a program has no flag of ours, so there is nothing to parse.
    match args {
        [first, rest @ ..] if *first == c"--" && !rest.is_empty() => return Ok(Request::Run(rest)),
        [first, ..] if !first.to_bytes().starts_with(b"-") && !is_subcommand(first) => return Ok(Request::Run(args)),
        _ => {}
    }
    let words = args.iter().map(|arg| OsStr::from_bytes(arg.to_bytes()));
    let matches = match grammar::command().try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(help) if !help.use_stderr() => return Ok(Request::Print(help.to_string())),
        Err(error) => return Err(on_one_line(&error)),
    };
    settings.add_flags(&matches);
    if let Some((name, inner)) = matches.subcommand() {
        settings.add_flags(inner);
        return options::request(name, inner, settings);
    }
    let (options, command) = args.split_at(args.len() - matches.get_raw("command").map_or(0, |words| words.len()));
    match command.first() {
        None => {
            Err(Usage("no command was given; write `unwedge [OPTIONS] -- COMMAND`, or see `unwedge --help`".to_owned()))
        }
        Some(word) if is_subcommand(word) && options.last() != Some(&c"--") => {
            Err(Usage(format!("{word:?} is a reserved word; to run a program of that name, put `--` before it")))
        }
        Some(_) => Ok(Request::Run(command)),
    }
}

fn is_subcommand(word: &CStr) -> bool {
    grammar::SUBCOMMANDS.iter().any(|name| name.as_bytes() == word.to_bytes())
}

/// Joins clap's message and tips into one line, without its usage block.
pub fn on_one_line(error: &clap::Error) -> Usage {
    let mut rendered = error.to_string();
    // A word that we do not know may be meant for the program, and hold a secret.
    if error.kind() == clap::error::ErrorKind::UnknownArgument
        && let Some(word) = error.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string)
    {
        rendered = rendered.replace(&word, &crate::text::without_values(&word));
    }
    let lines = rendered.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let parts = lines.map(|line| line.trim().trim_start_matches("error: ").trim_start_matches("tip: "));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty() && !part.starts_with("to pass")).collect();
    Usage(parts.join("; ").replace(":; ", ": "))
}
