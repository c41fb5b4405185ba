//! The section that marks a Go program, stripped or not.

use crate::diagnose::elf::Image;

const HEADER_BYTES: usize = 32;
/// The flag that Go sets, since 1.18, where the version follows the header.
const INLINE: u8 = 2;

/// The start of `.go.buildinfo`.
pub fn section(program: &Image) -> Option<Vec<u8>> {
    program.section_bytes(".go.buildinfo", 0, 128).filter(|start| start.starts_with(b"\xff Go buildinf:"))
}

/// The version of Go, such as "1.22.3".
pub fn version(section: &[u8]) -> Option<String> {
    section.get(15).filter(|&flags| flags & INLINE != 0)?;
    let (&length, rest) = section.get(HEADER_BYTES..)?.split_first()?;
    let number = rest.iter().take(length.into()).skip_while(|byte| !byte.is_ascii_digit());
    let number = number.take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'.');
    Some(number.map(|&byte| char::from(byte)).collect()).filter(|number: &String| !number.is_empty())
}

/// The path of the program's own module. None if it was built from loose files.
pub fn main_module(program: &Image) -> Option<String> {
    let section = program.section_bytes(".go.buildinfo", 0, 1024)?;
    let text = String::from_utf8_lossy(&section);
    Some(text.split_once("\nmod\t")?.1.split_once('\t')?.0.to_owned())
}
