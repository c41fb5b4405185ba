//! Reads threads straight from a JVM's memory: all of them where there is no dump, and otherwise what a dump
//! leaves out, which is virtual threads and the owners of `java.util.concurrent` locks.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use indexmap::IndexMap;

use super::dump::{Call, JavaThread, Status, WaitsFor};
use super::memory::{Blocker, BlockerKind, Glance, Heap, Locks, Owner, Stacks, Unmounted, status};
use super::{frames, waits};
use crate::diagnose::budget::{Budget, THREAD_BYTES};
use crate::diagnose::{MAX_NAME_BYTES, Thread, Wait};
use crate::text;

/// What a virtual thread that could run waits in.
pub const QUEUE_FOR_CARRIER: &str = "the queue for a carrier thread";
/// The name of a virtual thread ends with this.
pub const VIRTUAL: &str = " (virtual)";
/// An owner that is not in the snapshot is said to have exited.
const NO_THREAD: i32 = 0;
const MAX_VIRTUAL_THREADS_FOUND: usize = 20_000;
/// They are found in the order of their hashes, so these are a fair sample.
const MAX_VIRTUAL_THREADS_READ: usize = 2_000;

pub struct Reader<'a> {
    heap: &'a Heap,
    glances: &'a [Glance],
    /// The tid that we see for each of HotSpot's threads.
    tids: HashMap<u64, i32>,
    stacks: Option<Stacks<'a>>,
    budget: &'a Budget,
    deadline: Instant,
}

impl<'a> Reader<'a> {
    /// `tids` maps each thread's id in the JVM's PID namespace to the id that we see.
    pub fn new(
        heap: &'a Heap,
        glances: &'a [Glance],
        tids: &HashMap<i32, i32>,
        budget: &'a Budget,
        deadline: Instant,
    ) -> Self {
        let tid = |glance: &Glance| Some((glance.thread, *tids.get(&heap.tables.nid(glance.thread)?)?));
        Self {
            heap,
            glances,
            tids: glances.iter().take_while(|_| Instant::now() < deadline).filter_map(tid).collect(),
            stacks: Stacks::of(heap),
            budget,
            deadline,
        }
    }

    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// The threads as a dump would have them, but with no locks. One whose stack cannot be read has no calls.
    pub fn platform_threads(&mut self) -> Vec<JavaThread> {
        let mut threads = Vec::new();
        for glance in self.glances {
            if self.has_time() {
                threads.extend(self.java_thread(glance, self.heap.thread_object(glance.thread)));
            }
        }
        threads
    }

    /// The virtual threads that are on carriers, each under the nid of its carrier.
    pub fn mounted_threads(&mut self) -> Vec<JavaThread> {
        let heap = self.heap;
        let mut threads = Vec::new();
        for glance in self.glances.iter().filter(|_| heap.can_have_virtual_threads()) {
            if self.has_time()
                && let Some(object) = heap.running_object(glance.thread).filter(|&object| heap.is_virtual(object))
                && let Some(mut java) = self.java_thread(glance, Some(object))
            {
                java.name = virtual_name(heap, object);
                if !java.calls.is_empty()
                    && let Some(stacks) = &mut self.stacks
                {
                    java.calls.extend(stacks.put_away(object));
                }
                threads.push(java);
            }
        }
        threads
    }

    fn java_thread(&mut self, glance: &Glance, object: Option<u64>) -> Option<JavaThread> {
        let (heap, thread) = (self.heap, glance.thread);
        let calls = self.stacks.as_mut().and_then(|stacks| stacks.of_thread(thread));
        let calls = calls.filter(|calls| self.budget.take_frames(calls.len().min(frames::MAX_FRAMES)));
        let status = match heap.status(thread)? {
            status::BLOCKED => Status::Blocked,
            status::SLEEPING => Status::Sleeping,
            status::IN_OBJECT_WAIT | status::PARKED => Status::Waiting,
            status::IN_OBJECT_WAIT_TIMED | status::PARKED_TIMED => Status::TimedWaiting,
            _ => Status::Runnable,
        };
        // Only the JVM's own wait for a class is on a monitor and leaves the thread's status as it was.
        let is_in_wait = heap.tables.word(thread, "JavaThread::_current_waiting_monitor").is_some_and(|it| it != 0);
        let awaits_class = status == Status::Runnable && glance.is_blocked && is_in_wait;
        Some(JavaThread {
            name: heap.thread_name(object?)?,
            nid: heap.tables.nid(thread)?,
            address: thread,
            is_daemon: heap.is_daemon(thread)?,
            status,
            calls: calls.unwrap_or_default(),
            waits_for: awaits_class.then_some(WaitsFor::Initialisation(None)),
            holds: Vec::new(),
        })
    }

    /// The locks and joins that the threads with these tids wait for, and whether each wait has a time limit.
    pub fn waits(&self, tids: &HashSet<i32>) -> HashMap<i32, (Wait, bool)> {
        let look = || -> HashMap<u64, Blocker> {
            let locks = Locks::new(self.heap, self.glances);
            let blocked = self.glances.iter().filter(|glance| glance.is_blocked || glance.wants_monitor);
            let is_wanted = |glance: &&Glance| self.tids.get(&glance.thread).is_some_and(|tid| tids.contains(tid));
            let blocked = blocked.filter(is_wanted).take_while(|_| self.has_time());
            blocked.filter_map(|glance| Some((glance.thread, locks.blocker(glance.thread)?))).collect()
        };
        // The JVM runs on meanwhile, so only what is seen twice counts.
        let first = look();
        let lasting = look().into_iter().filter(|(thread, blocker)| first.get(thread) == Some(blocker));
        let wait = |(thread, blocker)| Some((*self.tids.get(&thread)?, (self.wait(&blocker)?, blocker.is_timed)));
        // A thread that joins itself only keeps the JVM alive.
        lasting.filter_map(wait).filter(|(tid, (wait, _))| *wait != Wait::Join { thread: *tid }).collect()
    }

    /// The length of the queue of each thread's pool, by tid.
    pub fn queued_tasks(&self, tids: &HashSet<i32>) -> HashMap<i32, u64> {
        let wanted = self.tids.iter().filter(|(_, tid)| tids.contains(tid)).take_while(|_| self.has_time());
        wanted.filter_map(|(&thread, &tid)| Some((tid, self.heap.queued_tasks(thread)?))).collect()
    }

    fn wait(&self, blocker: &Blocker) -> Option<Wait> {
        let heap = self.heap;
        let owner = match blocker.owner {
            Some(Owner::Thread(thread)) => self.tids.get(&thread).copied(),
            Some(Owner::Virtual(id)) => virtual_tid(id),
            Some(Owner::Ended(_)) | None => None,
        };
        let class = heap.describe(blocker.object);
        let name = match blocker.kind {
            BlockerKind::Join => return Some(Wait::Join { thread: owner? }),
            BlockerKind::Monitor => class.map_or_else(|| "a monitor".to_owned(), |class| waits::monitor_name(&class)),
            // A latch and a semaphore could record an owner too, and never do.
            BlockerKind::Synchroniser | BlockerKind::ReadLocked => {
                waits::lock_name(&class.filter(|class| blocker.owner.is_some() || waits::is_lock(class))?)
            }
        };
        if let Some(Owner::Ended(object)) = blocker.owner {
            let holder = heap.thread_name(object).map_or("a thread".to_owned(), |name| text::quote(&name));
            return Some(Wait::Lock { name: format!("{name} that {holder} took"), owner: Some(NO_THREAD) });
        }
        Some(Wait::Lock { name, owner })
    }

    /// The virtual threads that have no carrier, with one for each kind of stack, and whether that is all of
    /// them. `owners` are the tids that other threads wait for. Each of those is kept apart.
    pub fn unmounted_threads(&mut self, mut owners: HashSet<i32>) -> (Vec<Thread>, bool) {
        let heap = self.heap;
        let found = heap.virtual_threads().take(MAX_VIRTUAL_THREADS_FOUND).take_while(|_| self.has_time());
        let with_tid = |object| Some((virtual_tid(heap.thread_id(object)?)?, object));
        let mut left: Vec<(i32, u64)> = found.filter(|&it| !heap.is_mounted(it)).filter_map(with_tid).collect();
        let Some(states) = left.first().and_then(|&(_, object)| heap.states(object)) else {
            return (Vec::new(), left.is_empty());
        };
        let locks = Locks::new(heap, self.glances);
        for &(_, object) in left.iter().take_while(|_| self.has_time()) {
            if let Some(Blocker { owner: Some(Owner::Virtual(id)), .. }) = locks.parked_on(object, false) {
                owners.extend(virtual_tid(id));
            }
        }
        left.sort_by_key(|(tid, _)| !owners.contains(tid));
        let mut kinds = IndexMap::<_, Thread>::new();
        let mut unread = left.len();
        for (tid, object) in left.into_iter().take(MAX_VIRTUAL_THREADS_READ) {
            let Some(why) = heap.why_unmounted(object, &states).filter(|_| self.has_time()) else { continue };
            unread -= 1;
            let thread = self.unmounted_thread(tid, object, why);
            let kind = (owners.get(&tid), thread.wait.clone(), thread.stack.clone());
            if let Some(first) = kinds.get_mut(&kind) {
                *first.copies.get_or_insert(0) += 1;
            } else if self.budget.take("some virtual threads", THREAD_BYTES)
                && self.budget.take_frames(thread.stack.len())
            {
                kinds.insert(kind, thread);
            }
        }
        (kinds.into_values().collect(), unread == 0 && self.has_time())
    }

    fn unmounted_thread(&mut self, tid: i32, object: u64, why: Unmounted) -> Thread {
        let calls: Vec<Call> = self.stacks.as_mut().map(|stacks| stacks.put_away(object)).unwrap_or_default();
        let java = JavaThread {
            name: virtual_name(self.heap, object),
            status: Status::Waiting,
            calls,
            ..JavaThread::default()
        };
        let is_timed = java.calls("java.lang.VirtualThread.parkNanos");
        let lock = || self.wait(&Locks::new(self.heap, self.glances).parked_on(object, is_timed)?);
        let wait = match why {
            Unmounted::WantsCarrier => Wait::Runtime { what: QUEUE_FOR_CARRIER.to_owned() },
            Unmounted::WantsMonitor => Wait::Lock { name: "a monitor".to_owned(), owner: None },
            Unmounted::Waiting if java.calls("java.lang.VirtualThread.sleepNanos") => Wait::Sleep,
            Unmounted::Waiting => lock().unwrap_or(Wait::Futex),
        };
        Thread {
            tid,
            is_timed: is_timed && why == Unmounted::Waiting,
            is_idle: why == Unmounted::Waiting && frames::is_idle(&java),
            is_daemon: true,
            wait: Some(wait),
            stack: frames::stack(&java),
            name: java.name,
            ..Thread::default()
        }
    }
}

fn virtual_tid(id: u64) -> Option<i32> {
    // Ids are never used again, so a long-lived JVM may have run through more of them than a tid can hold.
    i32::try_from(id % i32::MAX as u64).ok().map(|id| -1 - id)
}

fn virtual_name(heap: &Heap, object: u64) -> String {
    match heap.thread_name(object).filter(|name| !name.is_empty()) {
        Some(name) => text::clip(&name, MAX_NAME_BYTES - VIRTUAL.len()) + VIRTUAL,
        None => format!("#{}{VIRTUAL}", heap.thread_id(object).unwrap_or(0)),
    }
}
