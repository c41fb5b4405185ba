//! Lets a diagnosis read what the child writes, such as a dump that the diagnosis asked for.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A dump of 10,000 threads fits in this.
const MAX_CAPTURED_BYTES: usize = 16 << 20;

/// The relay feeds the child's output into this, and it is kept only while a [`Capture`] is open.
#[derive(Clone, Default)]
pub struct Tap(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Only one capture is open at a time, so that two dumps do not mix.
    exclusive: Mutex<()>,
    buffer: Mutex<Buffer>,
}

#[derive(Default)]
struct Buffer {
    streams: [Vec<u8>; 2],
    /// How many more bytes may be kept. It is 0 while no capture is open.
    room: usize,
}

pub struct Capture<'a> {
    buffer: &'a Mutex<Buffer>,
    _exclusive: MutexGuard<'a, ()>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tap {
    /// `stream` is 0 for stdout and 1 for stderr.
    pub fn feed(&self, stream: usize, bytes: &[u8]) {
        let mut buffer = lock(&self.0.buffer);
        let kept = &bytes[..bytes.len().min(buffer.room)];
        buffer.streams[stream].extend(kept);
        buffer.room -= kept.len();
    }

    /// Keeps up to `limit` bytes of what is written from now on.
    pub fn capture(&self, limit: usize) -> Capture<'_> {
        let exclusive = lock(&self.0.exclusive);
        lock(&self.0.buffer).room = limit.min(MAX_CAPTURED_BYTES);
        Capture { buffer: &self.0.buffer, _exclusive: exclusive }
    }
}

impl Capture<'_> {
    /// All that has been captured: first stdout, and then stderr.
    pub fn text(&self) -> String {
        let bytes = lock(self.buffer).streams.join(&b'\n');
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        *lock(self.buffer) = Buffer::default();
    }
}
