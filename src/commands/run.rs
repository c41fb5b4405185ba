//! `unwedge COMMAND`: runs preflight, starts the program, and supervises it.

use std::cell::LazyCell;

use super::{auto, fail};
use crate::cli::{CommandLine, Settings, Usage};
use crate::document::Environment;
use crate::lifecycle::{Restart, Streak};
use crate::policy::{Layers, LogFormat, Policy, is_ours};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Finding};
use crate::report::sink::{self, FlushLimit};
use crate::report::{Report, Reporter, log};
use crate::supervise::endpoint::{self, Status};
use crate::supervise::{self, Launch, Next, Run, StartFailure, StartGuard, Surroundings};
use crate::sys::Invocation;
use crate::text;

pub fn run(invocation: &Invocation, settings: &Settings, command: CommandLine) -> Result<u8, Usage> {
    let (mut policy, layers) = policy_and_layers(invocation, settings)?;
    let warning = settings.reaper_warning(&policy);
    let mut reporter = Reporter::new(policy.output.clone());
    settings.warnings.iter().map(String::as_str).chain(warning).for_each(log::warn);
    let mut suspected = Vec::new();
    if policy.auto && !policy.process.exec {
        let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let env = Environment::from_entries(&invocation.env);
        (policy, suspected) = auto::apply(policy, &layers.into_offered(), words, env);
    }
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
        let findings = match prepare(&surroundings, &policy, &launch, &env, &suspected) {
            Ok(findings) => findings,
            Err(report) => return Ok(fail(&mut reporter, &report)),
        };
        let next = if policy.process.exec {
            sink::flush(FlushLimit::AFTER_FAILURE);
            Err(launch.exec())
        } else {
            let run = Run {
                policy: &policy,
                surroundings: &surroundings,
                findings: &findings,
                reporter: &mut reporter,
                status: &status,
                streak,
            };
            supervise::run(run, &launch)
        };
        let failure = match next {
            Ok(Next::Exit(code)) => return Ok(code),
            Ok(Next::Restart(next)) => {
                streak = next;
                continue;
            }
            // We lack the processes or descriptors to supervise. If the user asked for no enforcement, that must not
            // refuse a program that could run without us.
            Err(StartFailure::Exec(failure)) if failure.errno.is_none() && (settings.is_empty() || policy.observe) => {
                log::warn(&format!("{}; {} runs unsupervised", failure.reason, launch.name()));
                sink::flush(FlushLimit::AFTER_FAILURE);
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
    let behaviour = &policy.process.behaviour;
    if let (Some(tag), Some(errno), LogFormat::Text) =
        (behaviour.exec_failure_tag, failure.errno, policy.output.log_format)
    {
        sink::STDERR.push_lines(format!("{tag} {}: {}\n", text::escape(&launch.name()), errno.desc()).as_bytes());
    }
    Report::exec_failed(&launch.name(), failure, behaviour.exec_codes.of(failure.errno))
}

fn guard(policy: &Policy, launch: &Launch) -> StartGuard {
    StartGuard::new(launch.name(), policy, launch.signals())
}

pub(super) fn policy_and_layers(invocation: &Invocation, settings: &Settings) -> Result<(Policy, Layers), Usage> {
    if settings.is_empty() {
        return Ok((settings.policy(&Layers::default(), |_| None)?, Layers::default()));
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
    Ok((settings.policy(&layers, |name| env.value(name).map(str::to_owned))?, layers))
}

/// Creates the status of the run, and serves it over HTTP if the policy gives an address.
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

/// The environment that preflight checks, which is the child's variables and our own `UNWEDGE_*` ones.
fn visible(invocation: &Invocation, surroundings: &Surroundings) -> Environment {
    let ours = invocation.env.iter().filter(|entry| is_ours(entry));
    Environment::from_entries(&surroundings.env.iter().chain(ours).copied().collect::<Vec<_>>())
}

fn repair(policy: &Policy, surroundings: &mut Surroundings) {
    for repair in preflight::repairs(policy, &Environment::from_entries(&surroundings.env)) {
        let verb = if policy.observe { "observing: would repair" } else { "repaired" };
        log::warn(&format!("{verb} {}: {}", repair.name, repair.account));
        if !policy.observe {
            surroundings.replace(&repair.name, &repair.value);
        }
    }
}

/// Runs preflight and waits for dependencies. Returns the findings that did not prevent the start.
fn prepare(
    surroundings: &Surroundings,
    policy: &Policy,
    launch: &Launch,
    env: &LazyCell<Environment, impl FnOnce() -> Environment>,
    suspected: &[Finding],
) -> Result<Vec<Finding>, Box<Report>> {
    let mut earlier = Vec::new();
    let mut found = Vec::new();
    if preflight::has_rules(policy) {
        found = preflight::check_environment(policy, env);
        found.extend(preflight::check_command(policy, env, launch.words()));
    }
    found.extend_from_slice(suspected);
    // Without --strict, suspicions are looked for only after the child has failed.
    if policy.check.strict && !policy.check.skip {
        found.extend(suspicions::check(policy, env, &Setting::here(launch.words())));
    }
    // Waiting cannot fix the environment, so that is judged first. The host and file rules come after the wait, which
    // may bring the files that they look for.
    if !policy.wait.probes.is_empty() {
        earlier = judge(policy, launch, earlier, std::mem::take(&mut found))?;
        supervise::wait_for(policy, surroundings).map_err(|report| Report { findings: earlier.clone(), ..*report })?;
    }
    if !policy.host.is_empty() || !policy.file.is_empty() {
        let command = Some(launch.words());
        found.extend(guard(policy, launch).around(|visiting| preflight::check_machine(policy, env, command, visiting)));
    }
    judge(policy, launch, earlier, found)
}

/// Logs the new findings in `found`, and returns them after the `earlier` ones. A new error refuses the start.
fn judge(
    policy: &Policy,
    launch: &Launch,
    mut earlier: Vec<Finding>,
    found: Vec<Finding>,
) -> Result<Vec<Finding>, Box<Report>> {
    let found = preflight::settle(policy, found);
    let refuses = found.iter().any(Finding::is_error);
    found.iter().filter(|finding| refuses || !finding.is_quiet()).for_each(log::finding);
    earlier.extend(found);
    if refuses && !policy.observe {
        return Err(Box::new(Report::rejected(&launch.name(), earlier)));
    }
    if refuses {
        log::warn(&format!("observing: would not start {}", launch.name()));
    }
    Ok(earlier)
}

/// Execs the command with no check and no supervisor.
pub fn bypass(invocation: &Invocation, settings: &Settings, command: CommandLine) -> u8 {
    let policy = settings.policy(&Layers::default(), |_| None).unwrap_or_default();
    let surroundings = Surroundings::of(invocation, &Policy::default());
    let launch = Launch::of_program(command, &surroundings);
    let failure = launch.exec();
    fail(&mut Reporter::new(Default::default()), &start_failed(&policy, &launch, &failure))
}
