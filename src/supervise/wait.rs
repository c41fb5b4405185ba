//! `--wait-for`: holds the start back until every dependency is up.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{BLOCKING_THREADS, LAST_LOOK, probe, until};
use crate::policy::{Policy, Probe};
use crate::report::{Report, log};
use crate::sys::signal::{self, Inherited};
use crate::text;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const FIRST_REMINDER: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

/// Returns once every probe has succeeded. SIGTERM or SIGINT ends the process meanwhile, with 128+n.
pub fn wait_for(policy: &Policy, signals: Inherited) -> Result<(), Box<Report>> {
    if policy.wait.probes.is_empty() {
        return Ok(());
    }
    let limit = policy.wait.timeout.map_or(Some(DEFAULT_TIMEOUT), |timeout| timeout.0);
    let (probes, (sender, answer)) = (policy.wait.probes.to_vec(), mpsc::channel());
    // A look-up that hangs outlives the wait, on a thread that must never take the child's signals.
    let started = signal::spawn_thread("wait", move || _ = sender.send(failures(&probes, limit)));
    let failures = signals.interruptible(|| match started {
        Ok(()) => answer.recv().unwrap_or_else(|_| vec!["unknown: a probe could not be tried".to_owned()]),
        Err(_) => failures(&policy.wait.probes, limit),
    });
    if failures.is_empty() {
        return Ok(());
    }
    let report = Report::dependency_timeout(&failures, limit.unwrap_or_default(), policy.observe);
    if policy.observe {
        log::report(&report);
        return Ok(());
    }
    Err(Box::new(report))
}

/// The last failure of each probe that never succeeded.
fn failures(probes: &[Probe], limit: Option<Duration>) -> Vec<String> {
    let built =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    let runtime = match built {
        Ok(runtime) => runtime,
        Err(error) => return vec![format!("cannot set up the event loop: {error}")],
    };
    let tasks: Vec<_> = probes.iter().map(|probe| runtime.spawn(wait(probe.clone(), limit))).collect();
    let ends = tasks.into_iter().map(|task| runtime.block_on(task));
    let failures = ends.filter_map(|end| end.unwrap_or_else(|_| Err("a probe could not be tried".to_owned())).err());
    let failures = failures.collect();
    // Dropping it would wait for a look-up that hangs.
    runtime.shutdown_background();
    failures
}

async fn wait(probe: Probe, limit: Option<Duration>) -> Result<(), String> {
    let (started, mut reminder, mut last) = (Instant::now(), Duration::ZERO, None);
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
        () = probe::until_up(&probe, on_failure) => true,
        () = until(limit.and_then(|limit| started.checked_add(limit))) => false,
    };
    if !is_up {
        // It may have come up during the last pause.
        let stale = || Err(last.clone().unwrap_or_else(|| format!("{probe}: no answer")));
        tokio::time::timeout(LAST_LOOK, probe::attempt(&probe)).await.unwrap_or_else(|_| stale())?;
    }
    if last.is_some() {
        log::warn(&format!("{probe} is up after {}", waited()));
    }
    Ok(())
}
