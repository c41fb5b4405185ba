//! Trying a probe. Each try has a time limit, and none blocks the thread that keeps the deadlines.

mod exec;
mod local;
mod net;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub use self::exec::settle;
use super::Surroundings;
use super::clock::SLACK;
use crate::policy::{Live, Probe};
use crate::sys::signal;
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Of one probe. A look-up, or a file on a dead mount, may keep its thread for ever.
const MAX_HUNG: usize = 8;
const NO_THREAD: &str = "cannot start a thread";

/// Why a probe did not succeed.
#[derive(Debug)]
pub enum Miss {
    Failed(String),
    /// We could not try, which says nothing about the program.
    Untried(String),
}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS) => Self::Untried(text::reason(&error)),
            _ => Self::Failed(text::reason(&error)),
        }
    }
}

#[derive(Clone)]
pub struct Prober {
    pub probe: Probe,
    surroundings: Surroundings,
    timeout: Duration,
    /// Between two tries, at the most.
    pause: Duration,
    threads: Arc<AtomicUsize>,
}

impl Prober {
    /// For something that has yet to come up.
    pub fn awaiting(probe: &Probe, settings: &Live, surroundings: &Surroundings) -> Self {
        Self {
            probe: probe.clone(),
            surroundings: surroundings.clone(),
            timeout: settings.timeout.map_or(TIMEOUT, |timeout| timeout.0),
            pause: settings.interval.map_or(LONGEST_PAUSE, |interval| interval.0),
            threads: Arc::default(),
        }
    }

    pub fn of_liveness(probe: &Probe, settings: &Live, surroundings: &Surroundings) -> Self {
        Self {
            timeout: settings.timeout(),
            pause: settings.interval(),
            ..Self::awaiting(probe, settings, surroundings)
        }
    }

    /// Tries until the probe succeeds, and tells of each failure.
    pub async fn until_up(&self, mut on_failure: impl FnMut(String)) {
        let mut pause = FIRST_PAUSE.min(self.pause);
        while let Err(failure) = self.attempt().await {
            on_failure(failure);
            tokio::time::sleep(pause).await;
            pause = self.pause.min(pause * 2);
        }
    }

    pub async fn attempt(&self) -> Result<(), String> {
        self.in_time(self.ask()).await.map_err(|(Miss::Failed(why) | Miss::Untried(why))| why)
    }

    /// Tries at each interval, and tells each result.
    pub async fn for_ever(&self, mut tell: impl FnMut(Result<(), Miss>)) {
        let (mut heartbeat, mut due) = (local::Heartbeat::new(), Instant::now() + self.pause);
        loop {
            tokio::time::sleep_until(due.into()).await;
            let began = Instant::now();
            let result = match &self.probe {
                Probe::File { path, max_age: Some(max_age) } => {
                    self.in_time(heartbeat.look(self, path, *max_age)).await
                }
                _ => self.in_time(self.ask()).await,
            };
            // If we were paused, so was the program.
            if began > due + SLACK || began.elapsed() > self.timeout + SLACK {
                heartbeat.forgive();
                result.into_iter().for_each(|()| tell(Ok(())));
                due = Instant::now() + self.pause;
            } else {
                tell(result);
                due = Instant::now().max(began + self.pause);
            }
        }
    }

    async fn ask(&self) -> Result<(), Miss> {
        match self.probe.clone() {
            Probe::Tcp(address) => net::connect(self, address).await.map(drop),
            Probe::Unix(path) => net::unix(&path).await,
            // On the heap, or its TLS state would swell the stack of every run, with a probe or not.
            Probe::Http(url) => Box::pin(net::http(self, &url)).await,
            Probe::File { path, max_age } => self.look(move || local::file(&path, max_age)).await,
            Probe::Exec(words) => exec::run(self, words).await,
            Probe::Process(name) => self.look(move || local::process(&name)).await,
            Probe::Pidfile(path) => self.look(move || local::pidfile(&path)).await,
            Probe::Notify => Err(Miss::Failed("it has not sent READY=1".to_owned())),
        }
    }

    async fn in_time(&self, attempt: impl Future<Output = Result<(), Miss>>) -> Result<(), Miss> {
        let late = |_| Err(Miss::Failed(format!("no answer in {}", text::duration(self.timeout))));
        tokio::time::timeout(self.timeout, attempt).await.unwrap_or_else(late).map_err(|miss| match miss {
            Miss::Failed(why) => Miss::Failed(format!("{}: {why}", self.probe)),
            Miss::Untried(why) => Miss::Untried(format!("{}: {why}", self.probe)),
        })
    }

    /// At a pids limit it looks from this thread, since not to look could doom a healthy child.
    async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce() -> Result<T, Miss> + Clone + Send + 'static,
    ) -> Result<T, Miss> {
        match self.apart(look.clone()).await {
            Err(Miss::Untried(why)) if why.starts_with(NO_THREAD) => look(),
            result => result,
        }
    }

    /// Does work that may block on a thread of its own.
    async fn apart<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Miss> + Send + 'static,
    ) -> Result<T, Miss> {
        if self.threads.load(Ordering::Relaxed) >= MAX_HUNG {
            return Err(Miss::Failed(format!("its last {MAX_HUNG} tries still hang")));
        }
        let (threads, (sender, answer)) = (Arc::clone(&self.threads), oneshot::channel());
        let started = signal::spawn_thread("probe", move || {
            threads.fetch_add(1, Ordering::Relaxed);
            let _ = sender.send(work());
            threads.fetch_sub(1, Ordering::Relaxed);
        });
        started.map_err(|error| Miss::Untried(format!("{NO_THREAD}: {}", text::reason(&error))))?;
        answer.await.unwrap_or_else(|_| Err(Miss::Untried("the try failed".to_owned())))
    }
}
