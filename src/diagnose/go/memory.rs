//! Reads the goroutines from memory, with no signal.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use super::dump::{self, Groups, MAX_FRAMES};
use super::module::Module;
use super::table::Table;
use crate::diagnose::budget::{Budget, FRAME_BYTES};
use crate::diagnose::target::Target;
use crate::diagnose::{Frame, Thread};
use crate::sys::memory::Memory;
use crate::sys::status::Position;

const MAX_GOROUTINES: u64 = 100_000;
const MAX_CACHED_ADDRESSES: u64 = 10_000;
/// Where a goroutine's record, `g`, points to the record of the thread that runs it, `m`.
const THREAD_RECORD: u64 = 48;
/// Where `g` keeps the stack pointer of a goroutine that is not running. The code address follows.
const SAVED_SP: u64 = 56;
/// How much of an `m`, or of a signal stack, is searched for a goroutine's registers.
const SEARCHED_BYTES: u64 = 4096;

pub struct Reader<'a> {
    memory: &'a Memory,
    module: Module,
    table: Table<'a>,
    /// Where `g` keeps its status. Its id and its wait reason follow.
    status_offset: u64,
    /// The calls and the frame size at each return address.
    known: HashMap<u64, (Vec<Frame>, u64)>,
    cache_limit: usize,
}

impl<'a> Reader<'a> {
    /// None if this version of Go is not known, or its tables are not found in time.
    pub fn new(target: &Target, memory: &'a Memory, version: &str) -> Option<Self> {
        let minor = version.split('.').nth(1)?.parse().ok()?;
        let status_offset = match minor {
            18..=22 | 25 | 26 => 144,
            23 | 24 => 152,
            _ => return None,
        };
        let module = Module::find(target.images.executable()?, memory, minor, status_offset + 8, target.deadline)?;
        let Range { start, end } = module.table;
        let read = move |offset: usize, length| memory.bytes(start.checked_add(offset as u64)?, length);
        let table = Table::new(Box::new(read), end.checked_sub(start)? as usize)?;
        Some(Self { memory, module, table, status_offset, known: HashMap::new(), cache_limit: 0 })
    }

    /// The goroutines, and whether there was time for all of them. `threads` has the registers of
    /// the threads that are not running.
    pub fn goroutines(
        &mut self,
        threads: &[Position],
        budget: &Budget,
        deadline: Instant,
    ) -> Option<(Vec<Thread>, bool)> {
        self.cache_limit = MAX_CACHED_ADDRESSES.min(budget.left() / 4 / FRAME_BYTES) as usize;
        let first = self.field(self.module.goroutines, 0, 8)?;
        let count = self.field(self.module.goroutines, 8, 8)?;
        let mut groups = Groups::new(budget);
        let mut done = 0;
        while done < count.min(MAX_GOROUTINES) && Instant::now() < deadline {
            if let Some(g) = self.field(first, done * 8, 8)
                && let Some(status) = self.status(g)
                && let Some(id) = self.field(g, self.status_offset + 8, 8)
            {
                let stack = if status == "running" { self.running_stack(g, threads) } else { self.saved_stack(g) };
                groups.add(id, &status, stack.unwrap_or_default());
            }
            done += 1;
        }
        Some((groups.into_threads(), done == count))
    }

    fn field(&self, base: u64, offset: u64, length: usize) -> Option<u64> {
        self.memory.number(base.checked_add(offset)?, length)
    }

    /// A goroutine's status in the words of a dump. None for a goroutine that has ended.
    fn status(&self, g: u64) -> Option<String> {
        // The collector sets this bit while it scans the stack.
        const SCANNING: u64 = 0x1000;
        match self.field(g, self.status_offset, 4)? & !SCANNING {
            1 | 9 => Some("runnable".to_owned()),
            2 => Some("running".to_owned()),
            3 => Some("syscall".to_owned()),
            4 => {
                let reason = self.field(g, self.status_offset + 32, 1)? * 16;
                let text = self.field(self.module.wait_reasons, reason, 8)?;
                let length = self.field(self.module.wait_reasons, reason + 8, 8)?.min(63);
                String::from_utf8(self.memory.bytes(text, length as usize)?).ok()
            }
            _ => None,
        }
    }

    fn saved_stack(&mut self, g: u64) -> Option<Vec<Frame>> {
        Some(self.stack(self.field(g, SAVED_SP, 8)?, self.field(g, SAVED_SP + 8, 8)?))
    }

    /// The stack of a goroutine that was on a CPU when its process was paused.
    fn running_stack(&mut self, g: u64, threads: &[Position]) -> Option<Vec<Frame>> {
        let own_stack = self.field(g, 0, 8)?..self.field(g, 8, 8)?;
        if let Some(thread) = threads.iter().find(|thread| own_stack.contains(&thread.sp)) {
            return Some(self.stack(thread.sp, thread.pc.wrapping_add(1)));
        }
        if threads.is_empty() {
            return None;
        }
        // Its thread is on another stack. The runtime saves the goroutine's registers in `g` for its own
        // work and in `m` to read the clock, and the kernel saves them on the signal stack for a handler.
        if own_stack.contains(&self.field(g, SAVED_SP, 8)?) {
            return self.saved_stack(g);
        }
        let in_thread_record = (self.field(g, THREAD_RECORD, 8)?, 0);
        for (start, past) in [in_thread_record].into_iter().chain(threads.iter().map(|thread| (thread.sp, 1))) {
            let words: Vec<u64> = self.memory.words(start..start.saturating_add(SEARCHED_BYTES)).collect();
            for &[sp, pc] in words.array_windows().filter(|[sp, _]| own_stack.contains(sp)) {
                let stack = self.stack(sp, pc.wrapping_add(past));
                if stack.len() == MAX_FRAMES || stack.last().is_some_and(|frame| frame.function == "runtime.goexit") {
                    return Some(stack);
                }
            }
        }
        None
    }

    /// `pc` is just past the instruction that the goroutine is at, as a return address is.
    fn stack(&mut self, mut sp: u64, mut pc: u64) -> Vec<Frame> {
        let mut stack = Vec::new();
        for _ in 0..MAX_FRAMES {
            let Some((frames, size)) = self.look_up(pc) else { break };
            let is_in = |function: &str| frames.iter().any(|frame| frame.function == function);
            let is_last = is_in("runtime.goexit");
            // A preempted goroutine returns to the very instruction that was interrupted.
            let past = u64::from(is_in("runtime.asyncPreempt"));
            stack.extend(frames);
            // x86 pushes the return address above the frame, and arm keeps it at the bottom.
            let (above, pushed) = if cfg!(target_arch = "x86_64") { (size, 8) } else { (0, 0) };
            let Some(caller) = self.memory.word(sp.wrapping_add(above)).filter(|_| !is_last) else { break };
            sp = sp.wrapping_add(size + pushed);
            pc = caller.wrapping_add(past);
        }
        stack.truncate(MAX_FRAMES);
        stack
    }

    fn look_up(&mut self, pc: u64) -> Option<(Vec<Frame>, u64)> {
        if let Some(known) = self.known.get(&pc) {
            return Some(known.clone());
        }
        let place = self.table.find(pc.checked_sub(self.module.code)?.checked_sub(1)?.try_into().ok()?)?;
        let data = |offset| self.field(self.module.function_data, offset as u64, 4).map(|number| number as usize);
        let calls = self.table.calls(place, data).into_iter();
        let frames = calls.filter_map(|(name, path, line)| dump::named(&name, &path, line)).collect();
        let found = (frames, self.table.frame_size(place)?);
        if self.known.len() < self.cache_limit {
            self.known.insert(pc, found.clone());
        }
        Some(found)
    }
}
