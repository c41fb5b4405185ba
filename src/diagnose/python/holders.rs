//! Finds the plain `Lock`s that a thread holds. Such a lock records no owner, but a `with` statement keeps the lock's
//! `__exit__` on its frame's value stack until the block ends.

use std::collections::{HashMap, HashSet};

use super::objects::{Heap, ReadMemory};

pub const LOCK: &str = "_thread.lock";
const MAX_TABLE_BYTES: u64 = 64 << 10;
const MAX_DEPTH: u64 = 64;

/// The locks whose `with` block a running frame is inside.
pub fn held_by<M: ReadMemory>(heap: &Heap<M>, frame: u64) -> Vec<u64> {
    let (first, depth) = live_stack(heap, frame).unwrap_or_default();
    let values = Vec::from_iter((0..depth.min(MAX_DEPTH)).filter_map(|index| heap.memory.pointer(first, 8 * index)));
    let object = |(index, &value): (usize, &u64)| match &*heap.type_name(value)? {
        "builtin_function_or_method" => heap.member(value, 8),
        // 3.14 makes no bound method, and keeps the function and its object side by side.
        "method_descriptor" => values.get(index + 1).copied(),
        _ => None,
    };
    values.iter().enumerate().filter_map(object).filter(|&object| heap.is_a(object, LOCK)).collect()
}

/// Where a frame's value stack begins, and how many of its slots the innermost `with` or `try` block keeps. A running
/// frame does not record its true depth, and the slots above these may be stale.
fn live_stack<M: ReadMemory>(heap: &Heap<M>, frame: u64) -> Option<(u64, u64)> {
    let Heap { memory, layout, .. } = *heap;
    let Some(bytecode) = layout.bytecode else {
        // 3.10 keeps its blocks in the frame, in 12 bytes each.
        let innermost = memory.int(frame, 104, 4)?.checked_sub(1)?;
        return memory.field(frame, 64).zip(memory.int(frame, 112 + 12 * innermost + 8, 4));
    };
    let code = memory.pointer(frame, layout.code)?;
    let table = heap.bytes(heap.member(code, 24)?, MAX_TABLE_BYTES)?;
    let index = memory.field(frame, layout.instruction)?.wrapping_sub(code).wrapping_sub(bytecode) / 2;
    let locals = memory.int(code, layout.first_line + 4, 4)?;
    Some((frame.checked_add(layout.locals + 8 * locals)?, depth_at(&table, index)?))
}

/// Decodes `co_exceptiontable`. An entry is a start, a length, a handler and a depth, in groups of six bits.
fn depth_at(table: &[u8], index: u64) -> Option<u64> {
    let number = |bytes: &[u8]| bytes.iter().take(6).fold(0, |number, byte| number << 6 | u64::from(byte & 0x3f));
    let numbers = Vec::from_iter(table.split_inclusive(|byte| byte & 0x40 == 0).map(number));
    let [.., depth] =
        numbers.as_chunks::<4>().0.iter().find(|[start, length, ..]| (*start..start + length).contains(&index))?;
    Some(depth >> 1)
}

/// Whether two or more threads wait for each other. `holders` has the holder that each waiter waits for.
pub fn has_cycle(holders: &HashMap<i32, i32>) -> bool {
    let mut seen = HashSet::new();
    holders.keys().any(|&first| {
        let next = |tid: &i32| holders.get(tid).copied().filter(|holder| holder != tid);
        let path = Vec::from_iter(std::iter::successors(Some(first), next).take_while(|&tid| seen.insert(tid)));
        path.last().and_then(next).is_some_and(|tid| path.contains(&tid))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_depth_is_that_of_the_entry_which_covers_the_instruction() {
        let table = [0x83, 5, 20, 3, 0xc1, 2, 4, 30, 4];
        assert_eq!(
            [2, 3, 7, 8, 66, 70].map(|index| depth_at(&table, index)),
            [None, Some(1), Some(1), None, Some(2), None]
        );
    }

    #[test]
    fn a_thread_that_waits_for_itself_is_no_cycle_of_two() {
        assert!(has_cycle(&HashMap::from([(1, 2), (2, 3), (3, 2)])));
        assert!(!has_cycle(&HashMap::from([(1, 2), (2, 3), (3, 3)])));
    }
}
