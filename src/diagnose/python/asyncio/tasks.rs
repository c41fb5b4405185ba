//! Finds every asyncio task of a process, and reads the fields of one.

use super::super::objects::{Heap, ReadMemory};
use crate::diagnose::clip_name;
use crate::diagnose::elf::Images;

/// The places of a future's or a task's fields, after the header that all objects have.
struct Fields {
    state: u64,
    /// Its lowest bit is set from when an exception is stored until somebody asks for it.
    is_unretrieved: u64,
    /// The awaited future comes just before the coroutine, and the name just after.
    coroutine: u64,
    cancel_count: Option<u64>,
}

const FIRST_CALLBACK: u64 = 8;
const EXCEPTION: u64 = 32;
const TRACEBACK: u64 = 40;
const PENDING: u64 = 0;

impl<M: ReadMemory> Heap<'_, M> {
    fn fields(&self) -> Fields {
        match self.layout.minor {
            10 => Fields { state: 72, is_unretrieved: 76, coroutine: 144, cancel_count: None },
            11 | 12 => Fields { state: 72, is_unretrieved: 76, coroutine: 120, cancel_count: Some(152) },
            13 => Fields { state: 80, is_unretrieved: 84, coroutine: 104, cancel_count: Some(88) },
            _ => Fields { state: 88, is_unretrieved: 94, coroutine: 112, cancel_count: Some(96) },
        }
    }

    pub fn is_task(&self, object: u64) -> bool {
        self.is_instance(object, "_asyncio.Task")
    }

    /// A task is a future too.
    pub fn is_pending_future(&self, object: u64) -> bool {
        let state = || self.memory.int(object, self.layout.header + self.fields().state, 4);
        self.is_instance(object, "_asyncio.Future") && state() == Some(PENDING)
    }

    pub fn first_callback(&self, future: u64) -> Option<u64> {
        self.member(future, FIRST_CALLBACK)
    }

    pub fn coroutine(&self, task: u64) -> Option<u64> {
        self.member(task, self.fields().coroutine)
    }

    /// None while the task runs or is about to, and once it has ended.
    pub fn awaited_future(&self, task: u64) -> Option<u64> {
        self.member(task, self.fields().coroutine - 8).filter(|&future| self.is_pending_future(future))
    }

    pub fn task_name(&self, task: u64) -> Option<String> {
        let name = self.member(task, self.fields().coroutine + 8)?;
        // From 3.12 on, a task with no name of its own keeps only its number.
        if self.is_a(name, "int") {
            return Some(format!("Task-{}", self.memory.int(name, self.layout.header + 8, 4)?));
        }
        self.string(name).map(|name| clip_name(&name))
    }

    /// None before 3.11, which keeps no count.
    pub fn was_cancelled(&self, task: u64) -> Option<bool> {
        Some(self.memory.int(task, self.layout.header + self.fields().cancel_count?, 4)? > 0)
    }

    /// The exception that ended a task, and its traceback, if nobody has asked for it.
    pub fn unretrieved_exception(&self, task: u64) -> Option<(u64, u64)> {
        self.memory.int(task, self.layout.header + self.fields().is_unretrieved, 1).filter(|flags| flags & 1 == 1)?;
        self.member(task, EXCEPTION).zip(self.member(task, TRACEBACK))
    }
}

/// The tasks of every event loop. Before 3.14, those that have ended and are still referred to are among them.
pub fn all<'a, M: ReadMemory>(heap: &'a Heap<M>, runtime: u64, images: &Images) -> Box<dyn Iterator<Item = u64> + 'a> {
    let is_task = |&object: &u64| heap.is_task(object);
    if heap.layout.minor >= 14 {
        return Box::new(in_rings(heap, runtime, images).into_iter().flatten().filter(is_task));
    }
    let sets = heap.interpreters(runtime).filter_map(move |interpreter| {
        let module = heap.item(heap.memory.pointer(interpreter, heap.layout.modules)?, "asyncio.tasks")?;
        let weak_set =
            heap.attribute(module, if heap.layout.minor < 12 { "_all_tasks" } else { "_scheduled_tasks" })?;
        heap.attribute(weak_set, "data")
    });
    let references = sets.flat_map(|set| heap.members(set));
    Box::new(references.filter_map(|reference| heap.member(reference, 0)).filter(is_task))
}

/// 3.14 links the tasks of each thread in a ring, and publishes where in a section of the `_asyncio` module.
fn in_rings<'a, M: ReadMemory>(
    heap: &'a Heap<M>,
    runtime: u64,
    images: &Images,
) -> Option<impl Iterator<Item = u64> + use<'a, M>> {
    const MAX_RING: usize = 1 << 20;
    let files = [images.named("_asyncio."), images.named("libpython3."), images.executable()];
    let offsets = files.into_iter().flatten().find_map(|file| file.loaded_span(".AsyncioDebug"))?.start;
    let link_in_task = heap.memory.field(offsets, 6 * 8)?;
    let head_in_thread = heap.memory.field(offsets, 12 * 8)?;
    let ring = move |thread: u64| {
        let head = thread.wrapping_add(head_in_thread);
        let links = std::iter::successors(Some(head), |&link| heap.memory.pointer(link, 0));
        links
            .skip(1)
            .take_while(move |&link| link != head)
            .take(MAX_RING)
            .map(move |link| link.wrapping_sub(link_in_task))
    };
    Some(heap.threads(runtime).flat_map(ring))
}
