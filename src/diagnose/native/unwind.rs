//! Walks a stack from the only two registers that /proc shows. A walk that cannot be sure of the next frame ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, UnwindRegsNative, Unwinder,
    UnwinderNative,
};

use super::code::{self, Call};
use super::image::{Image, Images};
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

const MAX_FRAMES: usize = 64;
const MAX_SEARCH_BYTES: u64 = 16 << 10;
const MAX_TABLE_BYTES: usize = 64 << 20;
/// Stands for a register that we do not have. No process maps it, so a rule that needs the register fails.
const UNKNOWN: u64 = 1 << 60;
/// Above these bits, arm64 signs its return addresses.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub sp: u64,
    pub pc: u64,
}

impl Position {
    /// None while the thread runs.
    pub fn of(task: Task) -> Option<Self> {
        let text = task.text("syscall")?;
        let mut words = text.split_whitespace().rev().map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        Some(Self { pc: words.next()??, sp: words.next()?? }).filter(|it| it.sp != 0 && it.sp < UNKNOWN)
    }
}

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
    unwinder: UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    /// The .eh_frame_hdr of each image that the unwinder has been given, by the image's address.
    indexes: HashMap<u64, Option<Arc<[u8]>>>,
    table_bytes: usize,
    starts: HashMap<u64, Option<u64>>,
}

impl<'a> Walker<'a> {
    pub fn new(images: &'a Images, memory: &'a Memory, deadline: Instant) -> Self {
        let (unwinder, cache, indexes, starts) = Default::default();
        Self { images, memory, deadline, unwinder, cache, indexes, table_bytes: 0, starts }
    }

    /// A position within each function, innermost first.
    pub fn walk(&mut self, Position { sp, pc }: Position) -> Vec<Position> {
        let (mut at, mut now) = (FrameAddress::InstructionPointer(pc), registers(pc, sp, UNKNOWN));
        let mut found = Vec::new();
        while found.len() < MAX_FRAMES && Instant::now() < self.deadline {
            let address = at.address_for_lookup();
            found.push(Position { sp: now.sp(), pc: address });
            let Some(image) = self.images.at(address) else { break };
            self.load(image);
            let next = self.step(at, now).or_else(|()| {
                let fp = self.frame_pointer(image, address, now.sp()).ok_or(())?;
                self.step(at, registers(at.address(), now.sp(), fp))
            });
            let Ok(Some(next)) = next else { break };
            (at, now) = next;
        }
        found
    }

    fn step(
        &mut self,
        at: FrameAddress,
        mut now: UnwindRegsNative,
    ) -> Result<Option<(FrameAddress, UnwindRegsNative)>, ()> {
        let mut read = |address| self.memory.word(address).map(|word| word & ADDRESS_BITS).ok_or(());
        let next = self.unwinder.unwind_frame(at, &mut now, &mut self.cache, &mut read).map_err(drop)?;
        // Where there is no table the unwinder guesses, and a real return address follows a call.
        let next = next.filter(|&next| self.call_before(next).is_some());
        Ok(next.and_then(FrameAddress::from_return_address).map(|next| (next, now)))
    }

    fn load(&mut self, image: &Image) {
        if self.indexes.contains_key(&image.range.start) {
            return;
        }
        let section = |name| (self.table_bytes < MAX_TABLE_BYTES).then(|| image.section(name))?.map(Arc::<[u8]>::from);
        let (eh_frame, index) = (section(".eh_frame"), section(".eh_frame_hdr"));
        self.table_bytes += eh_frame.iter().chain(&index).map(|bytes| bytes.len()).sum::<usize>();
        self.indexes.insert(image.range.start, index.clone());
        let sections = ExplicitModuleSectionInfo {
            base_svma: image.range.start.wrapping_sub(image.bias),
            text_svma: image.span(".text"),
            got_svma: image.span(".got"),
            eh_frame_svma: image.span(".eh_frame"),
            eh_frame,
            eh_frame_hdr_svma: image.span(".eh_frame_hdr"),
            eh_frame_hdr: index,
            ..Default::default()
        };
        self.unwinder.add_module(Module::new(String::new(), image.range.clone(), image.range.start, sections));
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
        if let Some(Some(index)) = self.indexes.get(&image.range.start) {
            let base = image.span(".eh_frame_hdr")?.start.wrapping_add(image.bias);
            return Some(base.wrapping_add_signed(code::function_start(index, address.wrapping_sub(base) as i64)?));
        }
        let by_symbol = || Some(image.symbols(&[address], self.deadline)?.get(&address)?.start);
        *self.starts.entry(address).or_insert_with(by_symbol)
    }

    fn call_before(&self, next: u64) -> Option<Call> {
        self.images.at(next)?;
        code::call_before(self.memory.word(next.checked_sub(code::CALL_BYTES as u64)?)?.to_le_bytes(), next)
    }

    fn leads_to(&self, call: &Call, function: u64) -> bool {
        let slot = match *call {
            Call::To(target) if target == function => return true,
            Call::To(stub) => self.memory.bytes(stub, 16).and_then(|bytes| code::stub_slot(&bytes, stub)),
            Call::Through(slot) => Some(slot),
            Call::Computed => None,
        };
        slot.and_then(|slot| self.memory.word(slot)) == Some(function)
    }
}
