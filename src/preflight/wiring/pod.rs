//! A workload's pod, and whether the volumes that its containers name are there.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::names::{advice, is_placeholder, name_at};
use crate::document::{Node, Value};
use crate::kube::{self, Object};
use crate::policy::{HolderKind, RuleId, Severity};
use crate::preflight::Finding;
use crate::text;

const NEED_SELECTOR: [&str; 4] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"];

pub struct Pod<'a> {
    pub object: &'a Object<'a>,
    pub spec: &'a Node,
    pub labels: Option<&'a Node>,
    /// Kubernetes would run it as it stands: it is neither a patch nor a custom resource.
    pub is_whole: bool,
}

impl<'a> Pod<'a> {
    pub fn of(object: &'a Object<'a>) -> Option<Self> {
        let place = kube::pod_spec(object)?;
        let root = object.place.node;
        let containers = place.node.items_at(&["containers"]);
        let needs_selector = NEED_SELECTOR.contains(&object.kind) && root.str_at(&["apiVersion"]) == Some("apps/v1");
        let is_whole = object.is_built_in()
            && !containers.is_empty()
            && containers.iter().all(|container| container.get("image").is_some())
            && (!needs_selector || root.at(&["spec", "selector"]).is_some());
        Some(Self { object, spec: place.node, labels: place.parent?.at(&["metadata", "labels"]), is_whole })
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        let spec = self.spec;
        ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(|list| spec.items_at(&[list]))
    }

    pub fn volumes(&self) -> &'a [Node] {
        self.spec.items_at(&["volumes"])
    }

    /// An error about the value of `key` in `map`, which is shown, so it must be a name or a number.
    pub fn error(&self, rule: RuleId, subject: &str, message: String, map: &Node, key: &str) -> Finding {
        let (span, key) = map.entry(key).map_or((map.span, None), |entry| (entry.node.span, Some(entry.key)));
        let location = self.object.locate(span, key).public(key.is_some());
        Finding::new(rule, subject, message).at(location).within(&self.object.title())
    }

    pub fn title_of(&self, container: &Node) -> String {
        let name = container.str_at(&["name"]).unwrap_or_default();
        format!("{}, container {}", self.object.title(), text::clip(name, 100))
    }

    pub fn as_sure_as_it_is(&self, finding: Finding) -> Finding {
        if self.is_whole { finding } else { finding.severity(Severity::Warning) }
    }

    pub fn check_volumes(&self) -> Vec<Finding> {
        let claims = self.object.place.node.items_at(&["spec", "volumeClaimTemplates"]);
        let claimed = claims.iter().map(|claim| claim.str_at(&["metadata", "name"]));
        let known: Option<IndexSet<&str>> =
            self.volumes().iter().map(|volume| volume.str_at(&["name"])).chain(claimed).collect();
        let Some(known) = known.filter(|known| !known.iter().any(|name| is_placeholder(name))) else {
            return Vec::new();
        };
        let mut findings = Vec::new();
        for container in self.containers() {
            let mounts = ["volumeMounts", "volumeDevices"].into_iter().flat_map(|list| container.items_at(&[list]));
            let files = container.items_at(&["env"]).iter().filter_map(|entry| entry.at(&["valueFrom", "fileKeyRef"]));
            for (user, key) in mounts.map(|mount| (mount, "name")).chain(files.map(|file| (file, "volumeName"))) {
                let Some((name, _)) = name_at(user, key).filter(|(name, _)| !known.contains(name)) else { continue };
                let message = "the pod has no volume of this name".to_owned();
                let finding = self.error(RuleId::MissingVolume, name, message, user, key);
                let fix = advice(name, known.iter().copied(), "add it under volumes, or remove what names it");
                findings
                    .push(finding.within(&self.title_of(container)).cause("the API server refuses the pod").fix(fix));
            }
        }
        findings
    }
}

/// A container's `command` and `args`, as they are written.
pub fn words(container: &Node) -> Vec<Cow<'_, str>> {
    word_nodes(container).map(|word| word.text().unwrap_or_default()).collect()
}

pub fn word_nodes(container: &Node) -> impl Iterator<Item = &Node> {
    container.items_at(&["command"]).iter().chain(container.items_at(&["args"]))
}

/// The ConfigMaps and Secrets that a volume shows as files, each with the key under which it has its name.
pub fn sources(volume: &Node) -> impl Iterator<Item = (HolderKind, &Node, &'static str)> {
    let (all, secret_name) = match volume.at(&["projected", "sources"]) {
        Some(projected) => (projected.items(), "name"),
        None => (std::slice::from_ref(volume), "secretName"),
    };
    all.iter().filter_map(move |source| {
        let config_map = source.get("configMap").map(|inner| (HolderKind::ConfigMap, inner, "name"));
        config_map.or_else(|| Some((HolderKind::Secret, source.get("secret")?, secret_name)))
    })
}

pub fn is_true(node: &Node, key: &str) -> bool {
    node.get(key).is_some_and(|flag| flag.value == Value::Bool(true))
}
