//! Finds a thread that is inside libc's `exit`, by the return address that `exit` leaves on its stack.
//!
//! That is only a sign. A healthy `main` may return and leave an exit handler to join the threads that do the work.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::code::{self, Call};
use super::unwind::Walker;
use crate::diagnose::budget::Budget;
use crate::diagnose::elf::{Image, Images};
use crate::sys::memory::Memory;
use crate::sys::proc::{self, Family, Task};
use crate::sys::room::Room;
use crate::sys::status::Position;
use crate::sys::{Pid, counters, signal};

/// Beside the main thread, one look takes this many threads in turn, which bounds its cost.
const THREADS_AT_ONCE: usize = 64;
const MAX_EXIT_BYTES: usize = 128;
/// How much of a stack is searched above the place where its thread sleeps.
const SLEEPING_BYTES: u64 = 16 << 10;
/// How much of the top of the main stack is searched while its thread runs, and shows no stack pointer.
const RUNNING_BYTES: u64 = 64 << 10;
/// The frame that calls `main` is this near to the top of the stack.
const START_UP_BYTES: u64 = 1 << 10;
const READ_LIMIT: Duration = Duration::from_secs(1);
const C_LIBRARIES: [&str; 4] = ["libc.so", "libc-2.", "libc.musl", "ld-musl"];
/// `mov eax, 58; syscall`, which a static x86-64 program has only if it links `vfork`.
const VFORK_CODE: [u8; 7] = [0xb8, 0x3a, 0, 0, 0, 0x0f, 0x05];

pub struct ExitSearch {
    pid: Pid,
    main_stack: Range<u64>,
    /// The addresses that the calls in `exit` return to.
    returns: Vec<u64>,
    /// Where each thread was when it was last found to be outside `exit`.
    cleared: HashMap<Pid, Position>,
    /// The threads whose turn has not come yet.
    queue: Vec<Task>,
    /// The process's CPU time when the latest round of turns began.
    cpu_time: Option<Duration>,
    /// Once this is true, it stays so.
    may_have_vforked: bool,
    found: Option<Found>,
}

#[derive(Clone, Copy)]
struct Found {
    thread: Task,
    /// The place on its stack that holds the return address.
    slot: u64,
}

impl ExitSearch {
    /// None if `exit` is not found, as before a static program has reached `main`.
    pub fn new(task: Task, images: &Images, memory: &Memory) -> Option<Self> {
        let main_stack = task.main_stack()?;
        let returns = match c_library(images) {
            Some(library) => returns_by_symbol(library, memory)?,
            None => returns_by_shape(images.executable()?, memory, &main_stack)?,
        };
        Some(Self {
            pid: task.pid,
            main_stack,
            returns,
            cleared: HashMap::new(),
            queue: Vec::new(),
            cpu_time: None,
            may_have_vforked: false,
            found: None,
        })
    }

    /// The thread that is inside `exit`.
    pub fn look(&mut self, memory: &Memory) -> Option<Task> {
        // `exit` never returns, so a thread that was found need not be asleep to be found again.
        if let Some(Found { thread, slot }) = self.found
            && memory.word(slot).is_some_and(|word| self.returns.contains(&word))
            && thread.stat().is_some_and(|stat| !stat.has_exited())
        {
            return Some(thread);
        }
        if self.queue.is_empty() {
            // No stack changes while no thread runs.
            let cpu_time = counters::process_cpu_time(self.pid);
            if std::mem::replace(&mut self.cpu_time, cpu_time) == cpu_time && cpu_time.is_some() {
                return None;
            }
            self.queue = proc::threads(self.pid);
            self.queue.retain(|task| task.tid != task.pid);
            self.queue.sort_unstable_by_key(|task| task.tid);
            self.cleared.retain(|tid, _| *tid == self.pid || self.queue.binary_search_by_key(tid, |it| it.tid).is_ok());
        }
        let others = self.queue.split_off(self.queue.len().saturating_sub(THREADS_AT_ONCE));
        let mut threads = [Task::main(self.pid)].into_iter().chain(others);
        self.found = threads.find_map(|thread| Some(Found { thread, slot: self.search(thread, memory)? }));
        self.found.map(|found| found.thread)
    }

    fn search(&mut self, thread: Task, memory: &Memory) -> Option<u64> {
        let position = thread.position();
        let Range { start: bottom, end: top } = self.main_stack;
        let range = match position {
            Some(position) if self.cleared.get(&thread.tid) == Some(&position) => return None,
            Some(Position { sp, .. }) => sp & !7..sp.saturating_add(SLEEPING_BYTES) & !7,
            None if thread.tid == thread.pid && !self.may_have_vforked => {
                bottom.max(top.saturating_sub(RUNNING_BYTES))..top
            }
            None => return None,
        };
        let index = memory.words(range.clone()).position(|word| self.returns.contains(&word));
        let slot = index.map(|index| range.start + 8 * index as u64).filter(|_| self.is_live(thread, position, memory));
        if let (None, Some(position)) = (slot, position) {
            self.cleared.insert(thread.tid, position);
        }
        slot
    }

    /// A `vfork` child runs on its parent's stack, and leaves the same return address there if it calls `exit`.
    /// So the address counts only if the thread unwinds to it, or if there cannot have been such a child.
    fn is_live(&mut self, thread: Task, position: Option<Position>, memory: &Memory) -> bool {
        let images = Images::of(thread);
        let deadline = Instant::now() + READ_LIMIT;
        self.may_have_vforked = self.may_have_vforked || has_had_child(thread) && links_vfork(&images, deadline);
        if !self.may_have_vforked {
            return true;
        }
        let Some(position) = position else { return false };
        let budget = Budget::within(Room::own().memory);
        let frames = Walker::new(&images, memory, &budget, deadline).walk(position);
        frames.iter().any(|frame| self.returns.contains(&frame.pc.wrapping_add(1)))
    }
}

fn c_library(images: &Images) -> Option<&Image> {
    C_LIBRARIES.iter().find_map(|name| images.named(name))
}

fn call_before(memory: &Memory, next: u64) -> Option<Call> {
    code::call_before(memory.word(next.checked_sub(code::CALL_BYTES as u64)?)?.to_le_bytes(), next)
}

fn returns_by_symbol(library: &Image, memory: &Memory) -> Option<Vec<u64>> {
    // The last instruction of `exit` is a call, which would return to its very end.
    let ends = library.export("exit")?.take(MAX_EXIT_BYTES).map(|last| last + 1);
    let returns = Vec::from_iter(ends.filter(|&next| matches!(call_before(memory, next), Some(Call::To(_)))));
    (!returns.is_empty()).then_some(returns)
}

/// A static program is often stripped. There, `exit` is the function that libc calls with the result of `main`.
fn returns_by_shape(program: &Image, memory: &Memory, stack: &Range<u64>) -> Option<Vec<u64>> {
    let text = program.loaded_span(".text").filter(|_| cfg!(target_arch = "x86_64"))?;
    let words = memory.words(stack.end.saturating_sub(START_UP_BYTES)..stack.end).filter(|word| text.contains(word));
    // The return address is that of the call of `main`, or once that has returned, of the call of `exit`.
    let mut call_sites = words.flat_map(|word| [word, word.wrapping_sub(7)]);
    call_sites.find_map(|site| {
        let [0xff, 0xd0..=0xd7, 0x89, 0xc7, 0xe8] = memory.bytes(site.checked_sub(2)?, 5)?[..] else { return None };
        let Call::To(exit) = call_before(memory, site + 7)? else { return None };
        let offsets = returns_in(&memory.bytes(exit, MAX_EXIT_BYTES)?)?;
        Some(offsets.into_iter().map(|offset| exit + offset as u64).collect())
    })
}

/// Where the calls end in the x86-64 code of `exit`.
fn returns_in(code: &[u8]) -> Option<Vec<usize>> {
    // glibc sets two flags and the address of its list of handlers, and makes one call.
    let sets_flag = |register: u8| code.windows(5).take(24).any(|it| it == [register, 1, 0, 0, 0]);
    if sets_flag(0xb9) && sets_flag(0xba) {
        let calls = code.windows(5).enumerate().take(32).filter(|(_, it)| it[0] == 0xe8);
        return Some(calls.map(|(at, _)| at + 5).collect());
    }
    // musl calls the handlers, the destructors and the flushing of stdio in a row. It may clear eax for the last.
    let first = code.windows(10).position(|it| [it[0], it[5]] == [0xe8; 2])?;
    let third = match code[first + 10..] {
        [0xe8, ..] => first + 15,
        [0x31, 0xc0, 0xe8, ..] => first + 17,
        _ => return None,
    };
    Some(vec![first + 5, first + 10, third])
}

fn has_had_child(task: Task) -> bool {
    // The kernel keeps no account of children whose end is ignored.
    let ignores_them = task.status().is_none_or(|it| it.signals().ignored & signal::bit(libc::SIGCHLD) != 0);
    ignores_them || task.stat().is_none_or(|stat| stat.child_faults > 0) || !Family::now().children(task.pid).is_empty()
}

fn links_vfork(images: &Images, deadline: Instant) -> bool {
    const CHUNK_BYTES: usize = 32 << 10;
    let Some(library) = c_library(images) else {
        let Some(program) = images.executable() else { return true };
        let offsets = (0..).step_by(CHUNK_BYTES);
        let mut chunks = offsets.map_while(|at| program.section_bytes(".text", at, CHUNK_BYTES + VFORK_CODE.len()));
        return chunks.any(|chunk| Instant::now() >= deadline || memchr::memmem::find(&chunk, &VFORK_CODE).is_some());
    };
    let mut others = images.all().filter(|image| !std::ptr::eq(*image, library));
    others.any(|image| image.mentions("vfork", deadline)) || Instant::now() >= deadline
}
