//! Python's dicts, sets, lists and attributes, out of untrusted memory.

use super::objects::{Heap, ReadMemory};

/// No more of one container's slots are read.
const MAX_SLOTS: u64 = 1 << 20;
/// `sys.modules` is the largest dict that we search.
const MAX_ENTRIES: u64 = 1 << 15;
/// `Py_TPFLAGS_INLINE_VALUES` and `Py_TPFLAGS_MANAGED_DICT`.
const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;

/// A dict's keys and, where it shares those with other instances of a class, its own values.
type Storage = (u64, Option<u64>);

impl<M: ReadMemory> Heap<'_, M> {
    /// The value of a dict's key.
    pub fn item(&self, dict: u64, key: &str) -> Option<u64> {
        self.find(self.storage_of_dict(dict)?, key)
    }

    /// An attribute of a module, or of an instance of a class that is written in Python.
    pub fn attribute(&self, object: u64, name: &str) -> Option<u64> {
        self.find(self.storage_of_instance(object)?, name)
    }

    /// The members of a list, a tuple or a set. Anything else has none.
    pub fn members(&self, container: u64) -> impl Iterator<Item = u64> {
        let (memory, header) = (self.memory, self.layout.header);
        let length = memory.field(container, header);
        let slots = match self.type_name(container).as_deref() {
            Some("list") => self.member(container, 8).zip(length).map(|(first, count)| (first, count, 8)),
            Some("tuple") => {
                // From 3.14 on, a tuple keeps its hash before its members.
                let first = container.checked_add(header + if self.layout.minor >= 14 { 16 } else { 8 });
                first.zip(length).map(|(first, count)| (first, count, 8))
            }
            Some("set") => {
                let mask = memory.field(container, header + 16);
                self.member(container, 24).zip(mask).map(|(first, mask)| (first, mask.saturating_add(1), 16))
            }
            _ => None,
        };
        let (first, count, stride) = slots.unwrap_or_default();
        (0..count.min(MAX_SLOTS)).map_while(move |index| memory.field(first, index * stride)).filter(|&it| it != 0)
    }

    fn find(&self, (keys, values): Storage, name: &str) -> Option<u64> {
        let (memory, minor) = (self.memory, self.layout.minor);
        let (count, entries, has_hashes) = if minor == 10 {
            let size = memory.int(keys, 8, 4)?;
            let index_bytes = match size {
                0..=0xff => 1,
                0x100..=0xffff => 2,
                _ => 4,
            };
            (memory.field(keys, 32)?, 40 + size * index_bytes, true)
        } else {
            // A free-threaded build has a mutex in what is otherwise padding, so nothing moves.
            let index_bytes = 1_u64 << memory.int(keys, 9, 1)?.min(32);
            (memory.field(keys, 24)?, 32 + index_bytes, memory.int(keys, 10, 1)? == 0)
        };
        let (stride, key) = if has_hashes { (24, 8) } else { (16, 0) };
        let entry = |index: u64| entries + index * stride + key;
        let is_name = |key| {
            memory.field(key, self.layout.header) == Some(name.len() as u64)
                && self.string(key).as_deref() == Some(name)
        };
        let index =
            (0..count.min(MAX_ENTRIES)).find(|&index| memory.pointer(keys, entry(index)).is_some_and(is_name))?;
        match values {
            Some(values) => memory.pointer(values, index * 8 + if minor >= 13 { 8 } else { 0 }),
            None => memory.pointer(keys, entry(index) + 8),
        }
    }

    fn storage_of_dict(&self, dict: u64) -> Option<Storage> {
        Some((self.member(dict, 16).filter(|_| self.is_a(dict, "dict"))?, self.member(dict, 24)))
    }

    fn storage_of_instance(&self, object: u64) -> Option<Storage> {
        let (memory, minor, header) = (self.memory, self.layout.minor, self.layout.header);
        let class = self.type_of(object)?;
        let flags = memory.field(class, header + 152)?;
        let before = |bytes| memory.field(object.checked_sub(bytes)?, 0);
        let (dict, values) = match minor {
            _ if minor == 10 || flags & MANAGED_DICT == 0 => (memory.field(object, self.member(class, 272)?)?, 0),
            11 => (before(24)?, before(32)?),
            12 => before(24).map(|word| if word & 1 == 1 { (0, word.wrapping_add(1)) } else { (word, 0) })?,
            _ => {
                let values = object.checked_add(memory.field(class, header + 16)?)?;
                (before(if header > 16 { 8 } else { 24 })?, if flags & INLINE_VALUES != 0 { values } else { 0 })
            }
        };
        if dict != 0 {
            return self.storage_of_dict(dict);
        }
        let cached_keys = self.member(class, if minor == 11 { 856 } else { 864 })?;
        (values != 0).then_some((cached_keys, Some(values)))
    }
}
