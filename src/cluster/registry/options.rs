//! The options that say which registries are asked, and how.

use clap::{Arg, ArgAction, ArgMatches};
use reqwest::Certificate;

use super::Error;
use super::name::{self, DOCKER_HUB, Name, Pattern, Source};
use crate::cli::Usage;
use crate::{document, text};

pub fn arguments() -> [Arg; 4] {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help).action(ArgAction::Append).help_heading("Registries")
    };
    [
        option("registry-ca", "FILE", "Trust the certificate authorities in this PEM file too"),
        option("registry-mirror", "REGISTRY=MIRROR", "Ask MIRROR first, as in docker.io=mirror.example/hub"),
        option("allow-registry", "HOST[/PATH]", "Ask no other registry, token server or blob store [default: any]"),
        option("platform", "OS[/ARCH]", "Pass over an image's other platforms, which no node has [default: all]"),
    ]
}

pub struct Options {
    pub authorities: Vec<Certificate>,
    mirrors: Vec<Mirror>,
    pub allowed: Allowed,
    pub platforms: Vec<String>,
}

struct Mirror {
    registry: String,
    scheme: Option<String>,
    host: String,
    /// What goes before each repository's name. It is empty, or ends with a slash.
    prefix: String,
}

/// With no pattern, everything is allowed.
#[derive(Clone)]
pub struct Allowed(Vec<Pattern>);

impl Allowed {
    fn has_image(&self, name: &Name) -> bool {
        let is_inside = |path: &str| path.is_empty() || is_below(&name.repository, path.trim_end_matches('/'));
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.has_host(&name.host) && is_inside(&pattern.path))
    }

    /// Whether a registry may send us on to this host, for a token or a blob.
    pub fn has_host(&self, host: &str) -> bool {
        let host = if host == "auth.docker.io" { DOCKER_HUB } else { host };
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.has_host(host))
    }
}

/// Whether `path` is `parent`, or goes on from it after a slash.
pub fn is_below(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Options {
    pub fn read(matches: &ArgMatches) -> Result<Self, Usage> {
        let values = |name| matches.get_many::<String>(name).into_iter().flatten();
        let items = |name| values(name).flat_map(|list| list.split(',')).map(str::trim);
        let authorities: Result<Vec<_>, _> = values("registry-ca").map(|path| authorities(path)).collect();
        Ok(Self {
            authorities: authorities?.concat(),
            mirrors: items("registry-mirror").map(mirror).collect::<Result<_, _>>()?,
            allowed: Allowed(items("allow-registry").map(allowed).collect::<Result<_, _>>()?),
            platforms: items("platform").map(str::to_lowercase).collect(),
        })
    }

    /// Returns the places to ask for an image, in order.
    pub fn sources(&self, name: &Name) -> Result<Vec<Source>, Error> {
        let mirrors = self.mirrors.iter().filter(|mirror| mirror.registry == name.host);
        let source =
            |one: &Mirror| Source::new(one.scheme.as_deref(), &one.host, one.prefix.clone() + &name.repository);
        let mut sources = Vec::from_iter(mirrors.map(source));
        if self.allowed.has_image(name) {
            sources.push(Source::new(None, &name.host, name.repository.clone()));
        }
        if sources.is_empty() {
            Err(Error::NotAllowed(format!("{}/{}", name.host, name.repository)))
        } else {
            Ok(sources)
        }
    }
}

fn authorities(path: &str) -> Result<Vec<Certificate>, Usage> {
    let text = document::read_text(path.as_ref(), document::MAX_BYTES);
    let text = text.map_err(|error| Usage(format!("--registry-ca: cannot read {path}: {}", text::reason(&error))))?;
    let found = Certificate::from_pem_bundle(text.as_bytes()).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Usage(format!("--registry-ca: {path} has no certificate in PEM")))
}

fn allowed(given: &str) -> Result<Pattern, Usage> {
    let pattern = Pattern::new(given);
    let is_valid = name::is_host(&pattern.host.replace('*', "a"));
    is_valid
        .then_some(pattern)
        .ok_or_else(|| Usage("--allow-registry takes a host, such as *.example or r.example:5000/team".into()))
}

/// The error does not repeat the value, where somebody may have put a password.
fn mirror(given: &str) -> Result<Mirror, Usage> {
    let (registry, url) = given.split_once('=').unwrap_or_default();
    let (scheme, bare) = url.split_once("://").map_or((None, url), |(scheme, bare)| (Some(scheme), bare));
    let (host, path) = bare.trim_end_matches('/').split_once('/').unwrap_or((bare.trim_end_matches('/'), ""));
    let is_valid = name::is_host(registry)
        && name::is_host(host)
        && matches!(scheme, None | Some("http" | "https"))
        && (path.is_empty() || name::is_repository(path));
    if !is_valid {
        return Err(Usage(
            "--registry-mirror takes REGISTRY=[http://]HOST[/PATH], as in docker.io=mirror.example".into(),
        ));
    }
    Ok(Mirror {
        registry: registry.to_ascii_lowercase(),
        scheme: scheme.map(str::to_owned),
        host: host.to_ascii_lowercase(),
        prefix: if path.is_empty() { String::new() } else { format!("{path}/") },
    })
}
