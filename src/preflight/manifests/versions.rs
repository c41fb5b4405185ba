//! Whether the comment, labels and images of one file name the same release.

use indexmap::IndexSet;

use crate::document::edit::Edit;
use crate::document::{Location, Source, Span};
use crate::kube::{self, Object};
use crate::policy::{Identity, Policy, RuleId, VersionRule};
use crate::preflight::Finding;
use crate::text;

/// A comment or label that names a release.
struct Marker {
    subject: String,
    version: String,
    span: Span,
    location: Location,
    within: String,
}

struct Image {
    /// An index into the rule's images.
    index: usize,
    tag: String,
    location: Location,
    within: String,
}

/// What one file says, for one rule.
pub struct Versions<'a> {
    policy: &'a Policy,
    rule: &'a VersionRule,
    markers: Vec<Marker>,
    images: Vec<Image>,
}

impl<'a> Versions<'a> {
    pub fn of(policy: &'a Policy) -> Vec<Self> {
        policy.version.iter().map(|rule| Self { policy, rule, markers: Vec::new(), images: Vec::new() }).collect()
    }

    pub fn add_comments(&mut self, source: &Source) {
        let Some(Ok(pattern)) = self.rule.comment.as_ref().map(|pattern| pattern.anywhere()) else { return };
        let mut start = 0;
        for line in source.text.split_inclusive('\n') {
            if line.starts_with('#')
                && let Some(value) = pattern.captures(line.as_bytes()).and_then(|groups| groups.name("value"))
            {
                let span = Span::new(start + value.start(), start + value.end());
                let lead = Span::new(start, start + value.start());
                let version = String::from_utf8_lossy(value.as_bytes()).into_owned();
                let location = Location::new(source, span, Some(lead)).public(true);
                self.markers.push(Marker {
                    subject: "header".to_owned(),
                    version,
                    span,
                    location,
                    within: String::new(),
                });
            }
            start += line.len();
        }
    }

    pub fn add_object(&mut self, object: &Object) {
        let owner = self.rule.objects.as_ref();
        let is_ours = owner.is_none_or(|label| object.has_label(label));
        let label = self.rule.label.as_ref().filter(|_| is_ours).and_then(|key| Some((key, object.label(key)?)));
        if let Some((key, place)) = label
            && let Some(version) = place.node.text()
        {
            let span = place.node.span;
            let version = version.into_owned();
            let location = object.locate(span, place.key).public(true);
            self.markers.push(Marker { subject: key.clone(), version, span, location, within: object.title() });
        }
        // Another product may have an image of the same name.
        if is_ours || owner.is_some_and(|label| object.label(&label.key).is_none()) {
            let containers = kube::pod_spec(object).map_or(&[][..], |pod| pod.node.items_at(&["containers"]));
            for image in containers.iter().filter_map(|container| container.entry("image")) {
                let identity =
                    Identity { image: image.node.as_str().unwrap_or_default().to_owned(), ..Identity::default() };
                if let (name, Some(tag)) = identity.image_and_tag()
                    && let Some(index) = self.rule.images.iter().position(|known| known == name)
                    && !self.policy.check.allow.iter().any(|allow| allow.covers(RuleId::VersionImage, name))
                {
                    let location = object.locate(image.node.span, Some(image.key)).public(true);
                    self.images.push(Image { index, tag: tag.to_owned(), location, within: object.title() });
                }
            }
        }
    }

    /// The images whose tag is not that of `version`, with the tag that is.
    fn strays(&self, version: &str) -> Vec<(&Image, &str)> {
        let wanted = self.images.iter().filter_map(|image| Some((image, self.rule.tag(version, image.index)?)));
        wanted.filter(|(image, tag)| image.tag != *tag).collect()
    }

    fn is_borne_out(&self, version: &str) -> bool {
        !self.images.is_empty()
            && self.images.iter().all(|image| self.rule.tag(version, image.index) == Some(&image.tag))
    }

    pub fn finish(self) -> Vec<Finding> {
        let rule = self.rule;
        let claimed: IndexSet<&str> = self.markers.iter().map(|marker| rule.bare(&marker.version)).collect();
        let borne_out: Vec<&str> = claimed.iter().copied().filter(|version| self.is_borne_out(version)).collect();
        // Two releases may have the same tags, so the tags only choose among the releases that the file
        // names.
        let (target, is_sure, why) = match (rule.bare(&rule.expected), &borne_out[..], claimed.first()) {
            ("", [only], _) => (*only, true, "the rest of the file is of"),
            ("", _, Some(first)) => (borne_out.first().copied().unwrap_or(first), false, "the file also names"),
            ("", _, None) => return Vec::new(),
            // A file that is wholly of another release needs an upgrade, and not new labels.
            (expected, ..) => {
                (expected, borne_out.is_empty() || self.strays(expected).is_empty(), "the expected release is")
            }
        };
        let spelled = format!("{}{target}", rule.prefix);
        let mut findings = Vec::new();
        for marker in self.markers.iter().filter(|marker| rule.bare(&marker.version) != target) {
            let finding = self.stale(marker, &format!("{why} {spelled}"));
            findings.push(match is_sure {
                true => finding
                    .fix(format!("write {spelled}; --fix does so"))
                    .edit(Edit::Replace(marker.span, spelled.clone())),
                false if rule.expected.is_empty() => finding.fix("name the release with --var version=, and add --fix"),
                false => finding.fix(format!("generate the file again for {spelled}")),
            });
        }
        let strays = self.strays(target);
        let fitting: Vec<_> = rule.releases.keys().filter(|release| self.is_borne_out(release)).collect();
        if let (Some(marker), Some(newest), false) = (self.markers.first(), fitting.last(), strays.is_empty())
            && rule.expected.is_empty()
        {
            let finding = self.stale(marker, &format!("the images are those of {}", text::list(&fitting, "or")));
            findings.push(finding.fix(format!("if {newest} is meant, add --var version={newest} --fix")));
        }
        findings.extend(strays.into_iter().map(|(image, tag)| {
            let name = &rule.images[image.index];
            let message =
                format!("has the tag {}, and {} {spelled} has {tag}", text::clip(&image.tag, 100), rule.product);
            let remedy = if fitting.is_empty() || !rule.expected.is_empty() {
                format!("use {tag}")
            } else {
                "correct the header and labels".to_owned()
            };
            let fix =
                format!("{remedy}; if it is pinned on purpose, add --allow {}:{name}", RuleId::VersionImage.name());
            Finding::new(RuleId::VersionImage, name, message).at(image.location.clone()).within(&image.within).fix(fix)
        }));
        findings
    }

    fn stale(&self, marker: &Marker, truth: &str) -> Finding {
        let message = format!("says {} {}, but {truth}", self.rule.product, text::clip(&marker.version, 100));
        Finding::new(RuleId::VersionMarker, &marker.subject, message).at(marker.location.clone()).within(&marker.within)
    }
}
