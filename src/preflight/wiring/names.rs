//! Names and places in a form that is small enough to keep for every object of the input.

use std::collections::BTreeMap;
use std::ops::Index;

use indexmap::IndexSet;
use smol_str::SmolStr;

use crate::document::{Location, Node};
use crate::kube::Object;
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::text;

/// No name, key or label in Kubernetes is longer.
pub const MAX_NAME_BYTES: usize = 317;
/// The most objects that one reference or selector is compared with. It keeps the cost linear.
pub const MAX_COMPARED: usize = 256;

/// A text in [`Names`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

impl Name {
    pub const EMPTY: Self = Self(0);
}

pub struct Names(IndexSet<SmolStr>);

impl Default for Names {
    fn default() -> Self {
        Self(IndexSet::from([SmolStr::default()]))
    }
}

impl Index<Name> for Names {
    type Output = str;

    fn index(&self, name: Name) -> &str {
        &self.0[name.0 as usize]
    }
}

impl Names {
    pub fn add(&mut self, text: &str) -> Name {
        self.add_whole(&text[..text.floor_char_boundary(MAX_NAME_BYTES)])
    }

    fn add_whole(&mut self, text: &str) -> Name {
        Name(self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as u32)
    }

    pub fn id(&mut self, kind: Kind, name: &str, namespace: Option<&str>) -> Id {
        let namespace = namespace.filter(|namespace| kind != Kind::ClusterRole && !is_placeholder(namespace));
        Id { kind, name: self.add(name), namespace: self.add(namespace.unwrap_or_default()) }
    }

    pub fn site(&mut self, object: &Object, node: &Node) -> Site {
        Site {
            file: self.add_whole(&object.source.name),
            line: object.source.line_at(node.span.start as usize).0 as u32,
            kind: self.add(object.kind),
            name: self.add(object.name),
        }
    }

    /// Names an object as messages do, as in "Secret login".
    pub fn title(&self, id: Id) -> String {
        format!("{:?} {}", id.kind, &self[id.name])
    }

    pub fn warning(&self, rule: RuleId, subject: &str, message: String, site: Site) -> Finding {
        let location = Location { line: Some(site.line as usize), ..Location::of_file(&self[site.file]) };
        let within = format!("{} {}", &self[site.kind], &self[site.name]);
        Finding::new(rule, subject, message).suspicion().at(location).within(within.trim_end())
    }
}

/// A line of the input, and the object that it is in.
#[derive(Clone, Copy)]
pub struct Site {
    pub file: Name,
    line: u32,
    pub kind: Name,
    pub name: Name,
}

/// The kinds of object that others refer to by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Secret,
    PersistentVolumeClaim,
    ServiceAccount,
    Service,
    Role,
    ClusterRole,
}

pub const RBAC: &str = "rbac.authorization.k8s.io";

impl Kind {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Some(match (group, kind) {
            ("", "ConfigMap") => Self::ConfigMap,
            ("", "Secret") => Self::Secret,
            ("", "PersistentVolumeClaim") => Self::PersistentVolumeClaim,
            ("", "ServiceAccount") => Self::ServiceAccount,
            ("", "Service") => Self::Service,
            (RBAC, "Role") => Self::Role,
            (RBAC, "ClusterRole") => Self::ClusterRole,
            _ => return None,
        })
    }
}

/// An object, or a reference to one. The namespace is empty if the manifest leaves it to kubectl.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    pub name: Name,
    pub namespace: Name,
}

impl Id {
    /// The entries that may be this object. One with no namespace may end up in any.
    pub fn among<V>(self, all: &BTreeMap<Self, V>) -> impl Iterator<Item = (&Self, &V)> {
        let is_stated = self.namespace != Name::EMPTY;
        let unstated = Self { namespace: Name::EMPTY, ..self };
        let last = if is_stated { unstated } else { Self { namespace: Name(u32::MAX), ..self } };
        all.get_key_value(&self).filter(|_| is_stated).into_iter().chain(all.range(unstated..=last).take(MAX_COMPARED))
    }

    pub fn is_among<V>(self, all: &BTreeMap<Self, V>) -> bool {
        self.among(all).next().is_some()
    }

    pub fn in_any_namespace(self) -> Self {
        Self { namespace: Name::EMPTY, ..self }
    }
}

pub fn may_share_namespace(left: Name, right: Name) -> bool {
    left == right || left == Name::EMPTY || right == Name::EMPTY
}

/// Whether envsubst, Flux or the like is yet to replace part of this name.
pub fn is_placeholder(name: &str) -> bool {
    name.contains(['$', '{', '<', '%'])
}

/// The name under `key`, and its node, if it is final.
pub fn name_at<'a>(node: &'a Node, key: &str) -> Option<(&'a str, &'a Node)> {
    let node = node.get(key)?;
    let is_final = |name: &&str| !name.is_empty() && name.len() <= MAX_NAME_BYTES && !is_placeholder(name);
    Some((node.as_str().filter(is_final)?, node))
}

/// Advice on a name that is not among `known`: the nearest of those, or else `otherwise`.
pub fn advice<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    let known = known.into_iter().take(32).filter(|name| name.len() <= MAX_NAME_BYTES);
    text::nearest(wrong, known).map_or_else(|| otherwise.to_owned(), |near| format!("did you mean `{near}`?"))
}
