//! The formats that we read, and the file names that identify a format beyond doubt.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Document, Flaw, Problem, Source, Span, dotenv, hocon, json, pem, properties, toml, yaml};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Hocon,
    Yaml,
    Json,
    Toml,
    Properties,
    Dotenv,
    DockerEnv,
    ComposeEnv,
    Pem,
}

impl Format {
    pub const NAMES: [&str; 9] =
        ["hocon", "yaml", "json", "toml", "properties", "dotenv", "docker-env", "compose-env", "pem"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The format without regard to who reads it, which a file's name cannot tell.
    pub fn family(self) -> Self {
        if matches!(self, Self::DockerEnv | Self::ComposeEnv) { Self::Dotenv } else { self }
    }

    /// Most `.conf` files are not HOCON, so only the names that Lightbend Config itself loads count.
    pub fn of_name(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?.to_lowercase();
        let (stem, extension) = name.rsplit_once('.')?;
        Some(match extension {
            "yaml" | "yml" => Self::Yaml,
            "json" => Self::Json,
            "toml" => Self::Toml,
            "properties" => Self::Properties,
            "env" => Self::Dotenv,
            "pem" | "crt" => Self::Pem,
            "hocon" => Self::Hocon,
            "conf" if matches!(stem.split(['.', '-', '_']).next(), Some("application" | "reference")) => Self::Hocon,
            _ if name.starts_with(".env.") => Self::Dotenv,
            _ => return None,
        })
    }

    /// For YAML, `source` is one document of a stream.
    pub fn parse(self, source: Source, context: &Context) -> Document {
        let has_bom = source.has_bom;
        let mut document = match self {
            Self::Hocon => hocon::parse(source, context),
            Self::Yaml => yaml::parse(source),
            Self::Json => json::parse(source),
            Self::Toml => toml::parse(source),
            Self::Properties => properties::parse(source),
            Self::Dotenv => dotenv::parse(source, dotenv::Reader::Common, context),
            Self::DockerEnv => dotenv::parse(source, dotenv::Reader::Docker, context),
            Self::ComposeEnv => dotenv::parse(source, dotenv::Reader::Compose, context),
            Self::Pem => pem::parse(source),
        };
        let text = document.sources[0].text.trim_end();
        if matches!(self.family(), Self::Dotenv | Self::Hocon) && text.contains('\r') && !text.contains('\n') {
            let message = "its lines end with a carriage return alone, so it is read as one line";
            let problem = Problem::new(Flaw::Surprise, Span::default(), message);
            document.problems.push(problem.fix("save the file with LF or CRLF line endings"));
        }
        let harm = match self {
            Self::Json => "many JSON readers refuse",
            Self::Properties => "Java reads as part of the first line",
            _ => return document,
        };
        if has_bom {
            let message = format!("begins with a byte order mark, which {harm}");
            let problem = Problem::new(Flaw::Surprise, Span::default(), message);
            document.problems.push(problem.fix("save it as UTF-8 with no byte order mark"));
        }
        document
    }
}
