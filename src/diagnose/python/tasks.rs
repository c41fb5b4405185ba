//! Follows a suspended asyncio task from one `await` to the next.

use super::objects::{Heap, ReadMemory};

const MAX_AWAITS: usize = 64;
/// The coroutine's place in a task differs by version, but it is the only one in these first words.
const TASK_WORDS: u64 = 24;

/// The addresses of a task's frames, outermost first.
pub fn frames<M: ReadMemory>(heap: &Heap<M>, task: u64) -> Vec<u64> {
    let first = coroutine_of(heap, task).and_then(|coroutine| frame_of(heap, coroutine));
    std::iter::successors(first, |&frame| frame_of(heap, awaited(heap, frame)?)).take(MAX_AWAITS).collect()
}

fn coroutine_of<M: ReadMemory>(heap: &Heap<M>, task: u64) -> Option<u64> {
    if !heap.is_a(task, "_asyncio.Task") {
        return None;
    }
    (0..TASK_WORDS).filter_map(|word| heap.memory.pointer(task, word * 8)).find(|&at| heap.is_a(at, "coroutine"))
}

fn frame_of<M: ReadMemory>(heap: &Heap<M>, coroutine: u64) -> Option<u64> {
    match heap.layout.minor {
        10 => heap.memory.pointer(coroutine, 16),
        11 => coroutine.checked_add(80),
        _ => coroutine.checked_add(heap.layout.header + 56),
    }
}

/// What a suspended frame awaits is on top of its value stack.
fn awaited<M: ReadMemory>(heap: &Heap<M>, frame: u64) -> Option<u64> {
    let memory = heap.memory;
    let end = match heap.layout.minor {
        10 => memory.field(frame, 64)?.checked_add(memory.int(frame, 80, 4)? * 8)?,
        11..=13 => frame.checked_add(heap.layout.locals + memory.int(frame, 64, 4)? * 8)?,
        _ => memory.field(frame, 64)?,
    };
    let top = memory.pointer(end.checked_sub(8)?, 0)?;
    if heap.is_a(top, "_asyncio.FutureIter") {
        return coroutine_of(heap, memory.pointer(top, heap.layout.header)?);
    }
    heap.is_a(top, "coroutine").then_some(top)
}
