//! The one way to run work that may block, such as reading a file, resolving a name or reading
//! another process's memory. The work runs on another thread, and never on the caller's.

use std::fmt;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::signal;

/// A read from a dead mount keeps its thread for ever, so a worker runs only this many jobs at once.
const MAX_JOBS: usize = 16;

type Task = Box<dyn FnOnce() + Send>;

/// Runs the jobs of one owner, so that an owner whose jobs hang takes no thread from another.
/// A job gets a new thread, unless the worker has a reserved thread and that thread is idle.
#[derive(Clone)]
pub struct Worker {
    name: &'static str,
    /// The reserved thread ends when the last clone of this is dropped.
    reserved: Arc<Mutex<Option<mpsc::Sender<Task>>>>,
    load: Arc<Mutex<Load>>,
}

#[derive(Default)]
struct Load {
    jobs: usize,
    is_reserved_thread_busy: bool,
}

/// Why a job gave no result.
#[derive(Debug)]
pub enum Failure {
    /// No thread could be started, as happens at a pids limit.
    NoThread,
    /// Too many earlier jobs of this worker have not returned.
    EarlierJobsHang,
    Panicked,
    /// The caller stopped waiting. The job may still be running.
    TimedOut,
}

/// The result of some work, to be awaited or waited for. Dropping it does not stop the work.
pub struct Job<T>(oneshot::Receiver<Result<T, Failure>>);

/// Runs one job on a thread of its own.
pub fn run<T: Send + 'static>(
    name: &'static str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Job<T>, Failure> {
    Worker::new(name).run(work)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    pub fn new(name: &'static str) -> Self {
        Self { name, reserved: Arc::default(), load: Arc::default() }
    }

    /// Starts a thread now and keeps it, so that jobs still run once the program has used up its pids.
    /// If no thread can be started, each job tries for its own.
    pub fn reserve(&self) {
        let mut reserved = lock(&self.reserved);
        if reserved.is_none() {
            let (sender, tasks) = mpsc::channel::<Task>();
            let started = start_thread(self.name, move || tasks.into_iter().for_each(|task| task()));
            *reserved = started.ok().map(|()| sender);
        }
    }

    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<Job<T>, Failure> {
        let mut load = lock(&self.load);
        if load.jobs >= MAX_JOBS {
            return Err(Failure::EarlierJobsHang);
        }
        let reserved = lock(&self.reserved).clone().filter(|_| !load.is_reserved_thread_busy);
        let uses_reserved_thread = reserved.is_some();
        let (sender, result) = oneshot::channel();
        let shared_load = Arc::clone(&self.load);
        let task = move || {
            let result = catch_unwind(AssertUnwindSafe(work)).map_err(|_| Failure::Panicked);
            // The thread is free before the result is out, since the caller may run its next job at once.
            let mut load = lock(&shared_load);
            load.jobs -= 1;
            load.is_reserved_thread_busy &= !uses_reserved_thread;
            drop(load);
            let _ = sender.send(result);
        };
        match reserved {
            Some(thread) => thread.send(Box::new(task)).map_err(|_| Failure::Panicked)?,
            None => start_thread(self.name, task).map_err(|_| Failure::NoThread)?,
        }
        load.jobs += 1;
        load.is_reserved_thread_busy |= uses_reserved_thread;
        Ok(Job(result))
    }

    /// Runs `work` and awaits its result.
    pub async fn finish<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
        self.run(work)?.await
    }
}

/// The thread takes no signal, whatever the caller's mask is.
fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let work = || {
        // When musl starts its first thread, it unblocks the signal that a glibc program calls SIGRTMIN.
        signal::block_again();
        work();
    };
    signal::with_all_blocked(|| std::thread::Builder::new().name(name.to_owned()).spawn(work)).map(drop)
}

impl<T> Future for Job<T> {
    type Output = Result<T, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|result| result.unwrap_or(Err(Failure::Panicked)))
    }
}

impl<T> Job<T> {
    /// Blocks for at most `limit`, so it is not for the event loop. After a time-out it may be called again.
    pub fn wait(&mut self, limit: Duration) -> Result<T, Failure> {
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        let started = Instant::now();
        loop {
            if let Poll::Ready(result) = Pin::new(&mut *self).poll(&mut Context::from_waker(&waker)) {
                return result;
            }
            std::thread::park_timeout(limit.checked_sub(started.elapsed()).ok_or(Failure::TimedOut)?);
        }
    }
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoThread => formatter.write_str("no thread could be started, as happens at a pids limit"),
            Self::EarlierJobsHang => write!(formatter, "its last {MAX_JOBS} tries still hang"),
            Self::Panicked => formatter.write_str("an internal error"),
            Self::TimedOut => formatter.write_str("it timed out"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn jobs_in_turn_share_the_reserved_thread_even_after_a_panic() {
        let worker = Worker::new("test");
        worker.reserve();
        let thread = || worker.run(|| std::thread::current().id()).unwrap().wait(PATIENCE).unwrap();
        let first = thread();
        assert!(matches!(worker.run(|| panic!("on purpose")).unwrap().wait(PATIENCE), Err::<(), _>(Failure::Panicked)));
        assert_eq!(thread(), first);
        assert_ne!(first, std::thread::current().id());
    }

    #[test]
    fn a_job_that_hangs_holds_up_neither_the_caller_nor_the_next_job_until_too_many_hang() {
        let worker = Worker::new("test");
        worker.reserve();
        let hang = || {
            let (release, released) = mpsc::channel::<()>();
            (release, worker.run(move || released.recv().is_err()).unwrap())
        };
        let (release, mut job) = hang();
        assert!(matches!(job.wait(Duration::ZERO), Err(Failure::TimedOut)));
        assert_eq!(worker.run(|| 7).unwrap().wait(PATIENCE).unwrap(), 7);
        let _others: Vec<_> = (1..MAX_JOBS).map(|_| hang()).collect();
        assert!(matches!(worker.run(|| ()), Err(Failure::EarlierJobsHang)));
        drop(release);
        assert!(job.wait(PATIENCE).unwrap());
    }
}
