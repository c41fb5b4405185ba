//! A Service that will have no endpoint, since it just misses a workload or names a port that its pods lack.

use std::collections::HashSet;

use super::names::{MAX_COMPARED, Name, Names, Site, advice, is_placeholder, may_share_namespace};
use super::ports::is_quoted_number;
use super::references::is_near;
use super::services::{Label, Port};
use crate::policy::RuleId;
use crate::preflight::Finding;

/// The labels that say which program a pod is. A pod has them from its template or not at all.
const IDENTIFYING: [&str; 5] =
    ["app", "release", "app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component"];

/// Labels and ports are sorted.
pub struct Workload {
    pub namespace: Name,
    pub labels: Box<[Label]>,
    pub ports: Box<[Port]>,
    pub site: Site,
    /// It runs once, so it is hardly what a Service is meant for.
    pub is_job: bool,
}

pub struct Service {
    pub namespace: Name,
    pub selector: Box<[Label]>,
    pub targets: Box<[Port]>,
    pub is_headless: bool,
    pub site: Site,
}

pub fn check(services: &[Service], workloads: &[Workload], names: &Names) -> Vec<Finding> {
    let index = Index::new(workloads);
    let all_selected = services.iter().filter_map(|service| index.selected_by(service)).flatten();
    let served: HashSet<_> = all_selected.map(std::ptr::from_ref).collect();
    let is_served = |workload| served.contains(&std::ptr::from_ref(workload));
    let check = |service: &Service| {
        let selected = index.selected_by(service)?;
        if selected.is_empty() {
            index.close_to(service).find_map(|workload| service.near_miss(workload, is_served(workload), names))
        } else {
            service.unknown_target(&selected, names)
        }
    };
    services.iter().filter_map(check).collect()
}

/// Each label of each workload, sorted.
struct Index<'a>(Vec<(Label, &'a Workload)>);

impl<'a> Index<'a> {
    fn new(workloads: &'a [Workload]) -> Self {
        let each = workloads.iter().flat_map(|workload| workload.labels.iter().map(move |label| (*label, workload)));
        let mut all: Vec<_> = each.collect();
        all.sort_by_key(|(label, _)| *label);
        Self(all)
    }

    /// The entries whose label is the same as `label` in the `part` that counts.
    fn having<T: Ord>(&self, label: Label, part: fn(Label) -> T) -> &[(Label, &'a Workload)] {
        let start = self.0.partition_point(|(own, _)| part(*own) < part(label));
        &self.0[start..self.0.partition_point(|(own, _)| part(*own) <= part(label))]
    }

    /// There is no answer if every label of the selector is too common to follow.
    fn selected_by(&self, service: &Service) -> Option<Vec<&'a Workload>> {
        let rarest =
            service.selector.iter().map(|label| self.having(*label, |all| all)).min_by_key(|some| some.len())?;
        let is_selected =
            |workload: &&Workload| service.can_reach(workload) && service.misses(workload).next().is_none();
        (rarest.len() <= MAX_COMPARED)
            .then(|| rarest.iter().map(|(_, workload)| *workload).filter(is_selected).collect())
    }

    /// The workloads that may miss the selector by one label. Those have one of its two rarest labels.
    fn close_to(&self, service: &Service) -> impl Iterator<Item = &'a Workload> {
        let mut lists: Vec<_> = match *service.selector {
            [only] => vec![self.having(only, |(key, _)| key)],
            _ => service.selector.iter().map(|label| self.having(*label, |all| all)).collect(),
        };
        lists.sort_by_key(|list| list.len());
        lists.into_iter().take(2).filter(|list| list.len() <= MAX_COMPARED).flatten().map(|(_, workload)| *workload)
    }
}

impl Workload {
    fn label(&self, key: Name) -> Option<Name> {
        self.labels.binary_search_by_key(&key, |(key, _)| *key).ok().map(|at| self.labels[at].1)
    }

    fn has_port(&self, port: Port) -> bool {
        self.ports.binary_search(&port).is_ok()
    }

    fn title(&self, names: &Names) -> String {
        format!("{} {}", &names[self.site.kind], &names[self.site.name])
    }
}

impl Service {
    fn can_reach(&self, workload: &Workload) -> bool {
        may_share_namespace(self.namespace, workload.namespace)
    }

    fn misses(&self, workload: &Workload) -> impl Iterator<Item = Label> {
        self.selector.iter().copied().filter(|(key, value)| workload.label(*key) != Some(*value))
    }

    /// `is_served` says that another Service selects the workload.
    fn near_miss(&self, workload: &Workload, is_served: bool, names: &Names) -> Option<Finding> {
        let mut misses = self.misses(workload);
        let (key, wanted) = misses.next().filter(|_| misses.next().is_none())?;
        let own = workload.label(key).map(|own| &names[own]);
        let (key, wanted) = (&names[key], &names[wanted]);
        if !self.can_reach(workload) || workload.is_job || own.is_some_and(is_placeholder) {
            return None;
        }
        // An operator may create the pods that are meant, so something more must tie the Service to this workload.
        let serves_it = self.targets.iter().take(MAX_COMPARED).any(|port| workload.has_port(*port));
        let is_tied = self.site.name == workload.site.name
            || serves_it && (self.selector.len() > 1 || !is_served)
            || own.is_some_and(|own| is_near(own, wanted)) && (serves_it || workload.ports.is_empty());
        // Controllers add labels to running pods, such as the one that marks a primary.
        if !is_tied || own.is_none() && !IDENTIFYING.contains(&key) {
            return None;
        }
        let has = own.map_or_else(|| "no such label".to_owned(), |own| format!("{key}={own}"));
        let message =
            format!("selects no pod: it asks for {key}={wanted}, and the pods of {} have {has}", workload.title(names));
        let finding = names.warning(RuleId::ServiceSelector, &names[self.site.name], message, self.site);
        Some(finding.cause("the Service has no endpoint").fix("make the selector and the pod template's labels agree"))
    }

    fn unknown_target(&self, selected: &[&Workload], names: &Names) -> Option<Finding> {
        let is_unknown = |port: &Port| {
            matches!(port, Port::Named(name) if !is_quoted_number(&names[*name]) && !is_placeholder(&names[*name]))
                && !selected.iter().any(|workload| workload.has_port(*port))
        };
        let mut targets = self.targets.iter().take(MAX_COMPARED);
        // Clients of a headless Service call the pods directly, so charts list ports there that are switched off.
        if self.is_headless && !targets.clone().all(is_unknown) {
            return None;
        }
        let name = targets.find(|port| is_unknown(port))?.written(names);
        let workload = selected.iter().find(|workload| !workload.is_job)?;
        let known = workload.ports.iter().take(MAX_COMPARED).filter_map(|port| match port {
            Port::Named(name) => Some(&names[*name]),
            Port::Number(_) => None,
        });
        if known.clone().any(is_placeholder) {
            return None;
        }
        let message = format!("is a targetPort, but the pods of {} have no port of this name", workload.title(names));
        let fix = advice(&name, known, "name one of the containers' ports so, or give the number");
        let finding = names.warning(RuleId::MissingPort, &name, message, self.site);
        Some(finding.cause("the Service has no endpoint for that port").fix(fix))
    }
}
