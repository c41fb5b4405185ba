//! The child and its descendants, as the targets of signals. Nobody else is ever signalled.

use std::collections::HashSet;
use std::ffi::c_int;

use nix::sys::wait::{Id, WaitPidFlag, waitid};

use crate::sys::proc::{self, Descendants, Family, Task};
use crate::sys::{Pid, signal};

/// A process that has been sent SIGKILL cannot fork, so a few sweeps catch up with any tree.
const MAX_SWEEPS: usize = 16;

pub struct Tree {
    pub child: Pid,
    pub descendants: Descendants,
    is_child_alive: bool,
    is_empty: bool,
    has_own_group: bool,
    /// Who has had SIGTERM. To many programs a second one means "give up draining".
    told: HashSet<Pid>,
    sweep: Sweep,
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
    let has_any = waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).is_ok();
    if has_any { Family::now().ours() } else { Vec::new() }
}

impl Tree {
    pub fn new(child: Pid, strangers: Vec<Pid>, has_own_group: bool) -> Self {
        Self {
            child,
            descendants: Descendants::Ours { strangers },
            is_child_alive: true,
            is_empty: false,
            has_own_group,
            told: HashSet::new(),
            sweep: Sweep::Nothing,
        }
    }

    pub fn is_child_alive(&self) -> bool {
        self.is_child_alive
    }

    /// Whether the terminal's signals reach the child without us.
    pub fn shares_our_group(&self) -> bool {
        !self.has_own_group
            && (!self.is_child_alive || nix::unistd::getpgid(Some(self.child)) == Ok(nix::unistd::getpgrp()))
    }

    pub fn note_reaped(&mut self, pid: Pid) {
        self.is_child_alive &= pid != self.child;
        self.told.remove(&pid);
        if let Descendants::Ours { strangers } = &mut self.descendants {
            strangers.retain(|&stranger| stranger != pid);
        }
    }

    /// With nobody left there is no need to search, and the group's number may be another's.
    pub fn note_empty(&mut self) {
        self.is_empty = true;
    }

    /// Whether the children that we still have are all strangers.
    pub fn has_only_strangers(&self) -> bool {
        matches!(&self.descendants, Descendants::Ours { strangers } if !strangers.is_empty()) && self.roots().is_empty()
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
        if number == libc::SIGTERM {
            self.told.extend(targets);
        }
    }

    pub fn terminate_child(&mut self, with_group: bool) {
        self.terminate(if with_group { self.group() } else { vec![self.child] });
    }

    pub fn terminate_descendants(&mut self) {
        if !self.is_empty {
            self.sweep = Sweep::Terminate;
            self.terminate(self.descendants.all());
            self.signal_blindly(libc::SIGTERM);
        }
    }

    pub fn kill_all(&mut self) {
        self.sweep = Sweep::Kill;
        self.signal_blindly(libc::SIGKILL);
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
        for pid in targets.into_iter().filter(|&pid| self.told.insert(pid)) {
            let _ = signal::send(pid, libc::SIGTERM);
            // A stopped process cannot act on it.
            let _ = signal::send(pid, libc::SIGCONT);
        }
    }

    /// Without /proc, the child and its process group are all that can be named.
    fn signal_blindly(&self, number: c_int) {
        if !proc::is_usable() {
            let is_sent = self.has_own_group && signal::send_group(self.child, number).is_ok();
            if self.is_child_alive && (!is_sent || number == libc::SIGKILL) {
                let _ = signal::send(self.child, number);
            }
        }
    }

    fn roots(&self) -> Vec<Pid> {
        self.descendants.roots(&Family::now())
    }

    fn group(&self) -> Vec<Pid> {
        let group = nix::unistd::getpgid(Some(self.child)).map(Pid::as_raw).ok();
        let is_member = |&pid: &Pid| pid != self.child && Task::main(pid).stat().map(|stat| stat.group) == group;
        [self.child].into_iter().chain(self.descendants.all().into_iter().filter(is_member)).collect()
    }
}
