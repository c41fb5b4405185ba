//! Turns the addresses in a dump into edges between threads.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::dump::{Dump, JavaThread, Object, Status, WaitsFor};
use super::frames::{self, without_package};
use crate::diagnose::{Thread, Wait};

pub struct Owners<'a> {
    /// The tid that we see for each nid, which is a thread's id in the JVM's PID namespace.
    tids: &'a HashMap<i32, i32>,
    /// The nid of the thread that each `java.lang.Thread` stands for.
    objects: &'a HashMap<u64, i32>,
    locks: HashMap<u64, i32>,
    /// Each class whose `<clinit>` is on a stack, with the threads that have it there.
    initialisers: IndexMap<&'a str, IndexSet<i32>>,
    initialising: IndexSet<i32>,
    awaiting_classes: IndexSet<i32>,
}

/// The item, if all are the same. On a set this stops at the second item, so it is cheap to call for each thread.
fn only<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}

impl<'a> Owners<'a> {
    pub fn of(dump: &'a Dump, tids: &'a HashMap<i32, i32>, objects: &'a HashMap<u64, i32>) -> Self {
        let threads = || dump.threads.iter();
        let held = threads().flat_map(|java| java.holds.iter().map(|&lock| (lock, java.nid)));
        let mut named = HashMap::<&str, IndexSet<i32>>::new();
        let mut initialisers = IndexMap::<&str, IndexSet<i32>>::new();
        for java in threads() {
            named.entry(&java.name).or_default().insert(java.nid);
            for class in java.calls.iter().filter_map(|call| call.method.strip_suffix(".<clinit>")) {
                initialisers.entry(class).or_default().insert(java.nid);
            }
        }
        let reported =
            dump.held_by.iter().filter_map(|(lock, name)| Some((*lock, *only(named.get(name.as_str())?.iter())?)));
        let awaiting = threads().filter(|java| matches!(java.waits_for, Some(WaitsFor::Initialisation(_))));
        Self {
            tids,
            objects,
            locks: reported.chain(held).collect(),
            initialising: initialisers.values().flatten().copied().collect(),
            initialisers,
            awaiting_classes: awaiting.map(|java| java.nid).collect(),
        }
    }

    pub fn describe(&self, java: &JavaThread, thread: &mut Thread) {
        thread.name.clone_from(&java.name);
        thread.stack = frames::stack(java);
        thread.is_idle = frames::is_idle(java);
        thread.is_daemon = java.is_daemon;
        if let Some(wait) = self.wait(java) {
            thread.wait = Some(wait);
            thread.is_timed = matches!(java.status, Status::TimedWaiting | Status::Sleeping);
        }
    }

    fn tid(&self, nid: Option<i32>) -> Option<i32> {
        self.tids.get(&nid?).copied()
    }

    /// None for a runnable thread, since the kernel knows more about its wait.
    fn wait(&self, java: &JavaThread) -> Option<Wait> {
        let lock =
            |name, object: &Object| Wait::Lock { name, owner: self.tid(self.locks.get(&object.address).copied()) };
        Some(match &java.waits_for {
            Some(WaitsFor::Monitor(object)) => lock(monitor_name(&object.class), object),
            Some(WaitsFor::Parked(object)) if is_lock(&object.class) => lock(lock_name(&object.class), object),
            Some(WaitsFor::Notification(Some(object))) if java.is_joining() => {
                // A thread that joins itself only keeps the JVM alive.
                let joined = self.objects.get(&object.address).copied().filter(|&nid| nid != java.nid);
                self.tid(joined).map_or(Wait::Futex, |thread| Wait::Join { thread })
            }
            Some(WaitsFor::Initialisation(class)) => self.initialisation(java.nid, class.as_deref()),
            _ if java.status == Status::Sleeping => Wait::Sleep,
            _ if java.status == Status::Runnable => return None,
            _ => Wait::Futex,
        })
    }

    /// The dump does not name the initialiser, so an edge is drawn only where one thread alone can be it.
    fn initialisation(&self, waiter: i32, class: Option<&str>) -> Wait {
        let only_other = |nids: &IndexSet<i32>| only(nids.iter().copied().filter(|&nid| nid != waiter));
        let has_other = |nids: &IndexSet<i32>| nids.iter().any(|&nid| nid != waiter);
        let owner = if has_other(&self.initialising) {
            class.map_or(Some(&self.initialising), |class| self.initialisers.get(class)).and_then(only_other)
        } else {
            // A thread that has claimed a class and waits for its superclass has no `<clinit>` frame yet.
            only_other(&self.awaiting_classes).filter(|_| self.initialising.contains(&waiter))
        };
        let of_others = self.initialisers.iter().filter(|(_, nids)| has_other(nids)).map(|(name, _)| *name);
        let name = match class.or_else(|| only(of_others)) {
            Some(class) => format!("the initialisation of class {}", without_package(class)),
            None => "the initialisation of a class".to_owned(),
        };
        Wait::Lock { name, owner: self.tid(owner) }
    }
}

/// Whether a thread that is parked on an object of this class waits for a lock, and not a latch or a condition.
pub fn is_lock(class: &str) -> bool {
    class.starts_with("java.util.concurrent.locks.Reentrant")
}

/// A thread is parked on an inner object of the lock.
pub fn lock_name(class: &str) -> String {
    with_article(without_package(class).split('$').next().unwrap_or_default())
}

pub fn monitor_name(class: &str) -> String {
    if let Some(class) = class.strip_prefix("java.lang.Class for ") {
        return format!("the monitor of class {}", without_package(class));
    }
    let class = without_package(class);
    // An anonymous class has only a number of its own.
    let inner = class.rsplit('$').next().filter(|inner| inner.starts_with(char::is_alphabetic));
    format!("{} monitor", with_article(inner.unwrap_or(class)))
}

fn with_article(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['A', 'E', 'I', 'O']) { "an" } else { "a" })
}
