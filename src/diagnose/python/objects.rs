//! Python's strings, bytes and attributes, out of untrusted memory.

use super::layout::Layout;
use crate::sys::memory::Memory;

const MAX_CHARACTERS: u64 = 1024;
const MAX_BYTES: u64 = 1 << 20;
const MAX_ATTRIBUTES: u64 = 64;
/// `Py_TPFLAGS_INLINE_VALUES`.
const INLINE_VALUES: u64 = 1 << 2;

pub trait ReadMemory {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>>;

    fn int(&self, base: u64, offset: u64, length: usize) -> Option<u64> {
        let bytes = self.read(base.checked_add(offset)?, length)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn field(&self, base: u64, offset: u64) -> Option<u64> {
        self.int(base, offset, 8)
    }

    /// None for a null pointer. The tag that 3.14 keeps in a reference's low bits is removed.
    fn pointer(&self, base: u64, offset: u64) -> Option<u64> {
        self.field(base, offset).map(|word| word & !3).filter(|&address| address != 0)
    }
}

impl ReadMemory for Memory {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        self.bytes(address, length)
    }
}

pub struct Heap<'a, M> {
    pub memory: &'a M,
    pub layout: &'a Layout,
}

impl<M: ReadMemory> Heap<'_, M> {
    fn type_of(&self, object: u64) -> Option<u64> {
        self.memory.pointer(object, self.layout.header.checked_sub(8)?)
    }

    /// Checks an object's type. A running thread may free what we are about to read, and the value that
    /// takes its place must not pass for a name.
    pub fn is_a(&self, object: u64, name: &str) -> bool {
        let actual = self.type_of(object).and_then(|class| self.memory.field(class, self.layout.header + 8));
        let actual = actual.and_then(|address| self.memory.read(address, name.len() + 1));
        actual.is_some_and(|actual| actual.strip_suffix(b"\0") == Some(name.as_bytes()))
    }

    pub fn string(&self, object: u64) -> Option<String> {
        let Layout { header, ascii_header, minor, .. } = *self.layout;
        if !self.is_a(object, "str") {
            return None;
        }
        let length = self.memory.field(object, header)?.min(MAX_CHARACTERS) as usize;
        // A free-threaded 3.14 gives a whole byte to the bits that come first.
        let state = self.memory.int(object, header + 16, 4)? >> if minor >= 14 && header > 16 { 8 } else { 2 };
        let width = (state & 7) as usize;
        let is_compact = state & 8 != 0;
        let is_ascii = state & 16 != 0;
        if !is_compact || !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let compact_header = ascii_header + if minor < 12 { 24 } else { 16 };
        let start = if is_ascii { ascii_header } else { compact_header };
        let bytes = self.memory.read(object.checked_add(start)?, length * width)?;
        let points = bytes.chunks(width).map(|unit| unit.iter().rev().fold(0, |n, &byte| n << 8 | u32::from(byte)));
        Some(points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }

    /// The first `limit` bytes of a bytes object.
    pub fn bytes(&self, object: u64, limit: u64) -> Option<Vec<u8>> {
        let length = self.memory.field(object, self.layout.header)?.min(limit).min(MAX_BYTES);
        self.memory.read(object.checked_add(self.layout.header + 16)?, length as usize)
    }

    /// The first attributes of an instance of a class that is written in Python.
    pub fn attributes(&self, object: u64) -> Option<Vec<(String, u64)>> {
        let Self { memory, layout: &Layout { minor, .. } } = *self;
        let (keys, values) = self.storage(object)?;
        let (count, entries, has_hashes) = if minor == 10 {
            let size = memory.int(keys, 8, 4)?;
            (memory.field(keys, 32)?, 40 + size * if size <= 128 { 1 } else { 2 }, true)
        } else {
            // A free-threaded build has a mutex in what is otherwise padding, so nothing moves.
            let index_bytes = 1_u64 << memory.int(keys, 9, 1)?.min(32);
            (memory.field(keys, 24)?, 32 + index_bytes, memory.int(keys, 10, 1)? == 0)
        };
        let (stride, key) = if has_hashes { (24, 8) } else { (16, 0) };
        let attribute = |index: u64| {
            let entry = entries + index * stride + key;
            let value = match values {
                Some(values) => memory.pointer(values, index * 8 + if minor >= 13 { 8 } else { 0 })?,
                None => memory.pointer(keys, entry + 8)?,
            };
            Some((self.string(memory.pointer(keys, entry)?)?, value))
        };
        Some((0..count.min(MAX_ATTRIBUTES)).filter_map(attribute).collect())
    }

    /// An instance's keys and, where its class shares those, its own values.
    fn storage(&self, object: u64) -> Option<(u64, Option<u64>)> {
        let Self { memory, layout: &Layout { minor, header, .. } } = *self;
        let class = self.type_of(object)?;
        let before = |bytes| memory.field(object.checked_sub(bytes)?, 0);
        let (dict, values) = match minor {
            10 => (memory.field(object, memory.field(class, header + 272)?)?, 0),
            11 => (before(24)?, before(32)?),
            12 => before(24).map(|word| if word & 1 == 1 { (0, word.wrapping_add(1)) } else { (word, 0) })?,
            _ => {
                let is_inline = memory.field(class, header + 152)? & INLINE_VALUES != 0;
                let values = object.checked_add(memory.field(class, header + 16)?)?;
                (before(if header > 16 { 8 } else { 24 })?, if is_inline { values } else { 0 })
            }
        };
        if dict != 0 {
            return Some((memory.pointer(dict, header + 16)?, memory.pointer(dict, header + 24)));
        }
        let cached_keys = memory.pointer(class, header + if minor == 11 { 856 } else { 864 })?;
        (values != 0).then_some((cached_keys, Some(values)))
    }
}
