//! Holds this machine against a policy's `[host]` rules.

mod certificate;
mod paths;
mod ports;

pub use certificate::{check_certificates, key_matches};
pub use paths::DEFAULT_PATH;

use std::path::Path;

use self::paths::Need;
use super::{Environment, Finding};
use crate::policy::host::Host;

pub fn check(host: &Host, env: &Environment, visiting: &dyn Fn(&Path)) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (paths, need) in
        [(&host.readable, Need::Read), (&host.writable, Need::Write), (&host.executable, Need::Execute)]
    {
        for path in paths.iter() {
            visiting(path);
            findings.extend(paths::check(path, need));
        }
    }
    findings.extend(host.commands.iter().filter_map(|command| paths::command(command, env, visiting)));
    findings.extend(host.free_ports.iter().copied().filter_map(ports::check));
    for rule in host.certificate.iter() {
        visiting(&rule.path);
        findings.extend(certificate::check(rule));
    }
    findings
}
