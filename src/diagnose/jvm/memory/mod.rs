//! Reads a running JVM's structures, with no signal and no pause. The JVM may change any of them between
//! two reads, so a failed read is normal and means only "not known this time".

mod classes;
mod code;
mod counters;
mod heap;
mod locks;
mod methods;
mod stacks;
mod tables;
mod threads;
mod virtual_threads;

pub use classes::ClassSearch;
pub use counters::{Counters, Reading};
pub use heap::Heap;
pub use locks::{Blocker, BlockerKind, Locks, Owner};
pub use stacks::Stacks;
pub use tables::Tables;
pub use threads::{Glance, status};
pub use virtual_threads::Unmounted;

/// The little-endian number at `offset` in a block that has been read already.
fn number_in(block: &[u8], offset: u64, length: usize) -> Option<u64> {
    let bytes = block.get(usize::try_from(offset).ok()?..)?.get(..length)?;
    Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
