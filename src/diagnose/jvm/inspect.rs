//! Adds a JVM's threads and the state of its heap to the snapshot.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::direct::Reader;
use super::dump::{self, Dump};
use super::hotspot::{self, HotSpot};
use super::memory::{Counters, Heap};
use super::pressure::Pressure;
use super::watch::{Hooks, Launcher};
use super::{is_service_thread, waits};
use crate::diagnose::budget::Budget;
use crate::diagnose::runtime::Runtime;
use crate::diagnose::target::Target;
use crate::diagnose::{Process, Scope, State, Thread, Wait, timing};

/// This much time is kept to hand over what was read, since a late result is lost whole.
const MARGIN: Duration = Duration::from_millis(150);
/// A heap that looks full is watched for this long, to tell thrashing from garbage that awaits its collection.
const HEAP_SAMPLE_TIME: Duration = Duration::from_millis(300);

/// `dump` gets a thread dump, or says why there is none.
pub fn inspect(
    jvm: &HotSpot,
    target: &Target,
    process: &mut Process,
    scope: &Scope,
    budget: &Budget,
    dump: impl FnOnce(&Process) -> Result<Dump, String>,
) {
    let heap = jvm.heap();
    let deadline = timing::before(scope.deadline, MARGIN);
    if let Some(heap) = heap.as_ref().filter(|_| !hotspot::is_suspended(process)) {
        process.heap = pressure(heap, target, deadline);
    }
    let mut version = jvm.release().and_then(|release| dump::version(&release));
    let tids = process.tids_by_inner_tid();
    let dump = dump(process);
    let glances = heap.as_ref().and_then(|heap| heap.tables.glances()).unwrap_or_default();
    let mut reader = heap.as_ref().map(|heap| Reader::new(heap, &glances, &tids, budget, deadline));
    match dump {
        Ok(dump) => {
            version = version.or(dump.version.clone());
            add_from_dump(process, &dump, &tids, jvm, heap.as_ref());
        }
        Err(why) => {
            process.missing.push(why);
            add_from_memory(process, reader.as_mut(), &tids, jvm);
            process.is_exiting = heap.as_ref().and_then(|heap| Hooks::new().have_started(heap)) == Some(true);
        }
    }
    if let Some(reader) = &mut reader {
        add_what_dumps_lack(process, reader, &tids);
    }
    if let (Some(heap), Some(mut launcher)) = (&heap, Launcher::of(jvm.task.pid).filter(|_| jvm.has_launcher)) {
        process.has_main_failed = launcher.has_main_failed(&heap.tables, &glances);
    }
    // The launcher's first thread joins main for as long as the JVM lives, which says nothing.
    if let Some(first) = process.threads.first_mut()
        && first.is_idle
        && matches!(first.wait, Some(Wait::Join { .. }))
    {
        first.wait = Some(Wait::Futex);
    }
    process.runtime = Some(HotSpot::info(version));
}

fn pressure(heap: &Heap, target: &Target, deadline: Instant) -> Option<Pressure> {
    let mut counters = Counters::find(target.images.named("libjvm.so"), deadline);
    let first = counters.read(&heap.tables)?;
    let at_first = Pressure::between(&first, &first);
    if !at_first.is_full() && at_first.errors() == 0 {
        return None;
    }
    std::thread::sleep(HEAP_SAMPLE_TIME.min(deadline.saturating_duration_since(Instant::now()) / 3));
    Some(Pressure::between(&first, &counters.read(&heap.tables)?))
}

fn add_from_dump(process: &mut Process, dump: &Dump, tids: &HashMap<i32, i32>, jvm: &HotSpot, heap: Option<&Heap>) {
    // A dump gives only the address of the object that a join waits on.
    let object = |java: &dump::JavaThread| Some((heap?.thread_object(java.address)?, java.nid));
    let has_join = dump.threads.iter().any(|java| java.is_joining());
    let objects = if has_join { dump.threads.iter().filter_map(object).collect() } else { HashMap::new() };
    let owners = waits::Owners::of(dump, tids, &objects);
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

fn add_from_memory(process: &mut Process, reader: Option<&mut Reader>, tids: &HashMap<i32, i32>, jvm: &HotSpot) {
    let is_service: Vec<bool> = process.threads.iter().map(|thread| is_service_thread(&thread.name)).collect();
    let threads = reader.map(Reader::platform_threads).unwrap_or_default();
    let dump = Dump { threads, ..Dump::default() };
    add_from_dump(process, &dump, tids, jvm, None);
    let has_stacks = dump.threads.iter().any(|java| !java.calls.is_empty());
    for (thread, is_service) in process.threads.iter_mut().zip(is_service) {
        let is_the_jvms = is_service || jvm.has_launcher && thread.tid == process.pid;
        // In a dump, a thread with no stack has no Java code to run. Here, its stack may not have been read.
        if thread.stack.is_empty() {
            let is_native = has_stacks && thread.state == State::Sleeping && thread.wait == Some(Wait::Futex);
            thread.is_idle =
                is_the_jvms || thread.name == "DestroyJavaVM" && has_stacks || is_native && thread.is_daemon;
        }
        if dump.threads.is_empty() {
            thread.is_daemon = is_the_jvms;
        }
    }
}

fn add_what_dumps_lack(process: &mut Process, reader: &mut Reader, tids: &HashMap<i32, i32>) {
    let mounted = Dump { threads: reader.mounted_threads(), ..Dump::default() };
    let no_objects = HashMap::new();
    let owners = waits::Owners::of(&mounted, tids, &no_objects);
    for java in &mounted.threads {
        let Some(carrier) = process.threads.iter_mut().find(|it| tids.get(&java.nid) == Some(&it.tid)) else {
            continue;
        };
        // The stack of one that runs cannot be read, though a dump of JDK 24 or later has it.
        if java.calls.is_empty() {
            carrier.name.clone_from(&java.name);
            carrier.is_idle = false;
        } else {
            owners.describe(java, carrier);
        }
    }
    let may_have_owner = |thread: &&Thread| {
        !thread.is_idle && !matches!(thread.wait, Some(Wait::Lock { owner: Some(_), .. } | Wait::Join { .. }))
    };
    let mut waits = reader.waits(&process.threads.iter().filter(may_have_owner).map(|thread| thread.tid).collect());
    let busy = process.threads.iter().filter(|thread| !thread.is_idle).map(|thread| thread.tid);
    let queued_tasks = reader.queued_tasks(&busy.collect());
    for thread in &mut process.threads {
        thread.queued_tasks = queued_tasks.get(&thread.tid).copied();
        if let Some((wait, is_timed)) = waits.remove(&thread.tid) {
            // HotSpot polls a contended monitor with a timeout, but never gives up on it.
            thread.is_timed = is_timed;
            thread.wait = Some(wait);
        }
    }
    let owner = |wait: &Option<Wait>| if let Some(Wait::Lock { owner, .. }) = wait { *owner } else { None };
    let owners = process.threads.iter().filter_map(|thread| owner(&thread.wait)).collect();
    let (threads, is_all) = reader.unmounted_threads(owners);
    process.threads.extend(threads);
    if !is_all {
        process.missing.push("some virtual threads, as there are too many to read in time".to_owned());
    }
    forget_owners_not_found(process);
}

/// An owner that is not in the snapshot would be taken for a thread that has exited.
fn forget_owners_not_found(process: &mut Process) {
    let known: HashSet<i32> = process.threads.iter().map(|thread| thread.tid).collect();
    for thread in &mut process.threads {
        if let Some(Wait::Lock { owner, .. }) = &mut thread.wait {
            owner.take_if(|tid| *tid < 0 && !known.contains(tid));
        }
    }
}
