//! Looks for a JVM among the descendants, and notices when it begins to exit.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Mailbox, Message};
use crate::diagnose::{self, ExitState, Watch, is_the_program};
use crate::lifecycle::{Event, Stop};
use crate::sys::proc::{Descendants, Task};
use crate::sys::{Pid, signal};

const FIRST_SEARCH: Duration = Duration::from_millis(200);
const SLOWEST_SEARCH: Duration = Duration::from_secs(8);
/// Just less often than tini wakes.
const POLL: Duration = Duration::from_millis(1100);
/// A JVM has more than this before it runs any Java.
const FEWEST_THREADS: u64 = 4;
/// The program is near the top of the tree, and a larger tree is a build or a pool of workers.
const MAX_SEARCHED: usize = 32;

pub enum JvmWatch {
    /// Nothing has threads enough to be a JVM, which reading `stat` shows with no thread of ours.
    Waiting { due: Instant, pause: Duration },
    /// A thread does the rest, since reading a process's memory can block.
    Watching(mpsc::Sender<oneshot::Sender<()>>),
}

impl JvmWatch {
    pub fn new() -> Self {
        Self::Waiting { due: Instant::now() + FIRST_SEARCH, pause: FIRST_SEARCH }
    }

    pub fn due(&self) -> Option<Instant> {
        if let Self::Waiting { due, .. } = self { Some(*due) } else { None }
    }

    pub fn search(&mut self, child: Pid, descendants: &Descendants, mailbox: &Mailbox) {
        let Self::Waiting { pause, .. } = *self else { return };
        let pause = slower(pause);
        *self = Self::Waiting { due: Instant::now() + pause, pause };
        if !candidates(descendants).is_empty() {
            let (requests, inbox) = mpsc::channel();
            let watcher = Watcher {
                child,
                descendants: descendants.clone(),
                mailbox: mailbox.clone(),
                jvms: Vec::new(),
                exiting: None,
            };
            if signal::spawn_thread("jvm-watch", move || watcher.run(&inbox, pause)).is_ok() {
                *self = Self::Watching(requests);
            }
        }
    }

    /// Resolves once anything that has changed is in the mailbox.
    pub fn look_now(&self) -> impl Future<Output = ()> + use<> {
        let (reply, answer) = oneshot::channel();
        if let Self::Watching(requests) = self {
            let _ = requests.send(reply);
        }
        async { _ = answer.await }
    }
}

fn slower(pause: Duration) -> Duration {
    SLOWEST_SEARCH.min(pause * 2)
}

fn candidates(descendants: &Descendants) -> Vec<Pid> {
    let has_threads = |&pid: &Pid| Task::main(pid).stat().is_some_and(|stat| stat.threads >= FEWEST_THREADS);
    descendants.first(MAX_SEARCHED).into_iter().filter(has_threads).collect()
}

struct Watcher {
    child: Pid,
    descendants: Descendants,
    mailbox: Mailbox,
    jvms: Vec<(Pid, Box<dyn Watch>)>,
    exiting: Option<Pid>,
}

impl Watcher {
    fn run(mut self, requests: &mpsc::Receiver<oneshot::Sender<()>>, mut pause: Duration) {
        let (mut asker, mut next_search) = (None::<oneshot::Sender<()>>, Instant::now());
        loop {
            if asker.is_some() || Instant::now() >= next_search {
                self.search();
                next_search = Instant::now() + pause;
                pause = slower(pause);
            }
            if self.poll() {
                // A script may go on to its next JVM.
                (pause, next_search) = (POLL, Instant::now());
            }
            drop(asker.take());
            let wait = if self.jvms.is_empty() { next_search.saturating_duration_since(Instant::now()) } else { POLL };
            match requests.recv_timeout(wait) {
                Err(RecvTimeoutError::Disconnected) => return,
                request => asker = request.ok(),
            }
        }
    }

    fn search(&mut self) {
        for pid in candidates(&self.descendants) {
            if self.jvms.iter().all(|(known, _)| *known != pid) && is_the_program(pid, self.child, &self.descendants) {
                self.jvms.extend(diagnose::watch(pid).map(|watch| (pid, watch)));
            }
        }
    }

    /// True if a JVM has gone.
    fn poll(&mut self) -> bool {
        let before = self.jvms.len();
        let send = |event| _ = self.mailbox.send(Message::Event(event));
        self.jvms.retain_mut(|&mut (pid, ref mut watch)| {
            let state = watch.exit_state();
            match state {
                ExitState::Exiting { on_signal }
                    if self.exiting.is_none() && is_the_program(pid, self.child, &self.descendants) =>
                {
                    self.exiting = Some(pid);
                    send(Event::Stopping(if on_signal { Stop::JvmSignalled } else { Stop::JvmExiting }(pid.as_raw())));
                }
                ExitState::Running | ExitState::Gone if self.exiting == Some(pid) => {
                    self.exiting = None;
                    send(Event::JvmSettled);
                }
                _ => {}
            }
            state != ExitState::Gone
        });
        self.jvms.len() < before
    }
}
