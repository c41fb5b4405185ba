//! Rules for Kubernetes manifests: which containers a policy is for, and what objects must hold.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Glob, Label, List, Pattern, Rule, Severity};
use crate::document::KeyPath;

/// Containers that a policy is for. Each pattern that is given must be found in its field.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Match {
    pub name: Option<Pattern>,
    pub image: Option<Pattern>,
    /// `command` and `args`, joined by spaces.
    pub command: Option<Pattern>,
    /// The ENTRYPOINT of such a container's image, for `inject`. Empty if it has none.
    pub entrypoint: Option<Vec<String>>,
}

/// What a manifest says of a container, to match it by.
#[derive(Debug, Default)]
pub struct Identity {
    pub name: String,
    pub image: String,
    pub command: String,
}

impl Match {
    pub fn fits(&self, container: &Identity) -> bool {
        let finds = |pattern: &Option<Pattern>, text: &str| pattern.as_ref().is_none_or(|own| own.is_found_in(text));
        finds(&self.name, &container.name)
            && finds(&self.image, &container.image)
            && finds(&self.command, &container.command)
    }
}

impl Identity {
    /// The last segment of the image's path, and its tag.
    pub fn image_and_tag(&self) -> (&str, Option<&str>) {
        let named = self.image.split('@').next().unwrap_or_default();
        let last = named.rsplit('/').next().unwrap_or_default();
        last.split_once(':').map_or((last, None), |(name, tag)| (name, Some(tag)))
    }
}

/// Objects of some kinds, and what they must hold.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectRule {
    /// With none, every kind.
    pub kinds: List<String>,
    /// API groups, with "" for the core one. With none, every group.
    pub groups: List<String>,
    pub label: Option<Label>,
    /// May have wildcards.
    pub name: Option<Glob>,
    /// The input must have such an object.
    pub required: bool,
    /// What such roles in the input must grant, between them.
    pub grants: Option<Grants>,
    /// Where the paths below begin. By default, at the object's root.
    pub under: List<KeyPath>,
    /// A rule for each key path.
    pub expect: IndexMap<KeyPath, Rule>,
    /// Paths with no null at any step. A missing key is fine.
    pub no_null: List<KeyPath>,
    /// Of a null, or of an object that the input lacks.
    pub severity: Severity,
    /// Why that is bad.
    pub cause: Option<String>,
}

/// Each verb on each resource.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    /// By default, the core API group.
    #[serde(default)]
    pub group: String,
    pub resources: List<String>,
    pub verbs: List<String>,
}

/// The places in one file that name a product's release, which must agree.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VersionRule {
    /// The product, for messages.
    pub product: String,
    /// The release that the file should be of, if known.
    pub expected: String,
    /// What comes before the number in the product's own spelling, such as "v".
    pub prefix: String,
    /// Matches a comment line, with the release in a group named `value`.
    pub comment: Option<Pattern>,
    /// The label that the product's objects have.
    pub objects: Option<Label>,
    /// The label of theirs that names the release.
    pub label: Option<String>,
    /// The last path segment of each of its images.
    pub images: Vec<String>,
    /// For each release, the tags of those images in the same order, parted by spaces. `-` is none.
    pub releases: IndexMap<String, String>,
}

impl VersionRule {
    /// `version` without the product's prefix, such as "v", which users may leave out.
    pub fn bare<'a>(&self, version: &'a str) -> &'a str {
        version.strip_prefix(&self.prefix).unwrap_or(version)
    }

    pub fn tag(&self, version: &str, image: usize) -> Option<&str> {
        let tags = self.releases.get(&format!("{}{}", self.prefix, self.bare(version)))?;
        tags.split_whitespace().nth(image).filter(|tag| *tag != "-")
    }
}
