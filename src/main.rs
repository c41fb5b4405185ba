//! unwedge: a container init for programs that fail without exiting.
#![no_main]

/// musl's allocator maps and unmaps pages so often that it takes a third of the time of a check.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

unwedge::entry_point!(unwedge::run);
