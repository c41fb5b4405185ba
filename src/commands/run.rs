//! `unwedge COMMAND`: check, start, supervise.

use std::cell::LazyCell;

use super::fail;
use crate::cli::{CommandLine, Settings, Usage};
use crate::policy::Policy;
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Environment, Finding};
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
    let findings = match prepare(invocation, &policy, &launch, &env) {
        Ok(findings) => findings,
        Err(report) => return Ok(fail(&mut reporter, &report)),
    };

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

/// All that comes before the start. Returns the findings that did not prevent it.
fn prepare(
    invocation: &Invocation,
    policy: &Policy,
    launch: &Launch,
    env: &LazyCell<Environment, impl FnOnce() -> Environment>,
) -> Result<Vec<Finding>, Box<Report>> {
    let (mut told, mut found) = (Vec::new(), Vec::new());
    if preflight::has_rules(policy) {
        found = preflight::check_environment(policy, env);
    }
    // Otherwise they are looked for only once the child has failed.
    if policy.check.strict && !policy.check.skip {
        let setting = invocation.signals.interruptible(|| Setting::here(launch.words()));
        found.extend(suspicions::check(policy, env, &setting));
    }
    // No wait would mend the environment, but it may bring what the rules below look for.
    if !policy.wait.probes.is_empty() {
        told = judge(policy, launch, told, std::mem::take(&mut found))?;
        supervise::wait_for(policy, invocation.signals)
            .map_err(|report| Report { findings: told.clone(), ..*report })?;
    }
    if !policy.host.is_empty() || !policy.file.is_empty() {
        found.extend(invocation.signals.interruptible(|| preflight::check_machine(policy, env)));
    }
    judge(policy, launch, told, found)
}

/// Logs what was `found`, and adds it to what was `told` before. An error among it refuses the start.
fn judge(
    policy: &Policy,
    launch: &Launch,
    mut told: Vec<Finding>,
    found: Vec<Finding>,
) -> Result<Vec<Finding>, Box<Report>> {
    let found = preflight::settle(policy, found);
    let refuses = found.iter().any(Finding::is_error);
    found.iter().filter(|finding| refuses || !finding.is_quiet()).for_each(log::finding);
    told.extend(found);
    if refuses && !policy.observe {
        return Err(Box::new(Report::rejected(&launch.name(), told)));
    }
    if refuses {
        log::warn(&format!("observing: would not start {}", launch.name()));
    }
    Ok(told)
}

/// Execs the command with no check and no supervisor.
pub fn bypass(invocation: &Invocation, command: CommandLine) -> u8 {
    let launch = Launch::new(invocation, command);
    let failure = launch.exec();
    fail(&mut Reporter::new(Default::default()), &Report::exec_failed(&launch.name(), &failure))
}
