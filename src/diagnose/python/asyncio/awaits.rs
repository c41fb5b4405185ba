//! What a suspended task waits for: a lock, other tasks, a job in an executor, or something that only has a name.

use super::super::objects::{Heap, ReadMemory};
use super::super::roles::{is_call, short_name};
use crate::diagnose::{Frame, clip_name};

/// A task that waits for more tasks than this is taken to wait for the first of them.
const MAX_MEMBERS: usize = 2000;
const MAX_NESTING: usize = 4;
/// The functions of tasks.py that wait for the task, or the set of tasks, in their first argument.
const WAITERS: [&str; 3] = ["_wait", "wait_for", "_cancel_and_wait"];

/// What a task is said to wait in when no call of a library makes the wait.
pub const BARE_FUTURE: &str = "an await of a future";
pub const QUEUED_JOB: &str = "the queue of an executor";

#[derive(Clone, PartialEq)]
pub enum Awaited {
    Lock {
        object: u64,
        class: String,
    },
    Tasks(Vec<u64>),
    /// A `concurrent.futures.Future`.
    Job(u64),
    Call(String),
}

/// `stack` has the task's frames, innermost first, and `addresses` has where each of them is.
pub fn of<M: ReadMemory>(heap: &Heap<M>, future: u64, stack: &[Frame], addresses: &[u64]) -> Option<Awaited> {
    let frame = stack.first()?;
    let this = heap.local(*addresses.first()?, 0);
    if is_call(frame, "locks.py", "acquire") {
        return Some(Awaited::Lock { object: this?, class: clip_name(&heap.type_name(this?)?) });
    }
    let members = if WAITERS.iter().any(|function| is_call(frame, "tasks.py", function)) {
        this
    } else if matches!(short_name(frame), "__aexit__" | "_aexit") {
        // A task group keeps its tasks in this attribute, in asyncio and in the libraries that came before it.
        this.and_then(|group| heap.attribute(group, "_tasks"))
    } else {
        None
    };
    let others = behind(heap, members.unwrap_or(future), MAX_NESTING);
    Some(others.unwrap_or_else(|| Awaited::Call(call(heap, stack, addresses).unwrap_or(BARE_FUTURE.to_owned()))))
}

/// The call into the standard library that makes the wait. `wait_for` only puts a time limit on another.
fn call<M: ReadMemory>(heap: &Heap<M>, stack: &[Frame], addresses: &[u64]) -> Option<String> {
    let library = stack.iter().zip(addresses).take_while(|(frame, _)| frame.is_library);
    let is_wrapper =
        |frame: &Frame| is_call(frame, "tasks.py", "wait_for") || frame.file.as_deref() == Some("contextlib.py");
    let (frame, &address) = library.filter(|(frame, _)| !is_wrapper(frame)).last()?;
    // 3.10 records no class in a function's name, so it is taken from the object.
    let is_method = matches!(frame.file.as_deref(), Some("locks.py" | "queues.py"));
    let class = heap.local(address, 0).filter(|_| is_method).and_then(|this| heap.type_name(this));
    Some(class.map_or_else(|| frame.function.clone(), |class| clip_name(&format!("{class}.{}", short_name(frame)))))
}

/// The tasks or the job that will complete a future, or any of a collection of futures.
fn behind<M: ReadMemory>(heap: &Heap<M>, object: u64, depth: usize) -> Option<Awaited> {
    let depth = depth.checked_sub(1)?;
    let parts: Vec<u64> = match &*heap.type_name(object)? {
        "Future" => return Some(Awaited::Job(object)),
        "set" | "list" => heap.members(object).take(MAX_MEMBERS).collect(),
        _ if !heap.is_pending_future(object) => return None,
        _ if heap.is_task(object) => return Some(Awaited::Tasks(vec![object])),
        "_GatheringFuture" => vec![heap.attribute(object, "_children")?],
        _ => vec![source(heap, object)?],
    };
    let mut tasks = Vec::new();
    let mut job = None;
    for part in parts {
        match behind(heap, part, depth) {
            Some(Awaited::Tasks(more)) => tasks.extend(more),
            other => job = job.or(other),
        }
    }
    if tasks.is_empty() { job } else { Some(Awaited::Tasks(tasks)) }
}

/// `shield` and `run_in_executor` make a future that copies another. Its first callback has that other in its closure.
fn source<M: ReadMemory>(heap: &Heap<M>, future: u64) -> Option<u64> {
    let callback = heap.first_callback(future).filter(|&callback| heap.is_a(callback, "function"))?;
    let name = heap.string(heap.member(callback, 16)?)?;
    let closure =
        heap.member(callback, 56).filter(|_| name == "_call_check_cancel" || name == "_outer_done_callback")?;
    // A closure is sorted by name, and `inner` and `source` come after any other future in it.
    let captured = heap.members(closure).filter_map(|cell| heap.member(cell, 0));
    captured.filter(|&other| heap.is_a(other, "Future") || heap.is_pending_future(other)).last()
}
