//! Keeps the start-up deadline, and listens for a stop, while we read files ahead of the start.
//!
//! A thread that waits on a dead mount cannot even run a signal handler. So a worker stands guard,
//! and if need be it writes the report and exits the process.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::policy::{Output, Tables};
use crate::report::sink::{self, FlushLimit};
use crate::report::{Report, Reporter};
use crate::sys::room::Room;
use crate::sys::signal::Inherited;
use crate::sys::worker;

const POLL: Duration = Duration::from_millis(50);
/// The guard's thread may take a moment to give its pid back, and the program needs one too.
const PIDS_NEEDED: u64 = 2;

#[derive(Clone)]
pub struct StartGuard {
    program: String,
    limit: Option<Duration>,
    signals: Inherited,
    output: Output,
}

impl StartGuard {
    pub fn new(program: String, policy: &Tables, signals: Inherited) -> Self {
        let signals = signals.with_stop_signal(policy.stop_signal());
        Self { program, limit: policy.enforced_startup_timeout(), signals, output: policy.output.clone() }
    }

    /// Runs `work`, which names each path before it touches it. Does not return if the work hangs.
    pub fn around<T>(&self, work: impl FnOnce(&dyn Fn(&Path)) -> T) -> T {
        let (visits, visited) = mpsc::channel::<PathBuf>();
        let guard = self.clone();
        let has_room = Room::own().pids >= PIDS_NEEDED;
        let job = has_room.then(|| worker::run("start-guard", move || guard.stand(&visited)));
        let Some(Ok(mut job)) = job else { return self.signals.interruptible(|| work(&|_| {})) };
        let result = work(&|path| _ = visits.send(path.to_owned()));
        drop(visits);
        // If the guard has given up just now, this waits for the exit.
        let _ = job.wait(Duration::MAX);
        result
    }

    fn stand(&self, visited: &mpsc::Receiver<PathBuf>) {
        let began = Instant::now();
        let mut path = None;
        loop {
            match visited.recv_timeout(POLL) {
                Ok(next) => path = Some(next),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    if let Some(report) = self.reason_to_give_up(began, path.as_deref()) {
                        Reporter::new(self.output.clone()).conclude(&report);
                        sink::flush(FlushLimit::AFTER_FAILURE);
                        std::process::exit(report.code().into());
                    }
                }
            }
        }
    }

    fn reason_to_give_up(&self, began: Instant, path: Option<&Path>) -> Option<Report> {
        let stop = self.signals.pending_stop_request();
        let is_overdue = self.limit.is_some_and(|limit| began.elapsed() >= limit);
        (stop.is_some() || is_overdue).then(|| self.hung("reading", path.unwrap_or(Path::new("a file"))))
    }

    /// The report on a step that was given up. `step` is such as "reading".
    pub fn hung(&self, step: &str, path: &Path) -> Report {
        let path = path.display();
        match (self.signals.pending_stop_request(), self.limit) {
            (Some(stop), _) => Report::stopped_early(stop, &format!("while {step} {path}")),
            (None, limit) => {
                let cause = format!("{step} {path} has not returned; its file system may be hung");
                Report::start_hung(&self.program, limit.unwrap_or_default(), &cause)
            }
        }
    }
}
