//! The class, name, file and line of a place in a method.

use super::Tables;
use super::code::Position;
use crate::diagnose::clip_name;
use crate::diagnose::jvm::dump::Call;

const MAX_LINE_TABLE_BYTES: u64 = 64 << 10;
/// In a line table, this byte comes before a step that is too large for one byte.
const LARGE_STEP: u64 = 0xff;

impl Tables {
    /// Where the interpreter has got to in `method`, when it points at `bytecode`.
    pub(super) fn interpreted(&self, method: u64, bytecode: u64) -> Option<Position> {
        let code = self.bytecodes(self.word(method, "Method::_constMethod")?)?;
        Some(Position { method, bytecode_index: code.contains(&bytecode).then(|| bytecode - code.start) })
    }

    fn bytecodes(&self, constant: u64) -> Option<std::ops::Range<u64>> {
        let start = constant.checked_add(self.size_of("ConstMethod")?)?;
        Some(start..start.checked_add(self.number(constant, "ConstMethod::_code_size", 2)?)?)
    }

    /// None unless what was read looks like names, since a stack that changed under us may lead anywhere.
    pub(super) fn call(&self, position: Position) -> Option<Call> {
        let constant = self.word(position.method, "Method::_constMethod")?;
        let pool = self.word(constant, "ConstMethod::_constants")?;
        let class = self.word(pool, "ConstantPool::_pool_holder")?;
        let is_name = |name: &String| !name.is_empty() && !name.contains(|c: char| c.is_control() || c == '\u{fffd}');
        let class_name = self.class_name(class).filter(is_name)?.replace('/', ".");
        let method = self.method_name(position.method).filter(is_name)?;
        let file = self.number(pool, "ConstantPool::_source_file_name_index", 2);
        let file = file.or_else(|| self.number(class, "InstanceKlass::_source_file_name_index", 2));
        // A native method has no bytecode, and a thread dump gives it no file either.
        let file = file.filter(|&index| index != 0 && self.bytecodes(constant).is_some_and(|code| !code.is_empty()));
        Some(Call {
            method: clip_name(&format!("{class_name}.{method}")),
            file: file.and_then(|index| self.constant_text(pool, index)).filter(is_name).map(|file| clip_name(&file)),
            line: position.bytecode_index.and_then(|index| self.line(constant, index)),
        })
    }

    /// The line table follows the bytecode. Each entry is a step in the bytecode and a step in the source.
    fn line(&self, constant: u64, wanted: u64) -> Option<u32> {
        let flags = self.any_place(&["ConstMethod::_flags", "ConstMethod::_flags._flags"])?;
        let has_table = ["ConstMethod::_has_linenumber_table", "ConstMethodFlags::_misc_has_linenumber_table"];
        let has_table = has_table.into_iter().find_map(|name| self.constant(name))?;
        if self.memory.number(constant.checked_add(flags)?, 2)? & has_table == 0 {
            return None;
        }
        let start = self.bytecodes(constant)?.end;
        let end = constant.checked_add(self.number(constant, "ConstMethod::_constMethod_size", 4)? * 8)?;
        let table = self.memory.bytes(start, end.checked_sub(start)?.min(MAX_LINE_TABLE_BYTES) as usize)?;
        let mut table = self.packed(&table);
        let signed = |number: u64| (number >> 1) as i64 ^ -((number & 1) as i64);
        let (mut index, mut line) = (0, 0);
        let mut best = None;
        loop {
            let (index_step, line_step) = match table.byte()? {
                0 => return best.and_then(|(_, line)| u32::try_from(line).ok()),
                LARGE_STEP => (signed(table.number()?), signed(table.number()?)),
                small => ((small >> 3) as i64, (small & 7) as i64),
            };
            index += index_step;
            line += line_step;
            if index <= wanted as i64 && best.is_none_or(|(known, _)| index > known) {
                best = Some((index, line));
            }
        }
    }
}
