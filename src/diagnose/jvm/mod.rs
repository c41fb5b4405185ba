//! HotSpot JVMs, seen through their memory and their thread dumps.

mod attach;
mod direct;
mod dump;
mod explain;
mod frames;
mod hotspot;
mod inspect;
mod memory;
mod pressure;
mod request;
#[cfg(test)]
mod tests;
mod waits;
mod watch;

pub use attach::remove_attach_triggers;
pub use hotspot::HotSpot;
pub use pressure::Pressure;
#[cfg(fuzzing)]
pub use {dump::Dump as ThreadDump, inspect::inspect as inspect_jvm, memory::Tables, waits::Owners};

use self::watch::JvmWatch;
use super::budget::Budget;
use super::runtime::{Explanation, Runtime, Watch};
use super::target::Target;
use super::{Process, Scope, Situation};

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
        let dump = |process: &Process| request::dump(&self, process, scope, budget);
        inspect::inspect(&self, target, process, scope, budget, dump);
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
