//! `--wait-for`: holds the start back until every dependency is up.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::probe::Prober;
use super::{LAST_LOOK, Surroundings, until};
use crate::policy::Policy;
use crate::report::{Report, log};
use crate::sys::signal;
use crate::text;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const FIRST_REMINDER: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

/// Returns once every probe has succeeded. SIGTERM or SIGINT ends the process meanwhile, with 128+n.
pub fn wait_for(policy: &Policy, surroundings: &Surroundings) -> Result<(), Box<Report>> {
    if policy.wait.probes.is_empty() {
        return Ok(());
    }
    let limit = policy.wait.timeout.map_or(Some(DEFAULT_TIMEOUT), |timeout| timeout.0);
    let probers = policy.wait.probes.iter().map(|probe| Prober::awaiting(probe, &policy.live, surroundings));
    let (probes, (sender, answer)) = (probers.clone().collect::<Vec<_>>(), mpsc::channel());
    // Apart from the thread that takes SIGTERM, so that nothing a probe does can delay it.
    let started = signal::spawn_thread("wait", move || _ = sender.send(failures(&probes, limit)));
    let failures = surroundings.signals.interruptible(|| match started {
        Ok(()) => answer.recv().unwrap_or_else(|_| vec!["unknown: a probe could not be tried".to_owned()]),
        Err(_) => failures(&probers.collect::<Vec<_>>(), limit),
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
fn failures(probes: &[Prober], limit: Option<Duration>) -> Vec<String> {
    let built = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = match built {
        Ok(runtime) => runtime,
        Err(error) => return vec![format!("cannot set up the event loop: {error}")],
    };
    let tasks: Vec<_> = probes.iter().map(|probe| runtime.spawn(wait(probe.clone(), limit))).collect();
    let ends = tasks.into_iter().map(|task| runtime.block_on(task));
    ends.filter_map(|end| end.unwrap_or_else(|_| Err("a probe could not be tried".to_owned())).err()).collect()
}

async fn wait(prober: Prober, limit: Option<Duration>) -> Result<(), String> {
    let probe = &prober.probe;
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
