//! A real process's memory, seen with damage where the input says.
//! Random bytes would never get past a reader's first checks. The process itself is not changed.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::panic::Location;

use unwedge::internals::sys::memory::READ_HOOK;

const PATCH_BYTES: usize = 16;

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
        READ_HOOK.get_or_init(|| on_read);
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

/// What was recorded is read again as it was then, so that an input does the same while the specimen runs on.
fn on_read(bytes: &mut [u8], address: u64, caller: Location<'static>) {
    let read = (address, bytes.len());
    VIEW.with_borrow_mut(|View { recording, is_recording, patches }| {
        if let Some(known) = recording.contents.get(&read) {
            bytes.copy_from_slice(known);
        } else if *is_recording {
            recording.contents.insert(read, bytes.to_vec());
            recording.sites.entry((caller, (&raw const read).addr())).or_default().push(read);
        }
        for patch in patches.iter().filter(|patch| patch.address.wrapping_sub(address) < read.1 as u64) {
            let damaged = &mut bytes[(patch.address - address) as usize..];
            damaged.iter_mut().zip(&patch.bytes).for_each(|(byte, new)| *byte = *new);
        }
    });
}
