//! Finds the interpreter in a process, by the symbols that even a stripped one exports.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use object::elf::{FileHeader64, PT_LOAD, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache};

use crate::sys::memory::{Mapping, Memory};
use crate::sys::proc::Task;

const WANTED: [&str; 4] = ["_PyRuntime", "Py_Version", "PyIter_Send", "_Py_TrueStruct"];
const MAX_TABLE_BYTES: u64 = 16 << 20;

pub struct Interpreter {
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    /// None before 3.10.
    pub minor: Option<u8>,
    pub true_object: Option<u64>,
    /// The main thread's stack begins at a module for as long as the program runs. That is not so
    /// where another program embeds Python, or greenlets swap stacks.
    pub has_plain_main: bool,
}

impl Interpreter {
    pub fn find(task: Task, memory: &Memory) -> Option<Self> {
        let (mappings, program) = (Mapping::all(task), fs::read_link(task.path("exe")).ok()?);
        let starts = || mappings.iter().filter(|mapping| mapping.offset == 0);
        let executable = starts().find(|mapping| Path::new(&mapping.path) == program)?;
        let library = starts().find(|mapping| mapping.file_name().starts_with("libpython3."));
        let mut symbols = library.and_then(|library| exported(&library.file(task), library)).unwrap_or_default();
        // As for the dynamic linker, the executable's definition wins.
        symbols.extend(exported(&task.path("exe"), executable).unwrap_or_default());
        // `Py_Version` is new in 3.11, and `PyIter_Send` in 3.10.
        let minor = match symbols.get("Py_Version") {
            Some(&address) => memory.number(address, 4).map(|version| (version >> 16) as u8),
            None => symbols.contains_key("PyIter_Send").then_some(10),
        };
        Some(Self {
            runtime: *symbols.get("_PyRuntime")?,
            minor,
            true_object: symbols.get("_Py_TrueStruct").copied(),
            has_plain_main: executable.file_name().starts_with("python")
                && !starts().any(|mapping| mapping.file_name().starts_with("_greenlet")),
        })
    }
}

/// The run-time addresses of those of [`WANTED`] that a file defines.
fn exported(path: &Path, start: &Mapping) -> Option<HashMap<&'static str, u64>> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let file = &ReadCache::new(File::open(path).ok()?);
    let header = FileHeader64::<Le>::parse(file).ok()?;
    let sections = header.sections(Le, file).ok()?;
    let table = |name: &[u8]| Some(sections.section_by_name(Le, name)?.1).filter(|s| s.sh_size(Le) <= MAX_TABLE_BYTES);
    let names = table(b".dynstr")?.data(Le, file).ok()?;
    memchr::memmem::find(names, b"_PyRuntime\0")?;
    let first = header.program_headers(Le, file).ok()?.iter().find(|segment| segment.p_type(Le) == PT_LOAD)?;
    let bias = start.range.start.wrapping_sub(first.p_vaddr(Le).wrapping_sub(first.p_offset(Le)));
    let symbols: &[Sym64<Le>] = table(b".dynsym")?.data_as_array(Le, file).ok()?;
    let wanted = symbols.iter().filter(|symbol| !symbol.is_undefined(Le)).filter_map(|symbol| {
        let rest = names.get(symbol.st_name(Le) as usize..)?;
        let is_named = |name: &&str| rest.starts_with(name.as_bytes()) && rest.get(name.len()) == Some(&0);
        Some((WANTED.into_iter().find(is_named)?, bias.wrapping_add(symbol.st_value(Le))))
    });
    Some(wanted.collect())
}
