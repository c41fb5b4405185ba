//! Kubernetes manifests: their objects, each container's environment, and the files inside
//! ConfigMaps and Secrets.

mod environment;
pub mod inject;
pub mod lock;
mod store;
mod workload;

pub use environment::{Services, Word, may_be_link};
pub use store::{Item, Store, Stores};
pub use workload::{Container, Reference, containers, pod_spec};

use crate::document::{Document, Location, Node, Place, Source, Span};
use crate::policy::Label;

pub struct Object<'a> {
    pub source: &'a Source,
    /// The path is empty unless the object is an item of a List.
    pub place: Place<'a>,
    pub kind: &'a str,
    /// The core group has an empty name.
    pub group: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
}

/// Returns the document itself or, for a List, its items. A document that is not a manifest has no objects.
pub fn objects<'a>(source: &'a Source, root: &'a Node) -> Vec<Object<'a>> {
    let mut found = Vec::new();
    collect(source, Place::new("", root), None, &mut found);
    found
}

pub fn objects_in(document: &Document) -> Vec<Object<'_>> {
    document.root.as_ref().map(|root| objects(&document.sources[0], root)).unwrap_or_default()
}

pub fn is_list(node: &Node) -> bool {
    node.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List")) && node.get("items").is_some()
}

/// The items of a typed list such as a PodList may leave out the kind and version, which `list` then implies.
fn collect<'a>(source: &'a Source, place: Place<'a>, list: Option<&'a Node>, found: &mut Vec<Object<'a>>) {
    let node = place.node;
    let implied = |key| list?.str_at(&[key]);
    let kind = node.str_at(&["kind"]).or_else(|| implied("kind")?.strip_suffix("List"));
    let Some(kind) = kind.filter(|kind| !kind.is_empty()) else { return };
    if let Some(items) = place.get("items").filter(|_| is_list(node)) {
        for item in items.children() {
            collect(source, item, Some(node), found);
        }
    } else if let Some(version) = node.str_at(&["apiVersion"]).or(implied("apiVersion")) {
        let name = node.str_at(&["metadata", "name"]).or(node.str_at(&["metadata", "generateName"]));
        let namespace = node.str_at(&["metadata", "namespace"]).filter(|name| !name.is_empty());
        let group = version.split_once('/').map_or("", |(group, _)| group);
        found.push(Object { source, place, kind, group, name: name.unwrap_or_default(), namespace });
    }
}

impl<'a> Object<'a> {
    /// How messages name the object, as in "Deployment web".
    pub fn title(&self) -> String {
        crate::text::clip(format!("{} {}", self.kind, self.name).trim_end(), 300)
    }

    /// Whether we know its schema. A custom resource may look like a workload and mean something else.
    pub fn is_built_in(&self) -> bool {
        matches!(self.group, "" | "apps" | "batch" | "extensions")
    }

    pub fn label(&self, key: &str) -> Option<Place<'a>> {
        self.place.get("metadata")?.get("labels")?.get(key)
    }

    pub fn has_label(&self, label: &Label) -> bool {
        label.accepts(self.label(&label.key).and_then(|place| place.node.text()).as_deref())
    }

    pub fn locate(&self, span: Span, key: Option<Span>) -> Location {
        Location::new(self.source, span, key)
    }
}

/// Decodes a value of a Secret. It is base64, and may be wrapped over several lines.
pub fn decode_secret(encoded: &str) -> Option<Vec<u8>> {
    use base64::engine::{Engine, GeneralPurpose, GeneralPurposeConfig};
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    static ENGINE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, CONFIG);
    ENGINE.decode(encoded.replace(['\r', '\n'], "")).ok()
}
