//! The ConfigMaps and Secrets of the input, for the containers that refer to them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use smol_str::SmolStr;

use super::workload::Reference;
use super::{Object, decode_secret};
use crate::document::{Entry, Location, Map, Variables};
use crate::policy::HolderKind;

/// An anchor and a tag may come before a block's `|`. Only this many bytes are searched for it.
const MAX_HEADER_BYTES: usize = 256;
/// A longer value under a key such as `dashboard.json` is taken for a file.
const MAX_KEPT_FILE_BYTES: usize = 1 << 10;
/// With one of these in the name of an annotation or a label, an object asks a controller for more keys.
const FILLING_WORDS: [&str; 6] = ["inject", "generat", "replicate-from", "reflects", "/patch", "/behavior"];

pub struct Store {
    pub kind: HolderKind,
    pub name: SmolStr,
    pub title: String,
    pub labels: Map<SmolStr>,
    pub items: Map<Item>,
    /// Something in the cluster may add keys to it, or some of its keys are placeholders.
    pub may_be_filled: bool,
    /// How many of the first items are a ConfigMap's `binaryData`.
    binary_count: u32,
}

pub struct Item {
    /// There is no text if the value is encrypted, binary or invalid.
    pub text: Option<SmolStr>,
    /// This points at the value, or at the key if the value takes several lines.
    pub location: Location,
    /// The first line and the indentation of a `|` block, whose lines match those of the manifest.
    pub block: Option<(usize, usize)>,
}

impl Store {
    pub fn of(object: &Object) -> Option<Self> {
        let (kind, plain, encoded) = match (object.group, object.kind) {
            ("", "ConfigMap") => (HolderKind::ConfigMap, "data", "binaryData"),
            ("", "Secret") => (HolderKind::Secret, "stringData", "data"),
            _ => return None,
        };
        let node = object.place.node;
        let mut items = Map::default();
        // Where a Secret has a key twice, stringData wins.
        for section in [encoded, plain] {
            for (key, entry) in node.get(section).into_iter().flat_map(|map| map.entries()) {
                let text = if entry.node.is_null() { Some("") } else { entry.node.as_str() };
                let text = text.filter(|_| node.get("sops").is_none());
                let text = if section == encoded { text.and_then(decode_text) } else { text.map(SmolStr::from) };
                items.insert(key.to_owned(), Item::new(object, entry, text, section == plain));
            }
        }
        let labels = node.at(&["metadata", "labels"]).into_iter().flat_map(|labels| labels.entries());
        let labels = labels.filter_map(|(key, entry)| Some((key.to_owned(), entry.node.text()?.into()))).collect();
        let may_be_filled = may_be_filled(object, &items);
        let binary_count = node.get("binaryData").and_then(|map| map.as_map()).map_or(0, Map::len) as u32;
        Some(Self { kind, name: object.name.into(), title: object.title(), labels, items, may_be_filled, binary_count })
    }

    /// The item that a variable gets from `key`. The kubelet gives `binaryData` only as files.
    pub fn variable(&self, key: &str) -> Option<&Item> {
        let (index, _, item) = self.items.get_full(key)?;
        (index >= self.binary_count as usize).then_some(item)
    }

    /// Drops the text of the items that look like files to save memory, and keeps those that may be variables.
    pub fn forget_files(&mut self) {
        for (key, item) in self.items.iter_mut() {
            if key.contains('.') && item.text.as_ref().is_some_and(|text| text.len() > MAX_KEPT_FILE_BYTES) {
                item.text = None;
            }
        }
    }

    pub fn is_secret(&self) -> bool {
        self.kind == HolderKind::Secret
    }
}

fn may_be_filled(object: &Object, items: &Map<Item>) -> bool {
    let node = object.place.node;
    let marks = ["annotations", "labels"].into_iter().filter_map(|map| node.at(&["metadata", map]));
    let mut marks = marks.flat_map(|map| map.entries());
    // An empty Secret is a placeholder, and so is a TLS Secret that has only the empty keys which its type demands.
    let is_blank = |(key, item): (&String, &Item)| key.starts_with("tls.") && item.text.as_deref() == Some("");
    items.iter().all(is_blank)
        || items.keys().any(|key| key.contains(['$', '{', '<', '%']))
        || node.str_at(&["type"]) == Some("kubernetes.io/service-account-token")
        || marks.any(|(key, _)| FILLING_WORDS.iter().any(|word| key.contains(word)))
}

fn decode_text(encoded: &str) -> Option<SmolStr> {
    String::from_utf8(decode_secret(encoded)?).ok().map(SmolStr::from)
}

impl Item {
    fn new(object: &Object, entry: &Entry, text: Option<SmolStr>, is_plain: bool) -> Self {
        let source = object.source;
        let (key_line, line) = source.line_at(entry.key.start as usize);
        let after_key = source.text.get(entry.key.end as usize..line.end).unwrap_or_default();
        // The search is bounded, because in minified JSON the line is the whole file.
        let after_key = after_key.trim_start_matches([':', ' ']);
        let mut words = after_key[..after_key.floor_char_boundary(MAX_HEADER_BYTES)].split_whitespace();
        let is_block =
            is_plain && words.find(|word| !word.starts_with(['&', '!'])).is_some_and(|word| word.starts_with('|'));
        let indentation = || {
            let written = source.text[line.end..].lines().find(|line| !line.trim().is_empty())?;
            written.len().checked_sub(text.as_ref()?.lines().find(|line| !line.trim().is_empty())?.len())
        };
        let is_one_line = source.line_at(entry.node.span.start as usize).0 == key_line && !is_block;
        Self {
            block: is_block.then(|| (key_line + 1, indentation().unwrap_or_default())),
            location: object.locate(if is_one_line { entry.node.span } else { entry.key }, Some(entry.key)),
            text,
        }
    }
}

/// The stores that share a kind and a name, as indices by namespace and then by file. A namespace may be empty.
type SameName = Map<Map<usize>>;

#[derive(Default)]
pub struct Stores {
    pub all: Vec<Store>,
    /// The variables that a large store gives, by its index and their prefix.
    pub(super) variables: RefCell<HashMap<(usize, SmolStr), Arc<Variables>>>,
    named: HashMap<(HolderKind, SmolStr), SameName>,
}

impl Stores {
    pub fn add(&mut self, object: &Object, store: Store) {
        let same_name = self
            .named
            .entry((store.kind, store.name.clone()))
            .or_insert_with(|| Map::with_capacity_and_hasher(1, Default::default()));
        let files = same_name.entry(object.namespace.unwrap_or_default().to_owned()).or_default();
        files.insert(object.source.name.to_string(), self.all.len());
        self.all.push(store);
    }

    /// Returns the index of the store that a container in `namespace` and `file` surely refers to. If two
    /// other files, such as overlays, each have a ConfigMap of that name, neither is chosen.
    pub fn find(&self, from: &Reference, namespace: Option<&str>, file: &str) -> Option<usize> {
        let files = self.files(from, namespace)?;
        files.get(file).or_else(|| only(files)).copied()
    }

    /// Whether only one file has this store, so that no other can be a patch that adds to it.
    pub fn is_defined_once(&self, from: &Reference, namespace: Option<&str>) -> bool {
        self.files(from, namespace).is_some_and(|files| files.len() == 1)
    }

    fn files(&self, from: &Reference, namespace: Option<&str>) -> Option<&Map<usize>> {
        let same_name = self.named.get(&(from.kind, from.name.clone()))?;
        // An object with no namespace goes to whichever one the manifests are applied in.
        let unstated = || if namespace.is_some() { same_name.get("") } else { only(same_name) };
        same_name.get(namespace.unwrap_or_default()).or_else(unstated)
    }
}

fn only<V>(map: &Map<V>) -> Option<&V> {
    map.values().next().filter(|_| map.len() == 1)
}
