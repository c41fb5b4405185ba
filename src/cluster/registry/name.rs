//! The names of images, the places that serve them, and the patterns that stand for several.

use std::fmt::{self, Display, Formatter};

use url::{Host, Url};

use crate::kube::lock;

pub const DOCKER_HUB: &str = "docker.io";

/// Each part is safe to put in a URL. oci-client's parser would hold several megabytes for its regular expression.
#[derive(Debug, PartialEq)]
pub struct Name {
    pub host: String,
    pub repository: String,
    /// The digest if the name has one, and else the tag.
    pub version: String,
}

/// A repository in a registry, or in one of its mirrors.
pub struct Source {
    pub host: String,
    pub repository: String,
    /// Where the registry's API is. With two, the second is tried if the first is not spoken there.
    pub bases: Vec<Url>,
}

impl Name {
    pub fn parse(image: &str) -> Option<Self> {
        let full = lock::full_name(image);
        let (host, path) = full.split_once('/').filter(|_| full.len() <= 600)?;
        let (tagged, digest) = path.split_once('@').map_or((path, None), |(tagged, digest)| (tagged, Some(digest)));
        let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
        let is_valid = is_host(host)
            && is_repository(repository)
            && (1..=128).contains(&tag.len())
            && !tag.starts_with(['.', '-'])
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            && digest.is_none_or(is_digest);
        let version = digest.unwrap_or(tag).to_owned();
        is_valid.then(|| Self { host: host.to_ascii_lowercase(), repository: repository.to_owned(), version })
    }
}

pub fn is_host(host: &str) -> bool {
    host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c))
        && Url::parse(&format!("https://{host}")).is_ok()
}

pub fn is_repository(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    path.split('/').all(|step| step.starts_with(is_plain) && step.chars().all(|c| is_plain(c) || "._-".contains(c)))
}

pub fn is_digest(text: &str) -> bool {
    let Some((algorithm, hex)) = text.split_once(':') else { return false };
    matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128))
        && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let separator = if self.version.contains(':') { '@' } else { ':' };
        write!(f, "{}/{}{separator}{}", self.host, self.repository, self.version)
    }
}

impl Source {
    /// `scheme` is the one that the user gave for a mirror.
    pub fn new(scheme: Option<&str>, host: &str, repository: String) -> Self {
        let api = if host == DOCKER_HUB { "registry-1.docker.io" } else { host };
        let base = |scheme: &str| Url::parse(&format!("{scheme}://{api}/v2/")).ok();
        let schemes = match scheme {
            Some(scheme) => vec![scheme],
            // Plain HTTP comes first, since a TLS server refuses it at once and a plain one may wait for a line's end.
            None if base("https").is_some_and(|url| is_loopback(&url)) => vec!["http", "https"],
            None => vec!["https"],
        };
        Self { host: host.to_owned(), repository, bases: schemes.into_iter().filter_map(base).collect() }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.repository)
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

pub fn host_of(url: &Url) -> String {
    crate::text::clip(&url[url::Position::BeforeHost..url::Position::AfterPort], 100)
}

/// `HOST[:PORT][/PATH]`, where a `*` in the host stands for any part of one label, as in a pull secret.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub host: String,
    pub path: String,
}

impl Pattern {
    pub fn new(given: &str) -> Self {
        let given = given.trim();
        let bare = given.strip_prefix("https://").or(given.strip_prefix("http://")).unwrap_or(given);
        let (host, path) = bare.split_once('/').unwrap_or((bare, ""));
        // Docker's own keys have the version of the API in them.
        let path = path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path);
        Self { host: host.to_ascii_lowercase(), path: path.to_owned() }
    }

    pub fn has_host(&self, host: &str) -> bool {
        let (own, own_port) = self.host.rsplit_once(':').unwrap_or((&self.host, ""));
        let (name, port) = host.rsplit_once(':').unwrap_or((host, ""));
        let fits =
            |(own, label): (&str, &str)| own == label || glob::Pattern::new(own).is_ok_and(|own| own.matches(label));
        own_port == port
            && own.split('.').count() == name.split('.').count()
            && own.split('.').zip(name.split('.')).all(fits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_nothing_that_could_change_the_meaning_of_a_url() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let parsed = |name: &str| Name::parse(name).map(|name| name.to_string());
        assert_eq!(parsed("nginx").unwrap(), "docker.io/library/nginx:latest");
        assert_eq!(parsed(&format!("[::1]:5000/a/b:1@{digest}")).unwrap(), format!("[::1]:5000/a/b@{digest}"));
        for name in
            ["", "a/../b", "r.example/a?b", "u:p@r.example/a", "r.example/A", "a:..", "a:b/c:d", "a@sha256:1", "a:"]
        {
            assert_eq!(parsed(name), None, "{name}");
        }
    }

    #[test]
    fn only_a_registry_on_loopback_is_asked_in_plain_http() {
        let bases = |host| Vec::from_iter(Source::new(None, host, "a".into()).bases.iter().map(Url::to_string));
        assert_eq!(bases("docker.io"), ["https://registry-1.docker.io/v2/"]);
        assert_eq!(bases("localhost.example"), ["https://localhost.example/v2/"]);
        assert_eq!(bases("127.0.0.2:5000"), ["http://127.0.0.2:5000/v2/", "https://127.0.0.2:5000/v2/"]);
    }
}
