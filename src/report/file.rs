//! Writes one file on a worker, in order, so that a mount or a FIFO that hangs delays nothing else.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::log;
use crate::sys::worker::{Failure, Job, Worker};

type Write = Box<dyn FnOnce() -> io::Result<()> + Send>;

pub struct FileWriter {
    pub worker: Worker,
    /// The words that follow "cannot write".
    what: Arc<str>,
    queue: Arc<Mutex<Queue>>,
    job: Option<Job<()>>,
}

#[derive(Default)]
struct Queue {
    /// Each write gives the file's whole new state, so a newer one replaces one that has not begun.
    next: Option<Write>,
    is_writing: bool,
}

fn lock(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FileWriter {
    pub fn new(what: String) -> Self {
        Self { worker: Worker::new("report"), what: what.into(), queue: Arc::default(), job: None }
    }

    pub fn submit(&mut self, write: impl FnOnce() -> io::Result<()> + Send + 'static) {
        lock(&self.queue).next = Some(Box::new(write));
        // If no thread can be started, the write stays queued, and `start` is tried again later.
        let _ = self.start();
    }

    pub fn start(&mut self) -> Result<(), Failure> {
        let mut queue = lock(&self.queue);
        if queue.next.is_some() && !queue.is_writing {
            let (shared, what) = (Arc::clone(&self.queue), Arc::clone(&self.what));
            self.job = Some(self.worker.run(move || write_all(&shared, &what))?);
            queue.is_writing = true;
        }
        Ok(())
    }

    pub fn finish(&mut self, deadline: Instant) {
        let limit = deadline.saturating_duration_since(Instant::now());
        let result = self.start().and_then(|()| self.job.take().map_or(Ok(()), |mut job| job.wait(limit)));
        if let Err(failure) = result {
            log::warn(&format!("cannot write {}: {failure}", self.what));
        }
    }
}

fn write_all(queue: &Mutex<Queue>, what: &str) {
    let take_next = || {
        let mut queue = lock(queue);
        queue.is_writing = queue.next.is_some();
        queue.next.take()
    };
    while let Some(write) = take_next() {
        if let Err(error) = write() {
            log::warn(&format!("cannot write {what}: {error}"));
        }
    }
}
