//! Java objects: their classes, and their fields by name. A collector may move an object at any moment.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::{Tables, number_in};
use crate::diagnose::{MAX_NAME_BYTES, clip_name};

/// A JVM has main, the reference handler and the finalizer only once it has laid out its heap.
const THREADS_ONCE_LAID_OUT: u64 = 3;
const MAX_KNOWN_FIELDS: usize = 1024;
const MAX_ELEMENTS: u64 = 1 << 20;
const ELEMENTS_AT_ONCE: usize = 1024;

/// The class that declares a field, and the field's name.
pub type Field = (&'static str, &'static str);

pub struct Heap {
    pub tables: Arc<Tables>,
    references: Coding,
    classes: Coding,
    /// With compact headers, an object's class is this far up in its first word.
    class_shift_in_header: Option<u32>,
    /// The offset of a field in the instances of a class. None if they have no such field.
    offsets: RefCell<HashMap<(u64, Field), Option<u64>>>,
}

/// How an address is stored.
#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Plain,
    Compressed {
        base: u64,
        shift: u32,
    },
    /// Generational ZGC keeps flags in the low 16 bits.
    Coloured,
}

impl Coding {
    /// `prefixes` are the names that JDKs have given to the place of its base and shift.
    fn compressed(tables: &Tables, prefixes: [&str; 3]) -> Option<Self> {
        let setting =
            |name, length| prefixes.iter().find_map(|prefix| tables.number(0, &format!("{prefix}{name}"), length));
        let shift = setting("_shift", 4).filter(|&shift| shift < 32)? as u32;
        Some(Self::Compressed { base: setting("_base", 8)?, shift })
    }

    fn bytes(self) -> usize {
        if matches!(self, Self::Compressed { .. }) { 4 } else { 8 }
    }

    /// Null gives 0.
    fn decode(self, stored: u64) -> Option<u64> {
        match self {
            Self::Plain => Some(stored),
            Self::Compressed { .. } if stored == 0 => Some(0),
            Self::Compressed { base, shift } => base.checked_add(stored << shift),
            Self::Coloured if stored >> 16 == 0 => Some(0),
            // On x86-64, one of bits 12 to 15 is set, and the address begins just above that bit.
            Self::Coloured => {
                let colour = stored & 0xf000;
                let is_known = cfg!(target_arch = "x86_64") && colour.is_power_of_two();
                is_known.then(|| stored >> (colour.trailing_zeros() + 1))
            }
        }
    }
}

impl Heap {
    /// None until the JVM has started.
    pub fn of(tables: &Arc<Tables>) -> Option<Self> {
        if tables.java_threads()? < THREADS_ONCE_LAID_OUT {
            return None;
        }
        // JDK 21 to 23 have two kinds of ZGC, and a flag to choose.
        let has_generations = tables.place("ZGlobalsForVMStructs::_ZPointerLoadShift").is_some();
        let references = if tables.flag("UseCompressedOops")? {
            Coding::compressed(tables, ["CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."])?
        } else if tables.flag("UseZGC") == Some(true) && tables.flag("ZGenerational").unwrap_or(has_generations) {
            Coding::Coloured
        } else {
            Coding::Plain
        };
        let prefixes =
            ["CompressedKlassPointers::", "CompressedKlassPointers::_narrow_klass.", "Universe::_narrow_klass."];
        let classes = match tables.flag("UseCompressedClassPointers") {
            Some(false) => Coding::Plain,
            _ => Coding::compressed(tables, prefixes)?,
        };
        let class_shift_in_header = match tables.flag("UseCompactObjectHeaders") {
            Some(true) => Some(tables.constant("markWord::klass_shift")?.try_into().ok()?),
            _ => None,
        };
        Some(Self {
            tables: Arc::clone(tables),
            references,
            classes,
            class_shift_in_header,
            offsets: RefCell::default(),
        })
    }

    /// The object in a field of one of HotSpot's own structures.
    pub fn root(&self, base: u64, name: &str) -> Option<u64> {
        let field = self.tables.word(base, name)?;
        if self.tables.is_handle(name) { self.in_handle(field) } else { Some(field).filter(|&object| object != 0) }
    }

    pub fn in_handle(&self, handle: u64) -> Option<u64> {
        let coding = if self.references == Coding::Coloured { Coding::Coloured } else { Coding::Plain };
        coding.decode(self.tables.memory.word(handle)?).filter(|&object| object != 0)
    }

    /// The object that the reference at `address` in the heap leads to, or 0 for null.
    pub fn reference_at(&self, address: u64) -> Option<u64> {
        self.references.decode(self.tables.memory.number(address, self.references.bytes())?)
    }

    pub fn class_of(&self, object: u64) -> Option<u64> {
        let stored = match self.class_shift_in_header {
            Some(shift) => self.tables.memory.word(object)?.checked_shr(shift)?,
            None => self.tables.number(object, "oopDesc::_metadata._klass", self.classes.bytes())?,
        };
        self.classes.decode(stored).filter(|&class| class != 0)
    }

    /// The object that holds the static fields of `class`. The check of its pointer back to the class shows
    /// that a collector has not put something else there.
    pub fn mirror(&self, class: u64) -> Option<u64> {
        let mirror = self.root(class, "Klass::_java_mirror")?;
        (self.mirrored(mirror)? == class).then_some(mirror)
    }

    fn mirrored(&self, mirror: u64) -> Option<u64> {
        self.tables.memory.word(mirror.checked_add(self.tables.number(0, "java_lang_Class::_klass_offset", 4)?)?)
    }

    /// An object's class as a thread dump gives it: "java.lang.Thread", or "java.lang.Class for java.lang.Shutdown".
    pub fn describe(&self, object: u64) -> Option<String> {
        let name = |class| {
            let name = self.tables.class_name(class)?;
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "/_$[;+".contains(c));
            is_name.then(|| clip_name(&name.replace('/', ".")))
        };
        let class = name(self.class_of(object)?)?;
        if class != "java.lang.Class" {
            return Some(class);
        }
        Some(self.mirrored(object).and_then(name).map_or(class, |of| format!("java.lang.Class for {of}")))
    }

    /// None unless the object is an instance of the class that declares the field.
    fn address_of(&self, object: u64, field: Field) -> Option<u64> {
        let class = self.class_of(object)?;
        let mut offsets = self.offsets.borrow_mut();
        if offsets.len() == MAX_KNOWN_FIELDS {
            offsets.clear();
        }
        let find = || self.tables.field_offset(self.tables.superclass(class, field.0)?, field.1);
        object.checked_add((*offsets.entry((class, field)).or_insert_with(find))?)
    }

    pub fn has(&self, object: u64, field: Field) -> bool {
        self.address_of(object, field).is_some()
    }

    /// The object in a field. None for null too.
    pub fn object(&self, object: u64, field: Field) -> Option<u64> {
        self.object_or_null(object, field).filter(|&object| object != 0)
    }

    pub fn object_or_null(&self, object: u64, field: Field) -> Option<u64> {
        self.reference_at(self.address_of(object, field)?)
    }

    pub fn number(&self, object: u64, field: Field, length: usize) -> Option<u64> {
        self.tables.memory.number(self.address_of(object, field)?, length)
    }

    /// Where the items of an array begin, and how many there are.
    fn items(&self, array: u64) -> Option<(u64, u64)> {
        let tables = &self.tables;
        let layout = tables.number(self.class_of(array)?, "Klass::_layout_helper", 4)?;
        let header = layout.checked_shr(tables.constant("Klass::_lh_header_size_shift")? as u32)?
            & tables.constant("Klass::_lh_header_size_mask")?;
        // The length follows the class.
        let class_bytes = if self.class_shift_in_header.is_some() { 0 } else { self.classes.bytes() as u64 };
        Some((array.checked_add(header)?, tables.memory.number(array.checked_add(8 + class_bytes)?, 4)?))
    }

    /// The objects in an array of references, without its nulls.
    pub fn elements(&self, array: u64) -> impl Iterator<Item = u64> {
        let size = self.references.bytes();
        let (start, length) = self.items(array).unwrap_or_default();
        let length = length.min(MAX_ELEMENTS);
        let blocks = (0..length).step_by(ELEMENTS_AT_ONCE).map_while(move |first| {
            let count = ELEMENTS_AT_ONCE.min((length - first) as usize);
            self.tables.memory.bytes(start.checked_add(first * size as u64)?, count * size)
        });
        let decode = |stored: &[u8]| self.references.decode(number_in(stored, 0, stored.len())?);
        blocks
            .flat_map(move |block| Vec::from_iter(block.chunks(size).filter_map(decode)))
            .filter(|&object| object != 0)
    }

    /// The text of a `String` that is a name.
    pub fn name(&self, string: u64) -> Option<String> {
        const STRING: &str = "java/lang/String";
        let (start, length) = self.items(self.object(string, (STRING, "value"))?)?;
        // JDK 8 has an array of chars. Later ones have bytes, and a coder that is 0 for Latin-1.
        let coder = self.number(string, (STRING, "coder"), 1);
        let length = if coder.is_none() { length * 2 } else { length };
        let bytes = self.tables.memory.bytes(start, (length as usize).min(2 * MAX_NAME_BYTES))?;
        let units: Vec<u16> = match coder {
            Some(0) => bytes.into_iter().map(u16::from).collect(),
            _ => bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect(),
        };
        Some(clip_name(&String::from_utf16_lossy(&units)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_coloured_reference_is_shifted_by_its_colour_and_one_with_no_single_colour_is_unknown() {
        let address = 0x400_0001_2340;
        for bit in 12..16 {
            assert_eq!(Coding::Coloured.decode(address << (bit + 1) | 1 << bit | 0x510), Some(address));
            assert_eq!(Coding::Coloured.decode(1 << bit | 0x510), Some(0));
        }
        assert_eq!(Coding::Coloured.decode(address << 16 | 0x3510), None);
    }
}
