//! Watches a program that no other runtime has taken for an exit that goes on inside libc.

use super::exit::ExitSearch;
use crate::diagnose::clip_name;
use crate::diagnose::elf::Images;
use crate::diagnose::runtime::{ExitState, Sighting, Watch};
use crate::diagnose::target::Target;
use crate::lifecycle::Sign;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;
use crate::text;

/// A program that has only just started may not have loaded libc, or reached `main`.
const MAX_TRIES: u32 = 8;

pub struct NativeWatch {
    task: Task,
    memory: Memory,
    /// An address that can be read until the process ends, or executes something else.
    program: u64,
    search: Option<ExitSearch>,
    tries: u32,
}

impl NativeWatch {
    pub fn open(target: &Target) -> Option<Self> {
        let program = target.images.executable()?.range.start;
        let memory = Memory::open(target.task)?;
        let search = ExitSearch::new(target.task, &target.images, &memory);
        Some(Self { task: target.task, memory, program, search, tries: 1 })
    }
}

impl Watch for NativeWatch {
    fn exit_state(&mut self) -> ExitState {
        if self.memory.word(self.program).is_some() { ExitState::Running } else { ExitState::Gone }
    }

    fn has_exit_worked(&mut self) -> Option<bool> {
        None
    }

    fn signs(&mut self) -> Vec<Sighting> {
        if self.search.is_none() && self.tries < MAX_TRIES {
            self.tries += 1;
            self.search = ExitSearch::new(self.task, &Images::of(self.task), &self.memory);
        }
        let Some(thread) = self.search.as_mut().and_then(|search| search.look(&self.memory)) else { return Vec::new() };
        let who = match thread.stat() {
            _ if thread.tid == thread.pid => "the main thread".to_owned(),
            Some(stat) => format!("thread {} ({})", thread.tid, text::quote(&clip_name(&stat.name))),
            None => return Vec::new(),
        };
        vec![Sighting { sign: Sign::StuckExit, detail: format!("{who} is inside libc's exit, and the process stays") }]
    }

    fn blind_spots(&self) -> Vec<String> {
        let blind = "a stuck exit is not seen, as libc's exit was not found in the program";
        Vec::from_iter(self.search.is_none().then(|| blind.to_owned()))
    }
}
