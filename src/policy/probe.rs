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
    Http {
        url: Url,
        headers: Vec<Header>,
    },
    /// The gRPC health service at `HOST:PORT`. An empty `service` asks about the whole server.
    Grpc {
        address: String,
        service: String,
    },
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

/// A header of an HTTP probe. Its value is a secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    pub name: String,
    pub value: String,
}

impl TryFrom<String> for Probe {
    type Error = String;

    // An error never repeats the probe, which may hold a password.
    fn try_from(given: String) -> Result<Self, String> {
        const FORMS: &str = "tcp://HOST:PORT, http(s)://HOST:PORT/PATH [-H 'NAME: VALUE'], grpc://HOST:PORT[/SERVICE], \
                             unix:///PATH, file:///PATH[?max-age=30s], exec:COMMAND, process:NAME, pidfile:PATH or notify";
        let (form, rest) = given.trim().split_once(':').unwrap_or((given.trim(), ""));
        match (form.to_ascii_lowercase().as_str(), rest.trim()) {
            ("notify", "") => return Ok(Self::Notify),
            (_, "") => return Err(format!("a probe is {FORMS}")),
            ("exec", command) => return words(command).map(Self::Exec),
            ("process", name) => return Ok(Self::Process(name.to_owned())),
            ("pidfile", path) => return Ok(Self::Pidfile(path.into())),
            _ => {}
        }
        let (url, options) = given.split_at(first_header(&given).unwrap_or(given.len()));
        let url = Url::parse(url).map_err(|error| format!("{error}; a probe is {FORMS}"))?;
        let path = || url.to_file_path().map_err(|()| format!("a path needs three slashes: {}:///PATH", url.scheme()));
        match (url.scheme(), url.host_str(), url.port()) {
            ("http" | "https", ..) => Ok(Self::Http { url, headers: headers(options)? }),
            _ if !options.is_empty() => Err("only an http or https probe takes headers".to_owned()),
            ("tcp", Some(host), Some(port)) => Ok(Self::Tcp(format!("{}:{port}", ascii_host(host)))),
            ("grpc", Some(host), Some(port)) => {
                Ok(Self::Grpc { address: format!("{}:{port}", ascii_host(host)), service: service(&url)? })
            }
            ("unix", ..) => Ok(Self::Unix(path()?)),
            ("file", ..) => Ok(Self::File { path: path()?, max_age: url.query().map(max_age).transpose()? }),
            _ => Err(format!("a probe is {FORMS}")),
        }
    }
}

/// Where the URL ends, and the first `-H` begins.
fn first_header(given: &str) -> Option<usize> {
    given.match_indices("-H").map(|(at, _)| at).find(|&at| given[..at].ends_with(char::is_whitespace))
}

/// Reads `-H 'NAME: VALUE'`, any number of times, quoted as for a shell.
fn headers(options: &str) -> Result<Vec<Header>, String> {
    const FORM: &str = "a header is written -H 'NAME: VALUE'";
    let words = shlex::split(options.trim()).ok_or_else(|| format!("a quote is not closed; {FORM}"))?;
    let read = |pair: &[String]| {
        let (name, value) = match pair {
            [option, header] if option == "-H" => header.split_once(':').ok_or(FORM)?,
            _ => return Err(FORM),
        };
        if http::HeaderName::try_from(name).is_err() {
            return Err("a header's name is empty, or has a character that HTTP does not allow");
        }
        if http::HeaderValue::from_bytes(value.as_bytes()).is_err() {
            return Err("a header's value has a line break or another control character");
        }
        Ok(Header { name: name.to_owned(), value: value.trim().to_owned() })
    };
    words.chunks(2).map(read).collect::<Result<_, _>>().map_err(str::to_owned)
}

fn service(url: &Url) -> Result<String, String> {
    if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
        return Err("a gRPC probe is grpc://HOST:PORT[/SERVICE], with nothing more".to_owned());
    }
    let name = percent_encoding::percent_decode_str(url.path().strip_prefix('/').unwrap_or_default());
    name.decode_utf8().map(String::from).map_err(|_| "the service's name is not UTF-8".to_owned())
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

/// Shows no user name, password, query, header or argument.
impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::escape(&match self {
            Self::Tcp(address) => format!("tcp://{address}"),
            Self::Http { url, .. } => format!("{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Grpc { address, service } if service.is_empty() => format!("grpc://{address}"),
            Self::Grpc { address, service } => format!("grpc://{address}/{service}"),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Probe, String> {
        Probe::try_from(text.to_owned())
    }

    #[test]
    fn headers_follow_the_url_and_are_never_shown() {
        let probe = parse("http://host/a-H -H 'X-A: one: two' -H \"X-B:it's #1\" -H Accept:\r").unwrap();
        let Probe::Http { headers, .. } = &probe else { panic!("{probe:?}") };
        let pairs = Vec::from_iter(headers.iter().map(|header| (&*header.name, &*header.value)));
        assert_eq!(pairs, [("X-A", "one: two"), ("X-B", "it's #1"), ("Accept", "")]);
        assert_eq!(probe.to_string(), "http://host/a-H");
    }

    #[test]
    fn a_wrong_header_is_refused_without_its_value() {
        for options in ["-H hunter2", "-H A: hunter2", "-H 'A: hunter2", "-H 'A B: hunter2'", "-H 'A: hunter2\nB: c'"] {
            assert!(!parse(&format!("http://host/ {options}")).unwrap_err().contains("hunter2"), "{options}");
        }
        assert_eq!(parse("tcp://host:1 -H A:b").unwrap_err(), "only an http or https probe takes headers");
    }

    #[test]
    fn a_grpc_service_is_optional_and_may_have_any_name() {
        let grpc = |service: &str| Ok(Probe::Grpc { address: "[::1]:1".to_owned(), service: service.to_owned() });
        assert_eq!(parse("grpc://[::1]:1"), grpc(""));
        assert_eq!(parse("GRPC://[::1]:1/"), grpc(""));
        assert_eq!(parse("grpc://[::1]:1/shop.v1.Cart/a%3Fb"), grpc("shop.v1.Cart/a?b"));
        assert!(parse("grpc://host").is_err() && parse("grpc://host:1?service=a").is_err());
    }
}
