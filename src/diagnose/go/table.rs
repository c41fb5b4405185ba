//! Go's `pclntab`: the function, line and frame size at an address, in Go 1.18 and later.

/// Takes an offset and a length, and reads that part of the table, which is too large to be read whole.
pub type Source<'a> = Box<dyn Fn(usize, usize) -> Option<Vec<u8>> + 'a>;

pub struct Table<'a> {
    source: Source<'a>,
    size: usize,
    /// The unit in which steps of an address are counted.
    instruction_bytes: u8,
    is_before_1_20: bool,
}

/// One function's record, and the offset of an instruction in its code.
#[derive(Clone, Copy)]
pub struct Place {
    record: usize,
    offset: u32,
}

/// The offsets of the header's fields that say where each part of the table begins.
const NAMES: usize = 32;
const UNITS: usize = 40;
const FILES: usize = 48;
const VALUES: usize = 56;
const FUNCTIONS: usize = 64;
const MAX_STEPS: usize = 20_000;
const MAX_INLINED: usize = 16;
const BYTES_AT_ONCE: usize = 256;

impl<'a> Table<'a> {
    pub fn new(source: Source<'a>, size: usize) -> Option<Self> {
        let [version @ (0xf0 | 0xf1), 0xff, 0xff, 0xff, _, _, instruction_bytes] = source(0, 7)?[..] else {
            return None;
        };
        Some(Self { source, size, instruction_bytes, is_before_1_20: version == 0xf0 })
    }

    fn int(&self, at: usize) -> Option<usize> {
        let bytes = (at + 4 <= self.size).then(|| (self.source)(at, 4))??;
        Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
    }

    fn bytes_from(&self, start: usize) -> impl Iterator<Item = u8> {
        let chunks = (start..self.size).step_by(BYTES_AT_ONCE);
        chunks.map_while(|at| (self.source)(at, BYTES_AT_ONCE.min(self.size - at))).flatten()
    }

    fn string(&self, part: usize, offset: usize) -> Option<String> {
        String::from_utf8(self.bytes_from(self.int(part)? + offset).take(1024).take_while(|&byte| byte != 0).collect())
            .ok()
    }

    /// `address` counts from the start of the code.
    pub fn find(&self, address: u32) -> Option<Place> {
        let start = self.int(FUNCTIONS)?;
        let mut candidates = 0..self.int(8)?;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            if self.int(start + 8 * middle)? <= address as usize {
                candidates.start = middle + 1;
            } else {
                candidates.end = middle;
            }
        }
        let row = start + 8 * candidates.start.checked_sub(1)?;
        Some(Place { record: start + self.int(row + 4)?, offset: address.checked_sub(self.int(row)? as u32)? })
    }

    /// Looks `place` up in the run of (value step, address step) pairs that a field of its record names.
    fn value(&self, place: Place, field: usize) -> Option<usize> {
        let start = self.int(place.record + field).filter(|&start| start != 0)?;
        let mut bytes = self.bytes_from(self.int(VALUES)? + start);
        let mut value = -1;
        let mut end = 0;
        for index in 0..MAX_STEPS {
            let step = varint(&mut bytes).filter(|&step| step != 0 || index == 0)?;
            value += -(step & 1) ^ (step >> 1);
            end += varint(&mut bytes)? * i64::from(self.instruction_bytes);
            if i64::from(place.offset) < end {
                return u32::try_from(value).ok().map(|value| value as usize);
            }
        }
        None
    }

    pub fn frame_size(&self, place: Place) -> Option<u64> {
        self.value(place, 16).map(|size| size as u64)
    }

    /// The function, file and line of each call at `place`, inlined ones first. `data` reads a
    /// number from the functions' data, which lies outside the table.
    pub fn calls(&self, mut place: Place, data: impl Fn(usize) -> Option<usize>) -> Vec<(String, String, u32)> {
        let (tables, stride, name, parent) = if self.is_before_1_20 { (40, 20, 12, 16) } else { (44, 16, 4, 8) };
        let inlined = |place: Place| {
            let count = self.int(place.record + 28).filter(|&count| count > 2)?;
            let entry = self.value(place, tables + 8)? * stride + self.int(place.record + tables + 4 * count + 12)?;
            Some((data(entry + name)?, data(entry + parent)? as u32))
        };
        let call = |place: Place, name: Option<usize>| {
            let unit = self.int(place.record + 32)? + self.value(place, 20)?;
            let file = self.string(FILES, self.int(self.int(UNITS)? + 4 * unit)?)?;
            Some((self.string(NAMES, name?)?, file, self.value(place, 24)? as u32))
        };
        let mut calls = Vec::new();
        for _ in 0..MAX_INLINED {
            let Some((name, caller)) = inlined(place) else { break };
            calls.extend(call(place, Some(name)));
            place.offset = caller;
        }
        calls.extend(call(place, self.int(place.record + 4)));
        calls
    }
}

/// Takes one unsigned LEB128 number of up to five bytes from `bytes`.
fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut number = 0;
    for (index, byte) in bytes.take(5).enumerate() {
        number |= i64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_table_gives_a_bounded_answer() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let mut word = || if random.u8(..8) == 0 { random.u32(..) } else { random.u32(..64) * 4 };
            let bytes: Vec<u8> = [0xffff_fff1, 0x0801_0000, 4]
                .into_iter()
                .chain((0..200).map(|_| word()))
                .flat_map(u32::to_le_bytes)
                .collect();
            let table =
                Table::new(Box::new(|at, length| Some(bytes.get(at..at + length)?.to_vec())), bytes.len()).unwrap();
            let calls = table.find(random.u32(..300)).map(|place| table.calls(place, |at| table.int(at)));
            assert!(calls.unwrap_or_default().len() <= MAX_INLINED + 1);
        }
    }
}
