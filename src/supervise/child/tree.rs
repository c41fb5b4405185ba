//! The child and its descendants, as the targets of signals. Nobody else is ever signalled.

use std::collections::HashSet;
use std::ffi::c_int;

use nix::sys::prctl;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{getpgid, getpgrp};

use crate::policy::{InitBehaviour, Leftovers};
use crate::sys::proc::{self, Descendants, Family, Task};
use crate::sys::{Pid, signal};

/// A process that has been sent SIGKILL cannot fork, so a few sweeps catch up with any tree.
const MAX_SWEEPS: usize = 16;
/// With those of job control, the signals that by default do not end a process.
const HARMLESS: [c_int; 5] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGSTOP, libc::SIGURG, libc::SIGWINCH];

pub struct Tree<'a> {
    pub child: Pid,
    pub descendants: Descendants,
    is_child_alive: bool,
    is_empty: bool,
    has_own_group: bool,
    behaviour: &'a InitBehaviour,
    reach: Reach,
    has_group_been_told: bool,
    /// Who has been told to stop. To many programs a second SIGTERM means "give up draining".
    told: HashSet<Pid>,
    sweep: Sweep,
}

/// Who is told to stop, and waited for, once the child has ended.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Nobody,
    Group,
    Everyone,
}

/// What happens to a process that we adopt.
#[derive(Clone, Copy, PartialEq)]
enum Sweep {
    Nothing,
    Terminate,
    Kill,
}

/// The children that this process already has, from before it became unwedge.
pub fn strangers() -> Vec<Pid> {
    if has_child(Id::All) { Family::now().ours() } else { Vec::new() }
}

fn has_child(which: Id) -> bool {
    waitid(which, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).is_ok()
}

/// Whether `number` would neither end the process nor reach its code.
fn is_deaf_to(pid: Pid, number: c_int) -> bool {
    let status = Task::main(pid).text("status").unwrap_or_default();
    let mask = |name| u64::from_str_radix(proc::field(&status, name)?, 16).ok();
    let is_in = |name| mask(name).is_some_and(|mask| mask & signal::bit(number) != 0);
    let is_harmless = HARMLESS.contains(&number) || signal::JOB_CONTROL.contains(&number);
    !is_in("SigBlk") && (is_in("SigIgn") || is_harmless && !is_in("SigCgt"))
}

impl<'a> Tree<'a> {
    pub fn new(child: Pid, strangers: Vec<Pid>, has_own_group: bool, behaviour: &'a InitBehaviour) -> Self {
        Self {
            child,
            descendants: Descendants::Ours { strangers },
            is_child_alive: true,
            is_empty: false,
            has_own_group,
            behaviour,
            reach: if behaviour.leftovers == Leftovers::Drain { Reach::Everyone } else { Reach::Nobody },
            has_group_been_told: false,
            told: HashSet::new(),
            sweep: Sweep::Nothing,
        }
    }

    pub fn is_child_alive(&self) -> bool {
        self.is_child_alive
    }

    /// Whether the terminal's signals reach the child without us.
    pub fn shares_our_group(&self) -> bool {
        !self.has_own_group && (!self.is_child_alive || getpgid(Some(self.child)) == Ok(getpgrp()))
    }

    pub fn note_reaped(&mut self, pid: Pid) {
        self.is_child_alive &= pid != self.child;
        self.told.remove(&pid);
        if let Descendants::Ours { strangers } = &mut self.descendants {
            strangers.retain(|&stranger| stranger != pid);
        }
    }

    /// A stop from outside is for the whole program, though not for a daemon that has left its group.
    pub fn reach_group(&mut self) {
        if self.reach == Reach::Nobody && self.has_own_group {
            self.extend_reach(Reach::Group);
        }
    }

    pub fn reach_everyone(&mut self) {
        self.extend_reach(Reach::Everyone);
    }

    /// From now on orphans must come to us, or the child's death would hide them.
    fn extend_reach(&mut self, reach: Reach) {
        self.reach = reach;
        let _ = prctl::set_child_subreaper(true);
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// With nobody left there is no need to search, and the group's number may be another's.
    pub fn note_empty(&mut self) {
        let is_dismissed = self.behaviour.leftovers == Leftovers::Dismiss && self.reach != Reach::Everyone;
        let is_owed = is_dismissed && !self.has_group_been_told && !self.is_empty;
        if let Some(number) = self.behaviour.rewrite(libc::SIGTERM).filter(|_| is_owed) {
            let _ = signal::send_group(self.child, number);
        }
        self.is_empty = true;
    }

    /// Whether the children that we still have are all strangers, or are to be left running.
    pub fn has_nobody_to_wait_for(&self) -> bool {
        match (self.reach, &self.descendants) {
            (Reach::Nobody, _) => true,
            (Reach::Group, _) => !has_child(Id::PGid(self.child)),
            (Reach::Everyone, Descendants::Ours { strangers }) => !strangers.is_empty() && self.roots().is_empty(),
            (Reach::Everyone, Descendants::Of(_)) => false,
        }
    }

    pub fn forward(&mut self, number: c_int, to_group: bool) {
        let targets = match (self.is_child_alive, to_group) {
            (true, false) => vec![self.child],
            (true, true) => self.group(),
            (false, _) => self.roots(),
        };
        let is_sent =
            self.is_child_alive && to_group && self.has_own_group && signal::send_group(self.child, number).is_ok();
        for &pid in targets.iter().filter(|_| !is_sent) {
            let _ = signal::send(pid, number);
        }
        if number == libc::SIGTERM || Some(number) == self.behaviour.rewrite(libc::SIGTERM) {
            self.has_group_been_told |= is_sent;
            let has_heard = |&pid: &Pid| number == libc::SIGTERM || self.stop_signal_for(pid) == number;
            self.told.extend(targets.into_iter().filter(has_heard).collect::<Vec<_>>());
        }
    }

    pub fn terminate_child(&mut self, with_group: bool) {
        self.terminate(if with_group { self.group() } else { vec![self.child] });
    }

    pub fn terminate_descendants(&mut self) {
        if !self.is_empty {
            self.sweep = Sweep::Terminate;
            self.terminate(self.within_reach(self.descendants.all()));
            if !proc::is_usable() {
                self.signal_blindly(libc::SIGTERM);
            }
        }
    }

    pub fn kill_all(&mut self) {
        self.sweep = Sweep::Kill;
        // Even a usable /proc cannot be read with no descriptor to spare. Without the child, its
        // group's number may be another's.
        if self.is_child_alive || !proc::is_usable() {
            self.signal_blindly(libc::SIGKILL);
        }
        let mut killed = HashSet::new();
        for _ in 0..MAX_SWEEPS {
            let fresh: Vec<Pid> = self.descendants.all().into_iter().filter(|&pid| killed.insert(pid)).collect();
            fresh.iter().for_each(|&pid| _ = signal::send(pid, libc::SIGKILL));
            if fresh.is_empty() {
                break;
            }
        }
    }

    /// Catches up with what was forked since the last sweep. A helper that a draining process has
    /// started is part of its clean-up, so only orphans get SIGTERM.
    pub fn sweep_again(&mut self) {
        match self.sweep {
            Sweep::Nothing => {}
            Sweep::Terminate => self.terminate(self.roots()),
            Sweep::Kill => self.kill_all(),
        }
    }

    fn terminate(&mut self, targets: Vec<Pid>) {
        let untold: Vec<Pid> = targets.into_iter().filter(|&pid| self.told.insert(pid)).collect();
        for pid in untold {
            let _ = signal::send(pid, self.stop_signal_for(pid));
            // A stopped process cannot act on it.
            let _ = signal::send(pid, libc::SIGCONT);
        }
    }

    /// What SIGTERM is rewritten to is meant for the program. A helper beside it may be deaf to that
    /// signal, as a script's background jobs are to SIGQUIT, and would hold the stop up.
    fn stop_signal_for(&self, pid: Pid) -> c_int {
        let is_meant = |&number: &c_int| {
            number != libc::SIGTERM && (pid == self.child || self.is_in_group(pid)) && !is_deaf_to(pid, number)
        };
        self.behaviour.rewrite(libc::SIGTERM).filter(is_meant).unwrap_or(libc::SIGTERM)
    }

    /// Whether it is in the group that the child was started in.
    fn is_in_group(&self, pid: Pid) -> bool {
        getpgid(Some(pid)) == Ok(if self.has_own_group { self.child } else { getpgrp() })
    }

    fn within_reach(&self, mut pids: Vec<Pid>) -> Vec<Pid> {
        pids.retain(|&pid| self.reach == Reach::Everyone || self.reach == Reach::Group && self.is_in_group(pid));
        pids
    }

    /// Without /proc, the child and its process group are all that can be named.
    fn signal_blindly(&self, number: c_int) {
        let is_sent = self.has_own_group && signal::send_group(self.child, number).is_ok();
        if self.is_child_alive && (!is_sent || number == libc::SIGKILL) {
            let _ = signal::send(self.child, number);
        }
    }

    fn roots(&self) -> Vec<Pid> {
        self.within_reach(self.descendants.roots(&Family::now()))
    }

    fn group(&self) -> Vec<Pid> {
        let group = getpgid(Some(self.child)).map(Pid::as_raw).ok();
        let is_member = |&pid: &Pid| pid != self.child && Task::main(pid).stat().map(|stat| stat.group) == group;
        [self.child].into_iter().chain(self.descendants.all().into_iter().filter(is_member)).collect()
    }
}
