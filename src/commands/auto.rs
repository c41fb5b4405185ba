//! `--auto`: recognises the program, and adds the profiles that fit to the policy.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::diagnose::recognise;
use crate::document::Environment;
use crate::policy::{Offered, Picked, Policy};
use crate::preflight::{self, Finding};
use crate::report::log;
use crate::sys::room::Room;
use crate::sys::worker::{self, Failure};
use crate::text;

/// The search ends after this long, with what it has found.
const SEARCH_LIMIT: Duration = Duration::from_secs(1);
/// A read that hangs is left behind after this long.
const LIMIT: Duration = Duration::from_secs(2);
/// A worker that is left behind keeps its pid, and the program needs one too.
const PIDS_NEEDED: u64 = 2;

/// Returns the policy with the profiles that fit `command`, and what their rules find, as suspicions.
pub fn apply(policy: Policy, offered: &Offered, command: Vec<String>, env: Environment) -> (Policy, Vec<Finding>) {
    let env = Arc::new(env);
    let shared = env.clone();
    let search = move || recognise::traits_of(&command, &shared, Path::new("."), Instant::now() + SEARCH_LIMIT);
    let traits = within_limit("recognise the program", search);
    let picked = offered.pick(&traits, |name| env.value(name).map(str::to_owned));
    let names = text::list(picked.iter().map(|one| &one.name), "and");
    match picked.len() {
        0 => log::detail!(event = "recognised", profiles = ""; "no profile fits the program"),
        _ => log::detail!(event = "recognised", profiles = names; "recognised the program: {names}"),
    }
    let policy = policy.with_picked(&picked, offered.stop_signals());
    if policy.has_unmeetable_startup_timeout() {
        log::warn("no profile knows this program's ready line, so the start-up timeout is dropped");
    }
    let has_rules = |Picked { policy, .. }: &Picked| {
        preflight::has_rules(policy) || !policy.host.is_empty() || !policy.file.is_empty()
    };
    if policy.check.skip || !picked.iter().any(has_rules) {
        return (policy, Vec::new());
    }
    let check = move || {
        let of = |Picked { policy, .. }: &Picked| {
            let found =
                [preflight::check_environment(policy, &env), preflight::check_machine(policy, &env, None, &|_| {})];
            preflight::settle(policy, found.concat())
        };
        picked.iter().flat_map(of).map(Finding::suspicion).collect()
    };
    (policy, within_limit("apply the rules of its profiles", check))
}

/// Work that hangs, panics or finds no thread gives nothing, and the program starts all the same.
fn within_limit<T: Default + Send + 'static>(task: &str, work: impl FnOnce() -> T + Send + 'static) -> T {
    let job = if Room::own().pids >= PIDS_NEEDED { worker::run("recognise", work) } else { Err(Failure::NoThread) };
    job.and_then(|mut job| job.wait(LIMIT)).unwrap_or_else(|failure| {
        log::warn(&format!("--auto cannot {task}: {failure}"));
        T::default()
    })
}
