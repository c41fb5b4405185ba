//! Probes and hooks that are aimed at a port on which their container will not answer.

use indexmap::IndexMap;

use super::names::{advice, is_placeholder, name_at};
use super::pod::{Pod, is_true, words};
use crate::document::{Node, Value};
use crate::kube::Object;
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::preflight::arguments::flags;

/// Where a container has each handler, and what follows if the kubelet cannot call it.
const HANDLERS: [(&[&str], &str); 5] = [
    (&["startupProbe"], "the probe never passes, so the pod never becomes ready"),
    (&["readinessProbe"], "the probe never passes, so the pod never becomes ready"),
    (&["livenessProbe"], "the kubelet cannot run the probe, so a hung container is never restarted"),
    (&["lifecycle", "postStart"], "the hook fails, and the kubelet kills the container"),
    (&["lifecycle", "preStop"], "the hook is never called"),
];
/// The names that controller-runtime's projects give the flag for the address of their probes.
const HEALTH_FLAGS: [&str; 4] =
    ["health-probe-bind-address", "health-probe-bind-addr", "health-probe-addr", "health-addr"];
const HEALTH_PATHS: [&str; 2] = ["/healthz", "/readyz"];

type NamedPorts<'a> = IndexMap<&'a str, Option<u16>>;

pub fn check(pod: &Pod) -> Vec<Finding> {
    let mut findings = Vec::new();
    for container in pod.containers() {
        let ports = container.items_at(&["ports"]).iter();
        let named: NamedPorts = ports
            .filter_map(|port| Some((port.str_at(&["name"])?, port.get("containerPort").and_then(number))))
            .collect();
        for (path, cause) in HANDLERS {
            let Some(handler) = container.at(path) else { continue };
            let what = path[path.len() - 1];
            let found = unknown_name(pod, handler, what, &named, cause)
                .or_else(|| off_the_health_address(pod, container, handler, what, &named));
            findings.extend(found.map(|finding| finding.within(&pod.title_of(container))));
        }
    }
    findings
}

pub fn number(node: &Node) -> Option<u16> {
    if let Value::Int(number) = node.value { number.try_into().ok() } else { None }
}

/// A port's name needs a letter.
pub fn is_quoted_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn check_service(object: &Object) -> Vec<Finding> {
    let is_service = (object.group, object.kind) == ("", "Service");
    let ports = if is_service { object.place.node.items_at(&["spec", "ports"]) } else { &[] };
    let quoted = ports.iter().filter_map(|port| name_at(port, "targetPort")).filter(|(name, _)| is_quoted_number(name));
    let error = |(name, node): (&str, &Node)| {
        let finding = Finding::new(RuleId::MissingPort, name, "the targetPort is in quotes, so it is read as a name");
        let finding = finding.at(object.locate(node.span, None).public(true)).within(&object.title());
        finding.cause("the API server refuses the object").fix("remove the quotes")
    };
    quoted.map(error).collect()
}

fn unknown_name(pod: &Pod, handler: &Node, what: &str, named: &NamedPorts, cause: &str) -> Option<Finding> {
    let action = handler.get("httpGet").or_else(|| handler.get("tcpSocket"))?;
    let (name, _) = name_at(action, "port")?;
    if named.contains_key(name) || named.keys().any(|own| is_placeholder(own)) {
        return None;
    }
    let error = |message| pod.error(RuleId::MissingPort, name, message, action, "port");
    Some(if is_quoted_number(name) {
        let finding = error(format!("the {what}'s port is in quotes, so it is read as a name"));
        finding.cause("the API server refuses the pod").fix("remove the quotes")
    } else {
        let finding = error(format!("the {what} names this port, but the container has none of that name"));
        let fix = advice(name, named.keys().copied(), "name one of this container's ports so, or give the number");
        finding.suspicion().cause(cause).fix(fix)
    })
}

fn off_the_health_address(
    pod: &Pod,
    container: &Node,
    handler: &Node,
    what: &str,
    named: &NamedPorts,
) -> Option<Finding> {
    let action = handler.get("httpGet").filter(|action| what.ends_with("Probe") && action.get("host").is_none())?;
    let port = action.get("port")?;
    let probed = number(port).or_else(|| *named.get(port.as_str()?)?)?;
    let words = words(container);
    let flag = flags(&words).filter(|flag| HEALTH_FLAGS.contains(&flag.name())).last()?;
    let (host, bound) = flag.value?.rsplit_once(':')?;
    let bound: u16 = bound.parse().ok()?;
    let message = if bound != probed {
        // A probe may be aimed on purpose at another of the program's ports, such as the one for metrics.
        let is_served = words.iter().any(|word| word.rsplit([':', '=']).next() == Some(&probed.to_string()));
        let path = action.str_at(&["path"]).unwrap_or_default();
        if is_served && !HEALTH_PATHS.contains(&path) {
            return None;
        }
        format!("serves the probes on port {bound}, but the {what} calls port {probed}")
    } else if ["127.0.0.1", "localhost", "[::1]"].contains(&host) && !is_true(pod.spec, "hostNetwork") {
        format!("serves port {bound} on loopback only, but the {what} calls the pod's address")
    } else {
        return None;
    };
    let finding = pod.error(RuleId::ProbePort, flag.written, message, action, "port").suspicion();
    let fix = format!("set {}=:{probed}, or change the probe", flag.written);
    Some(finding.cause("the probe fails although the program is healthy").fix(fix))
}
