//! Python's types, strings and bytes, out of untrusted memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::layout::Layout;
use crate::sys::memory::Memory;

const MAX_CHARACTERS: u64 = 1024;
const MAX_BYTES: u64 = 1 << 20;
const MAX_BASES: usize = 16;
const MAX_CACHED_TYPES: usize = 1024;

pub trait ReadMemory {
    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>>;

    fn c_string(&self, address: u64) -> Option<String>;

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

    fn c_string(&self, address: u64) -> Option<String> {
        self.string(address)
    }
}

/// It lasts for one look, since a type may be freed and its address used again.
pub struct Heap<'a, M> {
    pub memory: &'a M,
    pub layout: &'a Layout,
    type_names: RefCell<HashMap<u64, Rc<str>>>,
}

impl<'a, M: ReadMemory> Heap<'a, M> {
    pub fn new(memory: &'a M, layout: &'a Layout) -> Self {
        Self { memory, layout, type_names: RefCell::default() }
    }

    pub fn type_of(&self, object: u64) -> Option<u64> {
        self.memory.pointer(object, self.layout.header.checked_sub(8)?)
    }

    /// The object that a field refers to. `offset` counts from the end of the header that all objects have.
    pub fn member(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.pointer(object, self.layout.header + offset)
    }

    fn name_of_type(&self, class: u64) -> Option<Rc<str>> {
        let mut names = self.type_names.borrow_mut();
        if let Some(name) = names.get(&class) {
            return Some(Rc::clone(name));
        }
        // The type of a type is `type` or derives from it, so three steps lead to an object that is its own type.
        let root = self.type_of(self.type_of(class)?)?;
        self.type_of(root).filter(|&it| it == root)?;
        let name = Rc::from(self.memory.c_string(self.memory.field(class, self.layout.header + 8)?)?);
        if names.len() < MAX_CACHED_TYPES {
            names.insert(class, Rc::clone(&name));
        }
        Some(name)
    }

    /// It has the module in front only for a type that is written in C.
    pub fn type_name(&self, object: u64) -> Option<Rc<str>> {
        self.name_of_type(self.type_of(object)?)
    }

    /// Checks an object's type. A running thread may free what we are about to read, and the value that
    /// takes its place must not pass for a name.
    pub fn is_a(&self, object: u64, name: &str) -> bool {
        self.type_name(object).as_deref() == Some(name)
    }

    pub fn is_instance(&self, object: u64, name: &str) -> bool {
        let classes = std::iter::successors(self.type_of(object), |&class| self.member(class, 240));
        classes.take(MAX_BASES).map_while(|class| self.name_of_type(class)).any(|it| &*it == name)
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
}
