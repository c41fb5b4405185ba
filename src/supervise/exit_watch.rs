//! Notices when the program's runtime begins to exit, and then whether that exit is at work.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Mailbox, Message, census};
use crate::diagnose::{self, ExitState, Watch};
use crate::lifecycle::tree::is_the_program;
use crate::lifecycle::{Event, Stop};
use crate::sys::proc::{Descendants, Task};
use crate::sys::{Pid, worker};

pub const FIRST_SEARCH: Duration = Duration::from_millis(200);
const SLOWEST_SEARCH: Duration = Duration::from_secs(8);
/// An idle runtime is looked at just less often than tini wakes.
const POLL: Duration = Duration::from_millis(1100);
const FASTEST_POLL: Duration = Duration::from_millis(100);
/// A proof that an exit stands still rests on at least this many looks.
const LOOKS_FOR_A_PROOF: u32 = 4;
/// A JVM has more threads than this before it runs any Java.
const FEWEST_THREADS: u64 = 4;
/// The program is near the top of the tree, and a larger tree is a build or a pool of workers.
const MAX_SEARCHED: usize = 32;
/// Whatever else could be the program is near the top of the tree too.
const MAX_RIVALS: usize = 1024;

pub struct ExitWatch {
    /// The pause between two looks at an exit that is under way.
    exit_poll: Duration,
    phase: Phase,
}

enum Phase {
    /// No process has threads enough to be a runtime, which the loop can see without blocking.
    Searching { due: Instant, pause: Duration },
    /// A worker does the rest, since reading a process's memory can block.
    Watching(mpsc::Sender<oneshot::Sender<()>>),
}

impl ExitWatch {
    /// `proof` is how long an exit must stand still to be ended.
    pub fn new(proof: Option<Duration>) -> Self {
        Self {
            exit_poll: proof.map_or(POLL, |proof| (proof / LOOKS_FOR_A_PROOF).clamp(FASTEST_POLL, POLL)),
            phase: Phase::Searching { due: Instant::now() + FIRST_SEARCH, pause: FIRST_SEARCH },
        }
    }

    /// When [`ExitWatch::search`] should be called next.
    pub fn due(&self) -> Option<Instant> {
        if let Phase::Searching { due, .. } = self.phase { Some(due) } else { None }
    }

    pub fn search(&mut self, descendants: &Descendants, mailbox: &Mailbox) {
        let Phase::Searching { pause, .. } = self.phase else { return };
        let pause = slower(pause);
        self.phase = Phase::Searching { due: Instant::now() + pause, pause };
        if candidates(descendants).is_empty() {
            return;
        }
        let (requests, inbox) = mpsc::channel();
        let watcher = Watcher {
            descendants: descendants.clone(),
            mailbox: mailbox.clone(),
            exit_poll: self.exit_poll,
            runtimes: Vec::new(),
            exiting: None,
        };
        if worker::run("exit-watch", move || watcher.run(&inbox, pause)).is_ok() {
            self.phase = Phase::Watching(requests);
        }
    }

    /// Resolves once anything that has changed is in the mailbox.
    pub fn look_now(&self) -> impl Future<Output = ()> + use<> {
        let (reply, answer) = oneshot::channel();
        if let Phase::Watching(requests) = &self.phase {
            let _ = requests.send(reply);
        }
        async { _ = answer.await }
    }
}

fn slower(pause: Duration) -> Duration {
    SLOWEST_SEARCH.min(pause * 2)
}

fn candidates(descendants: &Descendants) -> Vec<Pid> {
    let has_threads = |&pid: &Pid| Task::main(pid).summary().is_some_and(|summary| summary.threads >= FEWEST_THREADS);
    descendants.first(MAX_SEARCHED).into_iter().filter(has_threads).collect()
}

struct Watcher {
    descendants: Descendants,
    mailbox: Mailbox,
    exit_poll: Duration,
    runtimes: Vec<Box<dyn Watch>>,
    /// The process whose exit the lifecycle has been told of.
    exiting: Option<Pid>,
}

impl Watcher {
    fn run(mut self, requests: &mpsc::Receiver<oneshot::Sender<()>>, mut pause: Duration) {
        let mut asker = None::<oneshot::Sender<()>>;
        let mut next_search = Instant::now();
        loop {
            if asker.is_some() || Instant::now() >= next_search {
                self.search();
                next_search = Instant::now() + pause;
                pause = slower(pause);
            }
            let count = self.runtimes.len();
            self.poll();
            if self.runtimes.len() < count {
                // A script may go on to its next program.
                pause = POLL;
                next_search = Instant::now();
            }
            drop(asker.take());
            let wait = match self.exiting {
                Some(_) => self.exit_poll,
                None if self.runtimes.is_empty() => next_search.saturating_duration_since(Instant::now()),
                None => POLL,
            };
            match requests.recv_timeout(wait) {
                Err(RecvTimeoutError::Disconnected) => return,
                request => asker = request.ok(),
            }
        }
    }

    fn is_the_program(&self, pid: Pid) -> bool {
        is_the_program(&census::around(pid, &self.descendants.first(MAX_RIVALS)), pid.as_raw())
    }

    fn search(&mut self) {
        for pid in candidates(&self.descendants) {
            if self.runtimes.iter().all(|runtime| runtime.pid() != pid) && self.is_the_program(pid) {
                self.runtimes.extend(diagnose::watch(pid));
            }
        }
    }

    fn poll(&mut self) {
        for mut runtime in std::mem::take(&mut self.runtimes) {
            let state = runtime.exit_state();
            let is_followed = self.exiting == Some(runtime.pid());
            match state {
                ExitState::Unknown => {}
                // The question is asked at each look, since a script may start its server after its helper.
                ExitState::Exiting { on_signal }
                    if (is_followed || self.exiting.is_none()) && self.is_the_program(runtime.pid()) =>
                {
                    self.follow_exit(runtime.as_mut(), on_signal);
                }
                ExitState::Exiting { .. } | ExitState::Running | ExitState::Gone if is_followed => {
                    self.exiting = None;
                    self.send(Event::ExitOver);
                }
                ExitState::Exiting { .. } | ExitState::Running | ExitState::Gone => {}
            }
            if state != ExitState::Gone {
                self.runtimes.push(runtime);
            }
        }
    }

    fn follow_exit(&mut self, runtime: &mut dyn Watch, on_signal: bool) {
        if self.exiting.replace(runtime.pid()).is_none() {
            self.send(Event::Stopping(Stop::Exiting { pid: runtime.pid().as_raw(), on_signal }));
        }
        if let Some(has_worked) = runtime.has_exit_worked() {
            self.send(if has_worked { Event::ExitAtWork } else { Event::ExitStandsStill });
        }
    }

    fn send(&self, event: Event) {
        let _ = self.mailbox.send(Message::Event(event));
    }
}
