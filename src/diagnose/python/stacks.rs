//! Walks from `_PyRuntime` to each thread's frames.

use std::time::Instant;

use super::frames::Frames;
use super::locate::Interpreter;
use super::objects::{Heap, ReadMemory};
use super::roles::is_call;
use super::shorten::ShortStack;
use crate::diagnose::budget::Budget;
use crate::diagnose::{Frame, clip_name};

const MAX_INTERPRETERS: usize = 64;
const MAX_THREADS: usize = 10_000;
/// A walk goes far past Python's usual recursion limit, since a thread's name is in its outermost frames.
const MAX_WALK: usize = 20_000;
const MAX_ADDRESSES: usize = 128;
/// From this `_frameowner` on, a frame only marks an entry from C.
const OWNED_BY_C: u64 = 3;
/// The functions that run an event loop have its first task among this many locals.
const LOCALS_OF_A_RUNNER: u64 = 6;

#[derive(Default)]
pub struct Stack {
    pub pthread: u64,
    /// The thread's id in the process's own PID namespace.
    pub native_id: Option<i32>,
    pub frames: Vec<Frame>,
    /// The addresses of its innermost frames.
    pub addresses: Vec<u64>,
    /// `frames` ends with the outermost one.
    pub is_whole: bool,
    /// Its `threading.Thread`.
    pub object: Option<u64>,
    /// The `threading.Thread` that it joins.
    pub joins: Option<u64>,
    /// The `concurrent.futures.Future` of the job that it runs for an executor.
    pub job: Option<u64>,
    /// The `concurrent.futures.Future` whose result it waits for.
    pub awaited_job: Option<u64>,
    /// The asyncio task that its event loop was started for.
    pub main_task: Option<u64>,
    pub name: Option<String>,
    pub is_daemon: bool,
}

impl<M: ReadMemory> Heap<'_, M> {
    /// The newest comes first, so the main interpreter is the last.
    pub fn interpreters(&self, runtime: u64) -> impl Iterator<Item = u64> {
        self.list(runtime, self.layout.first_interpreter, self.layout.next_interpreter).take(MAX_INTERPRETERS)
    }

    /// The `PyThreadState` of each thread, newest first.
    pub fn threads(&self, runtime: u64) -> impl Iterator<Item = u64> {
        let threads = |interpreter| self.list(interpreter, self.layout.first_thread, self.layout.next_thread);
        self.interpreters(runtime).flat_map(threads).take(MAX_THREADS)
    }

    fn list(&self, owner: u64, first: u64, next: u64) -> impl Iterator<Item = u64> {
        std::iter::successors(self.memory.pointer(owner, first), move |&at| self.memory.pointer(at, next))
    }
}

/// The threads that are in Python code.
pub fn read<M: ReadMemory>(
    frames: &mut Frames<M>,
    interpreter: &Interpreter,
    budget: &Budget,
    deadline: Instant,
) -> Vec<Stack> {
    // The oldest thread is read first, as the main thread matters most if time runs out.
    let threads: Vec<u64> = frames.heap.threads(interpreter.runtime).collect();
    let mut stacks = Vec::new();
    for thread in threads.into_iter().rev() {
        let stack = of_thread(frames, thread, interpreter, deadline);
        let Some(stack) = stack.filter(|stack| !stack.frames.is_empty()) else { continue };
        if !budget.take_frames(stack.frames.len()) {
            break;
        }
        stacks.push(stack);
    }
    stacks
}

/// `thread` is a `PyThreadState`.
pub fn of_thread<M: ReadMemory>(
    frames: &mut Frames<M>,
    thread: u64,
    interpreter: &Interpreter,
    deadline: Instant,
) -> Option<Stack> {
    let heap @ &Heap { memory, layout, .. } = frames.heap;
    let mut stack = Stack {
        pthread: memory.field(thread, layout.pthread)?,
        native_id: layout.native_id.and_then(|place| memory.field(thread, place)?.try_into().ok()),
        is_daemon: true,
        ..Stack::default()
    };
    let mut at = memory.field(thread, layout.frame)?;
    if let Some(place) = layout.frame_in_cframe {
        at = memory.field(at, place)?;
    }
    let mut kept = ShortStack::default();
    for depth in 0..MAX_WALK {
        if at == 0 || Instant::now() >= deadline {
            break;
        }
        if layout.owner.and_then(|place| memory.int(at, place, 1)).is_none_or(|owner| owner < OWNED_BY_C) {
            let Some(frame) = frames.at(at) else { break };
            stack.note_objects(heap, &frame, at, depth);
            if depth < MAX_ADDRESSES {
                stack.addresses.push(at);
            }
            kept.push(frame);
        }
        let Some(previous) = memory.field(at, layout.previous) else { break };
        at = previous;
    }
    stack.is_whole = at == 0;
    stack.frames = kept.into_frames();
    if let Some(object) = stack.object {
        stack.name = heap.attribute(object, "_name").and_then(|name| heap.string(name)).map(|name| clip_name(&name));
        let true_object = interpreter.true_object;
        stack.is_daemon = true_object.is_some() && heap.attribute(object, "_daemonic") == true_object;
    }
    Some(stack)
}

impl Stack {
    /// Some functions of the standard library have the object that they work on among their locals.
    fn note_objects<M: ReadMemory>(&mut self, heap: &Heap<M>, frame: &Frame, at: u64, depth: usize) {
        let this = || heap.local(at, 0);
        if is_call(frame, "threading.py", "_bootstrap_inner") {
            self.object = this();
        } else if depth < 3 && is_call(frame, "threading.py", "join") {
            self.joins = this();
        } else if depth < 3 && (is_call(frame, "_base.py", "result") || is_call(frame, "_base.py", "exception")) {
            self.awaited_job = this();
        } else if is_call(frame, "thread.py", "run") {
            self.job = this().and_then(|item| heap.attribute(item, "future")).or(self.job);
        } else if self.main_task.is_none()
            && (is_call(frame, "base_events.py", "run_until_complete") || is_call(frame, "runners.py", "run"))
        {
            let mut locals = (1..LOCALS_OF_A_RUNNER).filter_map(|index| heap.local(at, index));
            self.main_task = locals.find(|&local| heap.is_task(local));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::Layout;
    use super::*;

    impl ReadMemory for Vec<u8> {
        fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
            Some(self.get(address as usize..)?.get(..length)?.to_vec())
        }

        fn c_string(&self, address: u64) -> Option<String> {
            let bytes = self.get(address as usize..)?.split(|&byte| byte == 0).next()?;
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    #[test]
    fn memory_full_of_loops_and_wild_pointers_yields_no_stack() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..60 {
            let mut word = || if random.u8(..8) == 0 { u64::MAX - random.u64(..64) } else { random.u64(..512) * 8 };
            let mut memory: Vec<u8> = (0..600).flat_map(|_| word().to_le_bytes()).collect();
            memory[..8].copy_from_slice(b"xdebugpy");
            let Some(layout) = Layout::of(10 + round % 5, 0, &memory) else { continue };
            let heap = Heap::new(&memory, &layout);
            let deadline = Instant::now() + std::time::Duration::from_secs(1);
            let frames = &mut Frames::new(&heap, u64::MAX);
            assert!(read(frames, &Interpreter::default(), &Budget::within(u64::MAX), deadline).is_empty());
            assert!((0..512).all(|at| heap.attribute(at * 8, "_name").is_none() && heap.members(at * 8).count() == 0));
        }
    }
}
