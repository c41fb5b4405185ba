//! The child and its descendants: which of them are alive, and which are ours to stop and wait for.

use std::ffi::c_int;

use nix::sys::prctl;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{getpgid, getpgrp};

use crate::lifecycle::tree::Member;
use crate::policy::{InitBehaviour, Leftovers};
use crate::supervise::sweep::Processes;
use crate::sys::proc::{Descendants, Family};
use crate::sys::{Pid, signal};

pub struct Tree<'a> {
    pub child: Pid,
    pub descendants: Descendants,
    pub has_own_group: bool,
    is_child_alive: bool,
    is_empty: bool,
    behaviour: &'a InitBehaviour,
    reach: Reach,
}

/// Who is told to stop, and waited for, once the child has ended.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Nobody,
    Group,
    Everyone,
}

/// The children that this process already has, from before it became unwedge.
pub fn unrelated_children() -> Vec<Pid> {
    if has_child(Id::All) { Family::now().ours() } else { Vec::new() }
}

fn has_child(which: Id) -> bool {
    waitid(which, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).is_ok()
}

impl<'a> Tree<'a> {
    pub fn new(child: Pid, unrelated: Vec<Pid>, has_own_group: bool, behaviour: &'a InitBehaviour) -> Self {
        Self {
            child,
            descendants: Descendants::Ours { unrelated },
            has_own_group,
            is_child_alive: true,
            is_empty: false,
            behaviour,
            reach: if behaviour.leftovers == Leftovers::Drain { Reach::Everyone } else { Reach::Nobody },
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
        if let Descendants::Ours { unrelated } = &mut self.descendants {
            unrelated.retain(|&other| other != pid);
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

    pub fn reaches_everyone(&self) -> bool {
        self.reach == Reach::Everyone
    }

    /// From now on orphans must come to us, or the child's death would hide them.
    fn extend_reach(&mut self, reach: Reach) {
        self.reach = reach;
        let _ = prctl::set_child_subreaper(true);
    }

    /// With nobody left there is no need to search, and the number of the child's group may pass to another.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn note_empty(&mut self) {
        self.is_empty = true;
    }

    /// Whether the children that we still have are all unrelated to the program, or are to be left running.
    pub fn has_nobody_to_wait_for(&self) -> bool {
        match (self.reach, &self.descendants) {
            (Reach::Nobody, _) => true,
            (Reach::Group, _) => !has_child(Id::PGid(self.child)),
            (Reach::Everyone, Descendants::Ours { unrelated }) => !unrelated.is_empty() && self.roots().is_empty(),
            (Reach::Everyone, Descendants::Of(_)) => false,
        }
    }

    /// Our own children, as far as they are within reach.
    pub fn roots(&self) -> Vec<Pid> {
        self.within_reach(self.descendants.roots(&Family::now()))
    }

    /// The child, and the descendants that are in its process group.
    pub fn group(&self) -> Vec<Pid> {
        let group = getpgid(Some(self.child));
        let is_member = |&pid: &Pid| pid != self.child && getpgid(Some(pid)) == group;
        [self.child].into_iter().chain(self.descendants.all().into_iter().filter(is_member)).collect()
    }

    /// Without /proc, the child and its process group are all that can be named.
    pub fn signal_blindly(&self, number: c_int) {
        let is_sent = self.has_own_group && signal::send_group(self.child, number).is_ok();
        if self.is_child_alive && (!is_sent || number == libc::SIGKILL) {
            let _ = signal::send(self.child, number);
        }
    }

    /// Whether it is in the group that the child was started in.
    fn is_in_group(&self, pid: Pid) -> bool {
        getpgid(Some(pid)) == Ok(if self.has_own_group { self.child } else { getpgrp() })
    }

    fn within_reach(&self, mut pids: Vec<Pid>) -> Vec<Pid> {
        pids.retain(|&pid| self.reach == Reach::Everyone || self.reach == Reach::Group && self.is_in_group(pid));
        pids
    }
}

impl Processes for Tree<'_> {
    fn to_stop(&mut self) -> Vec<Pid> {
        self.within_reach(self.descendants.all())
    }

    fn to_kill(&mut self) -> Vec<Pid> {
        self.descendants.all()
    }

    fn send(&self, pid: Pid, number: c_int) -> nix::Result<()> {
        signal::send(pid, number)
    }

    /// What SIGTERM is rewritten to is meant for the program. A helper beside it may ignore that
    /// signal, as a script's background jobs ignore SIGQUIT, and would hold the stop up.
    fn stop_signal_for(&self, member: &Member) -> c_int {
        let pid = Pid::from_raw(member.pid);
        let is_meant = |&number: &c_int| (pid == self.child || self.is_in_group(pid)) && !member.is_deaf_to(number);
        self.behaviour.rewrite(libc::SIGTERM).filter(is_meant).unwrap_or(libc::SIGTERM)
    }
}
