//! Finds one function's entry in a file's unwind tables, which can be tens of megabytes in all.

use std::ops::Range;

use crate::diagnose::elf::Image;

/// Every linker opens .eh_frame_hdr with this. It announces sorted pairs of 32-bit offsets.
const USUAL_ENCODING: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const MAX_RECORD_BYTES: u32 = 64 << 10;

/// The .eh_frame_hdr section, which lists the functions by address. It is searched in the file.
pub struct Index<'a> {
    image: &'a Image,
    /// Its address as the file has it. Its offsets count from here.
    base: u64,
    rows: u64,
}

/// A function's row in the index. Its addresses are as the file has them.
pub struct Function {
    /// From its start to that of the next function.
    pub code: Range<u64>,
    /// The address of its frame description entry (FDE) in .eh_frame.
    entry: u64,
}

/// A valid .eh_frame section that describes one function only.
pub struct Excerpt {
    pub span: Range<u64>,
    pub bytes: Vec<u8>,
}

impl<'a> Index<'a> {
    /// None for a file without one, as a statically linked program may be.
    pub fn of(image: &'a Image) -> Option<Self> {
        let span = image.span(".eh_frame_hdr")?;
        let rows = (span.end - span.start).checked_sub(12)? / 8;
        (image.section_bytes(".eh_frame_hdr", 0, 4)? == USUAL_ENCODING).then_some(Self {
            image,
            base: span.start,
            rows,
        })
    }

    /// The addresses of a function and of its entry.
    fn row(&self, index: u64) -> Option<[u64; 2]> {
        let bytes = self.image.section_bytes(".eh_frame_hdr", 12 + 8 * index, 8)?;
        let &[start, entry] = bytes.as_chunks().0 else { return None };
        Some([start, entry].map(|offset| self.base.wrapping_add_signed(i32::from_le_bytes(offset).into())))
    }

    /// The last function that starts at or before `address`.
    pub fn function(&self, address: u64) -> Option<Function> {
        let mut candidates = 0..self.rows;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            if self.row(middle)?[0] <= address {
                candidates.start = middle + 1;
            } else {
                candidates.end = middle;
            }
        }
        let [start, entry] = self.row(candidates.start.checked_sub(1)?)?;
        let end_of_image = self.image.range.end.wrapping_sub(self.image.bias);
        Some(Function { code: start..self.row(candidates.start).map_or(end_of_image, |[next, _]| next), entry })
    }

    /// The function's entry, after the common entry (CIE) that it refers to. An entry counts addresses
    /// from its own, so the excerpt is placed where that stays the same.
    pub fn excerpt(&self, function: &Function) -> Option<Excerpt> {
        let mut entry = self.record(function.entry)?;
        // This field is the distance from itself back to the common entry.
        let link = entry.get_mut(4..)?.first_chunk_mut::<4>()?;
        let mut bytes = self.record(function.entry.checked_add(4)?.checked_sub(u32::from_le_bytes(*link).into())?)?;
        *link = (bytes.len() as u32 + 4).to_le_bytes();
        let start = function.entry.checked_sub(bytes.len() as u64)?;
        bytes.extend(entry);
        Some(Excerpt { span: start..start.checked_add(bytes.len() as u64)?, bytes })
    }

    /// A record of .eh_frame, with the length that opens it.
    fn record(&self, address: u64) -> Option<Vec<u8>> {
        let offset = address.checked_sub(self.image.span(".eh_frame")?.start)?;
        let length = u32::from_le_bytes(*self.image.section_bytes(".eh_frame", offset, 4)?.first_chunk()?);
        (length <= MAX_RECORD_BYTES).then(|| self.image.section_bytes(".eh_frame", offset, 4 + length as usize))?
    }
}
