//! Reads each task's stack and wait out of memory, while the event loop may be running.

use std::collections::HashMap;
use std::time::Instant;

use indexmap::IndexSet;

use super::super::cache::Cached;
use super::super::frames::Frames;
use super::super::objects::{Heap, ReadMemory};
use super::super::roles::{is_call, is_programs, short_name};
use super::super::shorten::ShortStack;
use super::super::stacks::Stack;
use super::awaits::{self, Awaited};
use super::{SOME_TASKS, coroutines, tasks};
use crate::diagnose::budget::{Budget, FRAME_BYTES};
use crate::diagnose::elf::Images;
use crate::diagnose::{Frame, clip_name};

/// What one task costs, beside a stack that no other task has.
const TASK_BYTES: u64 = 512;
/// A container in the main task is searched for this many tasks that have died.
const MAX_SEARCHED_MEMBERS: usize = 256;

#[derive(Default)]
pub struct Tasks {
    pub(super) all: Vec<Task>,
    /// Each distinct stack, with its innermost frame first.
    pub(super) stacks: IndexSet<Vec<Frame>>,
    pub(super) main: Option<usize>,
}

#[derive(Default)]
pub(super) struct Task {
    pub address: u64,
    pub name: String,
    /// An index into [`Tasks::stacks`].
    pub stack: usize,
    /// None for a task that has died.
    pub awaited: Option<Awaited>,
    /// The locks that it holds through `async with`. They are read only if some task waits for a lock.
    pub entered: Vec<u64>,
    pub is_timed: bool,
    pub is_cancelled: bool,
    /// The type of the exception that it died of, and that nobody has retrieved.
    pub failure: Option<String>,
    future: Option<u64>,
    /// The address of each frame, and whether that frame awaits an `__aenter__`.
    frames: Vec<(u64, bool)>,
}

/// The tasks that are suspended or have died. `main` is the main thread's stack.
pub fn read<M: ReadMemory>(
    live: &Heap<M>,
    runtime: u64,
    images: &Images,
    main: Option<&Stack>,
    budget: &Budget,
    deadline: Instant,
) -> Tasks {
    let memory = Cached::new(live.memory);
    let heap = &Heap::new(&memory, live.layout);
    let frames = &mut Frames::new(heap, budget.left());
    let has_time = || Instant::now() < deadline;
    let main_task = main.and_then(|main| main.main_task);
    let listed = budget.collect(SOME_TASKS, TASK_BYTES, tasks::all(heap, runtime, images).take_while(|_| has_time()));
    let kept_by_main = main_task.into_iter().flat_map(|task| referred_to_by(heap, task));
    let addresses: IndexSet<u64> = main_task.into_iter().chain(kept_by_main).chain(listed).collect();
    let is_closing =
        main.is_some_and(|main| main.frames.iter().any(|frame| is_call(frame, "runners.py", "_cancel_all_tasks")));

    let mut found = Tasks::default();
    for address in addresses.into_iter().take_while(|_| has_time()) {
        let Some((task, stack)) = suspended(frames, address).or_else(|| dead(frames, address)) else { continue };
        if !found.stacks.contains(&stack) && !budget.take(SOME_TASKS, stack.len() as u64 * FRAME_BYTES / 4) {
            break;
        }
        let name = heap.task_name(address).unwrap_or_else(|| "a task".to_owned());
        let is_cancelled = task.failure.is_none() && heap.was_cancelled(address).unwrap_or(is_closing);
        found.all.push(Task { address, name, is_cancelled, stack: found.stacks.insert_full(stack).0, ..task });
    }
    found.main = found.all.iter().position(|task| Some(task.address) == main_task);
    if found.all.iter().any(|task| matches!(task.awaited, Some(Awaited::Lock { .. }))) {
        for task in found.all.iter_mut().take_while(|_| has_time()) {
            task.read_context_managers(heap);
        }
    }
    // Tasks are read one after another while they run on, so locks that change hands can look like a cycle.
    for task in &mut found.all {
        task.is_timed |= live.awaited_future(task.address) != task.future;
    }
    found.adopt_library_waits();
    found
}

impl Tasks {
    pub(super) fn by_address(&self) -> HashMap<u64, usize> {
        self.all.iter().enumerate().map(|(index, task)| (task.address, index)).collect()
    }

    /// `wait_for(reader.read())` may make a task that has none of the program's code. Its wait is then the caller's.
    fn adopt_library_waits(&mut self) {
        let by_address = self.by_address();
        for index in 0..self.all.len() {
            let Some(Awaited::Tasks(members)) = &self.all[index].awaited else { continue };
            let [member] = members[..] else { continue };
            let Some(inner) = by_address.get(&member).map(|&inner| &self.all[inner]) else { continue };
            let (inner_stack, outer_stack) = (&self.stacks[inner.stack], &self.stacks[self.all[index].stack]);
            if outer_stack.iter().any(is_programs) && !inner_stack.iter().any(is_programs) {
                let awaited = inner.awaited.clone();
                let stack = self.stacks.insert_full([&inner_stack[..], outer_stack].concat()).0;
                self.all[index].awaited = awaited;
                self.all[index].stack = stack;
            }
        }
    }
}

fn suspended<M: ReadMemory>(frames: &mut Frames<M>, task: u64) -> Option<(Task, Vec<Frame>)> {
    let heap = frames.heap;
    let future = heap.awaited_future(task)?;
    let mut addresses = coroutines::frames(heap, heap.coroutine(task)?);
    addresses.reverse();
    let mut read = Task { future: Some(future), ..Task::default() };
    let mut stack = ShortStack::default();
    let mut is_entering = false;
    for &address in &addresses {
        let frame = frames.at(address)?;
        read.frames.push((address, is_entering));
        // `asyncio.wait` may end by a timeout too, or when any one of its tasks does.
        read.is_timed |= is_call(&frame, "tasks.py", "wait_for") || is_call(&frame, "tasks.py", "_wait");
        is_entering = short_name(&frame) == "__aenter__";
        stack.push(frame);
    }
    let stack = stack.into_frames();
    read.awaited = Some(awaits::of(heap, future, &stack, &addresses)?);
    Some((read, stack))
}

fn dead<M: ReadMemory>(frames: &mut Frames<M>, task: u64) -> Option<(Task, Vec<Frame>)> {
    let (exception, traceback) = frames.heap.unretrieved_exception(task)?;
    let failure = Some(clip_name(&frames.heap.type_name(exception)?));
    let stack = Vec::from_iter(frames.of_traceback(traceback).into_iter().rev());
    (!stack.is_empty()).then(|| (Task { failure, ..Task::default() }, stack))
}

/// The tasks in a task's locals, alone or in a list or set. 3.14 has no other trace of a task that has died.
fn referred_to_by<M: ReadMemory>(heap: &Heap<M>, task: u64) -> Vec<u64> {
    let coroutine = heap.awaited_future(task).and_then(|_| heap.coroutine(task));
    let frames = coroutine.into_iter().flat_map(|coroutine| coroutines::frames(heap, coroutine));
    let values = frames.flat_map(|frame| coroutines::values(heap, frame));
    let with_members = values.flat_map(|value| heap.members(value).take(MAX_SEARCHED_MEMBERS).chain([value]));
    with_members.filter(|&value| heap.is_task(value)).take(MAX_SEARCHED_MEMBERS).collect()
}

impl Task {
    fn read_context_managers<M: ReadMemory>(&mut self, heap: &Heap<M>) {
        for &(frame, is_entering) in &self.frames {
            for manager in coroutines::entered(heap, frame, is_entering) {
                if heap.is_a(manager, "Timeout") {
                    self.is_timed = true;
                } else if heap.is_instance(manager, "_ContextManagerMixin") {
                    self.entered.push(manager);
                }
            }
        }
    }
}
