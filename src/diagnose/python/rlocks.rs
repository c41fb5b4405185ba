//! Finds the lock that a sleeping thread waits for, and the owner of an `RLock`.

use super::objects::{Heap, ReadMemory};
use crate::sys::memory::Memory;
use crate::sys::proc::Task;
use crate::sys::syscall;

/// The C functions that acquire a lock keep its address within this much of the top of the stack.
const SEARCHED_BYTES: u64 = 1024;

/// A wait on a futex with no time limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sleep {
    futex: u64,
}

impl Sleep {
    pub fn of(task: Task) -> Option<Self> {
        let call = task.syscall().filter(|call| syscall::name(call.number) == Some("futex") && call.args[3] == 0)?;
        Some(Self { futex: call.args[0] })
    }

    /// The `RLock` that this is a wait for.
    pub fn rlock(self, task: Task, heap: &Heap<Memory>) -> Option<u64> {
        self.lock("_thread.RLock", task, heap)
    }

    /// The lock of this type that this is a wait for.
    pub fn lock(self, class: &str, task: Task, heap: &Heap<Memory>) -> Option<u64> {
        let (memory, header) = (heap.memory, heap.layout.header);
        let is_lock = |&object: &u64| heap.is_instance(object, class);
        let at = task.position()?;
        let top_of_stack = at.sp..at.sp.checked_add(SEARCHED_BYTES)?;
        // With a newer kind of lock, the thread sleeps on its own stack, just after the address of the lock's first field.
        if top_of_stack.contains(&self.futex) {
            return memory.word(self.futex.checked_sub(8)?)?.checked_sub(header).filter(is_lock);
        }
        memory.words(top_of_stack).filter(|&word| memory.field(word, header) == Some(self.futex)).find(is_lock)
    }
}

/// From 3.14 on, a thread has one futex for whichever `RLock` it waits for.
pub fn has_a_futex_for_each_lock(heap: &Heap<Memory>) -> bool {
    heap.layout.minor < 14
}

/// The `RLock` that a thread waits for with no time limit.
pub fn awaited(task: Task, heap: &Heap<Memory>) -> Option<u64> {
    Sleep::of(task)?.rlock(task, heap)
}

/// The `pthread_t` of the thread that holds an `RLock`.
pub fn owner(heap: &Heap<Memory>, rlock: u64) -> Option<u64> {
    heap.memory.field(rlock, heap.layout.header + 8).filter(|&owner| owner != 0)
}
