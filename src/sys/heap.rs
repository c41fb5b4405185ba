//! The allocator. musl's maps and unmaps pages so often for small blocks that it doubles the time of a
//! check, and dlmalloc may keep a large block's pages for ever. So each gets the sizes that suit it.

use std::alloc::{GlobalAlloc, Layout, System};

use dlmalloc::GlobalDlmalloc;

/// From this size musl gives a block a mapping of its own.
const LARGE: usize = 128 * 1024;

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

fn for_size(size: usize) -> &'static dyn GlobalAlloc {
    if size < LARGE { &GlobalDlmalloc } else { &System }
}

// SAFETY: a block's size is the same when it is freed, so it returns to the allocator that gave it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { for_size(layout.size()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { for_size(layout.size()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { for_size(layout.size()).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if (layout.size() < LARGE) == (size < LARGE) {
            // SAFETY: as above, and the block stays with its allocator.
            return unsafe { for_size(size).realloc(block, layout, size) };
        }
        // SAFETY: the caller promises that `size` makes a valid layout. Both blocks hold what is copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_keeps_its_bytes_as_it_passes_from_one_allocator_to_the_other() {
        let mut bytes: Vec<u8> = (0..100).collect();
        bytes.resize(2 * super::LARGE, 0);
        bytes.truncate(100);
        bytes.shrink_to_fit();
        assert!(bytes.into_iter().eq(0..100));
    }
}
