//! HotSpot's threads, and the `java.lang.Thread` that each stands for. A *thread* here is the address of
//! HotSpot's own structure.

use super::{Heap, Tables, number_in};

pub const THREAD: &str = "java/lang/Thread";
/// From JDK 19, a platform thread keeps some of its fields in an object of this class.
const HOLDER: &str = "java/lang/Thread$FieldHolder";
const MAX_THREADS: u64 = 10_000;
const MAX_GLANCE_BYTES: u64 = 4096;

/// What one read of a thread shows.
#[derive(Clone, Copy, PartialEq)]
pub struct Glance {
    pub thread: u64,
    /// It sleeps in HotSpot's own code, as it does for any lock.
    pub is_blocked: bool,
    pub wants_monitor: bool,
    /// How far it has got: the end of its last object, the bytes before that, and the stack pointer and the
    /// address at which it left Java code.
    progress: [u64; 4],
}

impl Glance {
    /// It waits, and has no Java frame.
    pub fn waits_outside_java(&self) -> bool {
        let [_, _, java_sp, _] = self.progress;
        self.is_blocked && java_sp == 0
    }
}

impl Tables {
    pub fn java_threads(&self) -> Option<u64> {
        self.number(0, "Threads::_number_of_threads", 4)
    }

    /// A thread's id in the JVM's PID namespace.
    pub fn nid(&self, thread: u64) -> Option<i32> {
        self.number(self.word(thread, "JavaThread::_osthread")?, "OSThread::_thread_id", 4)?.try_into().ok()
    }

    /// All Java threads. A watch calls this again and again, so it reads only once for each.
    pub fn glances(&self) -> Option<Vec<Glance>> {
        let within = |outer, inner| self.place(outer)?.checked_add(self.place(inner)?);
        let progress = [
            within("JavaThread::_tlab", "ThreadLocalAllocBuffer::_top")?,
            self.place("JavaThread::_allocated_bytes")?,
            within("JavaThread::_anchor", "JavaFrameAnchor::_last_Java_sp")?,
            within("JavaThread::_anchor", "JavaFrameAnchor::_last_Java_pc")?,
        ];
        let state = self.place("JavaThread::_thread_state")?;
        let monitor = self.place("JavaThread::_current_pending_monitor")?;
        let next = self.place("JavaThread::_next");
        let blocked = self.constant("_thread_blocked")?;
        let places = || progress.into_iter().chain([state, monitor]).chain(next);
        let start = places().min()?;
        let length = Some(places().max()? - start).filter(|&length| length < MAX_GLANCE_BYTES)? + 8;
        let glance = |thread: u64| {
            let block = self.memory.bytes(thread.checked_add(start)?, length as usize)?;
            let field = |place: u64, length| number_in(&block, place - start, length).unwrap_or(0);
            let glance = Glance {
                thread,
                is_blocked: field(state, 4) == blocked,
                wants_monitor: field(monitor, 8) != 0,
                progress: progress.map(|place| field(place, 8)),
            };
            Some((glance, next.map_or(0, |next| field(next, 8))))
        };
        if let Some(list) = self.word(0, "ThreadsSMRSupport::_java_thread_list") {
            let first = self.word(list, "ThreadsList::_threads")?;
            let count = self.number(list, "ThreadsList::_length", 4)?.min(MAX_THREADS);
            let threads = self.memory.words(first..first.checked_add(count * 8)?);
            return Some(threads.filter_map(glance).map(|(glance, _)| glance).collect());
        }
        let linked = std::iter::successors(glance(self.word(0, "Threads::_thread_list")?), |(_, next)| glance(*next));
        Some(linked.take(MAX_THREADS as usize).map(|(glance, _)| glance).collect())
    }
}

/// The values of `Thread.threadStatus`, which are JVMTI's bits for a thread's state.
pub mod status {
    pub const SLEEPING: u64 = 0xe1;
    pub const IN_OBJECT_WAIT: u64 = 0x191;
    pub const IN_OBJECT_WAIT_TIMED: u64 = 0x1a1;
    pub const PARKED: u64 = 0x291;
    pub const PARKED_TIMED: u64 = 0x2a1;
    pub const BLOCKED: u64 = 0x401;
}

impl Heap {
    pub fn thread_object(&self, thread: u64) -> Option<u64> {
        self.root(thread, "JavaThread::_threadObj")
    }

    /// The virtual thread that `thread` carries, or else its own object.
    pub fn running_object(&self, thread: u64) -> Option<u64> {
        let carried = self.tables.word(thread, "JavaThread::_vthread").and_then(|handle| self.in_handle(handle));
        carried.or_else(|| self.thread_object(thread))
    }

    fn platform_field(&self, object: u64, name: &'static str, length: usize) -> Option<u64> {
        let in_holder = || self.number(self.object(object, (THREAD, "holder"))?, (HOLDER, name), length);
        self.number(object, (THREAD, name), length).or_else(in_holder)
    }

    /// One of [`status`], or another value for a thread that runs.
    pub fn status(&self, thread: u64) -> Option<u64> {
        self.platform_field(self.thread_object(thread)?, "threadStatus", 4)
    }

    pub fn is_daemon(&self, thread: u64) -> Option<bool> {
        Some(self.platform_field(self.thread_object(thread)?, "daemon", 1)? != 0)
    }

    /// How many tasks wait in the queue of the `ThreadPoolExecutor` that this thread works for.
    pub fn queued_tasks(&self, thread: u64) -> Option<u64> {
        let object = self.thread_object(thread)?;
        let in_holder = || self.object(self.object(object, (THREAD, "holder"))?, (HOLDER, "task"));
        let worker = self.object(object, (THREAD, "target")).or_else(in_holder)?;
        let pool = self.object(worker, ("java/util/concurrent/ThreadPoolExecutor$Worker", "this$0"))?;
        let queue = self.object(pool, ("java/util/concurrent/ThreadPoolExecutor", "workQueue"))?;
        match self.object(queue, ("java/util/concurrent/LinkedBlockingQueue", "count")) {
            Some(count) => self.number(count, ("java/util/concurrent/atomic/AtomicInteger", "value"), 4),
            None => self.number(queue, ("java/util/concurrent/ArrayBlockingQueue", "count"), 4),
        }
    }

    pub fn thread_name(&self, object: u64) -> Option<String> {
        self.name(self.object(object, (THREAD, "name"))?)
    }

    /// The thread that a `java.lang.Thread` stands for, or 0 once that has ended.
    pub fn thread_of(&self, object: u64) -> Option<u64> {
        self.number(object, (THREAD, "eetop"), 8)
    }
}
