//! Parses a probe as the user writes it, and prints it without its secrets.

use std::ffi::CString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::text;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Probe {
    /// `HOST:PORT`.
    Tcp(String),
    /// With or without TLS.
    Http(Url),
    Unix(PathBuf),
    File {
        path: PathBuf,
        max_age: Option<Duration>,
    },
    /// A program and its arguments. Never empty.
    Exec(Vec<CString>),
    Process(String),
    Pidfile(PathBuf),
    /// The child reports its own state, by sd_notify.
    Notify,
}

impl TryFrom<String> for Probe {
    type Error = String;

    // An error never repeats the probe, which may hold a password.
    fn try_from(given: String) -> Result<Self, String> {
        const FORMS: &str = "tcp://HOST:PORT, http(s)://HOST:PORT/PATH, unix:///PATH, file:///PATH[?max-age=30s], \
                             exec:COMMAND, process:NAME, pidfile:PATH or notify";
        let (form, rest) = given.trim().split_once(':').unwrap_or((given.trim(), ""));
        match (form.to_ascii_lowercase().as_str(), rest.trim()) {
            ("notify", "") => return Ok(Self::Notify),
            (_, "") => return Err(format!("a probe is {FORMS}")),
            ("exec", command) => return words(command).map(Self::Exec),
            ("process", name) => return Ok(Self::Process(name.to_owned())),
            ("pidfile", path) => return Ok(Self::Pidfile(path.into())),
            _ => {}
        }
        let url = Url::parse(&given).map_err(|error| format!("{error}; a probe is {FORMS}"))?;
        let path = || url.to_file_path().map_err(|()| format!("a path needs three slashes: {}:///PATH", url.scheme()));
        match (url.scheme(), url.host_str(), url.port()) {
            ("tcp", Some(host), Some(port)) => Ok(Self::Tcp(format!("{}:{port}", ascii_host(host)))),
            ("http" | "https", ..) => Ok(Self::Http(url)),
            ("unix", ..) => Ok(Self::Unix(path()?)),
            ("file", ..) => Ok(Self::File { path: path()?, max_age: url.query().map(max_age).transpose()? }),
            _ => Err(format!("a probe is {FORMS}")),
        }
    }
}

/// The url crate converts an international name to Punycode only for the schemes of the web. For
/// `tcp://` it percent-encodes the name, which no resolver would find.
fn ascii_host(host: &str) -> String {
    match url::Host::parse(host) {
        Ok(url::Host::Domain(name)) if host.contains('%') => name,
        _ => host.to_owned(),
    }
}

/// Splits the command as a shell would, though no shell runs it.
fn words(command: &str) -> Result<Vec<CString>, String> {
    let words = shlex::split(command)
        .filter(|words| !words.is_empty())
        .ok_or("the command has an unclosed quote, or is empty")?;
    // With no shell, an operator would be passed on as an argument, and the probe of a healthy program
    // would fail.
    let is_operator = |word: &str| {
        ["&&", "||", "|", "&", ";", "<"].contains(&word) || word.trim_start_matches(['1', '2', '&']).starts_with('>')
    };
    if unquoted(command).split_whitespace().any(is_operator) {
        return Err("no shell runs the command; for pipes, lists and redirections write exec:sh -c '...'".to_owned());
    }
    words.into_iter().map(|word| CString::new(word).map_err(|_| "the command has a NUL byte".to_owned())).collect()
}

/// The command, with a `_` in place of each character that is quoted or escaped.
fn unquoted(command: &str) -> String {
    let mut masked = String::new();
    let mut open_quote = None;
    let mut is_escaped = false;
    for c in command.chars() {
        let mut shown = '_';
        match (c, open_quote) {
            _ if is_escaped => is_escaped = false,
            ('\\', None | Some('"')) => is_escaped = true,
            ('"' | '\'', None) => open_quote = Some(c),
            (_, None) => shown = c,
            (_, Some(quote)) if c == quote => open_quote = None,
            (_, Some(_)) => {}
        }
        masked.push(shown);
    }
    masked
}

fn max_age(query: &str) -> Result<Duration, String> {
    let age = query.strip_prefix("max-age=").and_then(|age| humantime::parse_duration(age).ok());
    age.ok_or_else(|| "a file probe's only option is a maximum age, as in ?max-age=30s".to_owned())
}

/// Shows no user name, password, query or argument.
impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::escape(&match self {
            Self::Tcp(address) => format!("tcp://{address}"),
            Self::Http(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Unix(path) => format!("unix://{}", path.display()),
            Self::File { path, .. } => format!("file://{}", path.display()),
            Self::Exec(words) => {
                format!("exec:{}", words[0].to_string_lossy().split([' ', '=']).next().unwrap_or_default())
            }
            Self::Process(name) => format!("process:{name}"),
            Self::Pidfile(path) => format!("pidfile:{}", path.display()),
            Self::Notify => "notify".to_owned(),
        }))
    }
}
