//! Follows the x86-64 code of one function from a return address to its end, to learn what it will return.
//! Where a branch depends on something unknown, both arms are followed. An instruction that is not
//! understood makes the whole answer unknown.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::amd64::{ConditionCode, InstDecoder, Instruction, Opcode, Operand, RegSpec, register_class};

use super::code::Call;

/// The ends of the functions that we follow take under 100 steps.
const MAX_STEPS: usize = 1000;

const RAX: usize = 0;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
pub const RBP: usize = 5;
const RDI: usize = 7;
/// The registers that a call may change.
const SCRATCH: [usize; 9] = [RAX, 1, 2, 6, RDI, 8, 9, 10, 11];

/// The general registers, as instructions number them. An unknown value is None.
pub type Registers = [Option<u64>; 16];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Callee {
    Returns,
    Exit,
    Crash,
}

pub trait Program {
    fn code(&self, address: u64) -> Option<[u8; 16]>;
    /// A byte of the function's own frame. Any other memory may change before the function goes on.
    fn local(&self, address: u64) -> Option<u8>;
    fn callee(&self, call: &Call) -> Callee;
    fn is_one_function(&self, first: u64, second: u64) -> bool;
}

/// What the function may return or pass to `exit`, if the call that returns to `pc` gives 0.
pub fn exit_codes(program: &impl Program, pc: u64, mut registers: Registers) -> Option<BTreeSet<i32>> {
    registers[RAX] = Some(0);
    let mut arms = vec![Arm { pc, registers, flags: None, stored: BTreeMap::new() }];
    let mut seen = HashSet::new();
    let mut codes = BTreeSet::new();
    while let Some(mut arm) = arms.pop() {
        let is_new = seen.insert(arm.clone());
        if seen.len() > MAX_STEPS {
            return None;
        }
        if !is_new {
            continue;
        }
        match arm.step(program)? {
            Step::Next => arms.push(arm),
            Step::Fork(other) => arms.extend([arm, *other]),
            Step::End(code) => _ = codes.insert(code as i32),
            Step::Crash => {}
        }
    }
    (!codes.is_empty()).then_some(codes)
}

enum Step {
    Next,
    /// The function may also go on as this arm does.
    Fork(Box<Arm>),
    End(u64),
    Crash,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Flags {
    zero: bool,
    sign: bool,
    carry: bool,
    overflow: bool,
}

/// One way in which the function may go on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Arm {
    pc: u64,
    registers: Registers,
    flags: Option<Flags>,
    /// The bytes that this arm has written.
    stored: BTreeMap<u64, Option<u8>>,
}

impl Arm {
    fn step(&mut self, program: &impl Program) -> Option<Step> {
        let instruction = InstDecoder::default().decode_slice(&program.code(self.pc)?).ok()?;
        self.pc = self.pc.checked_add(instruction.len().to_const())?;
        let opcode = instruction.opcode();
        let operand =
            |index| if index < instruction.operand_count() { instruction.operand(index) } else { Operand::Nothing };
        let (first, second) = (operand(0), operand(1));
        let width = instruction.mem_size().and_then(|size| size.bytes_size()).unwrap_or(8);
        let read = |arm: &Self, operand| arm.read(program, &instruction, operand, width);
        match opcode {
            Opcode::NOP | Opcode::ENDBR64 => {}
            Opcode::MOV | Opcode::MOVZX => self.write(&first, width, read(self, &second))?,
            Opcode::LEA => self.write(&first, width, self.address(&second))?,
            Opcode::POP => self.pop(program, &first)?,
            Opcode::LEAVE => {
                self.registers[RSP] = self.registers[RBP];
                self.pop(program, &Operand::Register { reg: RegSpec::rbp() })?;
            }
            Opcode::XOR | Opcode::AND | Opcode::OR | Opcode::TEST | Opcode::ADD | Opcode::SUB | Opcode::CMP => {
                let is_cleared = opcode == Opcode::XOR && first == second;
                let values = if is_cleared { Some((0, 0)) } else { read(self, &first).zip(read(self, &second)) };
                let result = values.map(|(a, b)| calculate(opcode, a, b, first.width().unwrap_or(width)));
                self.flags = result.map(|(_, flags)| flags);
                if !matches!(opcode, Opcode::TEST | Opcode::CMP) {
                    self.write(&first, width, result.map(|(value, _)| value))?;
                }
            }
            Opcode::INC | Opcode::DEC => {
                self.flags = None;
                self.write(&first, width, None)?;
            }
            Opcode::JMP => self.pc = self.pc.wrapping_add(immediate(&first)?),
            Opcode::CALL => return self.call(program, &first),
            Opcode::RETURN => return self.registers[RAX].map(Step::End),
            _ if opcode.is_jcc() || opcode.is_cmovcc() || opcode.is_setcc() => {
                let (mut taken, mut skipped) = (self.clone(), self.clone());
                if opcode.is_jcc() {
                    taken.pc = self.pc.wrapping_add(immediate(&first)?);
                } else if opcode.is_cmovcc() {
                    taken.write(&first, width, read(self, &second))?;
                    skipped.write(&first, width, read(self, &first))?;
                } else {
                    taken.write(&first, width, Some(1))?;
                    skipped.write(&first, width, Some(0))?;
                }
                let holds = self.flags.zip(opcode.condition()).and_then(|(flags, condition)| flags.meet(condition));
                *self = if holds == Some(true) { taken.clone() } else { skipped };
                if holds.is_none() {
                    return Some(Step::Fork(Box::new(taken)));
                }
            }
            _ => return None,
        }
        Some(Step::Next)
    }

    fn call(&mut self, program: &impl Program, target: &Operand) -> Option<Step> {
        let call = match immediate(target) {
            Some(offset) => Call::To(self.pc.wrapping_add(offset)),
            None => self.address(target).map_or(Call::Computed, Call::Through),
        };
        match program.callee(&call) {
            Callee::Exit => self.registers[RDI].map(Step::End),
            Callee::Crash => Some(Step::Crash),
            Callee::Returns => {
                for register in SCRATCH {
                    self.registers[register] = None;
                }
                self.flags = None;
                // A call at the very end of a function never returns, and what follows is another's code.
                program.is_one_function(self.pc - 1, self.pc).then_some(Step::Next)
            }
        }
    }

    fn pop(&mut self, program: &impl Program, target: &Operand) -> Option<()> {
        let value = self.registers[RSP].and_then(|sp| self.load(program, sp, 8));
        self.registers[RSP] = self.registers[RSP].map(|sp| sp.wrapping_add(8));
        self.write(target, 8, value)
    }

    fn address(&self, operand: &Operand) -> Option<u64> {
        let (base, offset) = match *operand {
            Operand::MemDeref { base } => (base, 0),
            Operand::Disp { base, disp } => (base, disp),
            _ => return None,
        };
        let base = if base == RegSpec::rip() { self.pc } else { self.registers[general(base)?]? };
        Some(base.wrapping_add_signed(offset.into()))
    }

    fn load(&self, program: &impl Program, address: u64, width: u8) -> Option<u64> {
        let byte = |at| self.stored.get(&at).copied().unwrap_or_else(|| program.local(at));
        (0..width.min(8))
            .rev()
            .try_fold(0, |value, index| Some(value << 8 | u64::from(byte(address.wrapping_add(index.into()))?)))
    }

    fn read(&self, program: &impl Program, instruction: &Instruction, operand: &Operand, width: u8) -> Option<u64> {
        match *operand {
            Operand::Register { reg } => Some(self.registers[general(reg)?]? & mask(reg.width())),
            _ if instruction.prefixes.fs() || instruction.prefixes.gs() => None,
            _ => immediate(operand).or_else(|| self.load(program, self.address(operand)?, width)),
        }
    }

    /// None if the operand is one that we do not follow.
    fn write(&mut self, operand: &Operand, width: u8, value: Option<u64>) -> Option<()> {
        if let Operand::Register { reg } = *operand {
            let register = &mut self.registers[general(reg)?];
            let bits = mask(reg.width());
            // A write of 32 bits clears the upper half, and a narrower one keeps the rest.
            let kept = if reg.width() >= 4 { Some(0) } else { register.map(|old| old & !bits) };
            *register = kept.zip(value).map(|(kept, value)| kept | value & bits);
        } else if let Some(address) = self.address(operand) {
            for index in 0..width.min(8) {
                self.stored.insert(address.wrapping_add(index.into()), value.map(|value| (value >> (8 * index)) as u8));
            }
        }
        Some(())
    }
}

/// The number of the general register that this one is the low part of.
fn general(register: RegSpec) -> Option<usize> {
    let is_low_part = match register.class() {
        register_class::Q | register_class::D | register_class::W | register_class::RB => true,
        register_class::B => register.num() < 4,
        _ => false,
    };
    Some(usize::from(register.num())).filter(|&number| is_low_part && number < 16)
}

fn mask(width: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(width.clamp(1, 8)))
}

fn immediate(operand: &Operand) -> Option<u64> {
    Some(match *operand {
        Operand::ImmediateI8 { imm } => imm as u64,
        Operand::ImmediateU8 { imm } => imm.into(),
        Operand::ImmediateI16 { imm } => imm as u64,
        Operand::ImmediateU16 { imm } => imm.into(),
        Operand::ImmediateI32 { imm } => imm as u64,
        Operand::ImmediateU32 { imm } => imm.into(),
        Operand::ImmediateI64 { imm } => imm as u64,
        Operand::ImmediateU64 { imm } => imm,
        _ => return None,
    })
}

fn calculate(opcode: Opcode, a: u64, b: u64, width: u8) -> (u64, Flags) {
    // With the operands at the top of 64 bits, the flags come out the same for every width.
    let shift = mask(width).leading_zeros();
    let (a, b) = (a << shift, b << shift);
    let ((result, carry), overflow) = match opcode {
        Opcode::ADD => (a.overflowing_add(b), (a as i64).overflowing_add(b as i64).1),
        Opcode::SUB | Opcode::CMP => (a.overflowing_sub(b), (a as i64).overflowing_sub(b as i64).1),
        Opcode::XOR => ((a ^ b, false), false),
        Opcode::OR => ((a | b, false), false),
        _ => ((a & b, false), false),
    };
    (result >> shift, Flags { zero: result == 0, sign: (result as i64) < 0, carry, overflow })
}

impl Flags {
    fn meet(self, condition: ConditionCode) -> Option<bool> {
        let is_less = self.sign != self.overflow;
        Some(match condition {
            ConditionCode::Z => self.zero,
            ConditionCode::NZ => !self.zero,
            ConditionCode::S => self.sign,
            ConditionCode::NS => !self.sign,
            ConditionCode::B => self.carry,
            ConditionCode::AE => !self.carry,
            ConditionCode::BE => self.carry || self.zero,
            ConditionCode::A => !self.carry && !self.zero,
            ConditionCode::L => is_less,
            ConditionCode::GE => !is_less,
            ConditionCode::LE => is_less || self.zero,
            ConditionCode::G => !is_less && !self.zero,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SP: u64 = 0x8000;
    const EXIT: u64 = 0x105;

    /// The code starts at address 0, and every byte of the frame is 7.
    impl Program for Vec<u8> {
        fn code(&self, address: u64) -> Option<[u8; 16]> {
            let rest = self.get(address as usize..).filter(|rest| !rest.is_empty())?;
            Some(std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0xcc)))
        }

        fn local(&self, address: u64) -> Option<u8> {
            (SP..SP + 64).contains(&address).then_some(7)
        }

        fn callee(&self, call: &Call) -> Callee {
            if matches!(call, Call::To(EXIT..)) { Callee::Exit } else { Callee::Returns }
        }

        fn is_one_function(&self, _: u64, second: u64) -> bool {
            second < self.len() as u64
        }
    }

    fn codes(code: &[&[u8]], rbx: Option<u64>) -> Option<Vec<i32>> {
        let mut registers = Registers::default();
        registers[RSP] = Some(SP);
        registers[RBX] = rbx;
        exit_codes(&code.concat(), 0, registers).map(Vec::from_iter)
    }

    const TEST_EAX: &[u8] = &[0x85, 0xc0];
    const EAX_IS_120: &[u8] = &[0xb8, 120, 0, 0, 0];
    const EBX_IS_EAX_IF_NEGATIVE: &[u8] = &[0x0f, 0x48, 0xd8];
    const CALL: &[u8] = &[0xff, 0xd1];
    const EXIT_WITH_EBX: &[u8] = &[0x89, 0xdf, 0xe8, 0, 1, 0, 0];
    const RETURN: &[u8] = &[0xc3];

    #[test]
    fn a_code_is_followed_from_a_register_or_a_local() {
        let exits = [TEST_EAX, EAX_IS_120, EBX_IS_EAX_IF_NEGATIVE, EXIT_WITH_EBX];
        assert_eq!(codes(&exits, Some(3)), Some(vec![3]));
        assert_eq!(codes(&exits, None), None);
        assert_eq!(codes(&[CALL, &[0x8b, 0x44, 0x24, 0x14], RETURN], None), Some(vec![0x0707_0707]));
    }

    #[test]
    fn both_arms_of_an_unknown_branch_are_followed() {
        let after_another_call = [CALL, TEST_EAX, EAX_IS_120, EBX_IS_EAX_IF_NEGATIVE, EXIT_WITH_EBX];
        assert_eq!(codes(&after_another_call, Some(3)), Some(vec![3, 120]));
        let polls_and_returns_ebx = [CALL, TEST_EAX, &[0x75, 0xfa], &[0x89, 0xd8], RETURN];
        assert_eq!(codes(&polls_and_returns_ebx, Some(1)), Some(vec![1]));
    }

    #[test]
    fn what_is_not_understood_gives_no_code() {
        let multiply: &[u8] = &[0x0f, 0xaf, 0xc3];
        assert_eq!(codes(&[multiply, RETURN], Some(1)), None);
        assert_eq!(codes(&[CALL, RETURN], Some(1)), None);
        let counts_for_ever: &[u8] = &[0x83, 0xc3, 1, 0xeb, 0xfb];
        assert_eq!(codes(&[counts_for_ever], Some(1)), None);
    }

    #[test]
    fn random_code_never_gives_an_empty_answer() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let noise: [u8; 24] = std::array::from_fn(|_| random.u8(..));
            assert_ne!(codes(&[&noise], Some(random.u64(..))), Some(Vec::new()));
        }
    }
}
