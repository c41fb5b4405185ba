//! `unwedge COMMAND`: check, start, supervise.

use std::cell::LazyCell;

use super::fail;
use crate::cli::{CommandLine, Settings, Usage};
use crate::policy::Policy;
use crate::preflight::{self, Environment};
use crate::report::sink::{self, Patience};
use crate::report::{Report, Reporter, log};
use crate::supervise::{self, Launch};
use crate::sys::Invocation;

pub fn run(invocation: &Invocation, settings: &Settings, command: CommandLine) -> Result<u8, Usage> {
    let env = LazyCell::new(|| Environment::from_entries(&invocation.env));
    let policy = if settings.is_empty() {
        Policy::default()
    } else {
        let layers = invocation.signals.interruptible(|| settings.layers())?;
        layers.resolve(|name| env.value(name).map(str::to_owned))?
    };
    let mut reporter = Reporter::new(policy.output.clone());
    settings.warnings.iter().for_each(|warning| log::warn(warning));

    let launch = Launch::new(invocation, command);
    let mut findings = Vec::new();
    if preflight::has_rules(&policy) {
        findings = preflight::settle(&policy, preflight::check_environment(&policy, &env));
    }
    if findings.iter().any(|finding| finding.is_error()) {
        findings.iter().for_each(log::finding);
        if !policy.observe {
            return Ok(fail(&mut reporter, &Report::rejected(&launch.name(), findings)));
        }
        log::warn(&format!("observing: would not start {}", launch.name()));
    } else {
        findings.iter().filter(|finding| !finding.is_quiet()).for_each(log::finding);
    }

    let failure = if policy.process.exec {
        sink::flush(Patience::AFTER_FAILURE);
        launch.exec()
    } else {
        match supervise::run(&policy, &launch, &findings, &mut reporter) {
            Ok(code) => return Ok(code),
            Err(failure) => failure,
        }
    };
    Ok(fail(&mut reporter, &Report { findings, ..Report::exec_failed(&launch.name(), &failure) }))
}

/// Execs the command with no check and no supervisor.
pub fn bypass(invocation: &Invocation, command: CommandLine) -> u8 {
    let launch = Launch::new(invocation, command);
    let failure = launch.exec();
    fail(&mut Reporter::new(Default::default()), &Report::exec_failed(&launch.name(), &failure))
}
