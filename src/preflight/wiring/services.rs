//! The way from an Ingress or a webhook to a Service, and what is kept of each Service and pod.

use std::collections::BTreeMap;

use super::endpoints::{self, Service, Workload};
use super::names::{Id, Kind, Name, Names, Site, is_placeholder, name_at};
use super::pod::Pod;
use super::ports::number;
use crate::document::Node;
use crate::kube::Object;
use crate::policy::RuleId;
use crate::preflight::Finding;

/// A selector with more labels is not followed.
const MAX_SELECTOR_LABELS: usize = 16;

pub type Label = (Name, Name);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Number(u16),
    Named(Name),
}

#[derive(Default)]
pub struct Services {
    workloads: Vec<Workload>,
    selecting: Vec<Service>,
    /// The sorted ports by which each Service can be called. There are none if any will do.
    offered: BTreeMap<Id, Box<[Port]>>,
    called: Vec<(Id, Port, Site)>,
}

/// A port of a Service, as an object that sends requests there names it.
pub struct Backend<'a> {
    pub service: (&'a str, &'a Node),
    pub namespace: Option<&'a str>,
    port: Option<&'a Node>,
    default_port: Option<u16>,
}

pub fn backends<'a>(object: &Object<'a>) -> Vec<Backend<'a>> {
    let root = object.place.node;
    let of_api_server = |service: &'a Node| {
        let namespace = service.str_at(&["namespace"]);
        Some(Backend {
            service: name_at(service, "name")?,
            namespace,
            port: service.get("port"),
            default_port: Some(443),
        })
    };
    let of_ingress = |backend: &'a Node| {
        let service = backend.get("service")?;
        let port = service.at(&["port", "number"]).or_else(|| service.at(&["port", "name"]));
        // With this name for a port, a load balancer's controller takes the backend from an annotation.
        let is_real = port.and_then(Node::as_str) != Some("use-annotation");
        is_real.then_some(Backend {
            service: name_at(service, "name")?,
            namespace: object.namespace,
            port,
            default_port: None,
        })
    };
    match (object.group, object.kind) {
        ("networking.k8s.io", "Ingress") => {
            let paths = root.items_at(&["spec", "rules"]).iter().flat_map(|rule| rule.items_at(&["http", "paths"]));
            let all = paths.filter_map(|path| path.get("backend")).chain(root.at(&["spec", "defaultBackend"]));
            all.filter_map(of_ingress).collect()
        }
        ("admissionregistration.k8s.io", _) => {
            let hooks = root.items_at(&["webhooks"]).iter();
            hooks.filter_map(|hook| of_api_server(hook.at(&["clientConfig", "service"])?)).collect()
        }
        ("apiregistration.k8s.io", _) => Vec::from_iter(root.at(&["spec", "service"]).and_then(of_api_server)),
        _ => Vec::new(),
    }
}

fn port(node: &Node, names: &mut Names) -> Option<Port> {
    number(node).map(Port::Number).or_else(|| Some(Port::Named(names.add(node.as_str()?))))
}

/// The ports that the entries of a `ports` list have under any of `keys`.
fn ports<'a>(entries: impl IntoIterator<Item = &'a Node>, keys: &[&str], names: &mut Names) -> Box<[Port]> {
    let nodes = entries.into_iter().flat_map(|entry| keys.iter().filter_map(|key| entry.get(key)));
    sorted(nodes.filter_map(|node| port(node, names)).collect())
}

fn labels(map: Option<&Node>, names: &mut Names) -> Box<[Label]> {
    let each = map.into_iter().flat_map(Node::entries);
    sorted(each.map(|(key, entry)| (names.add(key), names.add(&entry.node.text().unwrap_or_default()))).collect())
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Box<[T]> {
    items.sort_unstable();
    items.dedup();
    items.into()
}

impl Services {
    pub fn add(&mut self, object: &Object, names: &mut Names) {
        for backend in backends(object) {
            let (name, node) = backend.service;
            let given = backend.port.map_or(backend.default_port.map(Port::Number), |node| port(node, names));
            let id = names.id(Kind::Service, name, backend.namespace);
            self.called.extend(given.map(|port| (id, port, names.site(object, backend.port.unwrap_or(node)))));
        }
        let Some(spec) = object.place.node.get("spec").filter(|_| (object.group, object.kind) == ("", "Service"))
        else {
            return;
        };
        let id = names.id(Kind::Service, object.name, object.namespace);
        let is_external = spec.str_at(&["type"]) == Some("ExternalName");
        let entries = if is_external { &[] } else { spec.items_at(&["ports"]) };
        // Some ingress controllers take the target port for the Service's own.
        let offered = ports(entries, &["port", "name", "targetPort"], names);
        let is_final = !offered.iter().any(|port| port.is_placeholder(names));
        // A second definition may be a patch of the first, which adds ports.
        let is_first = !self.offered.contains_key(&id);
        self.offered.insert(id, if is_final && is_first { offered } else { Box::default() });

        let selector = labels(spec.get("selector"), names);
        let is_final = !selector.iter().any(|(_, value)| is_placeholder(&names[*value]));
        if let Some(node) = spec.get("selector")
            && (1..=MAX_SELECTOR_LABELS).contains(&selector.len())
            && is_final
            && !is_external
        {
            let target = |entry: &Node| port(entry.get("targetPort").or_else(|| entry.get("port"))?, names);
            let targets = sorted(entries.iter().filter_map(target).collect());
            let is_headless = spec.str_at(&["clusterIP"]) == Some("None");
            let site = names.site(object, node);
            self.selecting.push(Service { namespace: id.namespace, selector, targets, is_headless, site });
        }
    }

    pub fn add_pod(&mut self, pod: &Pod, names: &mut Names) {
        let entries = pod.containers().flat_map(|container| container.items_at(&["ports"]));
        self.workloads.push(Workload {
            namespace: names.id(Kind::Service, "", pod.object.namespace).namespace,
            labels: labels(pod.labels, names),
            ports: ports(entries, &["containerPort", "name"], names),
            site: names.site(pod.object, pod.spec),
            is_job: pod.object.kind.ends_with("Job")
                || pod.spec.str_at(&["restartPolicy"]).is_some_and(|policy| policy != "Always"),
        });
    }

    pub fn finish(self, names: &Names) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.called.iter().filter_map(|call| self.check_call(*call, names)));
        findings.extend(endpoints::check(&self.selecting, &self.workloads, names));
        findings
    }

    fn check_call(&self, (id, port, site): (Id, Port, Site), names: &Names) -> Option<Finding> {
        let lacks_it = |offered: &[Port]| !offered.is_empty() && offered.binary_search(&port).is_err();
        if port.is_placeholder(names)
            || !id.is_among(&self.offered)
            || !id.among(&self.offered).all(|(_, offered)| lacks_it(offered))
        {
            return None;
        }
        let port = port.written(names);
        let finding = names.warning(RuleId::MissingPort, &port, format!("{} has no such port", names.title(id)), site);
        Some(finding.cause("no request gets through").fix("give one of the Service's ports"))
    }
}

impl Port {
    pub fn written(self, names: &Names) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Named(name) => names[name].to_owned(),
        }
    }

    pub fn is_placeholder(self, names: &Names) -> bool {
        matches!(self, Self::Named(name) if is_placeholder(&names[name]))
    }
}
