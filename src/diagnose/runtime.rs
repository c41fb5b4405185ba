//! The runtimes that can say more than the kernel does. To add one, implement [`Runtime`] and list it in [`ALL`].

use std::cell::LazyCell;
use std::time::Instant;

use super::Thread;
use super::budget::Budget;
use super::target::Target;
use super::{LIMIT, Process, RuntimeInfo, Scope, Situation, go, jvm, native, node, python, unread};
use crate::lifecycle::Sign;
use crate::sys::Pid;
use crate::sys::proc::Task;
use crate::text;

pub const MAX_EXPLANATION_BYTES: usize = 400;

/// The first that recognises a process gets it. Any program passes for a native one, so that comes last.
static ALL: [Entry; 7] = [
    Entry::of::<jvm::HotSpot>(),
    Entry::of::<python::CPython>(),
    Entry::of::<node::Node>(),
    Entry::of::<go::Go>(),
    Entry::of::<unread::Ruby>(),
    Entry::of::<unread::DotNet>(),
    NATIVE,
];
const NATIVE: Entry = Entry::of::<native::Native>();

/// A value of this type is the runtime as it was found in one process.
pub trait Runtime: Sized {
    /// The runtime's `kind` in a JSON report.
    const KIND: &str;
    /// The runtime's name for a reader.
    const NAME: &str;
    /// The functions in which a pool's thread takes its tasks from the pool's queue.
    const POOL_WORKERS: &[&str] = &[];
    /// A [`Wait::Runtime`](super::Wait::Runtime) that has one of these words is a wait for a lock.
    const LOCK_WAITS: &[&str] = &[];
    /// The runtime's own scheduler holds whatever sleeps, as an event loop does.
    const HAS_SCHEDULER: bool = false;

    /// None if the process is not of this runtime. It only reads.
    fn recognise(target: &Target) -> Option<Self>;

    /// Adds what the runtime knows to the snapshot of its process.
    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget);

    /// Explains a hang that the wait-for graph alone would not. It reads nothing but the snapshot.
    fn explain(process: &Process, situation: &Situation) -> Option<Explanation>;

    /// Whether an answer from the network might end the thread's wait. If not, a cause leaves the connections out.
    fn may_wait_for_a_peer(_thread: &Thread) -> bool {
        true
    }

    /// Starts to watch a running process. None if it is not of this runtime, or has nothing to watch for.
    /// The supervisor calls this again and again on any program, so it must be cheap to refuse.
    fn watch(_target: &Target) -> Option<Box<dyn Watch>> {
        None
    }

    fn info(version: Option<String>) -> RuntimeInfo {
        RuntimeInfo { kind: Self::KIND.to_owned(), version }
    }
}

/// Watches one running process, with no signal and no pause. A call may block, so it belongs on a worker.
pub trait Watch: Send {
    fn exit_state(&mut self) -> ExitState;

    /// Whether the threads that its exit waits for have worked since the last call. None at the first call.
    fn has_exit_worked(&mut self) -> Option<bool>;

    /// The signs that hold now, or that have held since the last call. The lifecycle decides how long one must
    /// last. A reader that is unsure gives none.
    fn signs(&mut self) -> Vec<Sighting> {
        Vec::new()
    }

    /// Whether programs of this runtime use its own locks, and those of the C library only in native code.
    fn has_own_locks(&self) -> bool {
        false
    }

    /// What cannot be watched in this process, and why, in a sentence each.
    fn blind_spots(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A sign, as one look found it.
#[derive(Debug, Clone, PartialEq)]
pub struct Sighting {
    pub sign: Sign,
    /// One clause that says what was seen, such as "main ended with ValueError, and the process stays".
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ExitState {
    Running,
    /// The process has begun an exit that cannot be taken back.
    Exiting {
        on_signal: bool,
    },
    /// The state could not be read this time, which is normal during start-up and garbage collection.
    Unknown,
    /// The process has ended, or has executed something else.
    Gone,
}

/// What a runtime makes of its process.
#[derive(Debug, PartialEq)]
pub struct Explanation {
    /// A sentence or two with no full stop.
    pub text: String,
    /// The threads that the text speaks of, each waiting for the next.
    pub chain: Vec<i32>,
    /// If set, the graph goes on from the last thread, and says what that thread waits for and where.
    pub continues: bool,
}

impl Explanation {
    pub fn complete(text: String, chain: Vec<i32>) -> Self {
        Self { text, chain, continues: false }
    }

    pub fn continued(text: String, chain: Vec<i32>) -> Self {
        Self { text, chain, continues: true }
    }
}

/// One implementation of [`Runtime`], in a form that can be listed with the others.
pub struct Entry {
    kind: &'static str,
    pub name: &'static str,
    pub pool_workers: &'static [&'static str],
    lock_waits: &'static [&'static str],
    pub has_scheduler: bool,
    pub may_wait_for_a_peer: fn(&Thread) -> bool,
    /// Returns false if the process is not of this runtime.
    inspect: fn(&Target, &mut Process, &Scope, &Budget) -> bool,
    explain: fn(&Process, &Situation) -> Option<Explanation>,
    watch: fn(&Target) -> Option<Box<dyn Watch>>,
}

impl Entry {
    const fn of<R: Runtime>() -> Self {
        Self {
            kind: R::KIND,
            name: R::NAME,
            pool_workers: R::POOL_WORKERS,
            lock_waits: R::LOCK_WAITS,
            has_scheduler: R::HAS_SCHEDULER,
            may_wait_for_a_peer: R::may_wait_for_a_peer,
            inspect: |target, process, scope, budget| {
                let Some(runtime) = R::recognise(target) else { return false };
                runtime.inspect(target, process, scope, budget);
                true
            },
            explain: R::explain,
            watch: R::watch,
        }
    }
}

/// The runtime that a snapshot names. One that names none is of a native program.
pub fn find(info: Option<&RuntimeInfo>) -> &'static Entry {
    ALL.iter().find(|entry| info.is_some_and(|info| info.kind == entry.kind)).unwrap_or(&NATIVE)
}

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) {
    let Some(task) = process.live_task() else { return };
    let target = Target::open(task, scope.deadline);
    for entry in &ALL {
        if (entry.inspect)(&target, process, scope, budget) {
            return;
        }
    }
}

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let explanation = (find(process.runtime.as_ref()).explain)(process, situation)?;
    Some(Explanation { text: text::clip(&explanation.text, MAX_EXPLANATION_BYTES), ..explanation })
}

/// Starts to watch a process, if one of the first `limit` runtimes has something to watch for in it.
/// Returns that runtime's place too.
pub fn watch(pid: Pid, limit: usize) -> Option<(usize, Box<dyn Watch>)> {
    let target = LazyCell::new(|| Target::open(Task::main(pid), Instant::now() + LIMIT));
    ALL.iter().take(limit).enumerate().find_map(|(place, entry)| Some((place, (entry.watch)(&target)?)))
}

/// Whether a wait that some runtime has named is a wait for a lock.
pub fn is_lock_wait(what: &str) -> bool {
    ALL.iter().flat_map(|entry| entry.lock_waits).any(|word| what.contains(word))
}
