//! Walks a stack from the only two registers that /proc shows. A walk that cannot be sure of the next frame ends.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Instant;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, UnwindRegsNative, Unwinder,
    UnwinderNative,
};

use super::code::{self, Call};
use super::tables::{Excerpt, Index};
use crate::diagnose::budget::{Budget, SOME_STACKS};
use crate::diagnose::elf::{Image, Images};
use crate::sys::memory::Memory;
use crate::sys::status::Position;

pub const MAX_FRAMES: usize = 64;
/// Stale frames are seldom in order for this many calls in a row.
const CALLS_TO_CONFIRM: usize = 3;
const MAX_SEARCH_BYTES: u64 = 16 << 10;
const MAX_TABLE_BYTES: u64 = 64 << 20;
/// What the unwinder keeps for each table that it is given, beside the table itself.
const MODULE_BYTES: u64 = 1 << 10;
/// Stands for a register that we do not have. No process maps it, so a rule that needs the register fails.
const UNKNOWN: u64 = 1 << 60;
/// Above these bits, arm64 signs its return addresses.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

#[cfg(target_arch = "x86_64")]
fn registers(pc: u64, sp: u64, fp: u64) -> UnwindRegsNative {
    UnwindRegsNative::new(pc, sp, fp)
}

#[cfg(target_arch = "aarch64")]
fn registers(_pc: u64, sp: u64, fp: u64) -> UnwindRegsNative {
    UnwindRegsNative::new(UNKNOWN, sp, fp)
}

pub struct Walker<'a> {
    images: &'a Images,
    memory: &'a Memory,
    deadline: Instant,
    budget: &'a Budget,
    unwinder: UnwinderNative<Vec<u8>, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    /// The start of each function, or whole image, whose table the unwinder has been given.
    loaded: HashSet<u64>,
    table_bytes: u64,
    /// The start of the function around each address that was met, where its image has an index.
    indexed_starts: HashMap<u64, Option<u64>>,
    /// The start of the function around an address by the symbol table, which is slower to search.
    symbol_starts: HashMap<u64, Option<u64>>,
}

impl<'a> Walker<'a> {
    pub fn new(images: &'a Images, memory: &'a Memory, budget: &'a Budget, deadline: Instant) -> Self {
        Self {
            images,
            memory,
            deadline,
            budget,
            unwinder: UnwinderNative::default(),
            cache: CacheNative::default(),
            loaded: HashSet::new(),
            table_bytes: 0,
            indexed_starts: HashMap::new(),
            symbol_starts: HashMap::new(),
        }
    }

    /// A position within each function, innermost first.
    pub fn walk(&mut self, position: Position) -> Vec<Position> {
        let Position { sp, pc } = position;
        let (mut found, is_whole) = self.walk_from(FrameAddress::InstructionPointer(pc), sp);
        // musl is built with no unwind tables, so a walk that starts inside it may never leave it.
        // A guess that reads a 0 looks like the end of the stack.
        if (!is_whole || found.len() == 1)
            && let Some(&last) = found.last()
            && self.images.at(pc).is_some_and(|libc| libc.range.contains(&last.pc))
            && self.is_in_system_call(pc)
        {
            found.extend(self.walk_from_caller_of_libc(Position { sp: last.sp, pc }).into_iter().flatten());
            found.truncate(MAX_FRAMES);
        }
        found
    }

    fn is_in_system_call(&self, pc: u64) -> bool {
        let before = pc.checked_sub(2).and_then(|start| self.memory.bytes(start, 2));
        cfg!(target_arch = "x86_64") && before.is_some_and(|code| code == [0x0f, 0x05])
    }

    /// Searches the stack for the call that entered libc. Locals may hold stale return addresses, but the
    /// frames above those have been overwritten since. So a call counts only if its callers are all in order.
    fn walk_from_caller_of_libc(&mut self, Position { sp, pc }: Position) -> Option<Vec<Position>> {
        let libc = self.images.at(pc)?.range.clone();
        let memory = self.memory;
        for (word, above) in memory.words(sp..sp.checked_add(MAX_SEARCH_BYTES)?).zip((sp + 8..).step_by(8)) {
            let callee = self.call_before(word).and_then(|call| self.destination(&call));
            let Some(callee) = callee.filter(|callee| libc.contains(callee)) else { continue };
            let (callers, _) = self.walk_from(FrameAddress::from_return_address(word)?, above);
            if self.are_in_order(&callers) {
                return Some([Position { sp, pc: callee }].into_iter().chain(callers).collect());
            }
        }
        None
    }

    /// Whether each frame's call is to the function of the one before, as far as a stack's start or for long enough.
    fn are_in_order(&mut self, frames: &[Position]) -> bool {
        let mut is_at_start = false;
        for [inner, outer] in frames.array_windows().take(CALLS_TO_CONFIRM) {
            let Some(call) = self.call_before(outer.pc + 1) else { return false };
            // libc calls `main`, and the function of a thread, through a pointer.
            is_at_start = call == Call::Computed;
            let start = self.images.at(inner.pc).and_then(|image| self.function_start(image, inner.pc));
            if !is_at_start && !start.is_some_and(|start| self.leads_to(&call, start)) {
                return false;
            }
        }
        is_at_start || frames.len() > CALLS_TO_CONFIRM
    }

    /// Also says whether the walk came to a frame that the tables mark as the outermost.
    fn walk_from(&mut self, mut at: FrameAddress, sp: u64) -> (Vec<Position>, bool) {
        let mut now = registers(at.address(), sp, UNKNOWN);
        let mut found = Vec::new();
        while sp < UNKNOWN && found.len() < MAX_FRAMES && Instant::now() < self.deadline {
            let address = at.address_for_lookup();
            found.push(Position { sp: now.sp(), pc: address });
            let Some(image) = self.images.at(address) else { break };
            if !self.indexed_starts.contains_key(&address) {
                let start = self.load(image, address);
                self.indexed_starts.insert(address, start);
            }
            let mut next = self.step(at, now);
            if next.is_err() {
                let Some(fp) = self.frame_pointer(image, address, now.sp()) else { break };
                next = self.step(at, registers(at.address(), now.sp(), fp));
            }
            match next {
                Ok(Some(next)) if self.call_before(next.0.address()).is_some() => (at, now) = next,
                // Where there is no table the unwinder guesses, so a return address counts only if it follows a call.
                Ok(Some(_)) | Err(()) => break,
                Ok(None) => return (found, true),
            }
        }
        (found, false)
    }

    /// The caller's frame, or None at the end of the stack. It fails where a register that we lack is needed.
    fn step(
        &mut self,
        at: FrameAddress,
        mut now: UnwindRegsNative,
    ) -> Result<Option<(FrameAddress, UnwindRegsNative)>, ()> {
        let mut read = |address| self.memory.word(address).map(|word| word & ADDRESS_BITS).ok_or(());
        let next = self.unwinder.unwind_frame(at, &mut now, &mut self.cache, &mut read).map_err(drop)?;
        Ok(next.and_then(FrameAddress::from_return_address).map(|next| (next, now)))
    }

    /// Gives the unwinder the table for `address`, and returns where its function starts if an index says so.
    fn load(&mut self, image: &Image, address: u64) -> Option<u64> {
        let Some(index) = Index::of(image) else {
            self.load_whole(image);
            return None;
        };
        let function = index.function(address.wrapping_sub(image.bias))?;
        let code = function.code.start.wrapping_add(image.bias)..function.code.end.wrapping_add(image.bias);
        let is_new = self.loaded.insert(code.start);
        if is_new && let Some(excerpt) = index.excerpt(&function) {
            let is_affordable = self.reserve(excerpt.bytes.len() as u64);
            if is_affordable {
                self.add_table(image, code.clone(), excerpt);
            }
        }
        Some(code.start)
    }

    /// Without an index, the unwinder needs the whole table to make its own.
    fn load_whole(&mut self, image: &Image) {
        let is_new = self.loaded.insert(image.range.start);
        let Some(span) = image.span(".eh_frame").filter(|_| is_new) else { return };
        let is_affordable = self.reserve(span.end - span.start);
        if is_affordable && let Some(bytes) = image.section_bytes(".eh_frame", 0, usize::MAX) {
            self.add_table(image, image.range.clone(), Excerpt { span, bytes });
        }
    }

    fn reserve(&mut self, bytes: u64) -> bool {
        self.table_bytes = self.table_bytes.saturating_add(bytes);
        if self.table_bytes > MAX_TABLE_BYTES {
            return false;
        }
        self.budget.take(SOME_STACKS, 2 * bytes + MODULE_BYTES)
    }

    fn add_table(&mut self, image: &Image, code: Range<u64>, table: Excerpt) {
        let sections = ExplicitModuleSectionInfo {
            base_svma: image.range.start.wrapping_sub(image.bias),
            text_svma: image.span(".text"),
            got_svma: image.span(".got"),
            eh_frame_svma: Some(table.span),
            eh_frame: Some(table.bytes),
            ..Default::default()
        };
        self.unwinder.add_module(Module::new(String::new(), code, image.range.start, sections));
    }

    /// Finds the frame pointer when no inner function saved it. Locals may hold stale return addresses, so
    /// a slot counts only if the function's opening code points at it, or its call is to this very function.
    fn frame_pointer(&mut self, image: &Image, address: u64, sp: u64) -> Option<u64> {
        let start = self.function_start(image, address)?;
        let expected = code::frame_size(&self.memory.bytes(start, 64)?).and_then(|size| sp.checked_add(size));
        let lowest = expected.unwrap_or(sp);
        let slots = (lowest..lowest.checked_add(MAX_SEARCH_BYTES)?).step_by(8);
        let mut returns = slots.map_while(|slot| Some((slot, self.memory.word(slot + 8)? & ADDRESS_BITS)));
        let is_frame = |&(slot, next): &(u64, u64)| {
            self.call_before(next).is_some_and(|call| Some(slot) == expected || self.leads_to(&call, start))
        };
        returns.find(is_frame).map(|(slot, _)| slot)
    }

    fn function_start(&mut self, image: &Image, address: u64) -> Option<u64> {
        if let Some(&Some(start)) = self.indexed_starts.get(&address) {
            return Some(start);
        }
        let by_symbol = || Some(image.symbols(&[address], self.deadline)?.get(&address)?.start);
        *self.symbol_starts.entry(address).or_insert_with(by_symbol)
    }

    fn call_before(&self, next: u64) -> Option<Call> {
        self.images.at(next)?;
        code::call_before(self.memory.word(next.checked_sub(code::CALL_BYTES as u64)?)?.to_le_bytes(), next)
    }

    fn leads_to(&self, call: &Call, function: u64) -> bool {
        *call == Call::To(function) || self.destination(call) == Some(function)
    }

    /// The function that a call enters, past the linker's stub.
    fn destination(&self, call: &Call) -> Option<u64> {
        match *call {
            Call::To(target) => match code::stub_slot(&self.memory.bytes(target, 16)?, target) {
                Some(slot) => self.memory.word(slot),
                None => Some(target),
            },
            Call::Through(slot) => self.memory.word(slot),
            Call::Computed => None,
        }
    }
}
