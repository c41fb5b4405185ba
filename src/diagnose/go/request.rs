//! Has the runtime dump its goroutines, which ends the process, and reads them from its output.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use super::{OUT_OF_TIME, dump};
use crate::diagnose::budget::Budget;
use crate::diagnose::{Request, Scope, Thread, timing};
use crate::sys::identity::Identity;
use crate::sys::proc::Task;

/// The signals to try, each with the line that opens its dump. SIGQUIT is not among them, since many
/// programs take it as a request to stop. A few catch SIGABRT too, but none asks for SIGSTKFLT by name.
const SIGNALS: [(c_int, &str); 2] = [(libc::SIGABRT, "SIGABRT: abort"), (libc::SIGSTKFLT, "SIGSTKFLT: stack fault")];
const ANSWER_TIME: Duration = Duration::from_millis(400);
const POLL: Duration = Duration::from_millis(25);
/// How long the relay may lag behind a process that has ended.
const RELAY_LAG: Duration = Duration::from_millis(300);
/// This much time is kept to parse the dump.
const MARGIN: Duration = Duration::from_millis(300);

const IN_ITS_LOG: &str = "its goroutine dump, which is in its log after \"SIGABRT\", as --capture is off";

/// The error says what is missing, and why.
pub fn goroutines(task: Task, scope: &Scope, budget: &Budget) -> Result<Vec<Thread>, &'static str> {
    check_would_dump(task)?;
    let process = Identity::of(task.pid).ok_or("no goroutine stacks, as it has ended")?;
    let capture = scope.tap.as_ref().map(|tap| tap.capture(budget.dump_limit()));
    let output = || capture.as_ref().map(|capture| capture.text()).unwrap_or_default();
    let has_ended = || task.stat().is_none_or(|stat| stat.has_exited());
    let deadline = timing::before(scope.deadline, MARGIN);
    let within = |limit| deadline.min(Instant::now() + limit);
    // Another process's dump may have taken our time, and this process would then be ended for nothing.
    if Instant::now() >= deadline {
        return Err(OUT_OF_TIME);
    }
    let mut has_answered = false;
    for (number, opening) in SIGNALS {
        // Until the runtime has set its handler up, the signal would only dump core.
        if has_answered || !task.catches(number) {
            continue;
        }
        let was_sent = scope.ask(process, Request::FatalDump(number));
        if was_sent {
            has_answered = timing::wait_until(within(ANSWER_TIME), POLL, || has_ended() || output().contains(opening));
        }
    }
    if !has_answered {
        return Err("no goroutine stacks, as it did not answer the signals that ask for them");
    }
    if capture.is_none() {
        return Err(IN_ITS_LOG);
    }
    timing::wait_until(deadline, POLL, || has_ended() || dump::is_complete(&output()));
    timing::wait_until(within(RELAY_LAG), POLL, || dump::is_complete(&output()));
    let text = output();
    if text.len() >= budget.dump_limit() {
        budget.leave_out(dump::SOME_GOROUTINES);
    }
    let after_opening = SIGNALS.iter().find_map(|(_, opening)| Some(text.split_once(opening)?.1));
    let goroutines = dump::parse(after_opening.unwrap_or_default(), budget);
    if goroutines.is_empty() {
        return Err("no goroutine stacks, as its dump did not reach the output that we relay");
    }
    Ok(goroutines)
}

/// Fails where a signal would bring no dump, or would bring a core file with it.
pub fn check_would_dump(task: Task) -> Result<(), &'static str> {
    if task.stat().is_some_and(|stat| stat.is_stopped()) {
        return Err("no goroutine stacks, as it is stopped");
    }
    let environment = task.environment().unwrap_or_default();
    match environment.iter().find_map(|entry| entry.strip_prefix("GOTRACEBACK=")) {
        Some("none" | "0") => Err("no goroutine stacks, as GOTRACEBACK turns them off"),
        Some("crash") if task.may_dump_core() => Err("no goroutine stacks, as GOTRACEBACK would add a core dump"),
        _ => Ok(()),
    }
}
