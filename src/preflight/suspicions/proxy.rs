//! A proxy that would carry a pod's calls to its own API server. Judged from the text alone.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::{Environment, Lookup};
use crate::policy::RuleId;
use crate::preflight::Finding;

pub fn check(env: &Environment) -> Option<Finding> {
    let server = env.value("KUBERNETES_SERVICE_HOST")?.trim_matches(['[', ']']);
    let is_set = |name: &&str| env.value(name).is_some_and(|value| !value.trim().is_empty());
    let proxy = ["HTTPS_PROXY", "https_proxy"].into_iter().find(is_set)?;
    // Clients differ on which of the two they read.
    let may_be_exempt = ["NO_PROXY", "no_proxy"].iter().any(|name| match env.lookup(name) {
        Lookup::Set(list) => {
            list.contains("$(") || list.split([',', ' ', '\n', '|', ';']).any(|entry| covers(entry, server))
        }
        Lookup::Unset => false,
        Lookup::Unknown => true,
    });
    let is_local = server == "localhost" || server.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    if may_be_exempt || is_local || server.is_empty() || server.contains('$') {
        return None;
    }
    let list = if is_set(&"no_proxy") && !is_set(&"NO_PROXY") { "no_proxy" } else { "NO_PROXY" };
    let message = format!("calls to the Kubernetes API server go through this proxy, as {list} lacks {server}");
    let finding = Finding::new(RuleId::ProxyApi, proxy, message).fix(format!("add {server} to {list}"));
    Some(finding.at(env.get(proxy)?.location.clone()))
}

/// Whether any common client takes `entry` to cover `server`.
fn covers(entry: &str, server: &str) -> bool {
    let entry = entry.trim().to_lowercase();
    let server = server.to_lowercase();
    let address = server.parse::<IpAddr>().ok();
    if let Ok(range) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| range.contains(&address));
    }
    let host = entry.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(&*entry, |(host, _)| host);
    let host = host.trim_matches(['[', ']']);
    let domain = host.trim_start_matches(['*', '.']);
    server == domain
        || server.ends_with(&format!(".{domain}"))
        || host.ends_with(['*', '.']) && server.starts_with(host.split('*').next().unwrap_or(host))
}
