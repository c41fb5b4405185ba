//! Checks the objects of Kubernetes manifests as they stream by. Only what needs the rest of the
//! input is kept for the end: ConfigMaps, Secrets, and the containers that refer to them.

mod candidates;
mod embedded;
mod objects;
mod own;
mod pods;
mod refusals;
mod required;
mod versions;

use self::embedded::Mounted;
pub use self::own::ReadSettings;
use self::pods::Pods;
use self::required::Required;
pub use self::versions::Versions;
use super::Finding;
use super::files::Reading;
use super::wiring::Wiring;
use crate::document::Map;
use crate::kube::{self, Object, Store, Stores};
use crate::policy::{Layers, Policy, PolicyError, Type};

/// Files that no rule is for are kept up to this total, since a container's own settings may have one.
const SPARE_FILE_BYTES: usize = 2 << 20;

pub struct Manifests<'a> {
    required: Required<'a>,
    spare_bytes: usize,
    policy: &'a Policy,
    stores: Stores,
    pods: Pods<'a>,
    pub wiring: Wiring,
}

impl<'a> Manifests<'a> {
    pub fn new(layers: &'a Layers, policy: &'a Policy) -> Self {
        Self {
            required: Required::of(policy),
            spare_bytes: SPARE_FILE_BYTES,
            policy,
            stores: Stores::default(),
            pods: Pods::new(layers, policy),
            wiring: Wiring::default(),
        }
    }

    pub fn read_settings_with(&mut self, read: ReadSettings) {
        self.pods.own.read = Some(read);
    }

    pub fn add(&mut self, reading: &Reading, object: &Object) -> Result<Vec<Finding>, PolicyError> {
        let mut findings = objects::check(self.policy, reading, object);
        self.wiring.add(object, reading.origin, &self.stores);
        self.pods.services.add(object);
        self.required.add(object);
        findings.extend(self.pods.add(kube::containers(object), &self.stores)?);
        if let Some(mut store) = Store::of(object) {
            if !self.follows_mounts() {
                findings.extend(embedded::check_unclaimed(self.policy, 0, &store, &Mounted::default()));
                // The labels are dropped to save memory, since only the rules above read them.
                store.labels = Map::default();
                // Keys named like files are dropped too, unless a rule for JSON may need one as the value
                // of a variable.
                let bytes = store.items.values().filter_map(|item| Some(item.text.as_ref()?.len())).sum();
                if let Some(left) = self.spare_bytes.checked_sub(bytes) {
                    self.spare_bytes = left;
                } else if self.policy.env.values().all(|rule| rule.kind != Type::Json) {
                    store.forget_files();
                }
            }
            self.stores.add(object, store);
        }
        Ok(findings)
    }

    pub fn finish(self) -> Result<Vec<Finding>, PolicyError> {
        let waiting = if self.follows_mounts() { &self.stores.all[..] } else { &[] };
        let (mut findings, mounted) = self.pods.finish(&self.stores)?;
        findings.extend(self.required.finish());
        findings.extend(self.wiring.finish(&self.stores));
        for (index, store) in waiting.iter().enumerate() {
            findings.extend(embedded::check_unclaimed(self.policy, index, store, &mounted));
        }
        Ok(findings)
    }

    /// Whether a pod that is yet to come could change which rule a file must meet.
    fn follows_mounts(&self) -> bool {
        self.policy.file.iter().any(|rule| rule.path().is_some())
    }
}
