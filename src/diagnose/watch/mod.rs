//! Looks for proofs and signs in a running program, with no signal and no pause. A look may block, so it
//! belongs on a worker. What is true of any program is read here, and each runtime adds its own.

mod accepts;
mod file_locks;
mod mutexes;

use self::accepts::Accepts;
use self::mutexes::Mutexes;
use super::budget;
use super::runtime::{self, ExitState, Sighting, Watch};
use crate::lifecycle::Sign;
use crate::sys::Pid;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;
use crate::sys::room::Room;

/// A runtime may be loaded and not yet be set up, so it is tried this often after each change of the code.
const TRIES_TO_RECOGNISE: u8 = 3;
/// A look at fewer threads costs less memory than the kernel's own count may be off by.
const MANY_THREADS: u64 = 256;

/// Watches one process.
pub struct ProcessWatch {
    pub pid: Pid,
    /// The runtime's watch, and that runtime's place in the order of recognition.
    runtime: Option<(usize, Box<dyn Watch>)>,
    /// How much code the process had mapped at the last look. An exec or a new library changes it.
    code_size: Option<(u64, u64)>,
    tries_left: u8,
    threads: u64,
    mutexes: Mutexes,
}

/// What one look at a process found.
#[derive(Default)]
pub struct Seen {
    pub sightings: Vec<Sighting>,
    /// A cycle of locks leaves no thread able to run, and none has run since the last look.
    pub is_wholly_deadlocked: bool,
}

impl ProcessWatch {
    pub fn new(pid: Pid) -> Self {
        Self { pid, runtime: None, code_size: None, tries_left: 0, threads: 0, mutexes: Mutexes::new(pid) }
    }

    /// Finds out which runtime the process has, if it may have a new one. False if the process has ended.
    pub fn recognise(&mut self) -> bool {
        let Some(status) = Task::main(self.pid).status() else { return false };
        self.threads = status.threads().unwrap_or(0);
        if std::mem::replace(&mut self.code_size, status.code_size()) != status.code_size() {
            self.tries_left = TRIES_TO_RECOGNISE;
        }
        if self.tries_left > 0 {
            self.tries_left -= 1;
            let place = self.runtime.as_ref().map_or(usize::MAX, |(place, _)| *place);
            self.runtime = runtime::watch(self.pid, place).or(self.runtime.take());
        }
        true
    }

    pub fn exit_state(&mut self) -> ExitState {
        let Some((_, watch)) = &mut self.runtime else { return ExitState::Running };
        let state = watch.exit_state();
        if state == ExitState::Gone {
            self.runtime = None;
            self.tries_left = TRIES_TO_RECOGNISE;
        }
        state
    }

    pub fn has_exit_worked(&mut self) -> Option<bool> {
        if self.lacks_room() {
            return None;
        }
        self.runtime.as_mut()?.1.has_exit_worked()
    }

    fn lacks_room(&self) -> bool {
        self.threads > MANY_THREADS && Room::own().memory < budget::least_spare(self.threads)
    }

    pub fn look(&mut self) -> Seen {
        if self.lacks_room() {
            return Seen::default();
        }
        let mut sightings = self.runtime.as_mut().map_or_else(Vec::new, |(_, watch)| watch.signs());
        let has_own_locks = self.runtime.as_ref().is_some_and(|(_, watch)| watch.has_own_locks());
        let cycle = self.mutexes.look(has_own_locks);
        let has_deadlock = |sightings: &[Sighting]| sightings.iter().any(|seen| seen.sign == Sign::Deadlock);
        if !has_deadlock(&sightings) {
            sightings.extend(cycle);
        }
        Seen { is_wholly_deadlocked: has_deadlock(&sightings) && self.mutexes.can_nothing_run(), sightings }
    }

    /// What cannot be watched in this process, and why.
    pub fn blind_spots(&self) -> Vec<String> {
        if Memory::is_refused(Task::main(self.pid)) {
            let why = "we may not read its memory (another user, Yama, or a security profile)";
            return vec![format!("{why}, so its exit and its locks are not watched")];
        }
        if self.lacks_room() {
            return vec!["too little memory is spare to list its threads, so it is not watched for now".to_owned()];
        }
        self.runtime.as_ref().map_or_else(Vec::new, |(_, watch)| watch.blind_spots())
    }
}

/// Watches for the signs that concern several processes.
#[derive(Default)]
pub struct TreeWatch {
    accepts: Accepts,
}

impl TreeWatch {
    /// `pids` has parents before their children.
    pub fn look(&mut self, pids: &[Pid]) -> Vec<(Pid, Sighting)> {
        file_locks::cycle(pids).into_iter().chain(self.accepts.look(pids)).collect()
    }
}

/// The signs that hold in a process tree that we have only just met.
pub struct Glance {
    pids: Vec<Pid>,
    processes: Vec<ProcessWatch>,
    tree: TreeWatch,
}

impl Glance {
    /// The program is near the top of its tree.
    const MAX_PROCESSES: usize = 8;

    /// Takes the first of two looks, since some signs are a lack of change between them.
    pub fn begin(pids: &[Pid]) -> Self {
        let processes = pids.iter().take(Self::MAX_PROCESSES).map(|&pid| ProcessWatch::new(pid)).collect();
        let mut glance = Self { pids: pids.to_vec(), processes, tree: TreeWatch::default() };
        glance.processes.retain_mut(ProcessWatch::recognise);
        glance.look();
        glance
    }

    pub fn finish(mut self) -> Option<Sighting> {
        let exiting = || Sighting { sign: Sign::StuckExit, detail: "it has begun to exit, and is still here".into() };
        let is_exiting = |watch: &mut ProcessWatch| matches!(watch.exit_state(), ExitState::Exiting { .. });
        self.processes.iter_mut().any(is_exiting).then(exiting).or_else(|| self.look().into_iter().next())
    }

    fn look(&mut self) -> Vec<Sighting> {
        let of_tree = self.tree.look(&self.pids).into_iter().map(|(_, sighting)| sighting);
        self.processes.iter_mut().flat_map(|watch| watch.look().sightings).chain(of_tree).collect()
    }
}

/// The system call that a thread is blocked in, and its arguments.
fn blocked_call(task: Task) -> Option<(&'static str, [u64; 6])> {
    let call = task.syscall()?;
    Some((crate::sys::syscall::name(call.number)?, call.args))
}
