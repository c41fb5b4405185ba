//! Reads memory in blocks. The fields of a task lie close together, and a system call for each would take most of a look.

use std::cell::RefCell;

use super::objects::ReadMemory;

/// A block never crosses a page, so it can be read whenever any of its bytes can.
const BLOCK_BYTES: u64 = 512;
const BLOCKS: usize = 128;

pub struct Cached<'a, M> {
    memory: &'a M,
    /// Each block's address and bytes, in the one slot that its address selects.
    blocks: RefCell<Vec<(u64, Vec<u8>)>>,
}

impl<'a, M> Cached<'a, M> {
    pub fn new(memory: &'a M) -> Self {
        Self { memory, blocks: RefCell::new(vec![(u64::MAX, Vec::new()); BLOCKS]) }
    }
}

impl<M: ReadMemory> ReadMemory for Cached<'_, M> {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let offset = (address % BLOCK_BYTES) as usize;
        if length > BLOCK_BYTES as usize - offset {
            return self.memory.read(address, length);
        }
        let start = address - offset as u64;
        let mut blocks = self.blocks.borrow_mut();
        let slot = &mut blocks[(address / BLOCK_BYTES) as usize % BLOCKS];
        if slot.0 != start {
            *slot = (start, self.memory.read(start, BLOCK_BYTES as usize)?);
        }
        Some(slot.1[offset..offset + length].to_vec())
    }

    fn c_string(&self, address: u64) -> Option<String> {
        self.memory.c_string(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_read_gives_what_the_memory_itself_does() {
        let mut random = fastrand::Rng::with_seed(6);
        let memory: Vec<u8> = (0..1 << 18).map(|_| random.u8(..)).collect();
        let cached = Cached::new(&memory);
        for _ in 0..5000 {
            let (address, length) = (random.u64(..(1 << 18) + 999), random.usize(1..600));
            assert_eq!(cached.read(address, length), memory.read(address, length));
        }
    }
}
