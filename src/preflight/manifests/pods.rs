//! Checks each container's environment and flags, under the policy that is for that container.

use std::collections::HashMap;
use std::rc::Rc;

use super::candidates::Candidates;
use super::embedded::{self, Mounted};
use super::own::{self, OwnSettings};
use crate::document::{Environment, Narrower};
use crate::kube::{Container, Services, Stores};
use crate::policy::{Layers, Policy, PolicyError, RuleId, Selection, Severity};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::values::Values;
use crate::preflight::{self, Finding, compare, flags, near_miss};

/// The most policies to cache. There is one for each release, and a stream could name any number of those
/// in image tags.
const MAX_CACHED: usize = 256;

type Cached = (Rc<Policy>, Option<Rc<Layers>>);

pub struct Pods<'a> {
    layers: &'a Layers,
    /// By the address of a container's own layers, or by 0 for those of the command line. The layers are
    /// kept with each, so that their address is not used again.
    policies: HashMap<(usize, Selection), Cached>,
    pub own: OwnSettings,
    narrower: Narrower,
    candidates: Candidates,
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
            own: OwnSettings::default(),
            narrower: Narrower::default(),
            candidates: Candidates::default(),
            services: Services::default(),
            must_all_wait,
            waiting: Vec::new(),
            mounted: Mounted::default(),
        }
    }

    pub fn add(&mut self, pod: Vec<Container>, stores: &Stores) -> Result<Vec<Finding>, PolicyError> {
        if pod
            .iter()
            .any(|container| self.must_all_wait || container.refers_to_stores() || own::may_have_settings(container))
        {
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
        findings.extend(self.candidates.finish());
        Ok((findings, self.mounted))
    }

    /// The policy for a container under its `own` layers, or else under those of the command line.
    fn policy(
        &mut self,
        container: &Container,
        env: &Environment,
        own: Option<Rc<Layers>>,
    ) -> Result<Rc<Policy>, PolicyError> {
        let layers = own.as_deref().unwrap_or(self.layers);
        let selection = layers.select(&container.identity, |name| env.value(name).map(str::to_owned));
        let key = (own.as_ref().map_or(0, |own| Rc::as_ptr(own).addr()), selection);
        if let Some((policy, _)) = self.policies.get(&key) {
            return Ok(Rc::clone(policy));
        }
        let policy = Rc::new(layers.resolve_for(&key.1)?);
        self.policies.insert(key, (Rc::clone(&policy), own));
        Ok(policy)
    }

    /// Makes the environment as `policy` must see it.
    fn prepare(&mut self, container: &Container, policy: &Rc<Policy>, env: &mut Environment) {
        for (name, _) in policy.env.iter().filter(|(_, rule)| rule.kind.is_ordered()) {
            self.services.link(container, name, env);
        }
        self.narrower.narrow(env, Rc::as_ptr(policy).addr(), |name, variable| {
            let is_misspelt = || policy.env.keys().any(|declared| near_miss::is_near(declared, name));
            suspicions::depends_on_container(name, variable) || !policy.env.contains_key(name) && is_misspelt()
        });
    }

    fn check(&mut self, pod: &[Container], stores: &Stores) -> Result<Vec<Finding>, PolicyError> {
        // What was seen under a policy is remembered by that policy's address, so it goes with the policy.
        if self.policies.len() >= MAX_CACHED {
            self.policies.clear();
            self.narrower = Narrower::default();
            self.mounted.forget_checks();
        }
        if !pod.is_empty() {
            self.candidates.count_pod();
        }
        let mut findings = Vec::new();
        // With no `match`, we cannot tell the program from its sidecars. So a required variable is
        // missing only if each container lacks it, and then the first is blamed.
        let mut lacking: indexmap::IndexMap<String, (Finding, usize)> = indexmap::IndexMap::new();
        let mains = pod.iter().filter(|container| !container.is_init).count();
        for container in pod {
            let mut env = container.environment(stores);
            let setting = Setting {
                command: container.words(&env),
                memory_limit: container.memory_limit,
                image: Some(container.identity.image.clone()),
                is_manifest: true,
                ..Setting::default()
            };
            let own = self.check_own(container, &env, &setting, stores, &mut findings)?;
            let policy = self.policy(container, &env, None)?;
            self.prepare(container, &policy, &mut env);
            for finding in preflight::check_environment(&policy, &env) {
                let is_plainly_required = finding.rule == RuleId::EnvRequired
                    && finding.location.file.is_none()
                    && policy.env.get(&finding.subject).is_some_and(|rule| rule.required);
                let finding = place(finding, container);
                if !is_plainly_required || policy.matched.contains(&finding.subject) {
                    findings.push(finding);
                } else if !container.is_init {
                    let advice = Some("set it, or say in the policy's [[match]] which containers it is for".to_owned());
                    lacking.entry(finding.subject.clone()).or_insert((finding.or_advice(&None, &advice), 0)).1 += 1;
                }
            }

            let mut values = Values::new(&policy, &env);
            let mut checked = check_flags(container, &setting, &mut values);
            let mut suspected = suspicions::judge(&policy, &env, &setting);
            // A value that fails its rule has any damage as its cause already.
            suspected.retain(|one| {
                !checked.findings.iter().any(|own| own.rule == RuleId::FlagType && own.subject == one.subject)
            });
            if let Some(own) = own.filter(|own| !own.check.skip && !own.observe) {
                suspected = preflight::apply_settings(&own, suspected);
            }
            findings.extend(suspected.into_iter().map(|finding| place(finding, container)));
            if policy.has_matched_flags {
                findings.append(&mut checked.findings);
            } else if !policy.flag.is_empty() {
                self.candidates.add(container, policy.command.name(), checked);
            }
            findings.extend(embedded::check_mounts(container, &mut values, stores, &mut self.mounted));
        }
        findings.extend(lacking.into_values().filter(|(_, count)| *count == mains).map(|(finding, _)| finding));
        Ok(findings)
    }

    /// Finds what the unwedge in the container would find, and returns its policy.
    fn check_own(
        &mut self,
        container: &Container,
        env: &Environment,
        setting: &Setting,
        stores: &Stores,
        findings: &mut Vec<Finding>,
    ) -> Result<Option<Rc<Policy>>, PolicyError> {
        let layers = self.own.of(container, env, &setting.command).unwrap_or_else(|mistake| {
            let finding = Finding::new(RuleId::ContainerSettings, "unwedge", mistake);
            findings.push(place(finding.cause("it exits with 125, and never starts the program"), container));
            None
        });
        if layers.is_none() {
            return Ok(None);
        }
        let policy = self.policy(container, env, layers)?;
        let mut env = env.clone();
        self.prepare(container, &policy, &mut env);
        let mut values = Values::new(&policy, &env);
        let mut found =
            Vec::from_iter(preflight::check_environment(&policy, &env).into_iter().map(|one| place(one, container)));
        found.extend(check_flags(container, setting, &mut values).findings);
        found.extend(embedded::check_mounts(container, &mut values, stores, &mut self.mounted));
        let repairs = if policy.check.repair { preflight::repairs(&policy, &env) } else { Vec::new() };
        for finding in preflight::apply_settings(&policy, found) {
            let is_repaired = finding.rule == RuleId::EnvType && repairs.iter().any(|one| one.name == finding.subject);
            findings.push(if policy.observe || is_repaired { finding.severity(Severity::Warning) } else { finding });
        }
        Ok(Some(policy))
    }
}

fn check_flags(container: &Container, setting: &Setting, values: &mut Values) -> flags::Checked {
    let mut checked = flags::check(values.policy, &setting.command, container.has_command, values);
    let found = checked.findings.drain(..).chain(compare::of_others(values));
    checked.findings = found.map(|finding| place(finding, container)).collect();
    checked
}

/// Names the container in a finding, and points there if the finding has no place of its own.
fn place(finding: Finding, container: &Container) -> Finding {
    let finding = finding.within(&container.title);
    if finding.location.file.is_none() { finding.at(container.location.clone()) } else { finding }
}
