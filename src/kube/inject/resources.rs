//! Works out the init container's resources. A pod is charged the greater of an init container and the sum of its other
//! containers, so a larger request would keep the pod from being resized below it.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::items;
use crate::document::Document;
use crate::policy::{Rule, Type};
use crate::text;
use crate::types;

/// The runtime needs about half of this memory to start any container.
const NEEDED: [(&str, &str); 3] = [("cpu", "50m"), ("memory", "32Mi"), ("ephemeral-storage", "32Mi")];

/// The quantity of each resource that the init container asks for, unless the wrapped container has less.
pub struct Resources(IndexMap<&'static str, Value>);

impl Default for Resources {
    fn default() -> Self {
        Self(NEEDED.into_iter().map(|(name, quantity)| (name, quantity.into())).collect())
    }
}

impl Resources {
    /// The init container gets the very figures of the wrapped container.
    #[cfg(any(test, feature = "cluster"))]
    pub fn unlowered() -> Self {
        Self(NEEDED.into_iter().map(|(name, _)| (name, Value::Null)).collect())
    }

    /// Takes the quantities in a list such as `cpu=200m,memory=128Mi`.
    pub fn set(&mut self, list: &str) -> Result<(), String> {
        for item in list.split(',') {
            let (name, quantity) = item.split_once('=').unwrap_or((item, ""));
            let quantity = Value::from(quantity.trim());
            match self.0.get_mut(name.trim()) {
                Some(own) if amount(&quantity).is_some_and(|amount| amount > 0.0) => *own = quantity,
                _ => {
                    return Err(format!(
                        "--init-resources: {} is not cpu, memory or ephemeral-storage with a quantity, as in cpu=200m",
                        text::quote(item)
                    ));
                }
            }
        }
        Ok(())
    }

    /// Raises each quantity to the minimum that a LimitRange in the document sets for containers.
    pub fn meet_limit_ranges(&mut self, document: &Document) {
        for object in crate::kube::objects_in(document).iter().filter(|object| object.kind == "LimitRange") {
            let range = serde_json::to_value(object.place.node).unwrap_or_default();
            for limit in items(&range["spec"], "limits").iter().filter(|limit| limit["type"] == "Container") {
                for (name, own) in &mut self.0 {
                    if amount(&limit["min"][name]) > amount(own) {
                        *own = limit["min"][name].clone();
                    }
                }
            }
        }
    }

    /// Copies each request and limit of `wrapped`, lowered to our own figure. None is left out, because a quota demands
    /// that every container name the resource, and the Guaranteed class needs each request to equal its limit.
    pub fn beside(&self, pod: &Value, wrapped: &Value) -> Map<String, Value> {
        let mut requests = Map::new();
        let mut limits = Map::new();
        for (&name, ours) in &self.0 {
            let lower = |theirs: &Value| {
                if !ours.is_null() && amount(theirs) > amount(ours) { ours.clone() } else { theirs.clone() }
            };
            let request = &wrapped["resources"]["requests"][name];
            let limit = &wrapped["resources"]["limits"][name];
            if !request.is_null() {
                requests.insert(name.to_owned(), lower(request));
            }
            if !limit.is_null() {
                limits.insert(name.to_owned(), lower(limit));
            } else if !ours.is_null()
                && amount(request) > Some(0.0)
                && name != "ephemeral-storage"
                && pod["resources"].is_null()
            {
                // We add a limit, since a LimitRange's default one could exceed the allowed ratio to our small request.
                // We never add a limit on storage, since the kubelet would apply it to the whole pod.
                limits.insert(name.to_owned(), ours.clone());
            }
        }
        let parts = [("requests", requests), ("limits", limits)].into_iter().filter(|(_, part)| !part.is_empty());
        parts.map(|(kind, part)| (kind.to_owned(), part.into())).collect()
    }
}

/// Whether the kubelet may evict the pod for the room that unwedge takes in its emptyDir. It holds the pod to the sum of
/// its containers' limits.
pub fn lacks_storage(pod: &Value) -> bool {
    let limit = |container: &Value| amount(&container["resources"]["limits"]["ephemeral-storage"]);
    let sum = items(pod, "containers").iter().filter_map(limit).reduce(|sum, next| sum + next);
    sum.is_some_and(|sum| sum > 0.0 && sum < f64::from(32 << 20))
}

fn amount(quantity: &Value) -> Option<f64> {
    let rule = Rule { kind: Type::Quantity, ..Rule::default() };
    quantity.as_f64().or_else(|| Some(types::check(&rule, quantity.as_str()?).ok()??.approximate()))
}
