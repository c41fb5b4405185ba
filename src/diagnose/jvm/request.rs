//! Gets a thread dump by the least intrusive way that works and that the licence allows.

use std::time::{Duration, Instant};

use super::attach::{self, SILENT, TOO_LARGE, Trigger};
use super::dump::Dump;
use super::target::{self, Target};
use crate::diagnose::budget::{self, BYTES_PER_DUMP_BYTE, Budget};
use crate::diagnose::{Licence, Process, Scope, Tap};
use crate::sys::room::Room;

/// Kept back to read the dump, or to do without one.
const RESERVE: Duration = Duration::from_millis(400);
/// With less time than this, the trigger might be gone before the JVM looks for it.
const LEAST_TIME: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(10);
/// A dump that we cannot hear is taken to be complete after this long with no write.
const QUIET: Duration = Duration::from_millis(200);
/// Listing the owners of locks walks the whole heap with the JVM paused.
const MAX_WALKED_KIB: u64 = 1 << 20;
/// The same, for a JVM that is left running.
const MAX_WALKED_KIB_IF_SPARED: u64 = 256 << 10;
/// A JVM that cannot start its attach thread exits with code 1. That thread never ends, and the JVM
/// needs more for a stop signal and for each shutdown hook.
const PIDS_FOR_ATTACH: u64 = 16;
const NO_PIDS: &str = "the JVM is too near its limit of pids to start its attach thread";
/// The JVM builds a dump in its own memory. With these to spare, every thread may have a deep stack.
const SPARE_BYTES_FOR_DUMP: u64 = 4 << 20;
const SPARE_BYTES_PER_THREAD: u64 = 128 << 10;

/// The error is a phrase for `missing`.
pub fn dump(target: &Target, process: &Process, scope: &Scope, budget: &Budget) -> Result<Dump, String> {
    let deadline = scope.deadline.checked_sub(RESERVE).unwrap_or(scope.deadline);
    let none = |why: &str| format!("a thread dump, as {why}");
    if target::is_suspended(process) {
        return Err(none("the JVM is stopped"));
    }
    let room = Room::of(target.task);
    let threads = target.task.stat().map_or(0, |stat| stat.threads);
    if room.memory < SPARE_BYTES_FOR_DUMP + threads * SPARE_BYTES_PER_THREAD {
        return Err(none(&budget::memory_is_short(room.memory)));
    }
    let obstacle = match attached(target, process, scope, budget, deadline) {
        Ok(dump) => return Ok(dump),
        Err(obstacle) => obstacle,
    };
    if [SILENT, TOO_LARGE].contains(&obstacle)
        || room.pids < PIDS_FOR_ATTACH
        || scope.licence == Licence::Stranger
        || hazard(target, process, scope.licence).is_some()
    {
        return Err(none(obstacle));
    }
    match &scope.tap {
        Some(tap) => {
            overheard(target, tap, scope, budget, deadline).map_err(|why| none(&format!("{obstacle} and {why}")))
        }
        None if scope.licence >= Licence::Condemned && logged(target, scope, deadline) => {
            Err(format!("its stacks, as {obstacle} and --capture is off; the thread dump is in its log"))
        }
        None => Err(none(obstacle)),
    }
}

fn hazard(target: &Target, process: &Process, licence: Licence) -> Option<&'static str> {
    let is_embedded = !target.has_launcher && licence < Licence::Condemned;
    target.quit_hazard(process).or(is_embedded.then_some("the program that embeds the JVM may end on SIGQUIT"))
}

fn attached(
    target: &Target,
    process: &Process,
    scope: &Scope,
    budget: &Budget,
    deadline: Instant,
) -> Result<Dump, &'static str> {
    let licence = scope.licence;
    let text = match attach::ask(target, "", budget, deadline)? {
        Some(text) => text,
        None => first_attach(target, process, scope, budget, deadline)?,
    };
    let dump = Dump::parse(&text).ok_or("its answer could not be read")?;
    let limit = if licence >= Licence::Condemned { MAX_WALKED_KIB } else { MAX_WALKED_KIB_IF_SPARED };
    if dump.lacks_lock_owners() && target.resident_kib().is_some_and(|size| size <= limit) {
        let fuller = attach::ask(target, "-l", budget, deadline).ok().flatten();
        return Ok(fuller.and_then(|text| Dump::parse(&text)).unwrap_or(dump));
    }
    Ok(dump)
}

fn first_attach(
    target: &Target,
    process: &Process,
    scope: &Scope,
    budget: &Budget,
    deadline: Instant,
) -> Result<String, &'static str> {
    let licence = scope.licence;
    if let Some(hazard) = hazard(target, process, licence) {
        return Err(hazard);
    }
    // A paused JVM takes the signal late, finds no trigger, and prints a dump.
    if licence == Licence::Stranger && target.is_pausing(process) {
        return Err("the JVM is paused, or is trying to reach a safepoint");
    }
    if Instant::now() + LEAST_TIME > deadline {
        return Err("there was no time left");
    }
    if Room::of(target.task).pids < PIDS_FOR_ATTACH {
        return Err(NO_PIDS);
    }
    let trigger = Trigger::place(target)?;
    target.send_quit(scope)?;
    poll(deadline, || (attach::is_offered(target) || !target.identity.is_alive()).then_some(())).ok_or(SILENT)?;
    drop(trigger);
    attach::ask(target, "", budget, deadline)?.ok_or(SILENT)
}

fn overheard(
    target: &Target,
    tap: &Tap,
    scope: &Scope,
    budget: &Budget,
    deadline: Instant,
) -> Result<Dump, &'static str> {
    let listening = tap.listen(budget.dump_limit());
    target.send_quit(scope)?;
    let whole = poll(deadline, || Some(listening.text()).filter(|text| Dump::is_printed_in(text)));
    let text = whole.unwrap_or_else(|| listening.text());
    if !budget.share().take("a thread dump", text.len() as u64 * BYTES_PER_DUMP_BYTE) {
        return Err(TOO_LARGE);
    }
    Dump::parse(&text).ok_or("none came in its output")
}

/// Waits for the writing to end, or the kill would cut the dump short.
fn logged(target: &Target, scope: &Scope, deadline: Instant) -> bool {
    let written = || {
        let io = std::fs::read_to_string(format!("/proc/{}/io", target.task.pid)).ok()?;
        io.lines().find(|line| line.starts_with("wchar")).map(str::to_owned)
    };
    if target.send_quit(scope).is_err() {
        return false;
    }
    let mut last = (written(), Instant::now());
    poll(deadline, || {
        let now = written();
        if now != last.0 {
            last = (now, Instant::now());
        }
        (last.1.elapsed() >= QUIET).then_some(())
    });
    true
}

fn poll<T>(deadline: Instant, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    while Instant::now() < deadline {
        std::thread::sleep(POLL);
        if let Some(found) = look() {
            return Some(found);
        }
    }
    None
}
