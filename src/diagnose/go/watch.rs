//! A Go program runs nothing when it exits, so it has no exit to watch. This watch only spares it the search of its stacks.

use crate::diagnose::runtime::{ExitState, Watch};
use crate::diagnose::target::Target;
use crate::sys::memory::Memory;

pub struct GoWatch {
    memory: Memory,
    /// An address that can be read until the process ends, or executes something else as gosu does.
    program: u64,
}

impl GoWatch {
    pub fn open(target: &Target) -> Option<Self> {
        let program = target.images.executable()?.range.start;
        Some(Self { memory: Memory::open(target.task)?, program })
    }
}

impl Watch for GoWatch {
    fn exit_state(&mut self) -> ExitState {
        if self.memory.word(self.program).is_some() { ExitState::Running } else { ExitState::Gone }
    }

    fn has_own_locks(&self) -> bool {
        true
    }

    fn has_exit_worked(&mut self) -> Option<bool> {
        None
    }
}
