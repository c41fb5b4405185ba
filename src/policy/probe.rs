//! A probe's written form.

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
    Http(Url),
    Unix(PathBuf),
    File {
        path: PathBuf,
        max_age: Option<Duration>,
    },
}

impl TryFrom<String> for Probe {
    type Error = String;

    // An error never repeats the probe, which may hold a password.
    fn try_from(given: String) -> Result<Self, String> {
        const FORMS: &str = "tcp://HOST:PORT, http://HOST:PORT/PATH, unix:///PATH or file:///PATH[?max-age=30s]";
        let url = Url::parse(&given).map_err(|error| format!("{error}; a probe is {FORMS}"))?;
        let path = || url.to_file_path().map_err(|()| format!("a path needs three slashes: {}:///PATH", url.scheme()));
        match (url.scheme(), url.host_str(), url.port()) {
            ("tcp", Some(host), Some(port)) => Ok(Self::Tcp(format!("{host}:{port}"))),
            ("http", ..) => Ok(Self::Http(url)),
            ("unix", ..) => Ok(Self::Unix(path()?)),
            ("file", ..) => Ok(Self::File { path: path()?, max_age: url.query().map(max_age).transpose()? }),
            _ => Err(format!("a probe is {FORMS}")),
        }
    }
}

fn max_age(query: &str) -> Result<Duration, String> {
    let age = query.strip_prefix("max-age=").and_then(|age| humantime::parse_duration(age).ok());
    age.ok_or_else(|| "a file probe's only option is a maximum age, as in ?max-age=30s".to_owned())
}

/// Shows no user name, password or query.
impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::escape(&match self {
            Self::Tcp(address) => format!("tcp://{address}"),
            Self::Http(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Unix(path) => format!("unix://{}", path.display()),
            Self::File { path, .. } => format!("file://{}", path.display()),
        }))
    }
}
