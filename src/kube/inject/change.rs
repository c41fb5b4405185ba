//! One change to a manifest, described without regard to how the manifest is written.

use serde_json::Value;

use crate::document::edit::lists::Origin;

/// Changes are applied in order, so a change inside an item comes before a change to the item's list.
#[derive(Debug)]
pub struct Change {
    pub path: ListPath,
    pub operation: Operation,
}

#[derive(Debug)]
pub struct ListPath {
    /// The JSON pointer of the container or pod spec that has the list.
    pub parent: String,
    pub key: &'static str,
}

#[derive(Debug)]
pub enum Operation {
    /// Puts these items at the front of the list, and creates the list if there is none.
    Prepend(Vec<Value>),
    /// Removes the items at these ascending indices. `origin` is what the key held before they were added.
    Remove { indices: Vec<usize>, origin: Option<Origin> },
}

impl Change {
    pub fn new(parent: &str, key: &'static str, operation: Operation) -> Self {
        Self { path: ListPath { parent: parent.to_owned(), key }, operation }
    }
}
