//! Checks the objects of Kubernetes manifests as they stream by. Only what needs the rest of the
//! input is kept for the end: ConfigMaps, Secrets, and the containers that refer to them.

mod embedded;
mod objects;
mod pods;
mod refusals;
mod versions;

use self::embedded::Mounted;
use self::pods::Pods;
pub use self::versions::Versions;
use super::Finding;
use super::files::Reading;
use super::wiring::Wiring;
use crate::document::Map;
use crate::kube::{self, Object, Store, Stores};
use crate::policy::{Layers, Policy, PolicyError, Type};

pub struct Manifests<'a> {
    policy: &'a Policy,
    stores: Stores,
    pods: Pods<'a>,
    pub wiring: Wiring,
}

impl<'a> Manifests<'a> {
    pub fn new(layers: &'a Layers, policy: &'a Policy) -> Self {
        Self { policy, stores: Stores::default(), pods: Pods::new(layers, policy), wiring: Wiring::default() }
    }

    pub fn add(&mut self, reading: &Reading, object: &Object) -> Result<Vec<Finding>, PolicyError> {
        let mut findings = objects::check(self.policy, reading, object);
        self.wiring.add(object, reading.origin, &self.stores);
        self.pods.services.add(object);
        findings.extend(self.pods.add(kube::containers(object), &self.stores)?);
        if let Some(mut store) = Store::of(object) {
            if !self.follows_mounts() {
                findings.extend(embedded::check_unclaimed(self.policy, 0, &store, &Mounted::default()));
                // The labels are dropped to save memory, since only the rules above read them.
                store.labels = Map::new();
                // Keys named like files are dropped too, unless a rule for JSON may need one as the value
                // of a variable.
                if self.policy.env.values().all(|rule| rule.kind != Type::Json) {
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
