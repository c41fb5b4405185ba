//! Shares out the time of a diagnosis, and waits within it.

use std::time::{Duration, Instant};

/// The moment `margin` before `deadline`.
pub fn before(deadline: Instant, margin: Duration) -> Instant {
    deadline.checked_sub(margin).unwrap_or(deadline)
}

/// The moment at which `share` of the time from now to `deadline` has passed.
pub fn share_of_time(deadline: Instant, share: f32) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now).mul_f32(share)
}

/// Polls `is_done` until it holds or the deadline passes, and returns whether it held.
pub fn wait_until(deadline: Instant, interval: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    while !is_done() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(interval);
    }
    true
}
