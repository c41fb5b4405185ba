//! Turns a container's liveness and start-up probes into probes for `--diagnose-on`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::{Position, Url};

use super::{items, name_of, ports, words};
use crate::policy::Probe;

const LOOPBACK: &str = "127.0.0.1";

/// The probes of one container. unwedge has one pace for all of them.
pub struct Mirrors {
    pub probes: Vec<String>,
    pub period: u64,
    pub timeout: u64,
    pub failures: u64,
}

impl Mirrors {
    /// `own_port` is the one on which unwedge itself listens.
    pub fn of(pod: &Value, container: &Value, own_port: Option<u16>, warnings: &mut Vec<String>) -> Option<Self> {
        let mut mirrors: Option<Self> = None;
        // The first probe sets the pace, and the kubelet sends a liveness probe for as long as the container runs.
        for key in ["livenessProbe", "startupProbe"] {
            let theirs = &container[key];
            if !theirs.is_object() {
                continue;
            }
            let probe = match mirror(pod, container, theirs, own_port) {
                Ok(probe) => probe,
                Err(reason) => {
                    warnings.push(format!("its {key} is not copied to --diagnose-on, as {reason}"));
                    continue;
                }
            };
            let figure = |name: &str, default| {
                theirs[name].as_u64().filter(|figure| (1..=i32::MAX as u64).contains(figure)).unwrap_or(default)
            };
            let all = mirrors.get_or_insert_with(|| Self {
                probes: Vec::new(),
                period: figure("periodSeconds", 10),
                timeout: 0,
                failures: figure("failureThreshold", 3),
            });
            // With the longest timeout, no copy fails where the kubelet's probe passes.
            all.timeout = all.timeout.max(figure("timeoutSeconds", 1));
            if !all.probes.contains(&probe) {
                all.probes.push(probe);
            }
        }
        mirrors
    }
}

fn mirror(pod: &Value, container: &Value, probe: &Value, own_port: Option<u16>) -> Result<String, &'static str> {
    let Some(kind) = ["httpGet", "tcpSocket", "grpc"].into_iter().find(|kind| probe[kind].is_object()) else {
        return Err("it runs a command, which may not be safe to run twice as often");
    };
    let request = &probe[kind];
    let port = ports::resolve(container, &request["port"]).filter(|port| *port != 0);
    let port = port.ok_or("its port is not one of the container's")?;
    if Some(port) == own_port {
        return Err("it asks unwedge itself");
    }
    let host = match request["host"].as_str().unwrap_or_default() {
        "" if listens_on_pod_address(container, port) => return Err("the program listens on the pod's address alone"),
        "" => LOOPBACK,
        // The kubelet's loopback is the pod's only on the host's network.
        host @ (LOOPBACK | "localhost") if pod["hostNetwork"] == true => host,
        "::1" if pod["hostNetwork"] == true => "[::1]",
        _ => return Err("it asks another host"),
    };
    let text = match kind {
        "httpGet" => http(request, host, port).ok_or("its scheme, path or a header cannot be written as a probe")?,
        "tcpSocket" => format!("tcp://{host}:{port}"),
        _ if request["mode"] == "TLS" => return Err("it speaks gRPC over TLS"),
        _ => match request["service"].as_str().unwrap_or_default() {
            "" => format!("grpc://{host}:{port}"),
            service => format!("grpc://{host}:{port}/{}", utf8_percent_encode(service, &SERVICE_NAME)),
        },
    };
    // A setting that unwedge refuses would keep the container from starting.
    let is_usable = text.len() < 8 << 10 && !text.contains(['\n', '\r']) && Probe::try_from(text.clone()).is_ok();
    if is_usable { Ok(text) } else { Err("its path or a header cannot be written as a probe") }
}

static SERVICE_NAME: percent_encoding::AsciiSet = NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

fn http(request: &Value, host: &str, port: u16) -> Option<String> {
    let scheme = request["scheme"].as_str().filter(|scheme| !scheme.is_empty()).unwrap_or("http").to_lowercase();
    let path = request["path"].as_str().unwrap_or_default();
    // The kubelet reads the path as a URL, and would take a part of these for a host or a scheme.
    if !matches!(&*scheme, "http" | "https") || path.starts_with("//") || Url::parse(path).is_ok() {
        return None;
    }
    let url = Url::parse(&format!("{scheme}://{host}:{port}/{}", path.strip_prefix('/').unwrap_or(path))).ok()?;
    let mut text = format!("{scheme}://{host}:{port}{}", &url[Position::BeforePath..Position::AfterQuery]);
    for header in items(request, "httpHeaders") {
        let line = format!("{}: {}", name_of(header), header["value"].as_str().unwrap_or_default());
        text += &format!(" -H {}", shlex::try_quote(&line).ok()?);
    }
    Some(text)
}

/// Whether the manifest has the program listen on `$(POD_IP):PORT`, where loopback would not reach it.
fn listens_on_pod_address(container: &Value, port: u16) -> bool {
    let env = items(container, "env");
    let assignments = env.iter().filter_map(|one| Some(format!("{}={}", name_of(one), one["value"].as_str()?)));
    let texts = Vec::from_iter(assignments.chain(words(container, "command")).chain(words(container, "args")));
    let is_address = |one: &&Value| one["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP";
    // A program that advertises the pod's address usually listens on all of them.
    let has = |host: &str| {
        let forms = [format!("{host}:{port}"), format!("[{host}]:{port}")];
        texts
            .iter()
            .any(|text| forms.iter().any(|form| ends_a_port(text, form)) && !text.to_lowercase().contains("advertis"))
    };
    env.iter().filter(is_address).take(8).any(|one| has(&format!("$({})", name_of(one))))
        && ![LOOPBACK, "localhost", "0.0.0.0", "::"].into_iter().any(has)
}

fn ends_a_port(text: &str, address: &str) -> bool {
    text.split(address).skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}
