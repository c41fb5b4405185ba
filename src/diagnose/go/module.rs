//! Finds the runtime's tables by their shape, since most Go programs are shipped with no symbols.

use std::ops::Range;
use std::time::Instant;

use crate::diagnose::elf::Image;
use crate::sys::memory::Memory;

const MAX_SEARCHED_BYTES: u64 = 16 << 20;
/// The first of `runtime.waitReasonStrings` after the empty one.
const FIRST_REASON: &[u8] = b"GC assist marking";

/// Addresses in the running program.
pub struct Module {
    pub table: Range<u64>,
    pub code: u64,
    pub function_data: u64,
    pub types: u64,
    /// The slice `runtime.allgs`.
    pub goroutines: u64,
    pub wait_reasons: u64,
}

impl Module {
    /// `id_offset` is where a goroutine keeps its id.
    pub fn find(program: &Image, memory: &Memory, minor: u32, id_offset: u64, deadline: Instant) -> Option<Self> {
        let search = |range: Range<u64>, is_it: &dyn Fn(&[u64; 4]) -> bool| {
            let end = range.end.min(range.start.saturating_add(MAX_SEARCHED_BYTES));
            let mut window = [0; 4];
            for (index, word) in memory.words(range.start..end).enumerate().take_while(|_| Instant::now() < deadline) {
                window = [window[1], window[2], window[3], word];
                if index >= 3 && is_it(&window) {
                    return range.start.checked_add(8 * (index as u64 - 3));
                }
            }
            None
        };
        let section = program.loaded_span(".go.module").or_else(|| program.loaded_span(".noptrdata"))?;
        // `runtime.firstmoduledata` opens with the table's header, and the names that follow it.
        let module = search(section, &|&[header, names, length, capacity]| {
            (64..=128).contains(&names.wrapping_sub(header))
                && length == capacity
                && memory.number(header, 4).is_some_and(|magic| magic | 1 == 0xffff_fff1)
        })?;
        let field = |offset| memory.word(module.checked_add(offset)?);
        let id =
            |list: u64, index: u64| memory.word(memory.word(list.checked_add(8 * index)?)?.checked_add(id_offset)?);
        Some(Self {
            table: field(0)?..field(104)?.checked_add(field(112)?)?,
            code: field(176)?,
            function_data: field(if minor < 20 { 304 } else { 320 })?,
            types: field(if minor < 20 { 280 } else { 296 })?,
            // The main goroutine comes first, and the runtime starts its own next.
            goroutines: search(field(224)?..field(232)?, &|&[list, length, capacity, _]| {
                (2..=capacity).contains(&length)
                    && capacity < 1 << 28
                    && id(list, 0) == Some(1)
                    && id(list, 1).is_some_and(|id| (2..1 << 16).contains(&id))
            })?,
            wait_reasons: search(field(208)?..field(216)?, &|&[_, none, text, length]| {
                (none, length) == (0, FIRST_REASON.len() as u64)
                    && memory.bytes(text, FIRST_REASON.len()).is_some_and(|text| text == FIRST_REASON)
            })?,
        })
    }
}
