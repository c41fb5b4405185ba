//! HotSpot describes its own structures in exported tables, for debuggers. Every offset comes from
//! there by name, so a JVM that lacks a name is "unknown" rather than misread.

use std::collections::HashMap;
use std::time::Instant;

use super::number_in;
use crate::diagnose::LIMIT;
use crate::diagnose::elf::Image;
use crate::sys::memory::{Mapping, Memory};
use crate::sys::proc::Task;

const MAX_ROWS: u64 = 10_000;
const MAX_ROW_BYTES: u64 = 256;
/// Of the many types and flags, only these are kept.
const TYPES: [&str; 6] = ["JVMFlag", "Flag", "ConstantPool", "ConstMethod", "HeapBlock", "PcDesc"];
const FLAGS: [&str; 8] = [
    "DisableAttachMechanism",
    "ReduceSignalUsage",
    "UseCompactObjectHeaders",
    "UseCompressedClassPointers",
    "UseCompressedOops",
    "UsePerfData",
    "UseZGC",
    "ZGenerational",
];
/// Newer JDKs keep a handle in these fields, where older ones keep the object itself.
const ROOTS: [&str; 2] = ["Klass::_java_mirror", "JavaThread::_threadObj"];

pub struct Tables {
    pub memory: Memory,
    /// By "Type::field": an offset, or the address of a static field.
    fields: HashMap<Box<str>, u64>,
    constants: HashMap<Box<str>, u64>,
    sizes: HashMap<&'static str, u64>,
    /// The address of each flag's value.
    flags: HashMap<&'static str, u64>,
    handles: Vec<&'static str>,
}

impl Tables {
    pub fn load(task: Task, library: &Mapping) -> Option<Self> {
        let symbols = exported(task, library)?;
        let memory = Memory::open(task)?;
        let mut fields = HashMap::new();
        let mut handles = Vec::new();
        let columns = ["TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"];
        for [owner, name, kind, is_static, offset, address] in rows(&memory, &symbols, "Struct", columns)? {
            let owner = memory.string(owner)?;
            // Releases of the JDK move fields between these two classes, of which one extends the other.
            let owner = if owner == "Thread" { "JavaThread" } else { &owner };
            let name = format!("{owner}::{}", memory.string(name)?);
            if let Some(root) = one_of(&ROOTS, &name)
                && memory.string(kind)? == "OopHandle"
            {
                handles.push(root);
            }
            fields.insert(name.into(), if is_static as u32 == 0 { offset } else { address });
        }
        let mut constants = HashMap::new();
        for [name, value] in rows(&memory, &symbols, "IntConstant", ["Name", "Value"])? {
            constants.insert(memory.string(name)?.into(), u64::from(value as u32));
        }
        for [name, value] in rows(&memory, &symbols, "LongConstant", ["Name", "Value"])? {
            constants.insert(memory.string(name)?.into(), value);
        }
        // Until libjvm's initialisers have run, the tables are empty.
        if fields.is_empty() || constants.is_empty() {
            return None;
        }
        let types = rows(&memory, &symbols, "Type", ["TypeName", "Size"])?.into_iter();
        let sizes = types.filter_map(|[name, size]| Some((one_of(&TYPES, &memory.string(name)?)?, size))).collect();
        let mut tables = Self { memory, fields, constants, sizes, flags: HashMap::new(), handles };
        tables.flags = tables.find_flags().unwrap_or_default();
        Some(tables)
    }

    fn find_flags(&self) -> Option<HashMap<&'static str, u64>> {
        let kind = ["JVMFlag", "Flag"].into_iter().find(|kind| self.size_of(kind).is_some())?;
        let place = |name: &str| self.place(&format!("{kind}::{name}"));
        let size = self.size_of(kind).filter(|size| (1..=MAX_ROW_BYTES).contains(size))?;
        let count = self.memory.word(place("numFlags")?)?.min(MAX_ROWS);
        let all = self.memory.bytes(self.memory.word(place("flags")?)?, (count * size) as usize)?;
        let (name, value) = (place("_name")?, place("_addr")?);
        let wanted = |flag: &[u8]| {
            Some((one_of(&FLAGS, &self.memory.string(number_in(flag, name, 8)?)?)?, number_in(flag, value, 8)?))
        };
        Some(all.chunks(size as usize).filter_map(wanted).collect())
    }

    pub fn place(&self, name: &str) -> Option<u64> {
        self.fields.get(name).copied()
    }

    /// The place of a field that releases of the JDK have renamed or moved, by the first name that is known.
    pub fn any_place(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.place(name))
    }

    pub fn constant(&self, name: &str) -> Option<u64> {
        self.constants.get(name).copied()
    }

    /// The size of one of [`TYPES`].
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }

    /// Whether one of [`ROOTS`] is a handle.
    pub fn is_handle(&self, name: &str) -> bool {
        self.handles.contains(&name)
    }

    /// A field of the structure at `base`. A static field's base is 0.
    pub fn number(&self, base: u64, name: &str, length: usize) -> Option<u64> {
        self.memory.number(base.checked_add(self.place(name)?)?, length)
    }

    pub fn word(&self, base: u64, name: &str) -> Option<u64> {
        self.number(base, name, 8)
    }

    /// One of [`FLAGS`], wherever it was set. None if this JDK has no such flag.
    pub fn flag(&self, name: &str) -> Option<bool> {
        Some(self.memory.number(*self.flags.get(name)?, 1)? != 0)
    }

    /// The text of a `Symbol`.
    pub fn symbol(&self, symbol: u64) -> Option<String> {
        let length = self.number(symbol, "Symbol::_length", 2)?;
        let text = self.memory.bytes(symbol.checked_add(self.place("Symbol::_body")?)?, length as usize)?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}

fn one_of(known: &[&'static str], name: &str) -> Option<&'static str> {
    known.iter().copied().find(|known| *known == name)
}

/// The run-time addresses of libjvm's `gHotSpotVM*` symbols.
fn exported(task: Task, library: &Mapping) -> Option<HashMap<String, u64>> {
    const PREFIX: &str = "gHotSpotVM";
    let exports = Image::open(&library.file(task), library)?.exports(&[PREFIX], Instant::now() + LIMIT);
    exports.into_iter().map(|(name, address)| Some((name.strip_prefix(PREFIX)?.to_owned(), address))).collect()
}

/// The word in each column of each row. A null first column ends a table.
fn rows<const N: usize>(
    memory: &Memory,
    symbols: &HashMap<String, u64>,
    table: &str,
    columns: [&str; N],
) -> Option<Vec<[u64; N]>> {
    let read = |name: String| memory.word(*symbols.get(&name)?);
    let first = read(format!("{table}s"))?;
    let stride = read(format!("{table}EntryArrayStride")).filter(|&stride| stride <= MAX_ROW_BYTES)?;
    let mut offsets = [0; N];
    for (offset, column) in offsets.iter_mut().zip(columns) {
        *offset = read(format!("{table}Entry{column}Offset"))?;
    }
    let row = |index: u64| {
        let row = memory.bytes(first.checked_add(index * stride)?, stride as usize)?;
        Some(offsets.map(|offset| number_in(&row, offset, 8).unwrap_or(0)))
    };
    Some((0..MAX_ROWS).map_while(row).take_while(|row| row[0] != 0).collect())
}
