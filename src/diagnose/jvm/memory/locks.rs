//! What a thread waits for, and which thread has it: a monitor, a `java.util.concurrent` lock, or a join.

use std::cell::RefCell;
use std::collections::HashMap;

use super::heap::Field;
use super::threads::{THREAD, status};
use super::virtual_threads::CARRIER;
use super::{Glance, Heap};

const LOCK_STACK_SLOTS: usize = 8;
const EXCLUSIVE_OWNER: Field = ("java/util/concurrent/locks/AbstractOwnableSynchronizer", "exclusiveOwnerThread");
/// Of the threads that hold a read lock, only the first is recorded where others can see it.
const FIRST_READER: Field = ("java/util/concurrent/locks/ReentrantReadWriteLock$Sync", "firstReader");
const RUNNER: Field = ("java/util/concurrent/FutureTask", "runner");
/// These have the field for an owner too.
const NEVER_OWNED: [&str; 2] = ["java/util/concurrent/CountDownLatch$Sync", "java/util/concurrent/Semaphore$Sync"];
const PARK_BLOCKER: Field = (THREAD, "parkBlocker");

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Blocker {
    pub kind: BlockerKind,
    pub object: u64,
    pub owner: Option<Owner>,
    pub is_timed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BlockerKind {
    Monitor,
    /// A lock of `java.util.concurrent` that can record an owner, or a task, whose owner is the thread that runs it.
    Synchroniser,
    /// A read-write lock that has readers. The owner is one of them.
    ReadLocked,
    /// `Object.wait` on another thread's object, which is how a join waits.
    Join,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    /// A platform thread, or the carrier of a virtual thread.
    Thread(u64),
    /// The id of a virtual thread that has no carrier.
    Virtual(u64),
    /// The object of a thread that ended while it held the lock.
    Ended(u64),
}

/// One look at the locks of a JVM.
pub struct Locks<'a> {
    heap: &'a Heap,
    threads: &'a [Glance],
    /// Finding a monitor's owner may take a search of all threads, and many threads may wait for one monitor.
    owners: RefCell<HashMap<u64, Option<Owner>>>,
}

impl<'a> Locks<'a> {
    pub fn new(heap: &'a Heap, threads: &'a [Glance]) -> Self {
        Self { heap, threads, owners: RefCell::default() }
    }

    pub fn blocker(&self, thread: u64) -> Option<Blocker> {
        let heap = self.heap;
        let monitor = |field| heap.tables.word(thread, field).filter(|&monitor| monitor != 0);
        if let Some(monitor) = monitor("JavaThread::_current_pending_monitor") {
            return self.entering(monitor);
        }
        match heap.status(thread)? {
            // It has been notified, and needs its monitor back before `wait` can return.
            status::BLOCKED => self.entering(monitor("JavaThread::_current_waiting_monitor")?),
            status @ (status::IN_OBJECT_WAIT | status::IN_OBJECT_WAIT_TIMED) => {
                let object = self.object_of(monitor("JavaThread::_current_waiting_monitor")?)?;
                let joined = heap.thread_of(object).filter(|&joined| joined != 0 && joined != thread)?;
                let is_timed = status == status::IN_OBJECT_WAIT_TIMED;
                Some(Blocker { kind: BlockerKind::Join, object, owner: Some(Owner::Thread(joined)), is_timed })
            }
            status @ (status::PARKED | status::PARKED_TIMED) => {
                self.parked_on(heap.running_object(thread)?, status == status::PARKED_TIMED)
            }
            _ => None,
        }
    }

    /// Whether a thread that wants no monitor is known to wait for no `java.util.concurrent` lock either.
    pub fn is_free_of_locks(&self, thread: u64) -> bool {
        let heap = self.heap;
        let is_free = || {
            let blocker = heap.object_or_null(heap.running_object(thread)?, PARK_BLOCKER)?;
            if blocker == 0 {
                return Some(true);
            }
            let class = heap.class_of(blocker)?;
            Some(
                !self.can_have_owner(blocker)
                    || NEVER_OWNED.iter().any(|name| heap.tables.superclass(class, name).is_some()),
            )
        };
        is_free() == Some(true)
    }

    /// The lock on which the thread with this object is parked.
    pub fn parked_on(&self, thread_object: u64, is_timed: bool) -> Option<Blocker> {
        let heap = self.heap;
        let object = heap.object(thread_object, PARK_BLOCKER)?;
        let owner = |field| self.as_owner(heap.object(object, field)?);
        let (kind, owner) = match owner(FIRST_READER).filter(|_| owner(EXCLUSIVE_OWNER).is_none()) {
            Some(reader) => (BlockerKind::ReadLocked, Some(reader)),
            None => (BlockerKind::Synchroniser, owner(EXCLUSIVE_OWNER).or_else(|| owner(RUNNER))),
        };
        self.can_have_owner(object).then_some(Blocker { kind, object, owner, is_timed })
    }

    fn can_have_owner(&self, object: u64) -> bool {
        self.heap.has(object, EXCLUSIVE_OWNER) || self.heap.has(object, RUNNER)
    }

    fn as_owner(&self, thread_object: u64) -> Option<Owner> {
        let heap = self.heap;
        let carrier = heap.object(thread_object, CARRIER);
        if carrier.is_none() && heap.is_virtual(thread_object) {
            return heap.thread_id(thread_object).map(Owner::Virtual);
        }
        Some(match heap.thread_of(carrier.unwrap_or(thread_object))? {
            0 => Owner::Ended(thread_object),
            thread => Owner::Thread(thread),
        })
    }

    fn entering(&self, monitor: u64) -> Option<Blocker> {
        let object = self.object_of(monitor)?;
        let owner = *self.owners.borrow_mut().entry(monitor).or_insert_with(|| self.owner_of(monitor, object));
        Some(Blocker { kind: BlockerKind::Monitor, object, owner, is_timed: false })
    }

    fn object_of(&self, monitor: u64) -> Option<u64> {
        let field = self.heap.tables.word(monitor, "ObjectMonitor::_object").filter(|&field| field != 0)?;
        // The tables give this field no type. It became a handle at about the same time as a thread's object.
        if self.heap.tables.is_handle("JavaThread::_threadObj") { self.heap.in_handle(field) } else { Some(field) }
    }

    /// A monitor's `owner` field has the thread's address, its id, or an address on its stack. Otherwise the
    /// owner is anonymous, and is the thread that has the object on its lock stack.
    fn owner_of(&self, monitor: u64, object: u64) -> Option<Owner> {
        let tables = &self.heap.tables;
        let owner = tables.word(monitor, "ObjectMonitor::_owner").filter(|&owner| owner != 0)?;
        let find = |owns: &dyn Fn(u64) -> Option<bool>| {
            self.threads
                .iter()
                .map(|glance| glance.thread)
                .find(|&thread| owns(thread) == Some(true))
                .map(Owner::Thread)
        };
        if Some(owner) == tables.constant("ObjectMonitor::ANONYMOUS_OWNER") {
            return find(&|thread| self.has_on_lock_stack(thread, object));
        }
        if tables.place("JavaThread::_monitor_owner_id").is_some() {
            let is_id = Some(owner) != tables.constant("ObjectMonitor::DEFLATER_MARKER");
            let carrier = find(&|thread| Some(tables.word(thread, "JavaThread::_monitor_owner_id")? == owner));
            return carrier.or(is_id.then_some(Owner::Virtual(owner)));
        }
        let has_on_stack = |thread| {
            let depth = tables.word(thread, "JavaThread::_stack_base")?.checked_sub(owner)?;
            Some(depth < tables.word(thread, "JavaThread::_stack_size")?)
        };
        find(&|thread| Some(thread == owner)).or_else(|| find(&has_on_stack))
    }

    fn has_on_lock_stack(&self, thread: u64, object: u64) -> Option<bool> {
        let tables = &self.heap.tables;
        let locks = thread.checked_add(tables.place("JavaThread::_lock_stack")?)?;
        let top = thread.checked_add(tables.number(locks, "LockStack::_top", 4)?)?;
        let slots = tables.memory.words(locks.checked_add(tables.place("LockStack::_base[0]")?)?..top);
        Some(slots.take(LOCK_STACK_SLOTS).any(|slot| slot == object))
    }
}
