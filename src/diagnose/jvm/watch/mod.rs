//! Watches a running JVM through its memory, which needs no flag, signal, pause or writable /tmp.

mod awaited;
mod deadlock;
mod exit;
mod launcher;
mod thrash;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::awaited::Progress;
use self::deadlock::Deadlocks;
pub use self::exit::Hooks;
pub use self::launcher::Launcher;
use self::thrash::Thrash;
use super::hotspot::THREADS_ONCE_STARTED;
use super::memory::{Counters, Heap, Tables};
use crate::diagnose::LIMIT;
use crate::diagnose::runtime::{ExitState, Sighting, Watch};
use crate::diagnose::target::Target;
use crate::lifecycle::Sign;
use crate::sys::Pid;
use crate::sys::memory::Memory;
use crate::sys::proc::{self, Task};

/// An exit counts only after this many readings, since a collector may be half way through moving the object.
const READINGS_TO_CONFIRM: usize = 3;
const BETWEEN_READINGS: Duration = Duration::from_millis(50);
/// A JVM that has started and cannot be read is tried again less and less often, down to this.
const LONGEST_BETWEEN_TRIES: Duration = Duration::from_secs(120);
/// A JVM that is starting under a CPU limit may leave us next to no time, and its symbols are searched only once.
const TIME_TO_FIND_SYMBOLS: Duration = Duration::from_secs(60);

pub struct JvmWatch {
    pid: Pid,
    state: State,
    between_tries: Duration,
}

enum State {
    Starting,
    Unreadable { why: &'static str, tried: Instant },
    Open(Box<Jvm>),
    Gone,
}

/// A JVM that has started, and can be read.
struct Jvm {
    pid: Pid,
    heap: Heap,
    /// The address of libjvm. It can be read for as long as the JVM is there.
    library: u64,
    /// The `java` launcher ends with its JVM. A program that embeds one may outlive it.
    has_launcher: bool,
    hooks: Hooks,
    is_exiting: bool,
    /// It is set once the JVM has begun to exit.
    progress: Option<Progress>,
    are_threads_known: bool,
    counters: Counters,
    thrash: Thrash,
    deadlocks: Deadlocks,
    launcher: Option<Launcher>,
}

impl JvmWatch {
    /// None unless the process has a JVM, or is the launcher that is about to load one.
    pub fn open(target: &Target) -> Option<Self> {
        match State::of(target) {
            State::Gone => None,
            state => Some(Self { pid: target.task.pid, state, between_tries: Duration::ZERO }),
        }
    }

    fn jvm(&mut self) -> Option<&mut Jvm> {
        let is_due = match self.state {
            State::Starting => true,
            State::Unreadable { tried, .. } => tried.elapsed() >= self.between_tries,
            State::Open(_) | State::Gone => false,
        };
        if is_due {
            if matches!(self.state, State::Unreadable { .. }) {
                self.between_tries = (self.between_tries * 2).clamp(Duration::from_secs(1), LONGEST_BETWEEN_TRIES);
            }
            self.state = State::of(&Target::open(Task::main(self.pid), Instant::now() + LIMIT));
        }
        if let State::Open(jvm) = &mut self.state { Some(jvm) } else { None }
    }
}

impl State {
    fn of(target: &Target) -> Self {
        let task = target.task;
        let has_launcher = target.images.has("libjli.so");
        let Some(library) = target.images.mapping("libjvm.so") else {
            return if has_launcher { Self::Starting } else { Self::Gone };
        };
        // The launcher starts more threads only after libjvm has filled in its tables.
        if task.stat().is_none_or(|stat| stat.threads < THREADS_ONCE_STARTED) {
            return if has_launcher { Self::Starting } else { Self::Gone };
        }
        let unreadable = |why| Self::Unreadable { why, tried: Instant::now() };
        if Memory::is_refused(task) {
            return unreadable("we may not read its memory");
        }
        let Some(tables) = Tables::load(task, library).map(Arc::new) else {
            return unreadable("its libjvm.so is not HotSpot's, or has been replaced on disk");
        };
        let Some(heap) = Heap::of(&tables) else {
            return match tables.java_threads() {
                // A program may load the library and never start it.
                Some(0) if !has_launcher => Self::Gone,
                Some(..THREADS_ONCE_STARTED) => Self::Starting,
                _ => unreadable("the layout of its heap is not known"),
            };
        };
        let threads = tables.glances().unwrap_or_default();
        Self::Open(Box::new(Jvm {
            pid: task.pid,
            are_threads_known: threads.iter().any(|glance| heap.status(glance.thread).is_some()),
            heap,
            library: library.range.start,
            has_launcher,
            hooks: Hooks::new(),
            is_exiting: false,
            progress: None,
            counters: Counters::find(target.images.named("libjvm.so"), Instant::now() + TIME_TO_FIND_SYMBOLS),
            thrash: Thrash::default(),
            deadlocks: Deadlocks::default(),
            launcher: Launcher::of(task.pid).filter(|_| has_launcher),
        }))
    }
}

impl Watch for JvmWatch {
    fn exit_state(&mut self) -> ExitState {
        if let Some(jvm) = self.jvm() {
            return jvm.exit_state();
        }
        if matches!(self.state, State::Gone) { ExitState::Gone } else { ExitState::Unknown }
    }

    fn has_exit_worked(&mut self) -> Option<bool> {
        let jvm = self.jvm()?;
        match &mut jvm.progress {
            Some(progress) => Some(progress.has_worked(&jvm.heap)),
            None => {
                jvm.progress = Some(Progress::start(jvm.pid));
                None
            }
        }
    }

    fn signs(&mut self) -> Vec<Sighting> {
        self.jvm().map(Jvm::signs).unwrap_or_default()
    }

    fn has_own_locks(&self) -> bool {
        true
    }

    fn blind_spots(&self) -> Vec<String> {
        match &self.state {
            State::Starting | State::Gone => Vec::new(),
            State::Unreadable { why, .. } => vec![format!("nothing in the JVM can be watched, as {why}")],
            State::Open(jvm) => jvm.blind_spots(),
        }
    }
}

impl Jvm {
    fn exit_state(&mut self) -> ExitState {
        let readings = if self.is_exiting { 1 } else { READINGS_TO_CONFIRM };
        self.is_exiting = false;
        for reading in 0..readings {
            if reading > 0 {
                std::thread::sleep(BETWEEN_READINGS);
            }
            match self.hooks.have_started(&self.heap) {
                Some(true) => {}
                Some(false) => return ExitState::Running,
                None if self.heap.tables.memory.word(self.library).is_none() => return ExitState::Gone,
                None => return ExitState::Unknown,
            }
        }
        self.is_exiting = true;
        let names: Vec<String> = proc::threads(self.pid).iter().filter_map(|task| Some(task.stat()?.name)).collect();
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        if !self.has_launcher && !has("VM Thread") {
            return ExitState::Running;
        }
        ExitState::Exiting { on_signal: has("SIGTERM handler") || has("SIGINT handler") || has("SIGHUP handler") }
    }

    fn signs(&mut self) -> Vec<Sighting> {
        // Whatever holds up an exit is a stuck exit, which has its own deadline and its own code.
        if self.is_exiting {
            return Vec::new();
        }
        let thrash = self.counters.read(&self.heap.tables).and_then(|reading| self.thrash.look(reading));
        let threads = self.heap.tables.glances().unwrap_or_default();
        let has_main_failed = self.launcher.as_mut().is_some_and(|it| it.has_main_failed(&self.heap.tables, &threads));
        let failed_exit = has_main_failed.then(|| "the JVM has a failure code ready, and does not exit".to_owned());
        let deadlock = self.deadlocks.look(&self.heap, &threads);
        let found = [(Sign::Deadlock, deadlock), (Sign::GcThrash, thrash), (Sign::FailedExit, failed_exit)];
        found.into_iter().filter_map(|(sign, detail)| Some(Sighting { sign, detail: detail? })).collect()
    }

    fn blind_spots(&self) -> Vec<String> {
        let spots = [
            (self.are_threads_known, "deadlocks in the JVM cannot be seen, as the layout of its threads is not known"),
            (
                !self.launcher.as_ref().is_some_and(Launcher::has_given_up),
                "whether main threw is not known, as the launcher's exit code could not be read",
            ),
            (
                self.heap.tables.flag("UsePerfData") != Some(false),
                "the JVM's time in garbage collection cannot be read, as it keeps no counters (-XX:-UsePerfData)",
            ),
            (
                self.counters.has_error_counts(),
                "the JVM's OutOfMemoryErrors cannot be counted, as its libjvm.so has no symbol table",
            ),
        ];
        spots.into_iter().filter(|(is_seen, _)| !is_seen).map(|(_, spot)| spot.to_owned()).collect()
    }
}
