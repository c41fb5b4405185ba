//! Makes the runtime dump its goroutines, which ends the process, and listens for them.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use super::dump;
use crate::diagnose::budget::Budget;
use crate::diagnose::{Request, Scope, Thread};
use crate::sys::identity::Identity;
use crate::sys::proc::Task;
use crate::sys::signal;

/// Each with the line that opens its dump. Not SIGQUIT: many programs take that as a request to
/// stop. A few catch SIGABRT too, but none asks for SIGSTKFLT by name.
const SIGNALS: [(c_int, &str); 2] = [(libc::SIGABRT, "SIGABRT: abort"), (libc::SIGSTKFLT, "SIGSTKFLT: stack fault")];
const ANSWER_TIME: Duration = Duration::from_millis(400);
const POLL: Duration = Duration::from_millis(25);
/// How long the relay may lag behind a process that has ended.
const LAG: Duration = Duration::from_millis(300);
/// Kept back from the deadline, to parse what was heard.
const MARGIN: Duration = Duration::from_millis(300);

const IN_ITS_LOG: &str = "its goroutine dump, which is in its log after \"SIGABRT\", as --capture is off";

/// The error says what is missing, and why.
pub fn goroutines(task: Task, scope: &Scope, budget: &Budget) -> Result<Vec<Thread>, &'static str> {
    check(task)?;
    let process = Identity::of(task.pid).ok_or("no goroutine stacks, as it has ended")?;
    let listening = scope.tap.as_ref().map(|tap| tap.listen(budget.dump_limit()));
    let heard = || listening.as_ref().map(|listening| listening.text()).unwrap_or_default();
    let has_ended = || task.stat().is_none_or(|stat| matches!(stat.state, 'Z' | 'X'));
    let end = scope.deadline.checked_sub(MARGIN).unwrap_or(scope.deadline);
    let wait = |limit: Duration, is_done: &dyn Fn() -> bool| {
        let end = end.min(Instant::now() + limit);
        while !is_done() && Instant::now() < end {
            std::thread::sleep(POLL);
        }
        is_done()
    };
    // Another process's dump may have taken our time, and this one would then be ended for nothing.
    if Instant::now() >= end {
        return Err("no goroutine stacks, as time ran out");
    }
    let is_answered = SIGNALS.iter().any(|&(number, opening)| {
        is_handled(task, number)
            && scope.ask(process, Request::FatalDump(number))
            && wait(ANSWER_TIME, &|| has_ended() || heard().contains(opening))
    });
    if !is_answered {
        return Err("no goroutine stacks, as it did not answer the signals that ask for them");
    }
    if listening.is_none() {
        return Err(IN_ITS_LOG);
    }
    wait(Duration::from_secs(10), &|| has_ended() || dump::is_complete(&heard()));
    wait(LAG, &|| dump::is_complete(&heard()));
    let text = heard();
    if text.len() >= budget.dump_limit() {
        budget.leave_out("some goroutines");
    }
    let start = SIGNALS.iter().find_map(|(_, opening)| text.split_once(opening));
    Some(dump::parse(start.map_or("", |(_, rest)| rest), budget))
        .filter(|goroutines| !goroutines.is_empty())
        .ok_or("no goroutine stacks, as its dump did not reach the output that we relay")
}

/// Refuses where a signal would bring no dump, or a core file with it.
pub fn check(task: Task) -> Result<(), &'static str> {
    if task.stat().is_some_and(|stat| matches!(stat.state, 'T' | 't')) {
        return Err("no goroutine stacks, as it is stopped");
    }
    let environment = task.text("environ").unwrap_or_default();
    let limits = task.text("limits").unwrap_or_default();
    let core = limits.lines().find_map(|line| line.strip_prefix("Max core file size")?.split_whitespace().next());
    match environment.split('\0').find_map(|entry| entry.strip_prefix("GOTRACEBACK=")) {
        Some("none" | "0") => Err("no goroutine stacks, as GOTRACEBACK turns them off"),
        Some("crash") if core != Some("0") => Err("no goroutine stacks, as GOTRACEBACK would add a core dump"),
        _ => Ok(()),
    }
}

/// Until the runtime has set its handler up, the signal would only dump core.
fn is_handled(task: Task, number: c_int) -> bool {
    let status = task.text("status").unwrap_or_default();
    let caught = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok());
    caught.is_some_and(|mask| mask & signal::bit(number) != 0)
}
