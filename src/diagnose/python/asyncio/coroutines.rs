//! Follows a suspended coroutine from one `await` to the next, and reads what each of its frames holds.

use std::ops::Range;

use super::super::objects::{Heap, ReadMemory};

const MAX_AWAITS: usize = 256;
const MAX_WRAPPERS: usize = 4;
const MAX_STACK_SLOTS: u64 = 64;

/// The addresses of the frames of a coroutine and of those that it awaits, outermost first.
pub fn frames<M: ReadMemory>(heap: &Heap<M>, coroutine: u64) -> Vec<u64> {
    // What a suspended frame awaits is on top of its value stack.
    let next = |&frame: &u64| frame_of(heap, heap.memory.pointer(slots(heap, frame)?.end.checked_sub(8)?, 0)?);
    std::iter::successors(frame_of(heap, coroutine), next).take(MAX_AWAITS).collect()
}

fn frame_of<M: ReadMemory>(heap: &Heap<M>, mut awaitable: u64) -> Option<u64> {
    for _ in 0..MAX_WRAPPERS {
        match &*heap.type_name(awaitable)? {
            "coroutine" | "generator" | "async_generator" => {
                return match heap.layout.minor {
                    10 => heap.member(awaitable, 0),
                    11 => awaitable.checked_add(80),
                    _ => awaitable.checked_add(heap.layout.header + 56),
                };
            }
            "coroutine_wrapper" | "async_generator_asend" | "async_generator_athrow" | "anext_awaitable" => {
                awaitable = heap.member(awaitable, 0)?;
            }
            _ => return None,
        }
    }
    None
}

/// The addresses of a suspended frame's locals and value stack.
fn slots<M: ReadMemory>(heap: &Heap<M>, frame: u64) -> Option<Range<u64>> {
    let memory = heap.memory;
    let start = frame.checked_add(heap.layout.locals)?;
    let end = match heap.layout.minor {
        10 => memory.field(frame, 64)?.checked_add(memory.int(frame, 80, 4)? * 8)?,
        11..=13 => start.checked_add(memory.int(frame, 64, 4)? * 8)?,
        _ => memory.field(frame, 64)?,
    };
    Some(start..end)
}

/// The objects in the last slots of a suspended frame, in order. The very last is what it awaits.
pub fn values<M: ReadMemory>(heap: &Heap<M>, frame: u64) -> Vec<u64> {
    let Range { start, end } = slots(heap, frame).unwrap_or_default();
    let first = start.max(end.saturating_sub(8 * MAX_STACK_SLOTS));
    (first..end).step_by(8).filter_map(|slot| heap.memory.pointer(slot, 0)).collect()
}

/// The context managers whose `async with` block a suspended frame is inside. Each leaves its `__aexit__` on the
/// value stack, and does so before it is entered. `is_entering` says that the frame awaits an `__aenter__`.
pub fn entered<M: ReadMemory>(heap: &Heap<M>, frame: u64, is_entering: bool) -> Vec<u64> {
    let is_exit = |function| {
        let name = || heap.string(heap.member(function, 16)?);
        heap.is_a(function, "function") && name().as_deref() == Some("__aexit__")
    };
    let manager = |pair: &[u64]| match *pair {
        [method, _] if heap.is_a(method, "method") && is_exit(heap.member(method, 0)?) => heap.member(method, 8),
        // 3.14 makes no bound method, and keeps the function and its object side by side.
        [function, object] if is_exit(function) => Some(object),
        _ => None,
    };
    let mut managers: Vec<u64> = values(heap, frame).windows(2).filter_map(manager).collect();
    if is_entering {
        managers.pop();
    }
    managers
}
