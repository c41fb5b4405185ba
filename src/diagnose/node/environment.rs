//! Node's `Environment`, the C++ object behind the main thread. Its layout changes with each version, so each
//! field is found by the code that uses it or by what it points to.

use std::ops::Range;

use crate::diagnose::elf::Image;
use crate::sys::memory::Memory;

pub const ENVIRONMENT_TABLE: &str = "_ZTVN4node11EnvironmentE";
pub const MODULE_TABLE: &str = "_ZTVN4node6loader10ModuleWrapE";
pub const WORKER_TABLE: &str = "_ZTVN4node6worker6WorkerE";
/// The functions that set the flag behind `process._exiting`. Node 18 has only the second.
const EMIT_EXIT: [&str; 2] =
    ["_ZN4node23EmitProcessExitInternalEPNS_11EnvironmentE", "_ZN4node15EmitProcessExitEPNS_11EnvironmentE"];

/// An object points this far into the table of its class's virtual functions.
const TABLE_HEADER_BYTES: u64 = 16;
const SEARCHED_STACK_BYTES: u64 = 32 << 10;
const SEARCHED_CODE_BYTES: usize = 512;
const MAX_OBJECT_BYTES: u64 = 4 << 10;
const MAX_MEMBERS: usize = 20_000;

pub struct Environment {
    address: u64,
    /// Its first word, for as long as it exists.
    table: u64,
}

impl Environment {
    /// The outermost frames of the main thread point to it. None until Node has made it. `table` comes from [`table`].
    pub fn find(memory: &Memory, stack: &Range<u64>, table: u64) -> Option<Self> {
        let words =
            Vec::from_iter(memory.words(stack.start.max(stack.end.saturating_sub(SEARCHED_STACK_BYTES))..stack.end));
        let mut pointers = words.into_iter().rev().filter(|&word| may_be_pointer(word) && !stack.contains(&word));
        pointers.find(|&word| memory.word(word) == Some(table)).map(|address| Self { address, table })
    }

    /// False once Node has destroyed it. None if the process has gone, or the memory was given back.
    pub fn exists(&self, memory: &Memory) -> Option<bool> {
        Some(memory.word(self.address)? == self.table)
    }

    /// Reads the flag that is 1 from the start of an exit. `offset` comes from [`exit_flag_offset`].
    pub fn is_exiting(&self, memory: &Memory, offset: u64) -> Option<bool> {
        // The field is the buffer of a short array, whose length comes two words before it. Node sets the buffer
        // only some time after it has made the object.
        memory.word((self.address + offset).checked_sub(16)?).filter(|length| (1..=4).contains(length))?;
        Some(memory.number(memory.word(self.address + offset)?, 4)? == 1)
    }

    /// The objects of one class that it keeps in a hash table, such as its modules or its workers. `slot` is the
    /// word of the table's nodes that points to them. The first word of a node points to the next.
    pub fn members(&self, memory: &Memory, class_table: u64, slot: u64) -> Vec<u64> {
        let member = |node: u64| {
            let object = memory.word(node.checked_add(8 * slot)?).filter(|&it| may_be_pointer(it))?;
            (memory.word(object)? == class_table).then_some(object)
        };
        let fields = Vec::from_iter(memory.words(self.address..self.address + MAX_OBJECT_BYTES));
        // A table has its first node, and then its size.
        let list = |&[first, size]: &[u64; 2]| {
            let size =
                usize::try_from(size).ok().filter(|size| may_be_pointer(first) && (1..=MAX_MEMBERS).contains(size))?;
            let nodes = std::iter::successors(Some(first), |&node| memory.word(node));
            let members = Vec::from_iter(nodes.take(size).map_while(member));
            (members.len() == size).then_some(members)
        };
        fields.array_windows().find_map(list).unwrap_or_default()
    }
}

/// The first word of each object of a class.
pub fn table(engine: &Image, name: &str) -> Option<u64> {
    engine.export(name)?.start.checked_add(TABLE_HEADER_BYTES)
}

pub fn may_be_pointer(word: u64) -> bool {
    word.is_multiple_of(8) && (1 << 16..1 << 48).contains(&word)
}

/// Where an `Environment` keeps the address of its exit flag. Only x86-64 code is understood.
pub fn exit_flag_offset(memory: &Memory, engine: &Image) -> Option<u64> {
    let function = EMIT_EXIT.iter().find_map(|name| engine.export(name)).filter(|_| cfg!(target_arch = "x86_64"))?;
    offset_in(&memory.bytes(function.start, SEARCHED_CODE_BYTES)?)
}

/// Finds `mov reg, [base + offset]` just before `mov dword [reg], 1`.
fn offset_in(code: &[u8]) -> Option<u64> {
    let is_store = |it: &[u8]| matches!(it, [0xc7, 0..=3 | 6 | 7, 1, 0, 0, 0]);
    let store = code.windows(6).position(is_store)?;
    let register = code[store + 1];
    let load = |at: usize| match code[at..store] {
        // With r12 as its base, the instruction has one more byte.
        [0x49, 0x8b, mode, 0x24, a, b, c, d, ..] if mode == 0x84 | register << 3 => Some([a, b, c, d]),
        [0x48 | 0x49, 0x8b, mode, a, b, c, d, ..] if mode & 0xf8 == 0x80 | register << 3 => Some([a, b, c, d]),
        _ => None,
    };
    let offset = u32::from_le_bytes((store.saturating_sub(24)..store).rev().find_map(load)?);
    Some(offset.into()).filter(|&offset| offset < MAX_OBJECT_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORE: [u8; 6] = [0xc7, 0x00, 1, 0, 0, 0];

    #[test]
    fn the_offset_is_that_of_the_load_into_the_register_that_is_stored_through() {
        let into_rax = [0x48, 0x8b, 0x83, 0xc8, 0x07, 0, 0];
        let into_rcx = [0x48, 0x8b, 0x88, 0xb0, 0x02, 0, 0];
        assert_eq!(offset_in(&[&into_rax[..], &into_rcx, &STORE].concat()), Some(0x7c8));
        assert_eq!(offset_in(&[&[0x49, 0x8b, 0x84, 0x24, 0xd8, 0x06, 0, 0], &STORE[..]].concat()), Some(0x6d8));
        assert_eq!(offset_in(&[&into_rcx[..], &STORE].concat()), None);
    }
}
