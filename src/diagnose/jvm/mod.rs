//! HotSpot JVMs, seen through their memory and their thread dumps.

mod attach;
mod awaited;
mod dump;
mod exit;
mod explain;
mod frames;
mod hotspot;
mod monitors;
mod request;
mod tables;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub use attach::remove_attach_triggers;
pub use hotspot::HotSpot;
#[cfg(fuzzing)]
pub use {dump::Dump as ThreadDump, monitors::waits as monitor_waits, tables::Tables, waits::Owners};

use self::dump::Dump;
use self::exit::JvmWatch;
use super::budget::Budget;
use super::runtime::{ExitState, Explanation, Runtime, Watch};
use super::target::Target;
use super::{Process, Scope, Situation, State, Wait, timing};

/// This much time is kept to hand over what was read, since a late result is lost whole.
const MARGIN: Duration = Duration::from_millis(150);
/// How the names of the JVM's own threads begin, within the 15 bytes that the kernel keeps of a name.
const SERVICES: &str = "VM |GC Thread|G1 |C1 Compiler|C2 Compiler|JVMCI|Reference Handl|Finalizer|Signal Dispatch|\
    Service Thread|Monitor Deflati|Sweeper thread|Notification Th|Common-Cleaner|Attach Listener|StringDedup|StrDedup|\
    Shenandoah|ZWorker|ZDriver|ZDirector|ZStat|ZUn|XWorker|XDriver|XDirector|XStat|XUn|RuntimeWorker|ParGC|CMS |JFR |\
    ArchiveWorker|process reaper";

impl Runtime for HotSpot {
    const KIND: &str = "jvm";
    const NAME: &str = "JVM";
    const POOL_WORKERS: &[&str] = &["ThreadPoolExecutor.runWorker", "ForkJoinPool.runWorker"];

    fn recognise(target: &Target) -> Option<Self> {
        Self::find(target)
    }

    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        let mut version = self.release().and_then(|release| dump::version(&release));
        match request::dump(&self, process, scope, budget) {
            Ok(dump) => {
                version = version.or(dump.version.clone());
                add_from_dump(process, &dump, &self);
            }
            Err(why) => {
                process.missing.push(why);
                add_from_memory(process, &self, target, scope);
            }
        }
        // The launcher's first thread joins main for as long as the JVM lives, which says nothing.
        if let Some(first) = process.threads.first_mut()
            && first.is_idle
            && matches!(first.wait, Some(Wait::Join { .. }))
        {
            first.wait = Some(Wait::Futex);
        }
        process.runtime = Some(Self::info(version));
    }

    fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
        explain::explain(process, situation)
    }

    fn watch(target: &Target) -> Option<Box<dyn Watch>> {
        Some(Box::new(JvmWatch::open(target)?))
    }
}

fn is_service_thread(name: &str) -> bool {
    SERVICES.split('|').any(|start| name.starts_with(start))
}

fn add_from_dump(process: &mut Process, dump: &Dump, jvm: &HotSpot) {
    let tids = process.tids_by_inner_tid();
    let mut objects = HashMap::new();
    if dump.threads.iter().any(|java| java.is_joining()) {
        for java in &dump.threads {
            objects.extend(jvm.thread_objects(java.address).into_iter().map(|object| (object, java.nid)));
        }
    }
    let owners = waits::Owners::of(dump, &tids, &objects);
    let by_tid: HashMap<_, _> = dump.threads.iter().filter_map(|java| Some((*tids.get(&java.nid)?, java))).collect();
    for thread in &mut process.threads {
        match by_tid.get(&thread.tid) {
            Some(java) => owners.describe(java, thread),
            // This is the launcher's first thread, or a thread of a native library.
            None => {
                thread.is_daemon = true;
                thread.is_idle = thread.state == State::Sleeping && (jvm.has_launcher || thread.tid != process.pid);
            }
        }
    }
    process.is_exiting = dump.threads.iter().any(|java| java.calls("java.lang.Shutdown.runHooks"));
}

fn add_from_memory(process: &mut Process, jvm: &HotSpot, target: &Target, scope: &Scope) {
    let deadline = timing::before(scope.deadline, MARGIN);
    let has_time = || Instant::now() + MARGIN < deadline;
    let mut waits = HashMap::new();
    if has_time() {
        waits.extend(monitors::waits(jvm, &process.tids_by_inner_tid(), deadline));
    }
    if has_time()
        && let Some(mut watch) = HotSpot::watch(target)
    {
        process.is_exiting = matches!(watch.exit_state(), ExitState::Exiting { .. });
    }
    for thread in &mut process.threads {
        thread.is_idle = is_service_thread(&thread.name) || jvm.has_launcher && thread.tid == process.pid;
        thread.is_daemon = thread.is_idle;
        if let Some(wait) = waits.remove(&thread.tid) {
            // HotSpot polls a contended monitor with a timeout, but never gives up on it.
            thread.is_timed &= !matches!(wait, Wait::Lock { .. });
            thread.wait = Some(wait);
        }
    }
}
