//! Gives each wrapped container a port of its own for `--listen`, since a pod has only one network.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use serde_json::Value;

use super::settings::OwnSettings;
use super::{Error, items, name_of, words};
use crate::policy::{self, Address, Policy, Probe};

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

/// The ports that are in use in one pod.
pub struct Ports<'a> {
    is_host_network: bool,
    /// The names of the containers that declare each port, probe it or have unwedge listen on it.
    users: HashMap<u16, HashSet<&'a str>>,
    /// The ports that only an argument, a variable or one of unwedge's probes mentions.
    mentioned: HashSet<u16>,
    /// For each port that was asked for, where the search for a free one goes on.
    next_to_try: HashMap<u16, u16>,
}

impl<'a> Ports<'a> {
    pub fn of<'p>(pod: &'a Value, policies: impl Iterator<Item = &'p Policy>) -> Self {
        let probes = policies.flat_map(|policy| policy.startup.ready.iter().chain(policy.live.probe.iter()));
        let mut ports = Self {
            is_host_network: pod["hostNetwork"] == true,
            users: HashMap::new(),
            mentioned: probes.filter_map(probed_port).collect(),
            next_to_try: HashMap::new(),
        };
        for container in items(pod, "containers").iter().chain(items(pod, "initContainers").iter().filter(is_sidecar)) {
            let own = OwnSettings::of(container).listen().map(|address| address.1);
            for port in used_ports(container).chain(own) {
                ports.users.entry(port).or_default().insert(name_of(container));
            }
            ports.mentioned.extend(mentioned_ports(container));
        }
        ports
    }

    /// Refuses an address from the container's own variables if another container has that port.
    pub fn check_own(&self, container: &Value, Address(_, port): Address) -> Result<(), Error> {
        match self.other_user(container, port).filter(|_| port != 0) {
            Some(other) => Err(Error::SharedPort { port, other: other.to_owned() }),
            None => Ok(()),
        }
    }

    /// Takes the port that was asked for, or else the next free one. `earlier` is the port that the last
    /// injection moved it to, which the user may have pointed probes at since.
    pub fn take(
        &mut self,
        container: &'a Value,
        Address(_, asked): Address,
        earlier: Option<u16>,
        warnings: &mut Vec<String>,
    ) -> Result<u16, Error> {
        if asked == 0 {
            return Ok(asked);
        }
        let is_reserved =
            |port: &u16| is_meant_for_unwedge(container, *port) && self.other_user(container, *port).is_none();
        let reserved = [asked].into_iter().chain(earlier).find(is_reserved);
        let is_free = |port: &u16| {
            !self.users.contains_key(port)
                && !self.mentioned.contains(port)
                && used_ports(container).all(|own| own != *port)
        };
        let first = self.next_to_try.get(&asked).copied().unwrap_or(asked);
        let port = reserved.or_else(|| (first..=u16::MAX).find(is_free)).ok_or(Error::NoFreePort(asked))?;
        if port != asked && self.is_host_network {
            return Err(Error::HostPortInUse(asked));
        }
        if port != asked {
            warnings.push(format!("port {asked} is in use in the pod, so unwedge listens on port {port}"));
        } else if self.is_host_network {
            warnings.push(format!("it is on the host's network, so port {port} must be free on each node"));
        }
        if reserved.is_none() {
            self.next_to_try.insert(asked, port);
        }
        self.users.entry(port).or_default().insert(name_of(container));
        Ok(port)
    }

    fn other_user(&self, container: &Value, port: u16) -> Option<&str> {
        self.users.get(&port)?.iter().copied().filter(|name| *name != name_of(container)).min()
    }
}

/// Writes the address as `--listen` takes it.
pub fn to_setting(Address(ip, port): Address) -> String {
    ip.map_or_else(|| format!(":{port}"), |ip| SocketAddr::new(ip, port).to_string())
}

/// Only a sidecar keeps its ports. Any other init container has ended before the next container starts.
fn is_sidecar(container: &&Value) -> bool {
    container["restartPolicy"] == "Always"
}

/// The port that a number, or the name of one of the container's ports, stands for.
pub fn resolve(container: &Value, port: &Value) -> Option<u16> {
    let named = port.as_str().and_then(|name| items(container, "ports").iter().find(|own| name_of(own) == name));
    let port = named.map_or(port, |declared| &declared["containerPort"]);
    port.as_u64().or_else(|| port.as_str()?.parse().ok())?.try_into().ok()
}

/// What the kubelet connects to for the container's probes and hooks.
fn requests(container: &Value) -> impl Iterator<Item = &Value> {
    let hooks = ["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]);
    let handlers = PROBES.map(|probe| &container[probe]).into_iter().chain(hooks);
    handlers.flat_map(|handler| ["httpGet", "tcpSocket", "grpc"].map(|kind| &handler[kind]))
}

fn used_ports(container: &Value) -> impl Iterator<Item = u16> {
    let is_tcp = |declared: &&Value| declared["protocol"].as_str().is_none_or(|protocol| protocol == "TCP");
    let declared = items(container, "ports").iter().filter(is_tcp).map(|declared| &declared["containerPort"]);
    declared.chain(requests(container).map(|request| &request["port"])).filter_map(|port| resolve(container, port))
}

/// A manifest that was written for `--listen` names the port after unwedge, or probes it only for unwedge's paths.
fn is_meant_for_unwedge(container: &Value, port: u16) -> bool {
    let is_named = |declared: &Value| declared["containerPort"] == port && name_of(declared).contains("unwedge");
    let asked = Vec::from_iter(requests(container).filter(|one| resolve(container, &one["port"]) == Some(port)));
    let is_ours = |request: &&Value| request["path"] == "/livez" || request["path"] == "/readyz";
    items(container, "ports").iter().any(is_named) || !asked.is_empty() && asked.iter().all(is_ours)
}

/// A program need not declare its ports, but often has them in words such as `9090` or `--metrics=:9090`.
fn mentioned_ports(container: &Value) -> Vec<u16> {
    let values = items(container, "env").iter().filter_map(|variable| variable["value"].as_str()).map(str::to_owned);
    let texts = Vec::from_iter(values.chain(words(container, "command")).chain(words(container, "args")));
    texts.iter().flat_map(|text| text.split([' ', '\n', '='])).filter_map(local_port).collect()
}

fn probed_port(probe: &Probe) -> Option<u16> {
    match probe {
        Probe::Tcp(address) | Probe::Grpc { address, .. } => local_port(address),
        Probe::Http { url, .. } => local_port(&format!("{}:{}", url.host_str()?, url.port_or_known_default()?)),
        _ => None,
    }
}

fn local_port(word: &str) -> Option<u16> {
    let word = Some(word).filter(|word| word.ends_with(|c: char| c.is_ascii_digit()))?;
    let Address(ip, port) = policy::from_table(word).ok()?;
    ip.is_none_or(|ip| ip.is_loopback() || ip.is_unspecified()).then_some(port)
}
