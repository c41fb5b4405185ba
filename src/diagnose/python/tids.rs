//! Matches Python's threads to the kernel's.

use std::collections::{HashMap, HashSet};

use super::objects::ReadMemory;
use super::stacks::Stack;

/// Both glibc and musl keep a thread's id within this much of what a `pthread_t` points to.
const DESCRIPTOR_BYTES: u64 = 1024;

/// The stacks by the tids that we see. `tids` maps the ids that the process itself sees to those.
pub fn assign(stacks: Vec<Stack>, tids: &HashMap<i32, i32>, memory: &impl ReadMemory) -> HashMap<i32, Stack> {
    let from_python = |stack: &Stack| tids.get(&stack.native_id?).copied();
    let from_libc = |stack: &Stack, offset| tids.get(&memory.int(stack.pthread, offset, 4)?.try_into().ok()?).copied();
    // 3.10 records no id, and early 3.11 keeps a stale one after a fork. The id is then read from libc's
    // descriptor, at the offset where the most threads each have a different id of this process.
    let offset = stacks.iter().any(|stack| from_python(stack).is_none()).then(|| {
        let ids_at =
            |offset| stacks.iter().take(16).filter_map(|stack| from_libc(stack, offset)).collect::<HashSet<_>>();
        (0..DESCRIPTOR_BYTES).step_by(4).max_by_key(|&offset| ids_at(offset).len())
    });
    let tid = |stack: &Stack| from_python(stack).or_else(|| from_libc(stack, offset??));
    stacks.into_iter().filter_map(|stack| Some((tid(&stack)?, stack))).collect()
}
