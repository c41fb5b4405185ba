//! Which JDK will read the options. No JVM is started to find out.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sources::java_in;
use crate::document::{self, Environment};
use crate::preflight::suspicions::Setting;
use crate::sys::worker;

/// A directory on PATH may be on a mount that hangs, and a verdict may be waiting for us.
const PATIENCE: Duration = Duration::from_millis(250);
const MAX_RELEASE_FILE_BYTES: u64 = 64 << 10;
/// The tags of these images begin with the release.
const JDK_IMAGES: [&str; 5] = ["openjdk", "temurin", "corretto", "sapmachine", "jre"];

#[derive(Clone, Copy)]
pub enum Jdk {
    HotSpot {
        release: u32,
        /// Completes "JDK 17, which ...".
        told_by: &'static str,
        is_sure: bool,
    },
    /// It has options of its own, and ignores the -XX options that it does not know.
    OpenJ9,
}

impl Jdk {
    pub fn find(env: &Environment, setting: &Setting) -> Option<Self> {
        let of_variable = || {
            let version = env.value("JAVA_VERSION")?;
            Self::named(
                version,
                number(version.trim_start_matches(|c: char| !c.is_ascii_digit())),
                "JAVA_VERSION names",
            )
        };
        let installed = if setting.is_here { installed(env, setting) } else { None };
        installed.or_else(of_variable).or_else(|| of_image(setting.image.as_deref()?))
    }

    fn named(text: &str, release: Option<u32>, told_by: &'static str) -> Option<Self> {
        let text = text.to_lowercase();
        if ["openj9", "semeru", "ibmjava"].iter().any(|mark| text.contains(mark)) {
            return Some(Self::OpenJ9);
        }
        Some(Self::HotSpot { release: release?, told_by, is_sure: false })
    }
}

/// The release that `version` begins with, as in `17.0.2`, `8u312` or `1.8.0`.
fn number(version: &str) -> Option<u32> {
    let version = version.strip_prefix("1.").filter(|rest| rest.starts_with(['6', '7', '8'])).unwrap_or(version);
    let digits = version.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok().filter(|release| (6..100).contains(release))
}

/// Reads names such as `eclipse-temurin:21-jre`, `builder:3.1-jdk17` and `distroless/java17-debian12`.
fn of_image(image: &str) -> Option<Jdk> {
    let last = image.split('@').next()?.rsplit('/').next()?;
    let (name, tag) = last.split_once(':').unwrap_or((last, ""));
    let after = |word: &str| number(last.split_once(word)?.1.trim_start_matches(['-', '_']));
    let release = if JDK_IMAGES.iter().any(|word| name.contains(word)) { number(tag) } else { None };
    let release = release.or_else(|| ["jdk", "jre", "java", "temurin", "corretto"].into_iter().find_map(after));
    Jdk::named(image, release, "the image's name suggests")
}

/// Reads the `release` file of the JDK that the command names, or else of the one that a script would find.
fn installed(env: &Environment, setting: &Setting) -> Option<Jdk> {
    let named = java_in(&setting.command).map(|at| setting.command[at].text.as_str());
    let on_path = std::env::split_paths(env.value("PATH").unwrap_or_default()).map(|directory| directory.join("java"));
    let candidates: Vec<PathBuf> = match named {
        Some("java") => on_path.collect(),
        Some(path) => vec![path.into()],
        None => {
            env.value("JAVA_HOME").map(|home| Path::new(home).join("bin/java")).into_iter().chain(on_path).collect()
        }
    };
    let read = move || {
        let java = candidates.iter().find_map(|path| path.canonicalize().ok())?;
        // JDK 8 has its launcher in jre/bin too.
        let mut homes = java.ancestors().skip(2).take(2);
        homes.find_map(|home| document::read_regular(&home.join("release"), MAX_RELEASE_FILE_BYTES).ok())
    };
    let text = worker::run("jdk", read).ok()?.wait(PATIENCE).ok()??;
    let version = text.lines().find_map(|line| line.strip_prefix("JAVA_VERSION="))?.trim_matches('"');
    match Jdk::named(&text, number(version), "is installed here")? {
        Jdk::HotSpot { release, told_by, .. } => Some(Jdk::HotSpot { release, told_by, is_sure: named.is_some() }),
        Jdk::OpenJ9 => Some(Jdk::OpenJ9),
    }
}
