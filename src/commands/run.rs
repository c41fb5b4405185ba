//! `unwedge COMMAND`: check, start, supervise.

use std::cell::LazyCell;

use super::fail;
use crate::cli::{self, CommandLine, Settings, Usage};
use crate::lifecycle::{Restart, Streak};
use crate::policy::{LogFormat, Policy};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Environment, Finding};
use crate::report::sink::{self, Patience};
use crate::report::{Report, Reporter, log};
use crate::supervise::endpoint::{self, Status};
use crate::supervise::{self, Launch, Next, Run, StartFailure, StartGuard, Surroundings};
use crate::sys::Invocation;
use crate::text;

pub fn run(invocation: &Invocation, settings: &Settings, command: CommandLine) -> Result<u8, Usage> {
    let mut policy = policy(invocation, settings)?;
    let warning = settings.shape(&mut policy);
    let mut reporter = Reporter::new(policy.output.clone());
    settings.warnings.iter().map(String::as_str).chain(warning).for_each(log::warn);
    let needs_supervisor = policy.follows_readiness() || policy.restart.when != Restart::Never;
    if policy.process.exec && needs_supervisor {
        log::warn("--exec leaves no supervisor, so --live, --listen and --restart do nothing");
    }
    let status = if policy.process.exec { Status::default() } else { serve_status(&policy)? };

    let mut surroundings = Surroundings::of(invocation, &policy);
    if policy.check.repair {
        repair(&policy, &mut surroundings);
    }
    let launch = Launch::of_program(command, &surroundings);
    let env = LazyCell::new(|| visible(invocation, &surroundings));
    let mut streak = Streak { restarts: 0, seed: if needs_supervisor { fastrand::u64(..) } else { 0 } };
    loop {
        let findings = match prepare(&surroundings, &policy, &launch, &env) {
            Ok(findings) => findings,
            Err(report) => return Ok(fail(&mut reporter, &report)),
        };
        let next = if policy.process.exec {
            sink::flush(Patience::AFTER_FAILURE);
            Err(launch.exec())
        } else {
            let (policy, surroundings, reporter) = (&policy, &surroundings, &mut reporter);
            supervise::run(
                Run { policy, surroundings, findings: &findings, reporter, status: &status, streak },
                &launch,
            )
        };
        let failure = match next {
            Ok(Next::Exit(code)) => return Ok(code),
            Ok(Next::Restart(next)) => {
                streak = next;
                continue;
            }
            // With nothing asked of us, a lack of processes or descriptors must not refuse what could run alone.
            Err(StartFailure::Exec(failure)) if failure.errno.is_none() && (settings.is_empty() || policy.observe) => {
                log::warn(&format!("{}; {} runs unsupervised", failure.reason, launch.name()));
                sink::flush(Patience::AFTER_FAILURE);
                launch.exec()
            }
            Err(failure) => failure,
        };
        return Ok(fail(&mut reporter, &Report { findings, ..start_failed(&policy, &launch, &failure) }));
    }
}

fn start_failed(policy: &Policy, launch: &Launch, failure: &StartFailure) -> Report {
    let failure = match failure {
        StartFailure::Hung(path) => return guard(policy, launch).hung("executing", path),
        StartFailure::Exec(failure) => failure,
    };
    let manner = &policy.process.manner;
    if let (Some(tag), Some(errno), LogFormat::Text) =
        (manner.exec_failure_tag, failure.errno, policy.output.log_format)
    {
        sink::STDERR.push_lines(format!("{tag} {}: {}\n", text::escape(&launch.name()), errno.desc()).as_bytes());
    }
    Report::exec_failed(&launch.name(), failure, manner.exec_codes.of(failure.errno))
}

fn guard(policy: &Policy, launch: &Launch) -> StartGuard {
    StartGuard::new(launch.name(), policy, launch.signals())
}

pub(super) fn policy(invocation: &Invocation, settings: &Settings) -> Result<Policy, Usage> {
    if settings.is_empty() {
        return Ok(Policy::default());
    }
    let env = LazyCell::new(|| Environment::from_entries(&invocation.env));
    let layers = match settings.policy_files() {
        [] => settings.layers(),
        files => {
            let guard = StartGuard::new("the program".to_owned(), &settings.essentials(), invocation.signals);
            guard.around(|visiting| {
                visiting(files.join(" or ").as_ref());
                settings.layers()
            })
        }
    }?;
    Ok(layers.resolve(|name| env.value(name).map(str::to_owned))?)
}

/// The status of the run, which is served if the policy says where.
pub(super) fn serve_status(policy: &Policy) -> Result<Status, Usage> {
    let status = Status::default();
    if let Some(address) = policy.output.listen
        && let Err(error) = endpoint::serve(address, &status)
    {
        let mistake = format!("--listen: cannot listen on port {}: {}", address.1, text::reason(&error));
        if !policy.observe {
            return Err(Usage(mistake));
        }
        log::warn(&mistake);
    }
    Ok(status)
}

/// What preflight looks at: the child's variables, and ours.
fn visible(invocation: &Invocation, surroundings: &Surroundings) -> Environment {
    let ours = invocation.env.iter().filter(|entry| cli::is_ours(entry));
    Environment::from_entries(&surroundings.env.iter().chain(ours).copied().collect::<Vec<_>>())
}

fn repair(policy: &Policy, surroundings: &mut Surroundings) {
    for repair in preflight::repairs(policy, &Environment::from_entries(&surroundings.env)) {
        let deed = if policy.observe { "observing: would repair" } else { "repaired" };
        log::warn(&format!("{deed} {}: {}", repair.name, repair.account));
        if !policy.observe {
            surroundings.replace(&repair.name, &repair.value);
        }
    }
}

/// All that comes before the start. Returns the findings that did not prevent it.
fn prepare(
    surroundings: &Surroundings,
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
        found.extend(suspicions::check(policy, env, &Setting::here(launch.words())));
    }
    // No wait would mend the environment, but it may bring what the rules below look for.
    if !policy.wait.probes.is_empty() {
        told = judge(policy, launch, told, std::mem::take(&mut found))?;
        supervise::wait_for(policy, surroundings).map_err(|report| Report { findings: told.clone(), ..*report })?;
    }
    if !policy.host.is_empty() || !policy.file.is_empty() {
        found.extend(guard(policy, launch).around(|visiting| preflight::check_machine(policy, env, visiting)));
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
pub fn bypass(invocation: &Invocation, settings: &Settings, command: CommandLine) -> u8 {
    let surroundings = Surroundings::of(invocation, &Policy::default());
    let mut policy = Policy::default();
    settings.shape(&mut policy);
    let launch = Launch::of_program(command, &surroundings);
    let failure = launch.exec();
    fail(&mut Reporter::new(Default::default()), &start_failed(&policy, &launch, &failure))
}
