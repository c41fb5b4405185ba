//! The exit code that a sleeping thread has already chosen. CPython and the `java` launcher compute their
//! code first, and only then wait for other threads, so it lies in a register or a local of one frame.
//!
//! The frame's registers are restored from the unwind tables, and its code is then followed to its end by
//! [`forward`](super::forward). No offset is built in. This works on x86-64 only.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use gimli::{BaseAddresses, CfaRule, EhFrame, LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection};

use super::code;
use super::forward::{self, Callee, Program, RBP, RBX, RSP, Registers};
use super::tables::Index;
use super::unwind::Walker;
use crate::diagnose::budget::Budget;
use crate::diagnose::elf::Images;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;
use crate::sys::status::Position;

pub const IS_SUPPORTED: bool = cfg!(target_arch = "x86_64");
/// The memory that the unwind tables of one stack may take.
const ROOM_BYTES: u64 = 1 << 20;
/// The registers that a call preserves, as DWARF numbers them and as instructions do.
const PRESERVED: [(u16, usize); 6] = [(3, RBX), (6, RBP), (12, 12), (13, 13), (14, 14), (15, 15)];
const ENDINGS: [(&str, Callee); 3] =
    [("exit", Callee::Exit), ("abort", Callee::Crash), ("__stack_chk_fail", Callee::Crash)];

/// The native stack of a thread that sleeps.
pub struct Stack<'a> {
    images: &'a Images,
    memory: &'a Memory,
    task: Task,
    deadline: Instant,
    frames: Vec<Position>,
}

impl<'a> Stack<'a> {
    /// None while the thread runs, or where we may not trace it.
    pub fn of(task: Task, images: &'a Images, memory: &'a Memory, deadline: Instant) -> Option<Self> {
        let position = task.position().filter(|_| IS_SUPPORTED)?;
        let frames = Walker::new(images, memory, &Budget::within(ROOM_BYTES), deadline).walk(position);
        Some(Self { images, memory, task, deadline, frames }).filter(Self::stands_still)
    }

    /// An address within each frame's function, innermost first. The list ends where unwinding did.
    pub fn addresses(&self) -> Vec<u64> {
        self.frames.iter().map(|frame| frame.pc).collect()
    }

    /// Every code that the frame at this index of [`Self::addresses`] may return or pass to `exit`, once the
    /// call that it is in has returned 0. None unless all of them are known.
    pub fn exit_codes(&self, index: usize) -> Option<BTreeSet<i32>> {
        let Position { sp, pc } = *self.frames.get(index).filter(|_| index > 0)?;
        let image = self.images.at(pc)?;
        let mut registers = Registers::default();
        for pair in self.frames[..=index].windows(2) {
            // A function with no table may have changed any register.
            registers = self.registers_of_caller(pair[0].pc, pair[1].sp, registers).unwrap_or_default();
        }
        registers[RSP] = Some(sp);
        let slots = image.import_slots(&ENDINGS.map(|(name, _)| name), self.deadline);
        let endings = slots.into_iter().map(|(slot, index)| (slot, ENDINGS[index].1)).collect();
        let program = Live { stack: self, endings, locals: sp..self.frames.get(index + 1)?.sp };
        // The walk gives the last byte of each call.
        forward::exit_codes(&program, pc + 1, registers).filter(|_| self.stands_still())
    }

    /// A thread that has moved on was rewriting its stack while we read it.
    fn stands_still(&self) -> bool {
        self.frames.first().is_some_and(|&first| self.task.position() == Some(first))
    }

    /// Undoes one frame. The tables place each saved register relative to the caller's stack pointer.
    fn registers_of_caller(&self, pc: u64, caller_sp: u64, registers: Registers) -> Option<Registers> {
        let image = self.images.at(pc)?;
        let address = pc.wrapping_sub(image.bias);
        let index = Index::of(image)?;
        let excerpt = index.excerpt(&index.function(address)?)?;
        let table = EhFrame::new(&excerpt.bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(excerpt.span.start);
        let mut context = UnwindContext::new();
        let row = table.unwind_info_for_address(&bases, &mut context, address, EhFrame::cie_from_offset).ok()?;
        let CfaRule::RegisterAndOffset { .. } = row.cfa() else { return None };
        let mut restored = Registers::default();
        for (number, register) in PRESERVED {
            restored[register] = match row.register(Register(number)) {
                None | Some(RegisterRule::SameValue) => registers[register],
                Some(RegisterRule::Offset(offset)) => self.memory.word(caller_sp.wrapping_add_signed(offset)),
                Some(_) => None,
            };
        }
        Some(restored)
    }
}

struct Live<'a> {
    stack: &'a Stack<'a>,
    /// The functions that never return, by the slot in which the dynamic linker puts each one's address.
    endings: HashMap<u64, Callee>,
    locals: std::ops::Range<u64>,
}

impl Program for Live<'_> {
    fn code(&self, address: u64) -> Option<[u8; 16]> {
        self.stack.memory.bytes(address, 16)?.try_into().ok()
    }

    fn local(&self, address: u64) -> Option<u8> {
        self.locals.contains(&address).then(|| self.stack.memory.bytes(address, 1)?.pop())?
    }

    fn callee(&self, call: &code::Call) -> Callee {
        let slot = match *call {
            code::Call::To(stub) => self.code(stub).and_then(|bytes| code::stub_slot(&bytes, stub)),
            code::Call::Through(slot) => Some(slot),
            code::Call::Computed => None,
        };
        slot.and_then(|slot| self.endings.get(&slot).copied()).unwrap_or(Callee::Returns)
    }

    fn is_one_function(&self, first: u64, second: u64) -> bool {
        let start = |address: u64| {
            let image = self.stack.images.at(address)?;
            Some(Index::of(image)?.function(address.wrapping_sub(image.bias))?.code.start)
        };
        start(first).is_some_and(|it| Some(it) == start(second))
    }
}
