//! Who waits for whose monitor, and who joins whom, read from memory where no dump can be had.

use std::collections::HashMap;
use std::time::Instant;

use super::tables::Tables;
use super::target::Target;
use super::waits::monitor_name;
use crate::diagnose::Wait;
use crate::text;

const MAX_THREADS: usize = 10_000;
const LOCK_STACK_SLOTS: usize = 8;

/// `tids` gives our number for each of the JVM's.
pub fn waits(target: &Target, tids: &HashMap<i32, i32>, deadline: Instant) -> Vec<(i32, Wait)> {
    let Some(tables) = &target.tables else { return Vec::new() };
    let reader = Reader(tables);
    let tid = |thread| tids.get(&reader.nid(thread)?).copied();
    let threads: Vec<(u64, i32)> = reader.threads().into_iter().filter_map(|at| Some((at, tid(at)?))).collect();
    let objects: HashMap<u64, i32> = threads
        .iter()
        .flat_map(|&(at, tid)| target.objects_of(at).into_iter().map(move |object| (object, tid)))
        .collect();
    let look = || {
        let mut locks = HashMap::new();
        let wait = |&(thread, tid): &(u64, i32)| {
            let monitor = |field| reader.field(thread, field).filter(|&monitor| monitor != 0);
            if let Some(monitor) = monitor("_current_pending_monitor") {
                return Some((tid, locks.entry(monitor).or_insert_with(|| reader.lock(monitor, &threads)).clone()?));
            }
            let object = reader.object(monitor("_current_waiting_monitor")?)?;
            Some((tid, Wait::Join { thread: *objects.get(&object)? }))
        };
        threads.iter().take_while(|_| Instant::now() < deadline).filter_map(wait).collect::<HashMap<_, _>>()
    };
    // The JVM runs on meanwhile, so only what is seen twice counts.
    let first = look();
    look().into_iter().filter(|(tid, wait)| first.get(tid) == Some(wait)).collect()
}

struct Reader<'a>(&'a Tables);

impl Reader<'_> {
    /// Releases move fields between the two classes.
    fn field(&self, thread: u64, name: &str) -> Option<u64> {
        ["JavaThread", "Thread"].iter().find_map(|class| self.0.word(thread, &format!("{class}::{name}")))
    }

    fn nid(&self, thread: u64) -> Option<i32> {
        self.0.number(self.field(thread, "_osthread")?, "OSThread::_thread_id", 4)?.try_into().ok()
    }

    fn threads(&self) -> Vec<u64> {
        let tables = self.0;
        let listed = || {
            let list = tables.word(0, "ThreadsSMRSupport::_java_thread_list")?;
            let (first, length) =
                (tables.word(list, "ThreadsList::_threads")?, tables.number(list, "ThreadsList::_length", 4)?);
            Some(
                (0..length)
                    .take(MAX_THREADS)
                    .filter_map(|index| tables.memory.word(first.checked_add(index * 8)?))
                    .collect(),
            )
        };
        listed().unwrap_or_else(|| {
            let linked = std::iter::successors(tables.word(0, "Threads::_thread_list"), |&at| self.field(at, "_next"));
            linked.take_while(|&thread| thread != 0).take(MAX_THREADS).collect()
        })
    }

    fn object(&self, monitor: u64) -> Option<u64> {
        let field = self.0.word(monitor, "ObjectMonitor::_object")?;
        // Monitors have held a handle since about when the linked list of threads went.
        if self.0.place("Threads::_thread_list").is_some() { Some(field) } else { self.0.memory.word(field) }
    }

    fn lock(&self, monitor: u64, threads: &[(u64, i32)]) -> Option<Wait> {
        let (owner, object) = (self.0.word(monitor, "ObjectMonitor::_owner")?, self.object(monitor)?);
        let holder = threads.iter().find(|(thread, _)| owner != 0 && self.owns(*thread, owner, object));
        let name = self.class(object).map_or_else(|| "a monitor".to_owned(), |class| monitor_name(&class));
        Some(Wait::Lock { name, owner: Some(holder?.1) })
    }

    /// An owner is a thread, its id, an address on its stack, or anonymous with the object on its lock stack.
    fn owns(&self, thread: u64, owner: u64, object: u64) -> bool {
        let is_on_stack = || {
            let depth = self.field(thread, "_stack_base")?.checked_sub(owner)?;
            Some(depth < self.field(thread, "_stack_size")?)
        };
        let has_listed = || {
            let tables = self.0;
            let locks = thread.checked_add(tables.place("JavaThread::_lock_stack")?)?;
            let top = thread.checked_add(tables.number(locks, "LockStack::_top", 4)?)?;
            let slots = (locks.checked_add(tables.place("LockStack::_base[0]")?)?..top).step_by(8);
            Some(slots.take(LOCK_STACK_SLOTS).any(|slot| tables.memory.word(slot) == Some(object)))
        };
        owner == thread
            || self.field(thread, "_monitor_owner_id") == Some(owner)
            || is_on_stack() == Some(true)
            || has_listed() == Some(true)
    }

    fn class(&self, object: u64) -> Option<String> {
        let tables = self.0;
        if tables.flag("UseCompactObjectHeaders") == Some(true) {
            return None;
        }
        let homes =
            ["CompressedKlassPointers::", "CompressedKlassPointers::_narrow_klass.", "Universe::_narrow_klass."];
        let setting = |name, length| homes.iter().find_map(|home| tables.number(0, &format!("{home}{name}"), length));
        let class = if tables.flag("UseCompressedClassPointers") == Some(false) {
            tables.word(object, "oopDesc::_metadata._klass")?
        } else {
            let narrow = tables.number(object, "oopDesc::_metadata._compressed_klass", 4)?;
            setting("_base", 8)?.checked_add(narrow.checked_shl(setting("_shift", 4)?.try_into().ok()?)?)?
        };
        let name = String::from_utf8(tables.symbol(tables.word(class, "Klass::_name")?)?).ok()?;
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "/_$".contains(c));
        is_name.then(|| text::clip(&name.replace('/', "."), 180))
    }
}
