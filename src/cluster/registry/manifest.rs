//! Follows an image's index and manifests to the config of each platform.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE, ImageIndexEntry, OciImageManifest, OciManifest,
};
use serde::Deserialize;

use super::Error;
use super::name::is_digest;
use super::options::is_below;
use super::session::Session;
use crate::kube::lock::{Image, Process};

const MAX_MANIFESTS: usize = 64;
const MAX_PROCESS_BYTES: usize = 64 << 10;
/// A pod waits for the look-up, and an official image has about eight platforms.
const AT_ONCE: usize = 8;

/// Only what we need is read, so that an oddity in the history or a date does not lose the image.
#[derive(Deserialize)]
struct ConfigFile {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    config: Option<Config>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    #[serde(alias = "entrypoint")]
    entrypoint: Option<Vec<String>>,
    #[serde(alias = "cmd")]
    cmd: Option<Vec<String>>,
    stop_signal: Option<String>,
}

/// A manifest that an index lists.
struct Child {
    digest: String,
    platform: Option<String>,
}

enum Found {
    Children(Vec<Child>),
    Platform(String, Process),
    /// A signature, an attestation or another artifact.
    Nothing,
}

/// With no `wanted` platform, all are read.
pub async fn read(session: &Session<'_>, version: &str, wanted: &[String]) -> Result<Image, Error> {
    let is_wanted = |platform: &str| wanted.is_empty() || wanted.iter().any(|own| is_below(platform, own));
    let (digest, root) = visit(session, version, None).await?;
    let mut found = vec![root];
    let mut waiting = Vec::new();
    let mut platforms = BTreeMap::new();
    let mut visits = 0;
    while !found.is_empty() {
        for one in found {
            match one {
                Found::Children(children) => {
                    waiting
                        .extend(children.into_iter().filter(|child| child.platform.as_deref().is_none_or(is_wanted)));
                }
                // A runtime takes the first manifest that fits its platform.
                Found::Platform(name, process) if is_wanted(&name) => _ = platforms.entry(name).or_insert(process),
                Found::Platform(..) | Found::Nothing => {}
            }
        }
        if visits + waiting.len() > MAX_MANIFESTS {
            return Err(Error::TooLarge);
        }
        let batch =
            Vec::from_iter(waiting.drain(..waiting.len().min(AT_ONCE)).map(|child| visit_child(session, child)));
        visits += batch.len();
        found = try_join_all(batch).await?;
    }
    if platforms.is_empty() { Err(Error::NoPlatform) } else { Ok(Image::new(digest, platforms)) }
}

async fn visit_child(session: &Session<'_>, child: Child) -> Result<Found, Error> {
    match visit(session, &child.digest, child.platform).await {
        // A mirror often holds only some platforms of an index, and no node can run the others.
        Err(Error::NotFound(_)) => Ok(Found::Nothing),
        other => other.map(|(_, found)| found),
    }
}

async fn visit(session: &Session<'_>, version: &str, platform: Option<String>) -> Result<(String, Found), Error> {
    let (digest, bytes) = session.fetch("manifests", version).await?;
    let manifest = serde_json::from_slice(&bytes).map_err(|_| Error::Malformed("no manifest of schema 2 or OCI"))?;
    drop(bytes);
    let config = match manifest {
        OciManifest::ImageIndex(index) => {
            return Ok((digest, Found::Children(index.manifests.into_iter().filter_map(child).collect())));
        }
        OciManifest::Image(image) => config_digest(image),
    };
    let Some(config) = config else { return Ok((digest, Found::Nothing)) };
    let (_, bytes) = session.fetch("blobs", &config).await?;
    let file: ConfigFile =
        serde_json::from_slice(&bytes).map_err(|_| Error::Malformed("an image config that is not valid"))?;
    let own =
        || platform_name(file.os.as_deref().unwrap_or("linux"), file.architecture.as_deref(), file.variant.as_deref());
    let platform = platform.unwrap_or_else(own);
    let Config { entrypoint, cmd, stop_signal } = file.config.unwrap_or_default();
    let process = Process {
        entrypoint: entrypoint.unwrap_or_default(),
        cmd: cmd.unwrap_or_default(),
        stop_signal: stop_signal.filter(|signal| !signal.is_empty()),
    };
    let words = process.entrypoint.iter().chain(&process.cmd).chain(&process.stop_signal);
    if words.map(|word| word.len() + size_of::<String>()).sum::<usize>() > MAX_PROCESS_BYTES {
        return Err(Error::TooLarge);
    }
    Ok((digest, if is_attestation(&platform) { Found::Nothing } else { Found::Platform(platform, process) }))
}

fn config_digest(OciImageManifest { config, .. }: OciImageManifest) -> Option<String> {
    let is_image = [IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE].contains(&config.media_type.as_str());
    (is_image && is_digest(&config.digest)).then_some(config.digest)
}

fn child(entry: ImageIndexEntry) -> Option<Child> {
    let platform = entry
        .platform
        .map(|own| platform_name(&own.os.to_string(), Some(&own.architecture.to_string()), own.variant.as_deref()));
    let is_image = is_digest(&entry.digest) && !platform.as_deref().is_some_and(is_attestation);
    is_image.then_some(Child { digest: entry.digest, platform })
}

fn is_attestation(platform: &str) -> bool {
    platform.starts_with("unknown/")
}

fn platform_name(os: &str, architecture: Option<&str>, variant: Option<&str>) -> String {
    let parts = [Some(os), architecture.or(Some("unknown")), variant.filter(|variant| !variant.is_empty())];
    crate::text::clip(&Vec::from_iter(parts.into_iter().flatten()).join("/"), 64)
}
