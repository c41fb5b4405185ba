//! `--wait-for`: holds the start back until every dependency is up.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use nix::sys::signalfd::SignalFd;
use tokio::io::unix::AsyncFd;

use super::probe::Prober;
use super::{LAST_LOOK, Surroundings, listen_for_signals, on_event_loop, until};
use crate::diagnose::ExecFailure;
use crate::policy::Policy;
use crate::report::{Report, log};
use crate::sys::Pid;
use crate::sys::signal::{self, Inherited};
use crate::text;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const FIRST_REMINDER: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

enum End {
    /// With the last failure of each probe that never succeeded.
    Waited(Vec<String>),
    Stopped(c_int),
}

/// Returns once every probe has succeeded. A stop signal ends the wait, with the exit code 128+n.
pub fn wait_for(policy: &Policy, surroundings: &Surroundings) -> Result<(), Box<Report>> {
    if policy.wait.probes.is_empty() {
        return Ok(());
    }
    let limit = policy.wait.timeout.map_or(Some(DEFAULT_TIMEOUT), |timeout| timeout.0);
    let probers = policy.wait.probes.iter().map(|probe| Prober::awaiting(probe, &policy.live, surroundings));
    let end = on_event_loop::<_, ExecFailure>(async {
        let signals = listen_for_signals()?;
        Ok(tokio::select! {
            biased;
            number = next_stop(&signals, surroundings.signals) => End::Stopped(number),
            failures = failures(probers.collect(), limit) => End::Waited(failures),
        })
    });
    let failures = match end {
        Ok(End::Stopped(number)) => return Err(Box::new(Report::stopped_early(number, "during --wait-for"))),
        Ok(End::Waited(failures)) if failures.is_empty() => return Ok(()),
        Ok(End::Waited(failures)) => failures,
        Err(failure) => vec![failure.reason],
    };
    let report = Report::dependency_timeout(&failures, limit.unwrap_or_default(), policy.observe);
    if policy.observe {
        log::report(&report);
        return Ok(());
    }
    Err(Box::new(report))
}

/// With no program to pass them to, the other signals do to us what they would do to any process.
async fn next_stop(signals: &AsyncFd<SignalFd>, inherited: Inherited) -> c_int {
    loop {
        if let Ok(mut ready) = signals.readable().await {
            ready.clear_ready();
        }
        while let Ok(Some(info)) = signals.get_ref().read_signal() {
            let number = info.ssi_signo as c_int;
            if inherited.is_stop_request(number) {
                return number;
            }
            // The kernel sends SIGPIPE in our own name.
            if info.ssi_pid != Pid::this().as_raw() as u32 {
                signal::take_default_action(number);
                if !signal::is_harmless(number) && !signal::is_ignored(number) {
                    log::warn(&format!("{} reached nobody, as the program has not started", signal::name(number)));
                }
            }
        }
    }
}

async fn failures(probers: Vec<Prober>, limit: Option<Duration>) -> Vec<String> {
    let tasks: Vec<_> = probers.into_iter().map(|prober| tokio::spawn(wait(prober, limit))).collect();
    let mut failures = Vec::new();
    for task in tasks {
        failures.extend(task.await.unwrap_or_else(|_| Err("a probe could not be tried".to_owned())).err());
    }
    failures
}

async fn wait(prober: Prober, limit: Option<Duration>) -> Result<(), String> {
    let probe = &prober.probe;
    let started = Instant::now();
    let mut reminder = Duration::ZERO;
    let mut last = None;
    let waited = || text::duration(started.elapsed());
    let on_failure = |failure: String| {
        if started.elapsed() >= reminder {
            log::warn(&match last {
                None => format!("waiting for {failure}"),
                Some(_) => format!("still waiting after {} for {failure}", waited()),
            });
            reminder += reminder.clamp(FIRST_REMINDER, LONGEST_SILENCE);
        }
        last = Some(failure);
    };
    let is_up = tokio::select! {
        () = prober.until_up(on_failure) => true,
        () = until(limit.and_then(|limit| started.checked_add(limit))) => false,
    };
    if !is_up {
        // It may have come up during the last pause.
        let stale = || Err(last.clone().unwrap_or_else(|| format!("{probe}: no answer")));
        tokio::time::timeout(LAST_LOOK, prober.attempt()).await.unwrap_or_else(|_| stale())?;
    }
    if last.is_some() {
        log::warn(&format!("{probe} is up after {}", waited()));
    }
    Ok(())
}
