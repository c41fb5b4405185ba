//! The lock: what each image runs, as its registry said. Users store locks, so every release must read all earlier
//! versions. The file is TOML in the order of the images' names, so that a change to one image changes only its lines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text;

const VERSION: i64 = 1;
pub const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Lock {
    images: BTreeMap<String, Image>,
    /// Why each of these images could not be looked up. The file does not have them.
    failures: BTreeMap<String, String>,
}

/// What an image runs on one platform.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub entrypoint: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cmd: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_signal: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Entry", into = "Entry")]
pub struct Image {
    pub digest: String,
    pub runs: Runs,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Runs {
    /// The image is only for Linux, and runs the same on each architecture.
    Everywhere(Process),
    /// Each key is `OS/ARCHITECTURE[/VARIANT]`.
    ByPlatform(BTreeMap<String, Process>),
}

/// An image as the file has it. serde cannot both flatten a struct and refuse unknown keys.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    digest: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    entrypoint: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cmd: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stop_signal: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    platforms: BTreeMap<String, Process>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: i64,
    #[serde(default)]
    images: BTreeMap<String, Image>,
}

impl TryFrom<Entry> for Image {
    type Error = &'static str;

    fn try_from(Entry { digest, entrypoint, cmd, stop_signal, platforms }: Entry) -> Result<Self, Self::Error> {
        let common = Process { entrypoint, cmd, stop_signal };
        if platforms.is_empty() {
            Ok(Self { digest, runs: Runs::Everywhere(common) })
        } else if common == Process::default() {
            Ok(Self { digest, runs: Runs::ByPlatform(platforms) })
        } else {
            Err("an image with `platforms` has its entrypoint, cmd and stop_signal only there")
        }
    }
}

impl From<Image> for Entry {
    fn from(Image { digest, runs }: Image) -> Self {
        let (Process { entrypoint, cmd, stop_signal }, platforms) = match runs {
            Runs::Everywhere(process) => (process, BTreeMap::new()),
            Runs::ByPlatform(platforms) => (Process::default(), platforms),
        };
        Self { digest, entrypoint, cmd, stop_signal, platforms }
    }
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, String> {
        let describe = |error: toml::de::Error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, text::clip(error.message().trim(), 200))
        };
        #[derive(Deserialize)]
        struct Head {
            version: Option<i64>,
        }
        match toml::from_str::<Head>(text).map_err(describe)?.version {
            Some(VERSION) => {}
            Some(later) if later > VERSION => return Err("a later release of unwedge wrote it; use that one".into()),
            _ => return Err(format!("it has no `version = {VERSION}`; `kubectl unwedge lock` writes a lock")),
        }
        let mut lock = Self::default();
        for (name, image) in toml::from_str::<File>(text).map_err(describe)?.images {
            if lock.get(&name).is_some_and(|other| *other != image) {
                return Err(format!("it has {} twice, under two of its names", text::quote(&full_name(&name))));
            }
            lock.insert(&name, image);
        }
        Ok(lock)
    }

    pub fn insert(&mut self, name: &str, image: Image) {
        self.images.insert(full_name(name), image);
    }

    pub fn get(&self, name: &str) -> Option<&Image> {
        self.images.get(&full_name(name))
    }

    pub fn failure(&self, name: &str) -> Option<&str> {
        self.failures.get(&full_name(name)).map(String::as_str)
    }
}

/// Only the program that talks to registries makes locks.
#[cfg(any(test, feature = "cluster"))]
impl Lock {
    /// Notes why an image could not be looked up, for the warning about each container that needs it.
    #[cfg(feature = "cluster")]
    pub fn insert_failure(&mut self, name: &str, reason: String) {
        self.failures.insert(full_name(name), reason);
    }

    pub fn to_text(&self) -> Result<String, toml::ser::Error> {
        let file = toml::to_string(&File { version: VERSION, images: self.images.clone() })?;
        Ok(format!("# What each image runs, for `unwedge inject --lock`. `kubectl unwedge lock` wrote it.\n{file}"))
    }
}

#[cfg(any(test, feature = "cluster"))]
impl Image {
    pub fn new(digest: String, platforms: BTreeMap<String, Process>) -> Self {
        let is_alike =
            |first: &&Process| platforms.iter().all(|(name, own)| name.starts_with("linux/") && own == *first);
        let common = platforms.values().next().filter(is_alike).cloned();
        Self { digest, runs: common.map_or(Runs::ByPlatform(platforms), Runs::Everywhere) }
    }
}

/// Completes an image's name as containerd does, so that `nginx` is `docker.io/library/nginx:latest`.
pub fn full_name(name: &str) -> String {
    let name = name.trim();
    let is_host =
        |first: &str| first.contains(['.', ':']) || first == "localhost" || first.contains(char::is_uppercase);
    let (host, path) = match name.split_once('/').filter(|(first, _)| is_host(first)) {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some(both) => both,
        None => ("docker.io", name),
    };
    let library = if host == "docker.io" && !path.contains('/') { "library/" } else { "" };
    let tag = if path.contains([':', '@']) { "" } else { ":latest" };
    format!("{host}/{library}{path}{tag}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(platforms: &[(&str, &str)]) -> Image {
        let process = |word: &str| Process { entrypoint: vec![word.to_owned()], ..Process::default() };
        Image::new("sha256:1".into(), platforms.iter().map(|(name, word)| (name.to_string(), process(word))).collect())
    }

    #[test]
    fn a_lock_names_platforms_only_where_they_differ_and_reads_back_the_same() {
        let mut lock = Lock::default();
        lock.insert("r.example/b:1", image(&[("linux/amd64", "/a \"$(B)\"\n"), ("linux/arm64", "/b")]));
        lock.insert("a", image(&[("linux/amd64", "/a"), ("linux/arm64", "/a")]));
        let text = lock.to_text().unwrap();
        let first =
            "version = 1\n\n[images.\"docker.io/library/a:latest\"]\ndigest = \"sha256:1\"\nentrypoint = [\"/a\"]\n\n";
        assert!(text.contains(first) && text.contains("platforms.\"linux/arm64\"]"), "{text}");
        assert_eq!(Lock::parse(&text), Ok(lock));
        assert!(matches!(image(&[("windows/amd64", "a")]).runs, Runs::ByPlatform(_)));
    }

    #[test]
    fn each_name_of_an_image_is_the_same_image() {
        for name in ["nginx", "library/nginx:latest", "docker.io/nginx", "index.docker.io/library/nginx"] {
            assert_eq!(full_name(name), "docker.io/library/nginx:latest");
        }
        assert_eq!(full_name("localhost:5000/a"), "localhost:5000/a:latest");
        assert_eq!(full_name("a@sha256:1"), "docker.io/library/a@sha256:1");
    }
}
