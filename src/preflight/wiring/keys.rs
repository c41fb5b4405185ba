//! Keys that a pod asks of a ConfigMap or Secret which is in the input, and lacks them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::names::{Name, Names, Site, advice, name_at};
use super::pod::{Pod, is_true, sources};
use crate::document::Node;
use crate::kube::{Reference, Store, Stores};
use crate::policy::{HolderKind, RuleId, Severity};
use crate::preflight::Finding;
use crate::preflight::files::Origin;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Variable,
    Item,
    SubPath,
}

/// A key that a pod asks for, as the manifest has it.
struct Request<'a> {
    used_as: Use,
    /// The name of the variable or the volume.
    user: &'a str,
    kind: HolderKind,
    store: &'a str,
    key: &'a str,
    node: &'a Node,
}

/// A request that the input has not met so far.
struct Open {
    used_as: Use,
    user: Name,
    kind: HolderKind,
    store: Name,
    key: Name,
    namespace: Name,
    site: Site,
    is_pod_whole: bool,
    origin: Origin,
}

#[derive(Default)]
pub struct Keys(Vec<Open>);

impl Keys {
    pub fn add_pod(&mut self, pod: &Pod, origin: Origin, stores: &Stores, names: &mut Names) {
        let object = pod.object;
        let variables = pod.containers().flat_map(|container| container.items_at(&["env"])).filter_map(variable);
        for request in variables.chain(pod.volumes().iter().flat_map(items)).chain(sub_paths(pod)) {
            let from = Reference { kind: request.kind, name: request.store.into() };
            let found = stores.find(&from, object.namespace, &object.source.name);
            if found.is_some_and(|index| gives(&stores.all[index], request.key, request.used_as)) {
                continue;
            }
            self.0.push(Open {
                used_as: request.used_as,
                user: names.add(request.user),
                kind: request.kind,
                store: names.add(request.store),
                key: names.add(request.key),
                namespace: names.add(object.namespace.unwrap_or_default()),
                site: names.site(object, request.node),
                is_pod_whole: pod.is_whole,
                origin,
            });
        }
    }

    pub fn finish(self, stores: &Stores, names: &Names) -> Vec<Finding> {
        self.0.iter().filter_map(|open| open.check(stores, names)).collect()
    }
}

fn variable(entry: &Node) -> Option<Request<'_>> {
    let from = entry.get("valueFrom")?;
    let (kind, source) = [(HolderKind::ConfigMap, "configMapKeyRef"), (HolderKind::Secret, "secretKeyRef")]
        .into_iter()
        .find_map(|(kind, key)| Some((kind, from.get(key).filter(|source| !is_true(source, "optional"))?)))?;
    let (key, node) = name_at(source, "key")?;
    let user = entry.str_at(&["name"])?;
    Some(Request { used_as: Use::Variable, user, kind, store: name_at(source, "name")?.0, key, node })
}

fn items(volume: &Node) -> impl Iterator<Item = Request<'_>> {
    sources(volume).filter(|(_, source, _)| !is_true(source, "optional")).flat_map(move |(kind, source, name_key)| {
        source.items_at(&["items"]).iter().filter_map(move |item| {
            let (key, node) = name_at(item, "key")?;
            let user = volume.str_at(&["name"])?;
            Some(Request { used_as: Use::Item, user, kind, store: name_at(source, name_key)?.0, key, node })
        })
    })
}

/// The `subPath` of a mount is a key if its volume shows one whole ConfigMap or Secret.
fn sub_paths<'a>(pod: &Pod<'a>) -> Vec<Request<'a>> {
    let whole_store = |volume: &'a Node| {
        let (kind, source, name_key) = sources(volume).next().filter(|_| volume.get("projected").is_none())?;
        let is_whole = source.items_at(&["items"]).is_empty() && !is_true(source, "optional");
        Some((volume.str_at(&["name"]).filter(|_| is_whole)?, (kind, name_at(source, name_key)?.0)))
    };
    let stores: HashMap<_, _> = pod.volumes().iter().filter_map(whole_store).collect();
    let request = |mount: &'a Node| {
        let (key, node) = name_at(mount, "subPath").filter(|(key, _)| !key.contains('/') && *key != ".")?;
        let (&user, &(kind, store)) = stores.get_key_value(mount.str_at(&["name"])?)?;
        Some(Request { used_as: Use::SubPath, user, kind, store, key, node })
    };
    let mut seen = HashSet::new();
    let mounts = pod.containers().flat_map(|container| container.items_at(&["volumeMounts"]));
    mounts.filter_map(request).filter(|request| seen.insert((request.user, request.key))).collect()
}

fn gives(store: &Store, key: &str, used_as: Use) -> bool {
    if used_as == Use::Variable { store.variable(key).is_some() } else { store.items.contains_key(key) }
}

impl Open {
    fn check(&self, stores: &Stores, names: &Names) -> Option<Finding> {
        let from = Reference { kind: self.kind, name: names[self.store].into() };
        let namespace = Some(&names[self.namespace]).filter(|namespace| !namespace.is_empty());
        let store = &stores.all[stores.find(&from, namespace, &names[self.site.file])?];
        let key = &names[self.key];
        if store.may_be_filled || gives(store, key, self.used_as) {
            return None;
        }
        let (lead, cause) = match self.used_as {
            Use::Variable => ("reads", "the kubelet cannot create the container"),
            Use::Item => ("this volume lists", "the kubelet cannot mount the volume, so the pod never starts"),
            Use::SubPath => ("a subPath of this volume names", "an empty directory is mounted in place of the file"),
        };
        let (message, fix) = if store.items.contains_key(key) {
            (format!("{lead} the key {key}, which {} has only as binaryData", store.title), "move it under data".into())
        } else {
            let known = store.items.keys().map(String::as_str);
            let fix = advice(key, known, &format!("add {key} to {}", store.title));
            (format!("{lead} the key {key}, which {} lacks", store.title), fix)
        };
        // The directories of a tree may hold programs that are never deployed together.
        let store_file = store.items.values().next().and_then(|item| item.location.file.as_deref()).unwrap_or_default();
        let is_beside = Path::new(store_file).parent() == Path::new(&names[self.site.file]).parent();
        let is_sure = self.is_pod_whole
            && (is_beside || self.origin != Origin::Found)
            && self.used_as != Use::SubPath
            && stores.is_defined_once(&from, namespace);
        let finding = names.warning(RuleId::MissingKey, &names[self.user], message, self.site).cause(cause).fix(fix);
        Some(if is_sure { finding.severity(Severity::Error) } else { finding })
    }
}
