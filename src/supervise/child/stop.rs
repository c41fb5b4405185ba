//! Sends signals to the child and its descendants: those that we forward, and those of a verdict.

use std::ffi::c_int;

use super::Child;
use crate::policy::Leftovers;
use crate::report::log;
use crate::supervise::sweep::Processes;
use crate::supervise::{census, named_signal};
use crate::sys::{Pid, proc, signal};

/// What happens to an orphan that we adopt.
#[derive(Clone, Copy, PartialEq)]
pub enum Orphans {
    Left,
    Stopped,
    Killed,
}

impl Child<'_> {
    /// Passes a signal from outside on. False if nobody got it.
    pub(super) fn forward(&mut self, number: c_int) -> bool {
        // A shell may die of the signal, so the programs behind it are looked for first.
        let programs = self.programs_for(number, false);
        let mut targets = if self.tree.is_child_alive() { self.first_recipients() } else { self.tree.roots() };
        let to_group = self.tree.is_child_alive() && self.settings.signal_group && self.tree.has_own_group;
        let has_group_had_it = to_group && signal::send_group(self.tree.child, number).is_ok();
        let mut is_delivered = has_group_had_it;
        for &pid in &targets {
            if !has_group_had_it || signal::is_refused_to(pid) {
                is_delivered |= self.sweep.send(&self.tree, pid, number);
            }
        }
        // At the end of the last run a signal finds nobody with any init, which is no news.
        if targets.is_empty() && self.may_restart && !signal::is_harmless(number) && self.dropped.insert(number) {
            log::warn(&format!("{} reached nobody, as {} is not running", signal::name(number), self.launch.name()));
        }
        for pid in programs {
            if !targets.contains(&pid) {
                self.sweep.send(&self.tree, pid, number);
            }
            self.sweep.note_told(pid, number);
        }
        if number == libc::SIGTERM || Some(number) == self.settings.behaviour.rewrite(libc::SIGTERM) {
            self.has_group_been_told |= has_group_had_it;
            if number != libc::SIGTERM {
                targets.retain(|&pid| self.usual_stop_signal(pid) == number);
            }
            for pid in targets {
                self.sweep.note_told(pid, number);
            }
        }
        is_delivered
    }

    /// The first signal of a verdict.
    pub(super) fn send_first_signal(&mut self) {
        self.recognise_stop_signal(|_| true);
        if !self.tree.is_child_alive() {
            return self.note_stop_without_child(self.image_signal);
        }
        let programs = self.programs_for(self.image_signal, true);
        for pid in self.first_recipients().into_iter().chain(programs) {
            let is_named_by_image = self.image_signal != libc::SIGTERM;
            let number = if is_named_by_image { self.image_signal } else { self.usual_stop_signal(pid) };
            self.sweep.tell(&self.tree, pid, number);
        }
    }

    /// Takes over the stop signal of the program that runs now, if it is one that `is_wanted`.
    pub(super) fn recognise_stop_signal(&mut self, is_wanted: impl Fn(c_int) -> bool) {
        if self.stop_signal.is_none() && self.named_signals.iter().any(|named| is_wanted(named.signal.0)) {
            let roots = if self.tree.is_child_alive() { vec![self.tree.child] } else { self.tree.roots() };
            let found = named_signal::of(self.named_signals, roots).filter(|&number| is_wanted(number));
            self.image_signal = found.unwrap_or(self.image_signal);
        }
    }

    /// If this is the image's own stop signal, the program is now among what the child has left behind.
    pub(super) fn note_stop_without_child(&mut self, number: c_int) {
        if self.is_images_own(number) {
            self.sweep.note_undelivered(number);
        }
    }

    pub(super) fn stop_leftovers(&mut self) {
        if !self.tree.is_empty() {
            self.orphans = Orphans::Stopped;
            self.sweep.stop_all(&mut self.tree);
            if !proc::is_usable() {
                self.tree.signal_blindly(libc::SIGTERM);
            }
        }
    }

    pub(super) fn kill_tree(&mut self) {
        self.orphans = Orphans::Killed;
        // Even a usable /proc cannot be read with no descriptor to spare. Without the child, the
        // number of its group may have passed to another.
        if self.tree.is_child_alive() || !proc::is_usable() {
            self.tree.signal_blindly(libc::SIGKILL);
        }
        // The newest orphan may move to a new pid before the whole tree has been read.
        if let Some(&newest) = self.tree.descendants.roots(&proc::Family::now()).last() {
            self.sweep.send(&self.tree, newest, libc::SIGKILL);
        }
        self.sweep.kill_all(&mut self.tree);
    }

    /// Catches up with what has been forked since the last sweep.
    pub(super) fn deal_with_new_orphans(&mut self) {
        match self.orphans {
            Orphans::Left => {}
            Orphans::Stopped if self.tree.roots().iter().all(|&pid| self.sweep.has_dealt_with(pid)) => {}
            Orphans::Stopped => self.sweep.stop_the_rest(&mut self.tree),
            Orphans::Killed => self.kill_tree(),
        }
    }

    /// Nobody is left to wait for. dumb-init then tells the child's group to stop, and so do we in its place.
    pub(super) fn dismiss_group(&mut self) {
        let behaviour = &self.settings.behaviour;
        let is_owed = behaviour.leftovers == Leftovers::Dismiss && !self.tree.reaches_everyone();
        if is_owed
            && !self.has_group_been_told
            && !self.tree.is_empty()
            && let Some(number) = behaviour.rewrite(libc::SIGTERM)
        {
            let _ = signal::send_group(self.tree.child, number);
        }
    }

    fn first_recipients(&self) -> Vec<Pid> {
        if self.settings.signal_group { self.tree.group() } else { vec![self.tree.child] }
    }

    fn is_images_own(&self, number: c_int) -> bool {
        number == self.image_signal && number != libc::SIGTERM
    }

    /// SIGTERM ends a shell, after which all that it leaves is told to stop. Another stop signal
    /// may not, so it goes straight to the programs behind the shell as well.
    fn programs_for(&mut self, number: c_int, is_verdict: bool) -> Vec<Pid> {
        if self.is_images_own(number) && self.tree.is_child_alive() {
            self.sweep.entrust_programs(self.tree.child, number, is_verdict)
        } else {
            Vec::new()
        }
    }

    fn usual_stop_signal(&self, pid: Pid) -> c_int {
        let rewritten = self.settings.behaviour.rewrite(libc::SIGTERM).unwrap_or(libc::SIGTERM);
        let tree = census::signals_of(&[pid]);
        tree.members().first().map_or(rewritten, |member| self.tree.stop_signal_for(member))
    }
}
