//! `unwedge watch`: supervises a process that somebody else started.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};

use super::fail;
use super::run::{policy_and_layers, serve_status};
use crate::cli::{Settings, Target, Usage};
use crate::lifecycle::{Ending, Restart, Stage, Streak};
use crate::policy::Policy;
use crate::report::sink::{self, FlushLimit};
use crate::report::{Outcome, Report, Reporter, log};
use crate::supervise::{self, Run, Surroundings, find};
use crate::sys::identity::Identity;
use crate::sys::memory::Memory;
use crate::sys::proc::{self, Task};
use crate::sys::signal::{self, Inherited};
use crate::sys::worker::{Failure, Worker};
use crate::sys::{Invocation, Pid};
use crate::text;

const SEARCH_PAUSE_MS: u16 = 250;
/// A shorter wait is not logged, since the program may just be starting or restarting.
const QUIET_WAIT: Duration = Duration::from_secs(5);

enum Search {
    Found(Identity),
    Stopped,
    TimedOut(Duration),
}

pub fn watch(invocation: &Invocation, settings: &Settings, target: &Target) -> Result<u8, Usage> {
    let (mut policy, layers) = policy_and_layers(invocation, settings)?;
    if policy.auto {
        policy = policy.with_picked(&[], layers.into_offered().stop_signals());
    }
    let mut reporter = Reporter::new(policy.output.clone());
    settings.warnings.iter().for_each(|warning| log::warn(warning));
    let policy = sidecar_policy(policy)?;
    let status = serve_status(&policy)?;
    let surroundings = Surroundings::of(invocation, &policy);
    if let Err(report) = supervise::wait_for(&policy, &surroundings) {
        return Ok(fail(&mut reporter, &report));
    }
    let mut last = None;
    let code = loop {
        let found = match target {
            Target::Pid(pid) => by_pid(*pid)?,
            Target::Name(name) => match by_name(name, &policy, surroundings.signals, last)? {
                Search::Found(found) => found,
                Search::Stopped => break 0,
                Search::TimedOut(limit) => {
                    let failure = format!("no process is called {}", text::quote(name));
                    return Ok(fail(&mut reporter, &Report::dependency_timeout(&[failure], limit, false)));
                }
            },
        };
        let name = Task::main(found.pid).stat().map(|stat| stat.name).unwrap_or_default();
        check_permission(found, &name, &policy)?;
        log::detail!(event = "watching", pid = found.pid.as_raw(); "watching {name} (pid {})", found.pid);
        if last.is_some() {
            status.count_restart();
            reporter.withdraw();
        }
        last = Some(found);
        let run = Run {
            policy: &policy,
            surroundings: &surroundings,
            findings: &[],
            reporter: &mut reporter,
            status: &status,
            streak: Streak::default(),
        };
        let (ending, was_stopped) = supervise::follow(run, found, &name).map_err(|failure| Usage(failure.reason))?;
        match ending {
            _ if !was_stopped && matches!(target, Target::Name(_)) => status.enter(Stage::Waiting),
            Ending::Verdict(verdict) => break Outcome::of(verdict).1,
            Ending::Exited(_) if was_stopped => break 0,
            Ending::Exited(_) => {
                reporter.record(&Report::exited(&format!("{name} (pid {})", found.pid), "has ended", 0));
                break 0;
            }
        }
    };
    reporter.finish();
    sink::flush(FlushLimit::AFTER_FAILURE);
    Ok(code)
}

/// Refuses the settings that only the program's parent could carry out. Markers are dropped instead, since they may
/// have come with a profile.
fn sidecar_policy(policy: Policy) -> Result<Policy, Usage> {
    let startup = &policy.startup;
    let has_deadline = policy.limits().startup.is_some();
    let refuse = |mistake: &str| Err(Usage(mistake.to_owned()));
    if !proc::is_usable() {
        return refuse("/proc is not mounted, or is that of another PID namespace");
    }
    if policy.restart.when != Restart::Never {
        return refuse("watch cannot restart what it did not start; with --name it picks up the next process");
    }
    if policy.uses_notify() {
        return refuse("watch cannot give its target a notify socket; use another probe");
    }
    if !startup.ready_log.is_empty() && startup.ready.is_empty() && (has_deadline || !policy.live.probe.is_empty()) {
        return refuse(
            "watch cannot read its target's output, so it would never see the ready line; add --ready PROBE",
        );
    }
    if !(policy.fatal.log.is_empty() && policy.stop.stopping_log.is_empty() && startup.standby_log.is_empty()) {
        log::warn("watch cannot read its target's output, so it sees no standby, fatal or stopping line");
    }
    if !policy.error.log.is_empty() {
        log::warn("watch cannot read its target's output, so it sees no error line");
    }
    if policy.has_unmeetable_startup_timeout() {
        return refuse("watch cannot read its target's output, so --auto knows no ready line; add --ready PROBE");
    }
    if has_deadline && !startup.standby_log.is_empty() {
        log::warn("a standby would pass for a stall, so the start-up timeout is dropped");
    }
    Ok(policy.for_sidecar())
}

fn by_pid(pid: i32) -> Result<Identity, Usage> {
    let found = proc::process_of(Pid::from_raw(pid)).filter(|&pid| pid != Pid::this()).and_then(Identity::of);
    found.filter(|found| found.is_alive()).ok_or_else(|| {
        Usage(format!("there is no other process {pid}, or /proc hides it; a pod needs shareProcessNamespace: true"))
    })
}

/// Waits for the one process called `name`, other than the `last` one.
fn by_name(name: &str, policy: &Policy, inherited: Inherited, last: Option<Identity>) -> Result<Search, Usage> {
    let signals = signal::open().map_err(|error| Usage(format!("cannot listen for signals: {error}")))?;
    let limit = policy.wait.timeout.and_then(|timeout| timeout.0).filter(|_| last.is_none());
    // The search runs on a worker, since reading any process's command line may block.
    let worker = Worker::new("search");
    let search = || {
        let name = name.to_owned();
        worker.run(move || find::named(&name)).ok()
    };
    let started = Instant::now();
    let mut has_logged = false;
    let mut job = search();
    loop {
        let found = job.as_mut().map_or(Ok(Vec::new()), |job| job.wait(Duration::from_millis(SEARCH_PAUSE_MS.into())));
        if !matches!(found, Err(Failure::TimedOut)) {
            let found: Vec<Identity> = found.unwrap_or_default().into_iter().filter(|&one| Some(one) != last).collect();
            let pids: Vec<Pid> = found.iter().map(|one| one.pid).collect();
            let ambiguous =
                format!("{} is ambiguous: processes {} have that name", text::quote(name), text::some_of(&pids, 5));
            match found[..] {
                [one] => return Ok(Search::Found(one)),
                [_, _, ..] if last.is_none() => {
                    return Err(Usage(format!("{ambiguous}; name its script, jar or main class, or use --pid")));
                }
                _ if started.elapsed() < QUIET_WAIT || has_logged => {}
                [] => log::warn(&format!(
                    "waiting for a process called {}; a pod needs shareProcessNamespace: true",
                    text::quote(name)
                )),
                _ => log::warn(&format!("{ambiguous}; waiting for one to be left")),
            }
            has_logged = started.elapsed() >= QUIET_WAIT;
            let _ = poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], SEARCH_PAUSE_MS);
            job = search();
        }
        if std::iter::from_fn(|| signals.read_signal().ok().flatten())
            .any(|info| supervise::ends_a_sidecar(&info, inherited))
        {
            return Ok(Search::Stopped);
        }
        if let Some(limit) = limit.filter(|&limit| started.elapsed() >= limit) {
            return Ok(Search::TimedOut(limit));
        }
    }
}

/// Fails if we could never act on the target, so that the user does not believe that it is being watched.
fn check_permission(target: Identity, name: &str, policy: &Policy) -> Result<(), Usage> {
    let who = format!("{name} (pid {})", target.pid);
    if !policy.observe && target.signal(0) == Err(Errno::EPERM) {
        return Err(Usage(format!("no permission to signal {who}; run as its user, or with CAP_KILL")));
    }
    if !policy.observe && target.pid.as_raw() == 1 {
        return Err(Usage(format!(
            "the kernel lets nothing in this namespace kill {who}; a pod needs shareProcessNamespace: true"
        )));
    }
    if Memory::is_refused(Task::main(target.pid)) {
        let lack = format!(
            "no permission to read the memory of {who}, which a JVM's exit and most causes are told from; run as its user, or with CAP_SYS_PTRACE"
        );
        if policy.startup.ready.is_empty() && policy.live.probe.is_empty() {
            return Err(Usage(lack));
        }
        log::warn(&lack);
    }
    Ok(())
}
