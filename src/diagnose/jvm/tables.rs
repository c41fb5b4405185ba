//! HotSpot describes its own structures in exported tables, for debuggers. Every offset comes from
//! there by name, so a JVM that lacks a name is "unknown" rather than misread.

use std::collections::HashMap;
use std::time::Instant;

use crate::diagnose::LIMIT;
use crate::diagnose::elf::Image;
use crate::sys::memory::{Mapping, Memory};
use crate::sys::proc::Task;

const MAX_ROWS: u64 = 10_000;

pub struct Tables {
    pub memory: Memory,
    /// By "Type::field": an offset, or the address of a static field.
    fields: HashMap<String, u64>,
    constants: HashMap<String, u64>,
    symbols: HashMap<String, u64>,
}

impl Tables {
    pub fn load(task: Task, library: &Mapping) -> Option<Self> {
        let symbols = exported(task, library)?;
        let memory = Memory::open(task)?;
        let mut fields = HashMap::new();
        let mut constants = HashMap::new();
        let text = |pointer| memory.string(memory.word(pointer)?);
        for [owner, name, is_static, offset, address] in
            rows(&memory, &symbols, "Struct", ["TypeName", "FieldName", "IsStatic", "Offset", "Address"])?
        {
            let place = memory.word(if memory.number(is_static, 4)? == 0 { offset } else { address })?;
            fields.insert(format!("{}::{}", text(owner)?, text(name)?), place);
        }
        for [name, value] in rows(&memory, &symbols, "IntConstant", ["Name", "Value"])? {
            constants.insert(text(name)?, memory.number(value, 4)?);
        }
        // Until libjvm's initialisers have run, the tables are empty.
        (!fields.is_empty() && !constants.is_empty()).then_some(Self { memory, fields, constants, symbols })
    }

    pub fn place(&self, name: &str) -> Option<u64> {
        self.fields.get(name).copied()
    }

    pub fn constant(&self, name: &str) -> Option<u64> {
        self.constants.get(name).copied()
    }

    /// A field of the object at `base`. A static field's base is 0.
    pub fn number(&self, base: u64, name: &str, length: usize) -> Option<u64> {
        self.memory.number(base.checked_add(self.place(name)?)?, length)
    }

    pub fn word(&self, base: u64, name: &str) -> Option<u64> {
        self.number(base, name, 8)
    }

    /// A boolean `-XX` flag, wherever it was set.
    pub fn flag(&self, wanted: &str) -> Option<bool> {
        let kind = ["JVMFlag", "Flag"].into_iter().find(|kind| self.place(&format!("{kind}::flags")).is_some())?;
        let field = |base, name: &str| self.word(base, &format!("{kind}::{name}"));
        let is = |pointer: Option<u64>, name| {
            pointer.and_then(|text| self.memory.string(text)).is_some_and(|text| text == name)
        };
        let types = rows(&self.memory, &self.symbols, "Type", ["TypeName", "Size"])?;
        let [_, size] = types.into_iter().find(|&[name, _]| is(self.memory.word(name), kind))?;
        let size = self.memory.word(size)?;
        let first = field(0, "flags")?;
        let mut flags =
            (0..field(0, "numFlags")?.min(MAX_ROWS)).map(|index| first.wrapping_add(index.wrapping_mul(size)));
        let flag = flags.find(|&flag| is(field(flag, "_name"), wanted))?;
        Some(self.memory.number(field(flag, "_addr")?, 1)? != 0)
    }

    /// The text of a `Symbol`.
    pub fn symbol(&self, symbol: u64) -> Option<Vec<u8>> {
        let length = self.number(symbol, "Symbol::_length", 2)?;
        self.memory.bytes(symbol.checked_add(self.place("Symbol::_body")?)?, length as usize)
    }
}

/// The run-time addresses of libjvm's `gHotSpotVM*` symbols.
fn exported(task: Task, library: &Mapping) -> Option<HashMap<String, u64>> {
    const PREFIX: &str = "gHotSpotVM";
    let exports = Image::open(&library.file(task), library)?.exports(&[PREFIX], Instant::now() + LIMIT);
    exports.into_iter().map(|(name, address)| Some((name.strip_prefix(PREFIX)?.to_owned(), address))).collect()
}

/// The address of each column in each row. A null first column ends a table.
fn rows<const N: usize>(
    memory: &Memory,
    symbols: &HashMap<String, u64>,
    table: &str,
    columns: [&str; N],
) -> Option<Vec<[u64; N]>> {
    let read = |name: String| memory.word(*symbols.get(&name)?);
    let first = read(format!("{table}s"))?;
    let stride = read(format!("{table}EntryArrayStride"))?;
    let mut offsets = [0; N];
    for (offset, column) in offsets.iter_mut().zip(columns) {
        *offset = read(format!("{table}Entry{column}Offset"))?;
    }
    let row = |index: u64| offsets.map(|offset| first.wrapping_add(index.wrapping_mul(stride)).wrapping_add(offset));
    Some((0..MAX_ROWS).map(row).take_while(|row| memory.word(row[0]).is_some_and(|first| first != 0)).collect())
}
