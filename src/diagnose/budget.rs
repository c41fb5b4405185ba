//! The memory that a diagnosis may use. What we allocate is charged to our cgroup, which is usually
//! the program's too, so a look that took too much would get the program OOM-killed.
//!
//! Whatever grows with the program is taken from the budget before it is read, and is left out if
//! the budget refuses. The costs are upper estimates, and include the copies that a report makes.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexSet;

use crate::text;

pub const THREAD_BYTES: u64 = 4 << 10;
pub const FRAME_BYTES: u64 = 1 << 10;
/// What one byte of a runtime's own dump costs, once it has been parsed and reported.
pub const BYTES_PER_DUMP_BYTE: u64 = 16;
/// What is said to be left out when the budget refuses a stack.
pub const SOME_STACKS: &str = "some stacks";
/// With less memory to spare, even the smallest look is a risk. Only a verdict takes it, since it must have a cause.
pub const LEAST_SPARE_BYTES: u64 = 512 << 10;
/// Merely listing a thread in /proc makes the kernel allocate about half of this, which it charges to our cgroup.
const LISTED_THREAD_BYTES: u64 = 2 << 10;

/// What must be spare for a look at a healthy program that has this many threads.
pub fn least_spare(threads: u64) -> u64 {
    LEAST_SPARE_BYTES + threads * LISTED_THREAD_BYTES
}

/// One handle on the budget of a diagnosis. Each handle remembers what it was refused.
pub struct Budget {
    left: Arc<AtomicU64>,
    /// What the cgroup had to spare when the diagnosis began.
    spare: u64,
    refused: RefCell<IndexSet<&'static str>>,
}

impl Budget {
    /// Half of the `spare` bytes stay with the program, which may be growing.
    pub fn within(spare: u64) -> Self {
        Self { left: Arc::new(AtomicU64::new(spare / 2)), spare, refused: RefCell::default() }
    }

    /// Another handle on the same bytes.
    pub fn share(&self) -> Self {
        Self { left: Arc::clone(&self.left), spare: self.spare, refused: RefCell::default() }
    }

    pub fn left(&self) -> u64 {
        self.left.load(Ordering::Relaxed)
    }

    /// Takes `bytes` if they are there. Otherwise it notes that `what` is left out.
    pub fn take(&self, what: &'static str, bytes: u64) -> bool {
        let taken = self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
        if taken.is_err() {
            self.leave_out(what);
        }
        taken.is_ok()
    }

    pub fn take_frames(&self, count: usize) -> bool {
        self.take(SOME_STACKS, count as u64 * FRAME_BYTES)
    }

    /// Collects `items` for as long as the budget lasts. They may take a quarter of it, so that some
    /// is left for the stacks.
    pub fn collect<T>(&self, what: &'static str, bytes_each: u64, items: impl Iterator<Item = T>) -> Vec<T> {
        let most = self.left() / 4 / bytes_each;
        let mut kept = Vec::new();
        for item in items {
            if kept.len() as u64 >= most {
                self.leave_out(what);
                break;
            }
            if !self.take(what, bytes_each) {
                break;
            }
            kept.push(item);
        }
        kept
    }

    pub fn leave_out(&self, what: &'static str) {
        self.refused.borrow_mut().insert(what);
    }

    /// The most bytes of a runtime's own dump that can be afforded.
    pub fn dump_limit(&self) -> usize {
        usize::try_from(self.left() / BYTES_PER_DUMP_BYTE).unwrap_or(usize::MAX)
    }

    /// What this handle was refused and why, as a phrase for `missing`.
    pub fn shortfall(&self) -> Option<String> {
        let refused = Vec::from_iter(self.refused.borrow().iter().copied());
        (!refused.is_empty()).then(|| format!("{}, as {}", text::list(&refused, "and"), memory_is_short(self.spare)))
    }
}

pub fn memory_is_short(spare: u64) -> String {
    format!("only {} KiB is left below the memory limit", spare >> 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_share_half_of_the_room_and_each_tells_what_it_was_refused() {
        let first = Budget::within(2048 << 10);
        let second = first.share();
        assert!(first.take("threads", 1000 << 10));
        assert!(!second.take("its stacks", 25 << 10));
        assert_eq!(second.collect("some sockets", 1 << 10, 0..100).len(), 6);
        assert_eq!(first.shortfall(), None);
        let told = "its stacks and some sockets, as only 2048 KiB is left below the memory limit";
        assert_eq!(second.shortfall().unwrap(), told);
    }
}
