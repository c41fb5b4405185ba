//! HotSpot JVMs, seen through their memory and their thread dumps.

mod attach;
mod awaited;
mod dump;
mod exit;
mod explain;
mod frames;
mod monitors;
mod request;
mod tables;
mod target;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use self::dump::Dump;
use self::target::Target;
use super::budget::Budget;
use super::{Process, Runtime, RuntimeKind, Scope, State, Wait};
pub use attach::remove_attach_triggers;
pub use exit::{ExitState, Jvm};
pub use explain::explain;

/// Kept back, as a late result is lost whole.
const MARGIN: Duration = Duration::from_millis(150);
/// How the threads of the JVM itself begin, within the 15 bytes that the kernel keeps of a name.
const SERVICES: &str = "VM |GC Thread|G1 |C1 Compiler|C2 Compiler|JVMCI|Reference Handl|Finalizer|Signal Dispatch|\
    Service Thread|Monitor Deflati|Sweeper thread|Notification Th|Common-Cleaner|Attach Listener|StringDedup|StrDedup|\
    Shenandoah|ZWorker|ZDriver|ZDirector|ZStat|ZUn|XWorker|XDriver|XDirector|XStat|XUn|RuntimeWorker|ParGC|CMS |JFR |\
    ArchiveWorker|process reaper";

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) -> bool {
    let Some(target) = Target::find(process) else { return false };
    let mut version = target.release().and_then(|release| dump::version(&release));
    match request::dump(&target, process, scope, budget) {
        Ok(dump) => {
            version = version.or(dump.version.clone());
            annotate(process, &dump, &target);
        }
        Err(why) => {
            process.missing.push(why);
            annotate_from_memory(process, &target, scope);
        }
    }
    // The launcher's first thread joins main for as long as the JVM lives, which says nothing.
    if let Some(first) =
        process.threads.first_mut().filter(|first| first.is_idle && matches!(first.wait, Some(Wait::Join { .. })))
    {
        first.wait = Some(Wait::Futex);
    }
    process.runtime = Some(Runtime { kind: RuntimeKind::Jvm, version });
    true
}

fn annotate(process: &mut Process, dump: &Dump, target: &Target) {
    let tids = tids(process, target);
    let objects =
        dump.threads.iter().flat_map(|java| target.objects_of(java.address).into_iter().map(|at| (at, java.nid)));
    let is_joining = dump.threads.iter().any(|java| java.is_joining());
    let objects = if is_joining { objects.collect() } else { HashMap::new() };
    let owners = waits::Owners::of(dump, &tids, &objects);
    let by_tid: HashMap<_, _> = dump.threads.iter().filter_map(|java| Some((*tids.get(&java.nid)?, java))).collect();
    for thread in &mut process.threads {
        match by_tid.get(&thread.tid) {
            Some(java) => owners.describe(java, thread),
            // The launcher's first thread, or one of a native library.
            None => {
                thread.is_daemon = true;
                thread.is_idle = thread.state == State::Sleeping && (target.has_launcher || thread.tid != process.pid);
            }
        }
    }
    process.is_exiting = dump.threads.iter().any(|java| java.calls("java.lang.Shutdown.runHooks"));
}

fn annotate_from_memory(process: &mut Process, target: &Target, scope: &Scope) {
    let deadline = scope.deadline.checked_sub(MARGIN).unwrap_or(scope.deadline);
    let has_time = || Instant::now() + MARGIN < deadline;
    let mut waits = HashMap::new();
    if has_time() {
        waits.extend(monitors::waits(target, &tids(process, target), deadline));
    }
    let jvm = has_time().then(|| Jvm::open(target.task.pid)).flatten();
    process.is_exiting = jvm.is_some_and(|mut jvm| matches!(jvm.state(), ExitState::Exiting { .. }));
    for thread in &mut process.threads {
        let is_service = SERVICES.split('|').any(|start| thread.name.starts_with(start));
        thread.is_idle = is_service || target.has_launcher && thread.tid == process.pid;
        thread.is_daemon = thread.is_idle;
        if let Some(wait) = waits.remove(&thread.tid) {
            // HotSpot polls a contended monitor with a timeout, but never gives up on it.
            thread.is_timed &= !matches!(wait, Wait::Lock { .. });
            thread.wait = Some(wait);
        }
    }
}

/// Our number for each thread, by the JVM's.
fn tids(process: &Process, target: &Target) -> HashMap<i32, i32> {
    process.threads.iter().filter_map(|thread| Some((target.own_number(thread.tid)?, thread.tid))).collect()
}
