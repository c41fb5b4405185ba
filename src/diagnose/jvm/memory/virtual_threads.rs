//! Finds virtual threads, which a thread dump leaves out, in the sets where the JDK tracks them.

use super::heap::Field;
use super::threads::THREAD;
use super::{ClassSearch, Heap};

const VIRTUAL_THREAD: &str = "java/lang/VirtualThread";
pub const CARRIER: Field = (VIRTUAL_THREAD, "carrierThread");
const NODE: &str = "java/util/concurrent/ConcurrentHashMap$Node";
const CONTAINERS: &str = "jdk/internal/vm/ThreadContainers";
const THREADS_OF_EXECUTOR: [Field; 2] = [
    ("java/util/concurrent/ThreadPerTaskExecutor", "threads"),
    ("jdk/internal/vm/SharedThreadContainer", "virtualThreads"),
];
/// The names that JDKs have given to the states of a thread that could run if it had a carrier.
const READY_STATES: [&str; 5] = ["STARTED", "RUNNABLE", "UNPARKED", "UNBLOCKED", "YIELDED"];
const MAX_IN_BUCKET: usize = 64;

/// Why a virtual thread has no carrier.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unmounted {
    WantsCarrier,
    WantsMonitor,
    Waiting,
}

/// The values of a virtual thread's `state`, which differ from one JDK to the next.
pub struct States {
    ready: Vec<u64>,
    blocked: Option<u64>,
}

impl Heap {
    /// The objects of the virtual threads that are alive, but for those of a `StructuredTaskScope`.
    pub fn virtual_threads(&self) -> impl Iterator<Item = u64> {
        let containers =
            self.can_have_virtual_threads().then(|| ClassSearch::new(CONTAINERS).find(&self.tables)?).flatten();
        // The root container has the threads that belong to no executor.
        let in_root =
            || self.static_object(self.class_of(self.static_object(containers?, "ROOT_CONTAINER")?)?, "VTHREADS");
        let registry = containers.and_then(|class| self.static_object(class, "CONTAINER_REGISTRY"));
        let executors = registry.into_iter().flat_map(|registry| self.members(registry));
        let sets = executors.filter_map(|weak| {
            let executor = self.object(weak, ("java/lang/ref/Reference", "referent"))?;
            THREADS_OF_EXECUTOR.into_iter().find_map(|field| self.object(executor, field))
        });
        let sets = in_root().into_iter().chain(sets);
        sets.flat_map(|set| self.members(set)).filter(|&thread| self.is_virtual(thread))
    }

    pub fn can_have_virtual_threads(&self) -> bool {
        self.tables.place("JavaThread::_vthread").is_some()
    }

    pub fn is_virtual(&self, thread_object: u64) -> bool {
        self.has(thread_object, CARRIER)
    }

    pub fn is_mounted(&self, virtual_thread: u64) -> bool {
        self.object(virtual_thread, CARRIER).is_some()
    }

    pub fn thread_id(&self, thread_object: u64) -> Option<u64> {
        self.number(thread_object, (THREAD, "tid"), 8)
    }

    pub fn states(&self, virtual_thread: u64) -> Option<States> {
        let class = self.tables.superclass(self.class_of(virtual_thread)?, VIRTUAL_THREAD)?;
        let mirror = self.mirror(class)?;
        let value = |name| self.tables.memory.number(mirror.checked_add(self.tables.field_offset(class, name)?)?, 4);
        Some(States { ready: READY_STATES.into_iter().filter_map(value).collect(), blocked: value("BLOCKED") })
    }

    pub fn why_unmounted(&self, virtual_thread: u64, states: &States) -> Option<Unmounted> {
        Some(match self.number(virtual_thread, (VIRTUAL_THREAD, "state"), 4)? {
            state if states.ready.contains(&state) => Unmounted::WantsCarrier,
            state if states.blocked == Some(state) => Unmounted::WantsMonitor,
            _ => Unmounted::Waiting,
        })
    }

    fn static_object(&self, class: u64, name: &str) -> Option<u64> {
        let address = self.mirror(class)?.checked_add(self.tables.field_offset(class, name)?)?;
        self.reference_at(address).filter(|&object| object != 0)
    }

    /// The members of a set that `ConcurrentHashMap.newKeySet` made.
    fn members(&self, set: u64) -> impl Iterator<Item = u64> {
        let map = self.object(set, ("java/util/concurrent/ConcurrentHashMap$CollectionView", "map"));
        let table = map.and_then(|map| self.object(map, ("java/util/concurrent/ConcurrentHashMap", "table")));
        let nodes = table.into_iter().flat_map(|table| self.elements(table)).flat_map(|bucket| {
            let first = self.object(bucket, ("java/util/concurrent/ConcurrentHashMap$TreeBin", "first"));
            let next = |&node: &u64| self.object(node, (NODE, "next"));
            std::iter::successors(first.or(Some(bucket)), next).take(MAX_IN_BUCKET)
        });
        nodes.filter_map(|node| self.object(node, (NODE, "key")))
    }
}
