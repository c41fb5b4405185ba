//! The probes that look at this machine: a file, a process, a pid file. Each of them may block.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::{Miss, Prober};
use crate::supervise::find;
use crate::sys::identity::Identity;
use crate::sys::proc::{self, Task};
use crate::sys::{Pid, signal};
use crate::text;

const MAX_PIDFILE: u64 = 4096;

pub fn file(path: &Path, max_age: Option<Duration>) -> Result<(), Miss> {
    match (path.metadata()?.modified()?.elapsed().unwrap_or_default(), max_age) {
        (age, Some(max_age)) if age > max_age => Err(stale(age)),
        _ => Ok(()),
    }
}

fn stale(age: Duration) -> Miss {
    Miss::Failed(format!("last changed {} ago", text::duration(age)))
}

/// A heartbeat file, aged from when we saw it change. So neither a step of the wall clock nor a
/// file server's own clock can make it old.
pub struct Heartbeat {
    stamp: Option<SystemTime>,
    changed: Instant,
    is_forgiven: bool,
}

impl Heartbeat {
    pub fn new() -> Self {
        Self { stamp: None, changed: Instant::now(), is_forgiven: false }
    }

    /// The next look counts as a change.
    pub fn forgive(&mut self) {
        self.is_forgiven = true;
    }

    pub async fn look(&mut self, prober: &Prober, path: &Path, max_age: Duration) -> Result<(), Miss> {
        let path = path.to_owned();
        let stamp = prober.look(move || Ok(path.metadata()?.modified()?)).await;
        let new = stamp.as_ref().ok().copied().or(self.stamp);
        if std::mem::take(&mut self.is_forgiven) | (std::mem::replace(&mut self.stamp, new) != new) {
            self.changed = Instant::now();
        }
        match self.changed.elapsed() {
            age if age > max_age => stamp.and(Err(stale(age))),
            _ => Ok(()),
        }
    }
}

pub fn process(name: &str) -> Result<(), Miss> {
    match proc::is_usable() && Task::main(Pid::this()).stat().is_some() {
        false => Err(Miss::Untried("/proc cannot be read".to_owned())),
        true if find::named(name).is_empty() => Err(Miss::Failed("no process of that name is running".to_owned())),
        true => Ok(()),
    }
}

pub fn pidfile(path: &Path) -> Result<(), Miss> {
    let mut bytes = Vec::new();
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?
        .take(MAX_PIDFILE)
        .read_to_end(&mut bytes)?;
    // PostgreSQL writes more lines after the first.
    let text = String::from_utf8_lossy(&bytes);
    let pid = text.trim_start_matches('\u{feff}').split_whitespace().next().and_then(|word| word.parse().ok());
    let pid =
        Pid::from_raw(pid.filter(|&pid| pid > 0).ok_or_else(|| Miss::Failed("it holds no process id".to_owned()))?);
    // /proc may be missing, or hide another user's process.
    let exists = || signal::send(pid, 0) != Err(nix::errno::Errno::ESRCH);
    match Identity::of(pid).map_or_else(exists, |found| found.is_alive()) {
        true => Ok(()),
        false => Err(Miss::Failed(format!("process {pid} has ended"))),
    }
}
