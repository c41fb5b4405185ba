//! Trying a probe. Each try has a time limit, and none blocks the thread that keeps the deadlines.

mod exec;
mod grpc;
mod local;
mod net;

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use self::exec::settle;
use super::Surroundings;
use super::clock::Mark;
use crate::policy::{Live, Probe};
use crate::sys::file;
use crate::sys::worker::{Failure, Worker};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A try with less time than this left is over.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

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

impl From<Failure> for Miss {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::EarlierJobsHang | Failure::TimedOut => Self::Failed(failure.to_string()),
            Failure::NoThread | Failure::Panicked => Self::Untried(failure.to_string()),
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
    pub worker: Worker,
    /// It stands for a probe of the kubelet's, which asks the pod's own address where ours says loopback.
    is_mirror: bool,
}

impl Prober {
    /// For something that has yet to come up.
    pub fn awaiting(probe: &Probe, settings: &Live, surroundings: &Surroundings) -> Self {
        Self {
            probe: probe.clone(),
            surroundings: surroundings.clone(),
            timeout: settings.timeout.map_or(TIMEOUT, |timeout| timeout.0),
            pause: settings.interval.map_or(LONGEST_PAUSE, |interval| interval.0),
            worker: Worker::new("probe"),
            is_mirror: false,
        }
    }

    pub fn of_liveness(probe: &Probe, settings: &Live, surroundings: &Surroundings) -> Self {
        Self {
            timeout: settings.timeout(),
            pause: settings.interval(),
            ..Self::awaiting(probe, settings, surroundings)
        }
    }

    pub fn mirroring(probe: &Probe, settings: &Live, surroundings: &Surroundings) -> Self {
        Self { is_mirror: true, ..Self::of_liveness(probe, settings, surroundings) }
    }

    /// Whether a try runs on the worker.
    pub fn may_block(&self) -> bool {
        match &self.probe {
            Probe::Tcp(address) | Probe::Grpc { address, .. } => net::known_addresses(address).is_none(),
            Probe::Http { url, .. } => net::known_addresses(&net::address_of(url)).is_none(),
            Probe::Notify => false,
            Probe::Unix(_) | Probe::File { .. } | Probe::Exec(_) | Probe::Process(_) | Probe::Pidfile(_) => true,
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
        let mut heartbeat = local::Heartbeat::new();
        let mut due = Instant::now() + self.pause;
        loop {
            let mark = Mark::now();
            tokio::time::sleep_until(due.into()).await;
            let began = Instant::now();
            let result = match &self.probe {
                Probe::File { path, max_age: Some(max_age) } => {
                    self.in_time(heartbeat.look(self, path, *max_age)).await
                }
                _ => self.in_time(self.ask()).await,
            };
            // If we were paused, so was the program.
            let lateness = began.saturating_duration_since(due) + began.elapsed().saturating_sub(self.timeout);
            if !mark.pause_in(lateness).is_zero() {
                heartbeat.forgive();
                if result.is_ok() {
                    tell(result);
                }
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
            Probe::Unix(path) => self.look(move || net::unix(&path)).await,
            // On the heap, or its TLS state would swell the stack of every run, with a probe or not.
            Probe::Http { url, headers } => Box::pin(net::http(self, &url, &headers)).await,
            Probe::Grpc { address, service } => Box::pin(grpc::check(self, address, &service)).await,
            Probe::File { path, max_age: None } => self.exists(path).await,
            Probe::File { path, max_age } => self.look(move || local::file(&path, max_age)).await,
            Probe::Exec(words) => exec::run(self, words).await,
            Probe::Process(name) => self.look(move || local::process(&name)).await,
            Probe::Pidfile(path) => self.look(move || local::pidfile(&path)).await,
            Probe::Notify => Err(Miss::Failed("it has not sent READY=1".to_owned())),
        }
    }

    /// The time for which a CPU limit holds us back does not count against the program.
    async fn in_time(&self, attempt: impl Future<Output = Result<(), Miss>>) -> Result<(), Miss> {
        let mut attempt = std::pin::pin!(attempt);
        let mark = Mark::now();
        let mut left = self.timeout;
        let result = loop {
            if let Ok(result) = tokio::time::timeout(left, &mut attempt).await {
                break result;
            }
            left = self.timeout.saturating_sub(mark.time_asleep());
            if left < SHORTEST_WAIT {
                break Err(Miss::Failed(format!("no answer in {}", text::duration(self.timeout))));
            }
        };
        result.map_err(|miss| match miss {
            Miss::Failed(why) => Miss::Failed(format!("{}: {why}", self.probe)),
            Miss::Untried(why) => Miss::Untried(format!("{}: {why}", self.probe)),
        })
    }

    /// A program that has taken the last pid leaves us no thread. A file that it has just made is
    /// in the kernel's cache, though, and a look there cannot block.
    async fn exists(&self, path: PathBuf) -> Result<(), Miss> {
        let copy = path.clone();
        match self.worker.finish(move || local::file(&copy, None)).await {
            Err(Failure::NoThread) if file::is_cached(&path) => Ok(()),
            result => result?,
        }
    }

    /// Does work that may block.
    async fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Miss> + Send + 'static,
    ) -> Result<T, Miss> {
        self.worker.finish(work).await?
    }
}
