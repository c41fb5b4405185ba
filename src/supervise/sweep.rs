//! Carries a stop through a tree of processes, be it our child's or that of a sidecar's target.
//! Each process is told once, since to many programs a second SIGTERM means "give up draining".

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::census;
use crate::lifecycle::tree::{self, Member, Reader, Tree};
use crate::report::log;
use crate::sys::proc::{self, Task};
use crate::sys::{Pid, pipe, signal};

/// A process that has been sent SIGKILL cannot fork, so a few rounds catch up with any tree.
const MAX_KILL_ROUNDS: usize = 16;
/// Nothing is reaped during those rounds, so a process that keeps moving to a new pid makes each one longer
/// than the last. The loop then reaps first, and sweeps again.
const LEAST_KILL_ROUNDS: usize = 3;
const TIME_FOR_KILL_ROUNDS: Duration = Duration::from_millis(50);
/// How often the readers that were left to finish are looked at again.
const RECHECK: Duration = Duration::from_millis(250);
/// How long a reader gets after its writers have ended. It is less than the default of `--kill-after`.
const TIME_TO_FINISH: Duration = Duration::from_secs(4);
/// The same for one that was never seen to have anything to read.
const TIME_TO_FINISH_IF_IDLE: Duration = Duration::from_secs(1);

/// The processes that a sweep may signal. Nobody else is ever signalled.
pub trait Processes {
    /// Those that are to stop with the program, parents before their children.
    fn to_stop(&mut self) -> Vec<Pid>;
    /// Those that SIGKILL is for, in the order in which they get it.
    fn to_kill(&mut self) -> Vec<Pid>;
    fn send(&self, pid: Pid, number: c_int) -> nix::Result<()>;
    /// The signal that asks `member` to stop, unless it is the program and the image names another.
    fn stop_signal_for(&self, _member: &Member) -> c_int {
        libc::SIGTERM
    }
}

#[derive(Default)]
pub struct Sweep {
    /// Who has been told to stop, and by which signal.
    told: HashMap<Pid, c_int>,
    /// The programs that have had the image's stop signal. Each is trusted to stop its own workers.
    entrusted: HashSet<Pid>,
    /// The image's stop signal, while it has reached no program that handles it.
    undelivered: Option<c_int>,
    /// The readers of another process's output, which are left to reach its end.
    readers: HashMap<Pid, SparedReader>,
    next_check: Option<Instant>,
    /// The processes about which a failure has been logged.
    refused: HashSet<Pid>,
}

struct SparedReader {
    /// When it was last seen to have a writer, or to be at work on its input.
    since: Instant,
    has_had_input: bool,
}

impl Sweep {
    /// Sends one signal, and logs a failure. True if it was delivered.
    pub fn send(&mut self, processes: &impl Processes, pid: Pid, number: c_int) -> bool {
        let Err(error) = processes.send(pid, number) else { return true };
        if error != Errno::ESRCH && self.refused.insert(pid) {
            let name = Task::main(pid).summary().map_or_else(|| "a process".to_owned(), |summary| summary.name);
            let remedy = match error {
                Errno::EPERM => "; it runs as another user, so give unwedge CAP_KILL, or start unwedge as that user",
                _ => "",
            };
            log::warn(&format!("cannot send {} to {name} (pid {pid}): {error}{remedy}", signal::name(number)));
        }
        false
    }

    pub fn note_told(&mut self, pid: Pid, number: c_int) {
        self.told.insert(pid, number);
    }

    /// The process has ended, and its number may pass to another.
    pub fn forget(&mut self, pid: Pid) {
        self.told.remove(&pid);
        self.entrusted.remove(&pid);
        self.readers.remove(&pid);
        self.refused.remove(&pid);
    }

    pub fn has_dealt_with(&self, pid: Pid) -> bool {
        self.told.contains_key(&pid) || self.readers.contains_key(&pid)
    }

    /// When [`Sweep::stop_the_rest`] has work.
    pub fn due(&self) -> Option<Instant> {
        self.next_check
    }

    /// Tells a process to stop, unless it has been told.
    pub fn tell(&mut self, processes: &impl Processes, pid: Pid, number: c_int) {
        if !self.told.contains_key(&pid) {
            self.note_told(pid, number);
            if self.send(processes, pid, number) {
                // A stopped process cannot act on it.
                self.send(processes, pid, libc::SIGCONT);
            }
        }
    }

    /// A further stop signal from outside goes to all who had the first.
    pub fn repeat(&mut self, processes: &mut impl Processes, number: c_int) {
        for pid in processes.to_stop() {
            if let Some(&first) = self.told.get(&pid) {
                // The image's own signal would mean something else to a helper.
                let is_for_anyone = [libc::SIGTERM, libc::SIGINT].contains(&number);
                self.send(processes, pid, if is_for_anyone { number } else { first });
            }
        }
    }

    /// Finds the programs at or below `root` that the image's stop signal is meant for. The caller sends it to them.
    pub fn entrust_programs(&mut self, root: Pid, number: c_int, is_verdict: bool) -> Vec<Pid> {
        self.entrust(&census::signals_of(&proc::family_of(vec![root], usize::MAX)), number, is_verdict)
    }

    fn entrust(&mut self, tree: &Tree, number: c_int, past_sigint_traps: bool) -> Vec<Pid> {
        let programs = tree::programs_behind_shells(tree, number, past_sigint_traps);
        // A wrapper may die of the signal, and a script's trap may exit without waiting for its server.
        let is_delivered = programs.iter().filter_map(|&pid| tree.get(pid)).any(|member| member.is_program_for(number));
        self.undelivered = (!is_delivered).then_some(number);
        let programs: Vec<Pid> = programs.into_iter().map(Pid::from_raw).collect();
        self.entrusted.extend(&programs);
        programs
    }

    /// The program's first process had ended before the image's stop signal came.
    pub fn note_undelivered(&mut self, number: c_int) {
        self.undelivered = Some(number);
    }

    /// The program's first process has ended, so all that it left behind is told to stop.
    pub fn stop_all(&mut self, processes: &mut impl Processes) {
        let tree = census::pipes_of(&processes.to_stop());
        if let Some(number) = self.undelivered {
            for pid in self.entrust(&tree, number, true) {
                self.tell(processes, pid, number);
            }
            self.undelivered = None;
        }
        self.stop_members(processes, &tree, true);
    }

    /// Catches up with new orphans, and with readers that have had their time. A helper that a
    /// draining process has started since is part of its clean-up, and is left alone.
    pub fn stop_the_rest(&mut self, processes: &mut impl Processes) {
        let tree = census::pipes_of(&processes.to_stop());
        self.stop_members(processes, &tree, false);
    }

    fn stop_members(&mut self, processes: &impl Processes, tree: &Tree, includes_helpers: bool) {
        let readers = tree::readers(tree);
        let mut spared_before = std::mem::take(&mut self.readers);
        for member in tree.members() {
            let pid = Pid::from_raw(member.pid);
            let earlier = spared_before.remove(&pid);
            let is_new_helper = !includes_helpers && earlier.is_none() && tree.get(member.parent).is_some();
            let is_worker = tree.ancestors(member).any(|above| self.entrusted.contains(&Pid::from_raw(above.pid)));
            if self.told.contains_key(&pid) || is_new_helper || is_worker {
                continue;
            }
            let reader = readers.get(&member.pid).copied().or_else(|| is_just_forked(member).then_some(Reader::Unfed));
            match reader.and_then(|reader| spare(pid, reader, earlier)) {
                Some(spared) => _ = self.readers.insert(pid, spared),
                None => self.tell(processes, pid, processes.stop_signal_for(member)),
            }
        }
        self.next_check = (!self.readers.is_empty()).then(|| Instant::now() + RECHECK);
    }

    pub fn kill_all(&mut self, processes: &mut impl Processes) {
        self.next_check = None;
        let mut killed = HashSet::new();
        let began = Instant::now();
        for round in 1..=MAX_KILL_ROUNDS {
            let count = killed.len();
            for pid in processes.to_kill() {
                if killed.insert(pid) {
                    self.send(processes, pid, libc::SIGKILL);
                }
            }
            if killed.len() == count || round >= LEAST_KILL_ROUNDS && began.elapsed() > TIME_FOR_KILL_ROUNDS {
                break;
            }
        }
    }
}

/// A subshell that has never slept may not have connected its input yet, as in `exec > >(tee log)`.
fn is_just_forked(member: &Member) -> bool {
    member.is_shell() && Task::main(Pid::from_raw(member.pid)).sleep_count() == Some(0)
}

/// None once a reader has had its time to end by itself.
fn spare(pid: Pid, reader: Reader, earlier: Option<SparedReader>) -> Option<SparedReader> {
    let task = Task::main(pid);
    let mut spared = earlier.unwrap_or(SparedReader { since: Instant::now(), has_had_input: false });
    spared.has_had_input |= reader == Reader::Fed || pipe::unread_input(task) > 0;
    // A filter that still waits for input has a writer outside the tree, so its input may never end.
    let waits_for_input = || task.wchan().is_some_and(|function| function.ends_with("pipe_read"));
    if reader == Reader::Fed || reader == Reader::Filter && !waits_for_input() {
        spared.since = Instant::now();
    }
    let limit = if spared.has_had_input { TIME_TO_FINISH } else { TIME_TO_FINISH_IF_IDLE };
    (spared.since.elapsed() < limit).then_some(spared)
}
