//! The ELF files that are mapped into a process. Only the parts that are asked for are read, and
//! symbol tables are streamed, so the size of a file costs no memory.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Instant;

use object::elf::{self, FileHeader64, ProgramHeader64, Rela64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian as LE, Pod, pod};

use crate::sys::memory::Mapping;
use crate::sys::proc::Task;

const MAX_SECTION_BYTES: u64 = 32 << 20;
const MAX_SYMBOL_BYTES: usize = 2048;
const MAX_EXPORTS: usize = 4096;
const ENTRIES_AT_ONCE: usize = 1024;
const STRING_BYTES_AT_ONCE: usize = 32 << 10;

/// The programs and libraries of one process. Each file is opened when it is first used.
pub struct Images {
    task: Task,
    executable: String,
    mappings: Vec<Mapping>,
    opened: HashMap<String, OnceCell<Option<Image>>>,
}

pub struct Image {
    file: File,
    pub name: String,
    /// What loading added to the file's addresses.
    pub bias: u64,
    pub range: Range<u64>,
    sections: Vec<SectionHeader64<LE>>,
    section_names: Vec<u8>,
}

#[derive(Clone)]
pub struct Symbol {
    pub name: String,
    pub start: u64,
}

impl Images {
    pub fn of(task: Task) -> Self {
        let mappings = Mapping::all(task);
        let opened = mappings.iter().map(|mapping| (mapping.path.clone(), OnceCell::new())).collect();
        Self { task, executable: task.executable().unwrap_or_default(), mappings, opened }
    }

    /// The first mapping of the first file whose name starts with `prefix`.
    pub fn mapping(&self, prefix: &str) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.file_name().starts_with(prefix))
    }

    pub fn has(&self, prefix: &str) -> bool {
        self.mapping(prefix).is_some()
    }

    pub fn executable(&self) -> Option<&Image> {
        self.open(&self.executable)
    }

    pub fn named(&self, prefix: &str) -> Option<&Image> {
        self.open(&self.mapping(prefix)?.path)
    }

    pub fn all(&self) -> impl Iterator<Item = &Image> {
        self.mappings.iter().filter_map(|mapping| self.open(&mapping.path))
    }

    pub fn at(&self, address: u64) -> Option<&Image> {
        // Zeroed variables lie in an anonymous mapping, just after the file's own.
        let below = self.mappings.get(self.mappings.partition_point(|it| it.range.start <= address).checked_sub(1)?)?;
        self.open(&below.path).filter(|image| image.range.contains(&address))
    }

    /// The symbols that cover these addresses, with one pass over each file's table.
    pub fn symbols(&self, mut addresses: Vec<u64>, deadline: Instant) -> HashMap<u64, Symbol> {
        addresses.sort_unstable();
        addresses.dedup();
        let image = |address: &u64| self.at(*address);
        let groups = addresses.chunk_by(|a, b| image(a).map(std::ptr::from_ref) == image(b).map(std::ptr::from_ref));
        groups.filter_map(|group| image(group.first()?)?.symbols(group, deadline)).flatten().collect()
    }

    fn open(&self, path: &str) -> Option<&Image> {
        let open = || {
            let first = self.mappings.iter().find(|mapping| mapping.path == path)?;
            // The `exe` link still leads to a program that has been replaced on disk.
            Image::open(&if path == self.executable { self.task.path("exe") } else { first.file(self.task) }, first)
        };
        self.opened.get(path)?.get_or_init(open).as_ref()
    }
}

fn read<T: Pod>(file: &File, offset: u64, count: usize) -> Option<Vec<T>> {
    let mut bytes = vec![0; count.checked_mul(size_of::<T>()).filter(|&size| size as u64 <= MAX_SECTION_BYTES)?];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(if count == 0 { Vec::new() } else { pod::slice_from_all_bytes(&bytes).ok()?.to_vec() })
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Image {
    /// `first` is the file's first mapping in the process.
    pub fn open(path: &Path, first: &Mapping) -> Option<Self> {
        fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
        let header: FileHeader64<LE> = read(&file, 0, 1)?.pop()?;
        if !header.is_supported() || !header.is_little_endian() {
            return None;
        }
        let mut loads: Vec<ProgramHeader64<LE>> = read(&file, header.e_phoff.get(LE), header.e_phnum.get(LE).into())?;
        loads.retain(|segment| segment.p_type.get(LE) == elf::PT_LOAD);
        let low = loads.first()?;
        let high = loads.last()?;
        let bias = first.range.start.wrapping_sub(low.p_vaddr.get(LE).wrapping_sub(low.p_offset.get(LE)));
        let end = bias.wrapping_add(high.p_vaddr.get(LE)).checked_add(high.p_memsz.get(LE))?;
        let sections: Vec<SectionHeader64<LE>> = read(&file, header.e_shoff.get(LE), header.e_shnum.get(LE).into())?;
        let names = sections.get(header.shstrndx(LE, &[][..]).ok()? as usize)?;
        let section_names = read(&file, names.sh_offset.get(LE), names.sh_size.get(LE).min(1 << 16) as usize)?;
        Some(Self {
            file,
            name: first.file_name().to_owned(),
            bias,
            range: first.range.start..end,
            sections,
            section_names,
        })
    }

    fn header(&self, name: &str) -> Option<&SectionHeader64<LE>> {
        let name_at = |offset| self.section_names.get(offset as usize..).map(until_nul);
        self.sections.iter().find(|section| name_at(section.sh_name.get(LE)) == Some(name.as_bytes()))
    }

    /// A section's addresses, as the file has them.
    pub fn span(&self, name: &str) -> Option<Range<u64>> {
        let section = self.header(name)?;
        Some(section.sh_addr.get(LE)..section.sh_addr.get(LE).checked_add(section.sh_size.get(LE))?)
    }

    /// A section's addresses in the running process.
    pub fn loaded_span(&self, name: &str) -> Option<Range<u64>> {
        self.span(name).map(|span| span.start.wrapping_add(self.bias)..span.end.wrapping_add(self.bias))
    }

    /// Up to `length` bytes of a section, from `offset` within it.
    pub fn section_bytes(&self, name: &str, offset: u64, length: usize) -> Option<Vec<u8>> {
        let section = self.header(name)?;
        let length = section.sh_size.get(LE).checked_sub(offset)?.min(length as u64);
        let mut bytes = vec![0; (length <= MAX_SECTION_BYTES).then_some(length)? as usize];
        self.file.read_exact_at(&mut bytes, section.sh_offset.get(LE).checked_add(offset)?).ok()?;
        Some(bytes)
    }

    pub fn is_stripped(&self) -> bool {
        self.header(".symtab").is_none()
    }

    /// The addresses of what it exports, under names that start with one of `prefixes`.
    pub fn exports(&self, prefixes: &[&str], deadline: Instant) -> HashMap<String, u64> {
        self.exported_spans(prefixes, deadline).into_iter().map(|(name, span)| (name, span.start)).collect()
    }

    /// The same, with the end of each function or variable.
    pub fn exported_spans(&self, prefixes: &[&str], deadline: Instant) -> HashMap<String, Range<u64>> {
        let wanted = self.dynamic_strings(prefixes, deadline);
        let Some(table) = self.header(".dynsym").filter(|_| !wanted.is_empty()) else { return HashMap::new() };
        let export = |symbol: Sym64<LE>| {
            let name = self.section_bytes(".dynstr", symbol.st_name.get(LE).into(), MAX_SYMBOL_BYTES)?;
            let name = String::from_utf8_lossy(until_nul(&name)).into_owned();
            let start = symbol.st_value.get(LE).wrapping_add(self.bias);
            Some((name, start..start.saturating_add(symbol.st_size.get(LE))))
        };
        let is_wanted =
            |symbol: &Sym64<LE>| wanted.contains(&symbol.st_name.get(LE).into()) && !symbol.is_undefined(LE);
        self.entries(table, deadline).filter(is_wanted).filter_map(export).take(MAX_EXPORTS).collect()
    }

    /// The addresses of one export. The file's hash table leads to it in a few small reads, however many there are.
    pub fn export(&self, name: &str) -> Option<Range<u64>> {
        const MAX_CHAIN: u64 = 1000;
        let int = |index: u64| {
            let bytes = self.section_bytes(".gnu.hash", 4 * index, 4)?;
            Some(u64::from(u32::from_le_bytes(*bytes.first_chunk()?)))
        };
        let hash = u64::from(elf::gnu_hash(name.as_bytes()));
        // The header has the number of buckets, the first symbol that is hashed, and the size of a Bloom filter.
        let buckets = 4 + 2 * int(2)?;
        let first = int(buckets + hash.checked_rem(int(0)?)?)?;
        let chain = buckets + int(0)? + first.checked_sub(int(1)?)?;
        for step in 0..MAX_CHAIN {
            let link = int(chain + step)?;
            if link | 1 == hash | 1 {
                let offset = (first + step) * size_of::<Sym64<LE>>() as u64;
                let symbol: Sym64<LE> =
                    read(&self.file, self.header(".dynsym")?.sh_offset.get(LE).checked_add(offset)?, 1)?.pop()?;
                if until_nul(&self.section_bytes(".dynstr", symbol.st_name.get(LE).into(), name.len() + 1)?)
                    == name.as_bytes()
                {
                    let start = symbol.st_value.get(LE).wrapping_add(self.bias);
                    return Some(start..start.checked_add(symbol.st_size.get(LE))?);
                }
            }
            if link & 1 == 1 {
                break;
            }
        }
        None
    }

    /// The addresses of the symbols with these names, which it need not export. They come from .symtab, which is
    /// large, so it is searched once for a `prefix` that all of the names have.
    pub fn addresses_of<'a>(&self, prefix: &str, names: &[&'a str], deadline: Instant) -> HashMap<&'a str, u64> {
        let wanted = self.strings(".strtab", &[prefix], deadline);
        let Some(table) = self.header(".symtab").filter(|_| !wanted.is_empty()) else { return HashMap::new() };
        let named = |symbol: Sym64<LE>| {
            let offset = wanted.get(&symbol.st_name.get(LE).into())?;
            let text = self.section_bytes(".strtab", *offset, MAX_SYMBOL_BYTES)?;
            let name = names.iter().find(|name| name.as_bytes() == until_nul(&text))?;
            Some((*name, symbol.st_value.get(LE).wrapping_add(self.bias)))
        };
        self.entries(table, deadline).filter_map(named).take(names.len()).collect()
    }

    /// Whether it exports or imports a symbol with `text` in its name.
    pub fn mentions(&self, text: &str, deadline: Instant) -> bool {
        !self.dynamic_strings(&[text], deadline).is_empty()
    }

    /// The slots in which the dynamic linker puts the addresses of these functions, each with its index in `names`.
    pub fn import_slots(&self, names: &[&str], deadline: Instant) -> HashMap<u64, usize> {
        let wanted = self.dynamic_strings(names, deadline);
        let mut by_symbol = HashMap::new();
        let symbols = self.header(".dynsym").into_iter().flat_map(|table| self.entries::<Sym64<LE>>(table, deadline));
        for (number, symbol) in symbols.enumerate() {
            let offset = symbol.st_name.get(LE).into();
            if wanted.contains(&offset)
                && let Some(name) = self.section_bytes(".dynstr", offset, MAX_SYMBOL_BYTES)
                && let Some(index) = names.iter().position(|it| it.as_bytes() == until_nul(&name))
            {
                by_symbol.insert(number, index);
            }
        }
        let slot = |relocation: Rela64<LE>| {
            let index = by_symbol.get(&(relocation.r_sym(LE, false) as usize))?;
            Some((relocation.r_offset.get(LE).wrapping_add(self.bias), *index))
        };
        let tables = [".rela.plt", ".rela.dyn"].into_iter().filter_map(|name| self.header(name));
        tables.flat_map(|table| self.entries(table, deadline)).filter_map(slot).collect()
    }

    /// The offsets in .dynstr at which one of `prefixes` stands.
    fn dynamic_strings(&self, prefixes: &[&str], deadline: Instant) -> HashSet<u64> {
        self.strings(".dynstr", prefixes, deadline)
    }

    fn strings(&self, section: &str, prefixes: &[&str], deadline: Instant) -> HashSet<u64> {
        let overlap = prefixes.iter().map(|prefix| prefix.len()).max().unwrap_or(0);
        let finders: Vec<_> = prefixes.iter().map(memchr::memmem::Finder::new).collect();
        let mut found = HashSet::new();
        let mut start = 0;
        while found.len() < MAX_EXPORTS
            && Instant::now() < deadline
            && let Some(chunk) = self.section_bytes(section, start, STRING_BYTES_AT_ONCE + overlap)
        {
            found.extend(finders.iter().flat_map(|finder| finder.find_iter(&chunk)).map(|at| start + at as u64));
            start += STRING_BYTES_AT_ONCE as u64;
        }
        found
    }

    fn entries<T: Pod>(&self, table: &SectionHeader64<LE>, deadline: Instant) -> impl Iterator<Item = T> {
        let entry_bytes = size_of::<T>() as u64;
        let offset = table.sh_offset.get(LE);
        let count = table.sh_size.get(LE) / entry_bytes;
        let chunk = move |first: u64| {
            let length = (count - first).min(ENTRIES_AT_ONCE as u64) as usize;
            read(&self.file, offset.checked_add(first * entry_bytes)?, length).filter(|_| Instant::now() < deadline)
        };
        (0..count).step_by(ENTRIES_AT_ONCE).map_while(chunk).flatten()
    }

    /// The symbols that cover `addresses`, which are sorted. An address must lie within a symbol's size, or
    /// else a function that was stripped would get its neighbour's name.
    pub fn symbols(&self, addresses: &[u64], deadline: Instant) -> Option<HashMap<u64, Symbol>> {
        let table = self.header(".symtab").or_else(|| self.header(".dynsym"))?;
        let strings = self.sections.get(table.sh_link.get(LE) as usize)?.sh_offset.get(LE);
        let name = |symbol: &Sym64<LE>| {
            let mut bytes = [0; MAX_SYMBOL_BYTES];
            self.file.read_at(&mut bytes, strings.checked_add(symbol.st_name.get(LE).into())?).ok()?;
            Some(String::from_utf8_lossy(until_nul(&bytes)).into_owned()).filter(|name| !name.is_empty())
        };
        // Of several names for one function, the public one has the fewest underscores.
        let rank = |name: &str| Reverse((name.len() - name.trim_start_matches('_').len(), name.len()));
        let mut found = HashMap::<u64, Symbol>::new();
        for symbol in self.entries::<Sym64<LE>>(table, deadline) {
            let start = symbol.st_value.get(LE).wrapping_add(self.bias);
            let end = start.saturating_add(symbol.st_size.get(LE));
            for &address in addresses[addresses.partition_point(|&it| it < start)..].iter().take_while(|&&it| it < end)
            {
                if matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT)
                    && !symbol.is_undefined(LE)
                    && Instant::now() < deadline
                    && let Some(name) = name(&symbol)
                    && found.get(&address).is_none_or(|other| rank(&name) > rank(&other.name))
                {
                    found.insert(address, Symbol { name, start });
                }
            }
        }
        Some(found)
    }
}
