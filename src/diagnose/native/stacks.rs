//! Reads the native stack of each thread, and names its functions.

use std::collections::HashMap;
use std::time::Instant;

use super::names;
use super::unwind::{MAX_FRAMES, Walker};
use crate::diagnose::budget::{Budget, FRAME_BYTES, SOME_STACKS};
use crate::diagnose::target::Target;
use crate::diagnose::{Thread, timing};
use crate::sys::memory::Memory;
use crate::sys::status::Position;

/// One function on a stack.
#[derive(Clone)]
pub struct Call {
    pub(super) function: Option<String>,
    pub(super) file: String,
    pub(super) is_library: bool,
    /// The lowest address of its frame.
    pub sp: u64,
}

impl Call {
    /// The name is empty where the function has no symbol.
    pub fn function(&self) -> &str {
        self.function.as_deref().unwrap_or_default()
    }
}

/// The calls of each thread, in the order of `threads`.
pub fn read(target: &Target, memory: &Memory, threads: &[Thread], budget: &Budget) -> Vec<Vec<Call>> {
    let stacks = walk(target, memory, threads, budget);
    let mut addresses: Vec<u64> = stacks.iter().flatten().map(|position| position.pc).collect();
    addresses.sort_unstable();
    addresses.dedup();
    let symbols = target.images.symbols(addresses.clone(), target.deadline);
    let call_at = |pc: u64| {
        let symbol = symbols.get(&pc).filter(|_| !target.is_out_of_time());
        let function = symbol.map(|symbol| names::readable(&symbol.name));
        let file = target.images.at(pc).map(|image| image.name.clone()).unwrap_or_default();
        let is_library = names::is_system_file(&file) || function.as_deref().is_some_and(names::is_library);
        Call { function, file, is_library, sp: 0 }
    };
    let calls: HashMap<u64, Call> = addresses.into_iter().map(|pc| (pc, call_at(pc))).collect();
    let call = |position: &Position| Call { sp: position.sp, ..calls[&position.pc].clone() };
    stacks.iter().map(|stack| stack.iter().map(call).collect()).collect()
}

/// Walking takes only a part of the time, so that the rest is left for finding the names.
fn walk(target: &Target, memory: &Memory, threads: &[Thread], budget: &Budget) -> Vec<Vec<Position>> {
    let deadline = timing::share_of_time(target.deadline, 0.6);
    let mut walker = Walker::new(&target.images, memory, budget, deadline);
    let mut stacks = vec![Vec::new(); threads.len()];
    for (thread, stack) in threads.iter().zip(&mut stacks).take_while(|_| Instant::now() < deadline) {
        if budget.left() < FRAME_BYTES * MAX_FRAMES as u64 {
            budget.leave_out(SOME_STACKS);
            break;
        }
        let task = target.task.sibling(thread.tid);
        let Some(position) = task.position() else { continue };
        let walked = walker.walk(position);
        // A thread that has moved on was rewriting its stack while we read it.
        if task.position() != Some(position) {
            continue;
        }
        if budget.take_frames(walked.len()) {
            *stack = walked;
        }
    }
    stacks
}
