//! Reads the goroutines from memory, with no signal.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use super::awaited::{Finder, Located};
use super::build_info;
use super::dump::{self, Groups, MAX_FRAMES};
use super::module::Module;
use super::table::Table;
use crate::diagnose::budget::{Budget, FRAME_BYTES};
use crate::diagnose::target::Target;
use crate::diagnose::{Frame, Thread, timing};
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
/// A stack is read in pieces of this size, since one read costs about as much whatever its length.
const WINDOW_BYTES: u64 = 1024;
/// What is kept of each goroutine for the search of its stack, in a list that doubles as it grows.
const LOCATED_BYTES: u64 = 3 * size_of::<Located>() as u64;
const MAX_KNOWN_STACKS: usize = 2000;

/// What lies at one return address.
struct Site {
    /// The calls, inlined ones first.
    frames: Vec<Frame>,
    frame_bytes: u64,
    is_outermost: bool,
    /// A preempted goroutine returns to the very instruction that was interrupted.
    is_preemption: bool,
}

pub struct Reader<'a> {
    memory: &'a Memory,
    module: Module,
    table: Table<'a>,
    /// Where `g` keeps its status. Its id and its wait reason follow.
    status_offset: u64,
    minor: u32,
    main_module: Option<String>,
    known: HashMap<u64, Rc<Site>>,
    /// The text of each wait reason that was met.
    reasons: HashMap<u8, Rc<str>>,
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
        let program = target.images.executable()?;
        let module = Module::find(program, memory, minor, status_offset + 8, target.deadline)?;
        let Range { start, end } = module.table;
        let read = move |offset: usize, length| memory.bytes(start.checked_add(offset as u64)?, length);
        let table = Table::new(Box::new(read), end.checked_sub(start)? as usize)?;
        Some(Self {
            memory,
            module,
            table,
            status_offset,
            minor,
            main_module: build_info::main_module(program),
            known: HashMap::new(),
            reasons: HashMap::new(),
            cache_limit: 0,
        })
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
        // Thousands of goroutines have the same return addresses, and their frames are put together only once.
        let mut known_stacks = HashMap::<(Rc<str>, Vec<u64>), usize>::new();
        let mut located = Vec::new();
        let walk_deadline = timing::share_of_time(deadline, 0.75);
        let mut done = 0;
        let memory = self.memory;
        for g in memory.words(first..first.saturating_add(8 * count.min(MAX_GOROUTINES))) {
            if Instant::now() >= walk_deadline {
                break;
            }
            done += 1;
            let Some(record) = memory.bytes(g, self.status_offset as usize + 40) else { continue };
            let word = |offset: u64| record[offset as usize..].first_chunk().map_or(0, |&it| u64::from_le_bytes(it));
            let Some(status) = self.status(word(self.status_offset) as u32, word(self.status_offset + 32) as u8) else {
                continue;
            };
            let id = word(self.status_offset + 8);
            let is_running = &*status == "running";
            let sp = word(SAVED_SP);
            let returns = if is_running {
                self.running_stack(g, threads).unwrap_or_default()
            } else {
                self.stack(sp, word(SAVED_SP + 8))
            };
            let key = (status, returns);
            let group = match known_stacks.get(&key) {
                Some(&group) => {
                    groups.add_copy(group);
                    group
                }
                None => {
                    let Some(group) = groups.add(id, &key.0, self.frames(&key.1)) else { continue };
                    if id != 1 && known_stacks.len() < MAX_KNOWN_STACKS {
                        known_stacks.insert(key, group);
                    }
                    group
                }
            };
            if budget.take("what some goroutines refer to", LOCATED_BYTES) {
                // A running goroutine has saved no stack pointer.
                let (low, high) = (word(0), word(8));
                located.push(Located { group, record: g, stack: if is_running { low..high } else { sp..high } });
            }
        }
        let mut goroutines = groups.into_threads();
        Finder { memory, minor: self.minor, types: self.module.types, deadline }.add_to(&mut goroutines, &located);
        Some((goroutines, done == count))
    }

    fn field(&self, base: u64, offset: u64, length: usize) -> Option<u64> {
        self.memory.number(base.checked_add(offset)?, length)
    }

    /// A goroutine's status in the words of a dump. None for a goroutine that has ended.
    fn status(&mut self, status: u32, reason: u8) -> Option<Rc<str>> {
        // The collector sets this bit while it scans the stack.
        const SCANNING: u32 = 0x1000;
        match status & !SCANNING {
            1 | 9 => Some("runnable".into()),
            2 => Some("running".into()),
            3 => Some("syscall".into()),
            4 => self.reason(reason),
            _ => None,
        }
    }

    fn reason(&mut self, number: u8) -> Option<Rc<str>> {
        if !self.reasons.contains_key(&number) {
            let text = self.field(self.module.wait_reasons, 16 * u64::from(number), 8)?;
            let length = self.field(self.module.wait_reasons, 16 * u64::from(number) + 8, 8)?.min(63);
            self.reasons.insert(number, String::from_utf8(self.memory.bytes(text, length as usize)?).ok()?.into());
        }
        self.reasons.get(&number).cloned()
    }

    fn saved_stack(&mut self, g: u64) -> Option<Vec<u64>> {
        Some(self.stack(self.field(g, SAVED_SP, 8)?, self.field(g, SAVED_SP + 8, 8)?))
    }

    /// The stack of a goroutine that was on a CPU when its process was paused.
    fn running_stack(&mut self, g: u64, threads: &[Position]) -> Option<Vec<u64>> {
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
                if stack.len() == MAX_FRAMES
                    || stack.last().and_then(|&pc| self.look_up(pc)).is_some_and(|site| site.is_outermost)
                {
                    return Some(stack);
                }
            }
        }
        None
    }

    /// The return addresses, innermost first. `pc` is just past the instruction that the goroutine is at, as they are.
    fn stack(&mut self, mut sp: u64, mut pc: u64) -> Vec<u64> {
        let mut returns = Vec::new();
        let mut window = (0, Vec::new());
        while returns.len() < MAX_FRAMES {
            let Some(site) = self.look_up(pc) else { break };
            returns.push(pc);
            // x86 pushes the return address above the frame, and arm keeps it at the bottom.
            let (above, pushed) = if cfg!(target_arch = "x86_64") { (site.frame_bytes, 8) } else { (0, 0) };
            if site.is_outermost {
                break;
            }
            let Some(caller) = self.word_through(&mut window, sp.wrapping_add(above)) else { break };
            sp = sp.wrapping_add(site.frame_bytes + pushed);
            pc = caller.wrapping_add(site.is_preemption.into());
        }
        returns
    }

    /// `window` has the address and the bytes of the last read.
    fn word_through(&self, window: &mut (u64, Vec<u8>), address: u64) -> Option<u64> {
        let start = address - address % WINDOW_BYTES;
        if window.0 != start || window.1.is_empty() {
            *window = (start, self.memory.bytes(start, WINDOW_BYTES as usize)?);
        }
        window.1[(address - start) as usize..].first_chunk().map(|&word| u64::from_le_bytes(word))
    }

    fn frames(&mut self, returns: &[u64]) -> Vec<Frame> {
        let sites = returns.iter().filter_map(|&pc| self.look_up(pc));
        sites.flat_map(|site| site.frames.clone()).take(MAX_FRAMES).collect()
    }

    fn look_up(&mut self, pc: u64) -> Option<Rc<Site>> {
        if let Some(known) = self.known.get(&pc) {
            return Some(Rc::clone(known));
        }
        let place = self.table.find(pc.checked_sub(self.module.code)?.checked_sub(1)?.try_into().ok()?)?;
        let data = |offset| self.field(self.module.function_data, offset as u64, 4).map(|number| number as usize);
        let calls = self.table.calls(place, data).into_iter();
        let module = self.main_module.as_deref();
        let frames = Vec::from_iter(calls.filter_map(|(name, path, line)| dump::named(&name, &path, line, module)));
        let is_in = |function: &str| frames.iter().any(|frame| frame.function == function);
        let site = Rc::new(Site {
            frame_bytes: self.table.frame_size(place)?,
            is_outermost: is_in("runtime.goexit"),
            is_preemption: is_in("runtime.asyncPreempt"),
            frames,
        });
        if self.known.len() < self.cache_limit {
            self.known.insert(pc, Rc::clone(&site));
        }
        Some(site)
    }
}
