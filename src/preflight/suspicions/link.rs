//! Service links: for a Service called foo, the kubelet sets `FOO_PORT=tcp://ADDRESS:PORT`.

use std::net::SocketAddr;

use super::Suspect;
use crate::document::Environment;
use crate::kube::Word;
use crate::policy::RuleId;
use crate::preflight::Finding;

pub fn check(suspect: &Suspect, env: &Environment) -> Option<Finding> {
    let prefix = suspect.name.strip_suffix("_PORT")?;
    let (protocol, address) = suspect.value.split_once("://")?;
    let is_link = matches!(protocol, "tcp" | "udp" | "sctp")
        && address.parse::<SocketAddr>().is_ok()
        && env.get(&format!("{prefix}_SERVICE_HOST")).is_some();
    is_link.then(|| {
        let service = prefix.to_lowercase().replace('_', "-");
        let message = format!("Kubernetes set it to a URL, as a link to the Service `{service}`");
        Finding::new(RuleId::ServiceLink, suspect.name, message)
            .fix(format!("set enableServiceLinks: false on the pod, or set {} in its env list", suspect.name))
    })
}

/// Whether the program seems to take `name` for a setting of its own: its command names it, or
/// somebody has set the host that goes with it.
pub fn seems_read(name: &str, env: &Environment, command: &[Word]) -> bool {
    let prefix = name.trim_end_matches("_PORT");
    // With # % and /, as in ${FOO_PORT##*:}, a script takes the URL apart.
    let is_part = |c: char| c.is_alphanumeric() || "_#%/".contains(c);
    let is_named = command.iter().any(|argument| argument.text.split(|c| !is_part(c)).any(|word| word == name));
    let has_host = !prefix.ends_with("_SERVICE") && env.get(&format!("{prefix}_HOST")).is_some();
    prefix != "KUBERNETES" && (is_named || has_host)
}
