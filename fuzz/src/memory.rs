//! Stands in for `sys::memory`: a real process's memory, seen with damage where the input says.
//! Random bytes would never get past a reader's first checks. The process itself is not changed.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::panic::Location;

pub use crate::sys::intact_memory::Mapping;
use crate::sys::{intact_memory, proc::Task};

const PATCH_BYTES: usize = 16;
const MAX_RANGE_BYTES: u64 = 16 << 20;
const MAX_STRING_BYTES: usize = 256;

/// An address and a length.
type Read = (u64, usize);

/// What an undamaged look read.
#[derive(Default)]
pub struct Recording {
    contents: HashMap<Read, Vec<u8>>,
    /// By the line that read and the depth of its stack. So a field that is read once is damaged as
    /// often as a table of thousands of rows.
    sites: BTreeMap<(Location<'static>, usize), Vec<Read>>,
}

struct Patch {
    address: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct View {
    recording: Recording,
    is_recording: bool,
    patches: Vec<Patch>,
}

thread_local!(static VIEW: RefCell<View> = RefCell::default());

impl Recording {
    pub fn of<T>(look: impl FnOnce() -> T) -> (Self, T) {
        VIEW.set(View { is_recording: true, ..View::default() });
        let seen = look();
        (VIEW.take().recording, seen)
    }

    pub fn damaged(&mut self, input: &[u8], look: impl FnOnce()) {
        let patches = input.as_chunks().0.iter().filter_map(|bytes| self.patch(bytes)).collect();
        VIEW.set(View { recording: std::mem::take(self), is_recording: false, patches });
        look();
        *self = VIEW.take().recording;
    }

    fn pick(&self, site: u8, index: usize) -> Option<Read> {
        let reads = self.sites.values().nth(usize::from(site).checked_rem(self.sites.len())?)?;
        Some(reads[index % reads.len()])
    }

    fn patch(&self, &[site, a, b, c, d, e, width, kind, ref operand @ ..]: &[u8; PATCH_BYTES]) -> Option<Patch> {
        let (start, length) = self.pick(site, u16::from_le_bytes([a, b]).into())?;
        let width = length.min(1 << (width % 4));
        let offset = (u32::from_le_bytes([c, d, e, 0]) as usize).checked_rem(length.checked_div(width)?)? * width;
        let word = |read, offset| Some(little_endian(self.contents.get(&read)?.get(offset..)?));
        let (number, small) = (u64::from_le_bytes(*operand), i64::from(operand[0] as i8));
        let other = || self.pick(operand[1], (number >> 16) as usize);
        let value = match kind % 5 {
            0 => number,
            1 => small as u64,
            2 => word((start, length), offset)?.wrapping_add_signed(small),
            // These two make loops, and pointers to the wrong kind of object.
            3 => word(other()?, 0)?,
            _ => other()?.0.wrapping_add_signed(small),
        };
        Some(Patch { address: start + offset as u64, bytes: value.to_le_bytes()[..width].to_vec() })
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub struct Memory(intact_memory::Memory);

impl Memory {
    pub fn open(task: Task) -> Option<Self> {
        intact_memory::Memory::open(task).map(Self)
    }

    pub fn is_refused(task: Task) -> bool {
        intact_memory::Memory::is_refused(task)
    }

    #[track_caller]
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let (read, caller) = ((address, length), *Location::caller());
        VIEW.with_borrow_mut(|View { recording, is_recording, patches }| {
            let known = recording.contents.get(&read).cloned();
            let is_new = known.is_none();
            let mut bytes = known.or_else(|| self.0.bytes(address, length))?;
            if *is_recording && is_new {
                recording.contents.insert(read, bytes.clone());
                recording.sites.entry((caller, (&raw const read).addr())).or_default().push(read);
            }
            for patch in patches.iter().filter(|patch| patch.address.wrapping_sub(address) < length as u64) {
                let damaged = &mut bytes[(patch.address - address) as usize..];
                damaged.iter_mut().zip(&patch.bytes).for_each(|(byte, new)| *byte = *new);
            }
            Some(bytes)
        })
    }

    #[track_caller]
    pub fn number(&self, address: u64, length: usize) -> Option<u64> {
        Some(little_endian(&self.bytes(address, length)?))
    }

    #[track_caller]
    pub fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// One read, so that the whole range counts as one site.
    #[track_caller]
    pub fn words(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        let length = range.end.saturating_sub(range.start).min(MAX_RANGE_BYTES);
        let bytes = self.bytes(range.start, length as usize).unwrap_or_default();
        Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))).into_iter()
    }

    #[track_caller]
    pub fn string(&self, address: u64) -> Option<String> {
        let Some(bytes) = self.bytes(address, MAX_STRING_BYTES) else { return self.0.string(address) };
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    }
}
