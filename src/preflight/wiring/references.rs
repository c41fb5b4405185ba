//! An object that is referred to but absent, while one of nearly its name goes unused. Absence alone says
//! nothing, since the object may well be in the cluster already.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::names::{Id, Kind, Name, Names, RBAC, Site, may_share_namespace, name_at};
use super::pod::{Pod, is_true, sources, word_nodes};
use super::services::backends;
use crate::document::{Node, Value};
use crate::kube::Object;
use crate::policy::{HolderKind, RuleId};
use crate::preflight::Finding;
use crate::preflight::near_miss::differ_widely;

/// How many names on each side, in sorted order, are tried as the twin of an absent one.
const NEIGHBOURS: usize = 4;
/// In a shorter name, changing one letter often makes another real name.
const SHORTEST_WITH_TYPOS: usize = 5;

#[derive(Default)]
pub struct References {
    defined: BTreeMap<Id, ()>,
    /// Each object that is referred to, and the first reference that cannot do without it.
    wanted: BTreeMap<Id, Option<Site>>,
    /// The words of arguments, variables and custom resources. A program may fetch an object of such a name.
    mentioned: Words,
    /// The words of Jobs and custom resources, which may create an object of such a name.
    promised: Words,
}

/// A set of the words that could be names. Only their hashes are kept, to save memory.
#[derive(Default)]
struct Words(HashSet<u64>, RandomState);

impl Words {
    fn add(&mut self, text: &str) {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        for word in words.filter(|word| word.starts_with(|c: char| c.is_ascii_lowercase())) {
            self.0.insert(self.1.hash_one(word));
        }
    }

    fn add_tree(&mut self, node: &Node) {
        match &node.value {
            Value::String(text) => self.add(text),
            Value::List(items) => items.iter().for_each(|item| self.add_tree(item)),
            _ => {
                let entries = node.entries().filter(|(key, _)| !["labels", "matchLabels", "selector"].contains(key));
                entries.for_each(|(_, entry)| self.add_tree(&entry.node));
            }
        }
    }

    fn has(&self, name: &str) -> bool {
        name.split('.').all(|word| self.0.contains(&self.1.hash_one(word)))
    }
}

impl References {
    pub fn add(&mut self, object: &Object, names: &mut Names) {
        let root = object.place.node;
        if let Some(kind) = Kind::of(object.group, object.kind) {
            self.defined.insert(names.id(kind, object.name, object.namespace), ());
        }
        for backend in backends(object) {
            self.want(Kind::Service, backend.service, backend.namespace, Some(object), names);
        }
        if let Some(role) = root.get("roleRef").filter(|_| object.group == RBAC)
            && let Some(kind) = role.str_at(&["kind"]).and_then(|kind| Kind::of(RBAC, kind))
            && let Some(name) = name_at(role, "name")
        {
            self.want(kind, name, object.namespace, Some(object), names);
        }
        if object.kind == "Ingress" {
            self.mentioned.add_tree(root);
        } else if object.kind == "ServiceAccount" {
            root.get("imagePullSecrets").into_iter().for_each(|secrets| self.mentioned.add_tree(secrets));
        } else if object.group.contains('.') && !object.group.ends_with(".k8s.io") {
            root.get("spec").into_iter().for_each(|spec| self.promised.add_tree(spec));
            if object.kind.contains("Secret") {
                self.promised.add(object.name);
            }
        }
    }

    pub fn add_pod(&mut self, pod: &Pod, names: &mut Names) {
        let mut referrers = vec![(Kind::ServiceAccount, pod.spec, "serviceAccountName")];
        for volume in pod.volumes() {
            let kind_of = |kind| if kind == HolderKind::Secret { Kind::Secret } else { Kind::ConfigMap };
            referrers.extend(sources(volume).map(|(kind, source, key)| (kind_of(kind), source, key)));
            let claim = volume.get("persistentVolumeClaim");
            referrers.extend(claim.map(|claim| (Kind::PersistentVolumeClaim, claim, "claimName")));
        }
        pod.spec.get("imagePullSecrets").into_iter().for_each(|secrets| self.mentioned.add_tree(secrets));
        for container in pod.containers() {
            let env = container.items_at(&["env"]);
            for source in env.iter().filter_map(|entry| entry.get("valueFrom")).chain(container.items_at(&["envFrom"]))
            {
                referrers.extend(source.entries().filter_map(|(key, entry)| match key {
                    "configMapKeyRef" | "configMapRef" => Some((Kind::ConfigMap, &entry.node, "name")),
                    "secretKeyRef" | "secretRef" => Some((Kind::Secret, &entry.node, "name")),
                    _ => None,
                }));
            }
            let words = if pod.object.kind.ends_with("Job") { &mut self.promised } else { &mut self.mentioned };
            for text in word_nodes(container).chain(env.iter().filter_map(|entry| entry.get("value"))) {
                words.add_tree(text);
            }
        }
        for (kind, referrer, key) in referrers {
            let Some(name) = name_at(referrer, key) else { continue };
            let needer = Some(pod.object).filter(|_| pod.is_whole && !is_true(referrer, "optional"));
            self.want(kind, name, pod.object.namespace, needer, names);
        }
    }

    fn want(
        &mut self,
        kind: Kind,
        name: (&str, &Node),
        namespace: Option<&str>,
        needer: Option<&Object>,
        names: &mut Names,
    ) {
        let first = self.wanted.entry(names.id(kind, name.0, namespace)).or_default();
        if first.is_none() {
            *first = needer.map(|object| names.site(object, name.1));
        }
    }

    pub fn finish(self, names: &Names) -> Vec<Finding> {
        let is_absent = |id: Id| {
            let name = &names[id.name];
            !id.is_among(&self.defined) && !self.promised.has(name) && !comes_with_the_cluster(id.kind, name)
        };
        let needed = self.wanted.iter().filter_map(|(id, site)| Some((*id, (*site)?)));
        let absent: Vec<_> = needed.filter(|(id, _)| is_absent(*id)).collect();
        if absent.is_empty() {
            return Vec::new();
        }
        let is_unused = |id: &Id| {
            let name = &names[id.name];
            !id.is_among(&self.wanted) && !self.mentioned.has(name) && !self.promised.has(name)
        };
        let unused = Unused::new(self.defined.keys().copied().filter(is_unused).collect(), names);
        let check = |(id, site): (Id, Site)| {
            let twin = unused.twin_of(id, names)?;
            let place = |id: Id| format!(" in the namespace {}", &names[id.namespace]);
            let [own, other] = if may_share_namespace(id.namespace, twin.namespace) {
                Default::default()
            } else {
                [id, twin].map(place)
            };
            let message =
                format!("the input has no {}{own}, and nothing uses its {}{other}", names.title(id), names.title(twin));
            let finding = names.warning(RuleId::MissingObject, &names[id.name], message, site);
            Some(finding.fix("if that is the one that is meant, make the two agree"))
        };
        absent.into_iter().filter_map(check).collect()
    }
}

fn comes_with_the_cluster(kind: Kind, name: &str) -> bool {
    match kind {
        Kind::ServiceAccount => name == "default",
        Kind::ConfigMap => name == "kube-root-ca.crt",
        Kind::ClusterRole => name.starts_with("system:") || ["cluster-admin", "admin", "edit", "view"].contains(&name),
        _ => false,
    }
}

/// The objects that nothing uses, sorted by their names forwards and backwards. Near twins share a beginning
/// or an end, so they lie close in one of the two orders, and not every pair need be compared.
struct Unused([Vec<(SortKey, Id)>; 2]);

type SortKey = (Kind, Vec<u8>, Name);

fn sort_keys(id: Id, names: &Names) -> [SortKey; 2] {
    // A ConfigMap is mistaken for a Secret, and a ClusterRole for a Role.
    let family = match id.kind {
        Kind::Secret => Kind::ConfigMap,
        Kind::ClusterRole => Kind::Role,
        kind => kind,
    };
    let name = names[id.name].bytes();
    [(family, name.clone().collect(), id.namespace), (family, name.rev().collect(), id.namespace)]
}

impl Unused {
    fn new(ids: Vec<Id>, names: &Names) -> Self {
        let mut orders = [Vec::new(), Vec::new()];
        for id in ids {
            for (order, key) in orders.iter_mut().zip(sort_keys(id, names)) {
                order.push((key, id));
            }
        }
        orders.iter_mut().for_each(|order| order.sort_unstable());
        Self(orders)
    }

    fn twin_of(&self, absent: Id, names: &Names) -> Option<Id> {
        let name = &names[absent.name];
        let is_twin = |other: &Id| match (other.kind == absent.kind, other.name == absent.name) {
            (true, true) => true,
            _ if !may_share_namespace(absent.namespace, other.namespace) => false,
            (true, false) => is_near(name, &names[other.name]),
            (false, is_same_name) => is_same_name,
        };
        let neighbours = self.0.iter().zip(sort_keys(absent, names)).flat_map(|(order, key)| {
            let at = order.partition_point(|(other, _)| *other < key);
            let close = &order[at.saturating_sub(NEIGHBOURS)..order.len().min(at + NEIGHBOURS)];
            close.iter().filter(move |(other, _)| other.0 == key.0).map(|(_, id)| *id)
        });
        neighbours.filter(is_twin).min_by_key(|other| names[other.name].len().abs_diff(name.len()))
    }
}

/// Whether one name is the other with a prefix or a suffix, or with one typing mistake.
pub fn is_near(left: &str, right: &str) -> bool {
    let (short, long) = if left.len() <= right.len() { (left, right) } else { (right, left) };
    // Names such as db-1 and db-2 differ on purpose.
    let family = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    long.strip_prefix(short).is_some_and(|rest| rest.starts_with('-'))
        || long.strip_suffix(short).is_some_and(|rest| rest.ends_with('-'))
        || short.len() >= SHORTEST_WITH_TYPOS
            && long.len() <= short.len() + 1
            && !differ_widely(short.as_bytes(), long.as_bytes())
            && strsim::osa_distance(short, long) == 1
            && family(short) != family(long)
}
