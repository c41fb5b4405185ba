//! Kubernetes manifests: their objects, each container's environment, and the files inside
//! ConfigMaps and Secrets.

mod environment;
pub mod inject;
mod store;
mod workload;

pub use environment::{Services, may_be_link};
pub use store::{Item, Store, Stores};
pub use workload::{Container, containers, pod_spec};

use crate::document::{Location, Node, Place, Source, Span};
use crate::policy::Label;

pub struct Object<'a> {
    pub source: &'a Source,
    /// Its path is empty, unless it is an item of a List.
    pub place: Place<'a>,
    pub kind: &'a str,
    /// Empty for the core group.
    pub group: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
}

/// The document itself, or the items of a List. Nothing, if it is no manifest.
pub fn objects<'a>(source: &'a Source, root: &'a Node) -> Vec<Object<'a>> {
    let mut found = Vec::new();
    collect(source, Place::new("", root), None, &mut found);
    found
}

pub fn is_list(node: &Node) -> bool {
    node.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List")) && node.get("items").is_some()
}

/// The items of a PodList, for one, need not repeat the kind and version that their `list` implies.
fn collect<'a>(source: &'a Source, place: Place<'a>, list: Option<&'a Node>, found: &mut Vec<Object<'a>>) {
    let node = place.node;
    let implied = |key| list?.str_at(&[key]);
    let kind = node.str_at(&["kind"]).or_else(|| implied("kind")?.strip_suffix("List"));
    let Some(kind) = kind.filter(|kind| !kind.is_empty()) else { return };
    match (place.get("items").filter(|_| is_list(node)), node.str_at(&["apiVersion"]).or(implied("apiVersion"))) {
        (Some(items), _) => items.children().for_each(|item| collect(source, item, Some(node), found)),
        (None, Some(version)) => {
            let name = node.str_at(&["metadata", "name"]).or(node.str_at(&["metadata", "generateName"]));
            let namespace = node.str_at(&["metadata", "namespace"]).filter(|name| !name.is_empty());
            let group = version.split_once('/').map_or("", |(group, _)| group);
            found.push(Object { source, place, kind, group, name: name.unwrap_or_default(), namespace });
        }
        (None, None) => {}
    }
}

impl<'a> Object<'a> {
    /// "Deployment web".
    pub fn title(&self) -> String {
        crate::text::clip(format!("{} {}", self.kind, self.name).trim_end(), 300)
    }

    /// Whether we know its schema. A custom resource may look like a workload and mean otherwise.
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

/// The text in Secrets is base64, which may be wrapped.
pub fn decode_secret(encoded: &str) -> Option<Vec<u8>> {
    use base64::engine::{Engine, GeneralPurpose, GeneralPurposeConfig};
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    static ENGINE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, CONFIG);
    ENGINE.decode(encoded).or_else(|_| ENGINE.decode(encoded.replace(['\r', '\n'], ""))).ok()
}
