//! Reads from memory which thread waits for whose monitor, and which joins which. It needs no dump.

use std::collections::HashMap;
use std::time::Instant;

use super::hotspot::HotSpot;
use super::tables::Tables;
use super::waits::monitor_name;
use crate::diagnose::Wait;
use crate::text;

const MAX_THREADS: usize = 10_000;
const LOCK_STACK_SLOTS: usize = 8;

/// The waits by tid. `tids` maps each thread's id in the JVM's PID namespace to the id that we see.
pub fn waits(jvm: &HotSpot, tids: &HashMap<i32, i32>, deadline: Instant) -> Vec<(i32, Wait)> {
    let Some(tables) = &jvm.tables else { return Vec::new() };
    let reader = Reader(tables);
    let tid = |thread| tids.get(&reader.nid(thread)?).copied();
    let threads: Vec<(u64, i32)> = reader.threads().into_iter().filter_map(|at| Some((at, tid(at)?))).collect();
    let objects: HashMap<u64, i32> = threads
        .iter()
        .flat_map(|&(at, tid)| jvm.thread_objects(at).into_iter().map(move |object| (object, tid)))
        .collect();
    let look = || {
        let mut locks = HashMap::new();
        let mut waits = HashMap::new();
        for &(thread, tid) in threads.iter().take_while(|_| Instant::now() < deadline) {
            let monitor = |field| reader.field(thread, field).filter(|&monitor| monitor != 0);
            let join = || {
                let object = reader.object(monitor("_current_waiting_monitor")?)?;
                Some(Wait::Join { thread: *objects.get(&object)? })
            };
            let wait = match monitor("_current_pending_monitor") {
                Some(monitor) => locks.entry(monitor).or_insert_with(|| reader.lock(monitor, &threads)).clone(),
                None => join(),
            };
            waits.extend(wait.map(|wait| (tid, wait)));
        }
        waits
    };
    // The JVM runs on meanwhile, so only what is seen twice counts.
    let first = look();
    look().into_iter().filter(|(tid, wait)| first.get(tid) == Some(wait)).collect()
}

struct Reader<'a>(&'a Tables);

impl Reader<'_> {
    /// A field of a thread. Releases of the JDK move fields between the classes `JavaThread` and `Thread`.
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
            let first = tables.word(list, "ThreadsList::_threads")?;
            let indices = (0..tables.number(list, "ThreadsList::_length", 4)?).take(MAX_THREADS);
            Some(indices.filter_map(|index| tables.memory.word(first.checked_add(index * 8)?)).collect())
        };
        listed().unwrap_or_else(|| {
            let linked = std::iter::successors(tables.word(0, "Threads::_thread_list"), |&at| self.field(at, "_next"));
            linked.take_while(|&thread| thread != 0).take(MAX_THREADS).collect()
        })
    }

    fn object(&self, monitor: u64) -> Option<u64> {
        let field = self.0.word(monitor, "ObjectMonitor::_object")?;
        // Newer JDKs keep a handle here instead of the object. They dropped the linked list of threads at about
        // the same time, so its absence marks them.
        if self.0.place("Threads::_thread_list").is_some() { Some(field) } else { self.0.memory.word(field) }
    }

    fn lock(&self, monitor: u64, threads: &[(u64, i32)]) -> Option<Wait> {
        let owner = self.0.word(monitor, "ObjectMonitor::_owner")?;
        let object = self.object(monitor)?;
        let holder = threads.iter().find(|(thread, _)| owner != 0 && self.owns(*thread, owner, object));
        let name = self.class(object).map_or_else(|| "a monitor".to_owned(), |class| monitor_name(&class));
        Some(Wait::Lock { name, owner: Some(holder?.1) })
    }

    /// A monitor's `owner` field has the thread's address, its id, or an address on its stack. Otherwise the
    /// owner is anonymous, and is the thread that has the object on its lock stack.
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
        let prefixes =
            ["CompressedKlassPointers::", "CompressedKlassPointers::_narrow_klass.", "Universe::_narrow_klass."];
        let setting =
            |name, length| prefixes.iter().find_map(|prefix| tables.number(0, &format!("{prefix}{name}"), length));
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
