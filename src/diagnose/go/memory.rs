//! Reads the goroutines from memory, with no signal.

use std::collections::HashMap;
use std::time::Instant;

use super::dump::{self, Groups, MAX_FRAMES};
use super::module::Module;
use super::table::Table;
use crate::diagnose::{Frame, Thread};
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

const MAX_TABLE_BYTES: u64 = 64 << 20;
const MAX_GOROUTINES: u64 = 100_000;
/// Where `g` keeps the stack pointer of a goroutine that is not running. The address follows.
const SAVED_SP: u64 = 56;

/// With whether there was time for all of them.
pub fn goroutines(task: Task, version: &str, until: Instant) -> Option<(Vec<Thread>, bool)> {
    let minor = version.split('.').nth(1)?.parse().ok()?;
    let status_place = match minor {
        18..=22 | 25 | 26 => 144,
        23 | 24 => 152,
        _ => return None,
    };
    let memory = Memory::open(task)?;
    let Module { table, code, function_data, goroutines: all, wait_reasons: reasons } =
        Module::find(task, &memory, minor, status_place + 8, until)?;
    let size = table.end.checked_sub(table.start).filter(|&size| size <= MAX_TABLE_BYTES)?;
    let bytes = memory.bytes(table.start, size as usize)?;
    let mut reader =
        Reader { memory: &memory, table: Table::new(&bytes)?, code, data: function_data, known: HashMap::new() };
    let field = |base: u64, offset, length| memory.number(base.checked_add(offset)?, length);
    let (first, count) = (field(all, 0, 8)?, field(all, 8, 8)?);
    let mut read = |index: u64| {
        let g = field(first, index * 8, 8)?;
        // Less the bit that the collector sets while it scans.
        let status = match field(g, status_place, 4)? & !0x1000 {
            1 | 9 => "runnable".to_owned(),
            2 => "running".to_owned(),
            3 => "syscall".to_owned(),
            4 => {
                let reason = field(g, status_place + 32, 1)? * 16;
                let length = field(reasons, reason + 8, 8)?.min(63) as usize;
                String::from_utf8(memory.bytes(field(reasons, reason, 8)?, length)?).ok()?
            }
            _ => return None,
        };
        let saved = (field(g, SAVED_SP, 8)?, field(g, SAVED_SP + 8, 8)?);
        let stack = if status == "running" { Vec::new() } else { reader.stack(saved.0, saved.1) };
        Some((field(g, status_place + 8, 8)?, status, stack))
    };
    let (mut groups, mut done) = (Groups::default(), 0);
    while done < count.min(MAX_GOROUTINES) && Instant::now() < until {
        if let Some((id, status, stack)) = read(done) {
            groups.add(id, &status, stack);
        }
        done += 1;
    }
    Some((groups.into_threads(), done == count)).filter(|(threads, _)| !threads.is_empty())
}

struct Reader<'a> {
    memory: &'a Memory,
    table: Table<'a>,
    code: u64,
    data: u64,
    /// The calls and the frame size at each return address.
    known: HashMap<u64, (Vec<Frame>, u64)>,
}

impl Reader<'_> {
    fn stack(&mut self, mut sp: u64, mut pc: u64) -> Vec<Frame> {
        let mut stack = Vec::new();
        for _ in 0..MAX_FRAMES {
            let Some((frames, size)) = self.known.get(&pc).cloned().or_else(|| self.look_up(pc)) else { break };
            let is_last = frames.iter().any(|frame| frame.function == "runtime.goexit");
            stack.extend(frames);
            // x86 pushes the return address above the frame, and arm keeps it at the bottom.
            let (above, pushed) = if cfg!(target_arch = "x86_64") { (size, 8) } else { (0, 0) };
            let Some(caller) = self.memory.word(sp.wrapping_add(above)).filter(|_| !is_last) else { break };
            (sp, pc) = (sp.wrapping_add(size + pushed), caller);
        }
        stack.truncate(MAX_FRAMES);
        stack
    }

    fn look_up(&mut self, pc: u64) -> Option<(Vec<Frame>, u64)> {
        // A return address is just past its call.
        let place = self.table.find(pc.checked_sub(self.code)?.checked_sub(1)?.try_into().ok()?)?;
        let data = |offset| self.memory.number(self.data.checked_add(offset as u64)?, 4).map(|number| number as usize);
        let calls = self.table.calls(place, data).into_iter();
        let frames = calls.filter_map(|(name, path, line)| dump::named(name, path, line)).collect();
        let found = (frames, self.table.frame_size(place)?);
        if self.known.len() < 10_000 {
            self.known.insert(pc, found.clone());
        }
        Some(found)
    }
}
