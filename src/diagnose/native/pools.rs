//! Recognises the idle workers of well-known thread pools.

use super::Call;
use crate::diagnose::{State, Thread, Wait};

/// The functions in which a worker waits for work.
const WAITS_FOR_WORK: [&str; 6] = [
    "tokio::runtime::scheduler::multi_thread::worker::",
    "tokio::runtime::blocking::pool::Inner::run",
    "rayon_core::sleep::",
    "gomp_thread_start",
    "__kmp_fork_barrier",
    "background_thread_entry",
];

pub fn is_idle(thread: &Thread, calls: &[Call]) -> bool {
    if thread.state != State::Sleeping || !matches!(thread.wait, Some(Wait::Futex | Wait::Events { .. })) {
        return false;
    }
    let has = |calls: &[Call], part: &str| calls.iter().any(|call| call.function().contains(part));
    let waiting_at =
        calls.iter().position(|call| WAITS_FOR_WORK.iter().any(|place| call.function().starts_with(place)));
    let inner = &calls[..waiting_at.unwrap_or(calls.len())];
    // A task's own code may have been inlined into the pool's.
    let is_working = inner.iter().any(|call| !call.is_library) || has(inner, "::task::");
    // These libraries are shipped stripped, so their loop has no name.
    let is_in_pool = ["libgomp", "libomp", "libuv"].iter().any(|pool| calls.iter().any(|it| it.file.starts_with(pool)));
    thread.name == "jemalloc_bg_thd"
        || calls.windows(2).any(|pair| pair[0].function() == "uv_cond_wait" && pair[1].function() == "worker")
        || !is_working && (waiting_at.is_some() || is_in_pool && !has(calls, "GOMP_"))
}
