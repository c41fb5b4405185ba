//! What preflight keeps of a workload's containers after their document has been dropped.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::Object;
use crate::document::{Location, Map, Node, Place, Value};
use crate::policy::{HolderKind, Identity};
use crate::types;

pub struct Container {
    /// How messages name the container, as in "Deployment web, container app".
    pub title: String,
    pub identity: Identity,
    pub is_init: bool,
    pub location: Location,
    pub namespace: Option<SmolStr>,
    pub has_service_links: bool,
    /// Without a `command`, the image's entrypoint gets the `args`.
    pub has_command: bool,
    /// The words of `command` and `args`, each with its line.
    pub command: Box<[(SmolStr, usize)]>,
    /// The lower of its own limit and its pod's, in bytes.
    pub memory_limit: Option<u64>,
    /// Each source of variables, after the prefix that it puts before its keys.
    pub env_from: Box<[(SmolStr, Option<Reference>)]>,
    pub env: Box<[(SmolStr, Setting, Location)]>,
    pub mounts: Box<[Mount]>,
}

#[derive(Clone)]
pub struct Reference {
    pub kind: HolderKind,
    pub name: SmolStr,
}

pub enum Setting {
    /// The value as it is written, before `$(VAR)` is expanded.
    Text(SmolStr),
    Key(Box<KeyReference>),
    Unknown,
}

pub struct KeyReference {
    pub from: Reference,
    pub key: SmolStr,
}

/// A ConfigMap or Secret, and where its keys appear as files.
pub struct Mount {
    pub from: Reference,
    pub directory: SmolStr,
    sub_path: Option<SmolStr>,
    /// The paths of each key that the volume lists. If it lists none, each key is its own path.
    items: Map<Vec<String>>,
    /// No other source shares its volume.
    pub is_alone: bool,
}

impl Mount {
    /// Tells apart the mounts that put the keys of a store at different paths.
    pub fn layout(&self) -> String {
        format!("{:?}", (&self.directory, &self.sub_path, &self.items))
    }

    pub fn paths_of(&self, key: &str) -> Vec<String> {
        let listed = self.items.get(key).into_iter().flatten().map(String::as_str);
        listed.chain(self.items.is_empty().then_some(key)).filter_map(|inner| self.path_in_container(inner)).collect()
    }

    /// Whether the mount's `subPath` or `items` ask for a key to be at `path`, whether or not there is such a key.
    pub fn promises(&self, path: &str) -> bool {
        if self.items.is_empty() {
            return self.is_alone
                && self.sub_path.as_ref().is_some_and(|sub| !sub.starts_with(".."))
                && path == self.directory;
        }
        self.items.values().flatten().any(|inner| self.path_in_container(inner).is_some_and(|own| own == path))
    }

    /// Turns a path in the volume into the path at which the container sees it.
    fn path_in_container(&self, inner: &str) -> Option<String> {
        match &self.sub_path {
            None => Some(format!("{}/{inner}", self.directory)),
            Some(sub) if sub == inner => Some(self.directory.to_string()),
            Some(sub) => Some(format!("{}/{}", self.directory, inner.strip_prefix(sub.as_str())?.strip_prefix('/')?)),
        }
    }
}

/// Custom resources such as a Rollout keep their pod where a Deployment does.
pub fn pod_spec<'a>(object: &Object<'a>) -> Option<Place<'a>> {
    let steps: &[&str] = match object.kind {
        "Pod" => &["spec"],
        "PodTemplate" => &["template", "spec"],
        "CronJob" => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => &["spec", "template", "spec"],
    };
    steps.iter().try_fold(object.place.clone(), |place, step| place.get(step))
}

pub fn containers(object: &Object) -> Vec<Container> {
    let Some(pod) = pod_spec(object).map(|place| place.node) else { return Vec::new() };
    let volumes =
        pod.items_at(&["volumes"]).iter().filter_map(|volume| Some((volume.str_at(&["name"])?, volume))).collect();
    let lists = ["containers", "initContainers", "ephemeralContainers"].into_iter();
    let all = lists.flat_map(|list| pod.items_at(&[list]).iter().map(move |node| (node, list != "containers")));
    all.filter(|(node, _)| node.as_map().is_some())
        .map(|(node, is_init)| container(object, pod, &volumes, node, is_init))
        .collect()
}

fn text(node: &Node, keys: &[&str]) -> Option<SmolStr> {
    Some(node.at(keys)?.text()?.into())
}

fn container(object: &Object, pod: &Node, volumes: &HashMap<&str, &Node>, node: &Node, is_init: bool) -> Container {
    let words = ["command", "args"].into_iter().flat_map(|key| node.items_at(&[key]));
    let line = |word: &Node| object.source.line_at(word.span.start as usize).0;
    let command: Box<[_]> = words.filter_map(|word| Some((text(word, &[])?, line(word)))).collect();
    let joined = Vec::from_iter(command.iter().map(|(word, _)| word.as_str())).join(" ");
    // A limit of zero is no limit.
    let limit = |holder| types::bytes(&text(holder, &["resources", "limits", "memory"])?).filter(|bytes| *bytes > 0);
    let [name, image] = ["name", "image"].map(|key| text(node, &[key]).unwrap_or_default());
    let location = match node.entry("name") {
        Some(name) => object.locate(name.node.span, Some(name.key)),
        None => object.locate(node.span, None),
    };
    let env_from = node.items_at(&["envFrom"]).iter().map(|source| {
        (
            text(source, &["prefix"]).unwrap_or_default(),
            reference(source, "configMapRef", "secretRef").map(|(from, _)| from),
        )
    });
    Container {
        title: format!("{}, container {}", object.title(), crate::text::clip(&name, 100)),
        identity: Identity { name: name.into(), image: image.into(), command: joined },
        is_init,
        location: location.public(true),
        namespace: object.namespace.map(Into::into),
        has_service_links: pod.get("enableServiceLinks").is_none_or(|links| links.value != Value::Bool(false)),
        has_command: !node.items_at(&["command"]).is_empty(),
        command,
        memory_limit: [node, pod].into_iter().filter_map(limit).min(),
        env_from: env_from.collect(),
        env: node.items_at(&["env"]).iter().filter_map(|entry| variable(object, entry)).collect(),
        mounts: node.items_at(&["volumeMounts"]).iter().filter_map(|mount| mounts(mount, volumes)).flatten().collect(),
    }
}

/// Reads the reference under whichever of the two keys `node` has, and also returns that key's node.
fn reference<'a>(node: &'a Node, config_map: &str, secret: &str) -> Option<(Reference, &'a Node)> {
    [(HolderKind::ConfigMap, config_map), (HolderKind::Secret, secret)].into_iter().find_map(|(kind, key)| {
        let inner = node.get(key)?;
        Some((Reference { kind, name: text(inner, &["name"]).or_else(|| text(inner, &["secretName"]))? }, inner))
    })
}

fn variable(object: &Object, node: &Node) -> Option<(SmolStr, Setting, Location)> {
    let name = node.entry("name")?;
    let source = node.get("valueFrom").filter(|source| !source.is_null());
    let value = node.entry("value").filter(|value| !value.node.is_null());
    let setting = match (source, value) {
        (Some(source), _) => reference(source, "configMapKeyRef", "secretKeyRef")
            .and_then(|(from, inner)| Some(Setting::Key(Box::new(KeyReference { from, key: text(inner, &["key"])? })))),
        // A number or boolean gets a finding of its own. Once that is fixed with quotes, the value is its text.
        (None, Some(value)) => match &value.node.value {
            Value::String(text) => Some(Setting::Text(text.into())),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
                let written = object.source.text.get(value.node.span.range());
                written.filter(|written| !written.starts_with('*')).map(|written| Setting::Text(written.into()))
            }
            _ => None,
        },
        (None, None) => Some(Setting::Text(SmolStr::default())),
    };
    let location = match value {
        Some(value) if value.node.as_str().is_some_and(|text| text.contains('\n')) => {
            object.locate(value.key, Some(value.key))
        }
        Some(value) => object.locate(value.node.span, Some(value.key)),
        None => object.locate(name.node.span, Some(name.key)).public(true),
    };
    Some((name.node.text()?.into(), setting.unwrap_or(Setting::Unknown), location))
}

fn mounts(mount: &Node, volumes: &HashMap<&str, &Node>) -> Option<Vec<Mount>> {
    let volume = *volumes.get(mount.str_at(&["name"])?).filter(|_| mount.get("subPathExpr").is_none())?;
    let directory = mount.str_at(&["mountPath"])?.trim_end_matches('/');
    let sources = volume.at(&["projected", "sources"]).map_or(std::slice::from_ref(volume), Node::items);
    let references = sources.iter().filter_map(|source| reference(source, "configMap", "secret"));
    let each = references.map(|(from, inner)| Mount {
        from,
        directory: directory.into(),
        sub_path: text(mount, &["subPath"]).map(|sub| normalise(&sub)).filter(|sub| !sub.is_empty()).map(Into::into),
        items: paths_by_key(inner.items_at(&["items"])),
        is_alone: sources.len() == 1,
    });
    Some(each.collect())
}

fn paths_by_key(items: &[Node]) -> Map<Vec<String>> {
    let mut paths = Map::<Vec<String>>::default();
    for (key, path) in items.iter().filter_map(|item| text(item, &["key"]).zip(text(item, &["path"]))) {
        paths.entry(key.into()).or_default().push(normalise(&path));
    }
    paths
}

/// The kubelet takes `./a//b/` for `a/b`.
fn normalise(relative: &str) -> String {
    Vec::from_iter(relative.split('/').filter(|step| !matches!(*step, "" | "."))).join("/")
}
