//! Where the stack of a process's main thread is.

use std::ops::Range;

use super::proc::Task;
use super::status;

impl Task {
    /// The part of the main thread's stack that holds frames, as far as it has grown. The arguments and the
    /// environment lie above it. None where we may not trace the process.
    pub fn main_stack(self) -> Option<Range<u64>> {
        let top = self.stat()?.stack_top;
        let line = status::lines(&self.path("maps")).find(|line| line.ends_with(" [stack]"))?;
        let bottom = u64::from_str_radix(line.split('-').next()?, 16).ok()?;
        (bottom < top).then_some(bottom..top & !7)
    }
}
