//! Checks that what a manifest names is there: keys, volumes, ports, objects, labels and permissions.
//! Objects stream by, so each part keeps only the little that it needs until the input ends.

mod access;
mod container;
mod endpoints;
mod keys;
mod names;
mod pod;
mod ports;
mod references;
mod selector;
mod services;

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::access::Access;
use self::keys::Keys;
use self::names::Names;
use self::pod::Pod;
use self::references::References;
use self::services::Services;
use super::Finding;
use super::files::Origin;
use crate::kube::{Object, Stores};
use crate::policy::{RuleId, Severity};

const KUSTOMIZATIONS: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];
/// Kustomize generates objects, patches them and rewrites their names, which may answer any warning of these rules.
const BLIND_TO_KUSTOMIZE: [RuleId; 6] = [
    RuleId::MissingKey,
    RuleId::MissingPort,
    RuleId::MissingObject,
    RuleId::ServiceSelector,
    RuleId::BindingNamespace,
    RuleId::LeaseAccess,
];

#[derive(Default)]
pub struct Wiring {
    names: Names,
    keys: Keys,
    references: References,
    services: Services,
    access: Access,
    findings: Vec<Finding>,
    /// The directories that hold a kustomization.
    kustomized: HashSet<PathBuf>,
}

impl Wiring {
    pub fn add_file(&mut self, name: &str) {
        let path = Path::new(name);
        if KUSTOMIZATIONS.iter().any(|known| path.ends_with(known)) {
            self.kustomized.extend(path.parent().map(Path::to_owned));
        }
    }

    pub fn add(&mut self, object: &Object, origin: Origin, stores: &Stores) {
        let names = &mut self.names;
        self.references.add(object, names);
        self.services.add(object, names);
        self.access.add(object, names);
        self.findings.extend(ports::check_service(object));
        let Some(pod) = Pod::of(object) else { return };
        self.keys.add_pod(&pod, origin, stores, names);
        self.references.add_pod(&pod, names);
        self.services.add_pod(&pod, names);
        self.access.add_pod(&pod, names);
        self.findings.extend(container::check(&pod));
        // What a patch lacks is in the object that it patches, and an operator may add to a custom resource.
        if pod.is_whole || origin == Origin::Given && object.is_built_in() {
            let found = [pod.check_volumes(), ports::check(&pod), Vec::from_iter(selector::check(&pod))];
            self.findings.extend(found.into_iter().flatten().map(|finding| pod.as_sure_as_it_is(finding)));
        }
    }

    pub fn finish(self, stores: &Stores) -> Vec<Finding> {
        let Self { names, keys, references, services, access, mut findings, kustomized } = self;
        findings.extend(keys.finish(stores, &names));
        findings.extend(references.finish(&names));
        findings.extend(services.finish(&names));
        findings.extend(access.finish(&names));
        let allow_for_kustomize = |finding: Finding| {
            let file = Path::new(finding.location.file.as_deref().unwrap_or_default());
            if !file.ancestors().any(|directory| kustomized.contains(directory)) {
                return Some(finding);
            }
            let is_kept = finding.is_error() || !BLIND_TO_KUSTOMIZE.contains(&finding.rule);
            is_kept.then(|| finding.severity(Severity::Warning))
        };
        findings.into_iter().filter_map(allow_for_kustomize).collect()
    }
}
