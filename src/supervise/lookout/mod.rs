//! Keeps a lookout for proofs and signs in the program. The looking is done on a worker, since reading a
//! process's memory can block. This is the loop's side of it.

mod pace;
mod programs;
mod watcher;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use self::pace::Pace;
use self::watcher::Watcher;
use super::{Mailbox, PIDS_FOR_REPORTS};
use crate::lifecycle::Limits;
use crate::report::log;
use crate::sys::proc::{self, Descendants, Task};
use crate::sys::room::Room;
use crate::sys::{Pid, worker};

/// A program that ends sooner than this never pays for the lookout.
pub const FIRST_LOOK: Duration = Duration::from_millis(200);
const LONGEST_WAIT_FOR_A_THREAD: Duration = Duration::from_secs(8);
/// A JVM has more threads than this before it runs any Java.
const THREADS_OF_A_RUNTIME: u64 = 4;
/// The program is near the top of the tree, and a larger tree is a build or a pool of workers.
const MAX_WATCHED: usize = 32;

pub struct Lookout {
    pace: Pace,
    phase: Phase,
}

enum Phase {
    /// The worker has yet to be started.
    Waiting {
        due: Instant,
        pause: Duration,
    },
    Watching(mpsc::Sender<oneshot::Sender<()>>),
    Off,
}

impl Lookout {
    pub fn new(limits: &Limits) -> Self {
        Self { pace: Pace::of(limits), phase: Phase::Waiting { due: Instant::now() + FIRST_LOOK, pause: FIRST_LOOK } }
    }

    pub fn stop(&mut self) {
        self.phase = Phase::Off;
    }

    /// When [`Lookout::start`] should be called next.
    pub fn due(&self) -> Option<Instant> {
        if let Phase::Waiting { due, .. } = self.phase { Some(due) } else { None }
    }

    /// Starts the worker, unless its thread would take a pid that the program may need.
    pub fn start(&mut self, descendants: &Descendants, mailbox: &Mailbox) {
        let Phase::Waiting { pause, .. } = self.phase else { return };
        if !proc::is_usable() {
            log::detail!(event = "not-watched"; "/proc is not usable, so no proof or sign is looked for");
            return self.stop();
        }
        let next_pause = LONGEST_WAIT_FOR_A_THREAD.min(pause * 2);
        self.phase = Phase::Waiting { due: Instant::now() + next_pause, pause: next_pause };
        if Room::own().pids < PIDS_FOR_REPORTS && !descendants.nearest(MAX_WATCHED).into_iter().any(is_a_runtime) {
            if pause == FIRST_LOOK {
                log::detail!(event = "not-watched"; "few pids are to spare, so no proof or sign is looked for yet");
            }
            return;
        }
        let (requests, inbox) = mpsc::channel();
        let watcher = Watcher::new(descendants.clone(), mailbox.clone(), self.pace);
        if worker::run("lookout", move || watcher.run(&inbox)).is_ok() {
            self.phase = Phase::Watching(requests);
        }
    }

    /// Resolves once any news of the runtime's exit is in the mailbox.
    pub fn look_now(&self) -> impl Future<Output = ()> + use<> {
        let (reply, answer) = oneshot::channel();
        if let Phase::Watching(requests) = &self.phase {
            let _ = requests.send(reply);
        }
        async { _ = answer.await }
    }
}

/// One more thread makes no difference to a program that starts them by the dozen.
fn is_a_runtime(pid: Pid) -> bool {
    Task::main(pid).summary().is_some_and(|summary| summary.threads >= THREADS_OF_A_RUNTIME)
}
