//! Checks each container's environment, under the policy that is for that container.

use std::collections::HashMap;
use std::rc::Rc;

use super::embedded::{self, Mounted};
use crate::document::Environment;
use crate::kube::{Container, Services, Stores};
use crate::policy::{Layers, Policy, PolicyError, RuleId, Selection};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Finding};

/// The most policies to cache. There is one for each release, and a stream could name any number of those
/// in image tags.
const MAX_CACHED: usize = 256;

pub struct Pods<'a> {
    layers: &'a Layers,
    policies: HashMap<Selection, Rc<Policy>>,
    pub services: Services,
    /// Whether a ConfigMap or Service that is yet to come could matter to any pod.
    must_all_wait: bool,
    waiting: Vec<Box<[Container]>>,
    mounted: Mounted,
}

impl<'a> Pods<'a> {
    pub fn new(layers: &'a Layers, policy: &Policy) -> Self {
        let must_all_wait = policy.file.iter().any(|rule| rule.path().is_some())
            || policy.env.keys().any(|name| name.ends_with("_PORT"));
        Self {
            layers,
            policies: HashMap::new(),
            services: Services::default(),
            must_all_wait,
            waiting: Vec::new(),
            mounted: Mounted::default(),
        }
    }

    pub fn add(&mut self, pod: Vec<Container>, stores: &Stores) -> Result<Vec<Finding>, PolicyError> {
        if pod.iter().any(|container| self.must_all_wait || container.refers_to_stores()) {
            self.waiting.push(pod.into());
            return Ok(Vec::new());
        }
        self.check(&pod, stores)
    }

    pub fn finish(mut self, stores: &Stores) -> Result<(Vec<Finding>, Mounted), PolicyError> {
        let mut findings = Vec::new();
        for pod in std::mem::take(&mut self.waiting) {
            findings.extend(self.check(&pod, stores)?);
        }
        Ok((findings, self.mounted))
    }

    fn policy(&mut self, container: &Container, env: &Environment) -> Result<Rc<Policy>, PolicyError> {
        let selection = self.layers.select(&container.identity, |name| env.value(name).map(str::to_owned));
        if let Some(policy) = self.policies.get(&selection) {
            return Ok(Rc::clone(policy));
        }
        if self.policies.len() >= MAX_CACHED {
            self.policies.clear();
        }
        let policy = Rc::new(self.layers.resolve_for(&selection)?);
        self.policies.insert(selection, Rc::clone(&policy));
        Ok(policy)
    }

    fn check(&mut self, pod: &[Container], stores: &Stores) -> Result<Vec<Finding>, PolicyError> {
        let mut findings = Vec::new();
        // With no `match`, we cannot tell the program from its sidecars. So a required variable is
        // missing only if each container lacks it, and then the first is blamed.
        let mut lacking: indexmap::IndexMap<String, (Finding, usize)> = indexmap::IndexMap::new();
        let mains = pod.iter().filter(|container| !container.is_init).count();
        for container in pod {
            let mut env = container.environment(stores);
            let policy = self.policy(container, &env)?;
            for (name, _) in policy.env.iter().filter(|(_, rule)| rule.kind.is_ordered()) {
                self.services.link(container, name, &mut env);
            }

            let memory_limit = container.memory_limit;
            let image = Some(container.identity.image.clone());
            let setting = Setting {
                command: container.words(&env),
                memory_limit,
                image,
                is_manifest: true,
                ..Setting::default()
            };
            let found = preflight::check_environment(&policy, &env)
                .into_iter()
                .chain(suspicions::judge(&policy, &env, &setting));
            for mut finding in found.map(|finding| finding.within(&container.title)) {
                let is_unplaced = finding.location.file.is_none();
                if is_unplaced {
                    finding.location = container.location.clone();
                }
                let is_plainly_required = finding.rule == RuleId::EnvRequired
                    && is_unplaced
                    && policy.env.get(&finding.subject).is_some_and(|rule| rule.required);
                if !is_plainly_required || policy.matched.contains(&finding.subject) {
                    findings.push(finding);
                } else if !container.is_init {
                    let advice = Some("set it, or say in the policy's [[match]] which containers it is for".to_owned());
                    lacking.entry(finding.subject.clone()).or_insert((finding.or_advice(&None, &advice), 0)).1 += 1;
                }
            }
            findings.extend(embedded::check_mounts(&policy, container, &env, stores, &mut self.mounted));
        }
        findings.extend(lacking.into_values().filter(|(_, count)| *count == mains).map(|(finding, _)| finding));
        Ok(findings)
    }
}
