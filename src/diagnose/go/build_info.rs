//! The section that marks a Go program, stripped or not.

use std::fs::File;
use std::path::Path;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, ReadCache, ReadRef};

const HEADER_BYTES: usize = 32;
/// The flag that Go sets, since 1.18, where the version follows the header.
const INLINE: u8 = 2;

/// The start of `.go.buildinfo`.
pub fn section(executable: &Path) -> Option<Vec<u8>> {
    let file = &ReadCache::new(File::open(executable).ok()?);
    let sections = FileHeader64::<Le>::parse(file).ok()?.sections(Le, file).ok()?;
    let (offset, size) = sections.section_by_name(Le, b".go.buildinfo")?.1.file_range(Le)?;
    let start = file.read_bytes_at(offset, size.min(128)).ok()?;
    start.starts_with(b"\xff Go buildinf:").then(|| start.to_vec())
}

/// "1.22.3".
pub fn version(section: &[u8]) -> Option<String> {
    section.get(15).filter(|&flags| flags & INLINE != 0)?;
    let (&length, rest) = section.get(HEADER_BYTES..)?.split_first()?;
    let number = rest.iter().take(length.into()).skip_while(|byte| !byte.is_ascii_digit());
    let number = number.take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'.');
    Some(number.map(|&byte| char::from(byte)).collect()).filter(|number: &String| !number.is_empty())
}
