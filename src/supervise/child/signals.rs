//! The init's half of the loop: what a signal to us means, and reaping.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use nix::sys::signalfd::siginfo;

use super::Child;
use crate::lifecycle::{Event, Stop};
use crate::report::log;
use crate::supervise::relay::Relay;
use crate::sys::Pid;
use crate::sys::children::{self, Reaped};
use crate::sys::signal::{self, JOB_CONTROL};

/// The most children that are reaped at once, so that a storm of orphans cannot keep the loop from its deadlines.
const BATCH: usize = 256;
/// What a terminal sends to its whole foreground group.
const FROM_TERMINAL: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// The kernel sends SIGCHLD about our children, and SIGPIPE and SIGXFSZ in our own name. None of them is for the child.
pub fn is_our_own(info: &siginfo, own_pid: Pid) -> bool {
    info.ssi_signo as c_int == libc::SIGCHLD && info.ssi_code > 0 || info.ssi_pid == own_pid.as_raw() as u32
}

/// The child's own code, or 128 + the signal that ended it. None if it has only stopped or continued.
pub fn exit_code(status: ExitStatus) -> Option<u8> {
    status.code().or(status.signal().map(|number| 128 + number)).map(|code| code as u8)
}

impl Child<'_> {
    /// What is forwarded in place of a signal. With nobody left to shield from it, a signal means what it says.
    fn sent_for(&self, number: c_int) -> Option<c_int> {
        if self.tree.is_empty() { Some(number) } else { self.settings.behaviour.rewrite(number) }
    }

    /// The stop signal that the program gets for this one. A program that never hears of a stop cannot be late for it.
    pub(super) fn stop_meant_by(&self, number: c_int) -> Option<c_int> {
        let is_request = self.launch.signals().is_stop_request(number);
        self.sent_for(number).filter(|sent| is_request || [libc::SIGTERM, self.image_signal].contains(sent))
    }

    pub(super) fn pass_on(&mut self, info: &siginfo, relay: &mut Relay, events: &mut VecDeque<Event>) {
        let number = info.ssi_signo as c_int;
        if is_our_own(info, self.own_pid) {
            return self.reap(relay, events);
        }
        if self.stop_signal.is_some() && !self.tree.is_empty() {
            // The first stop signal may have ended the child, and a signal to a zombie would be lost.
            self.reap(relay, events);
        }
        if info.ssi_code != libc::SI_KERNEL {
            self.recognise_stop_signal(|known| known == number);
        }
        let is_from_terminal = info.ssi_code == libc::SI_KERNEL && FROM_TERMINAL.contains(&number);
        // The child may have asked our stand-in terminal for its size before we had resized it.
        let is_resized = number == libc::SIGWINCH && relay.copy_window_size();
        let behaviour = &self.settings.behaviour;
        let sent = self.sent_for(number);
        self.has_terminal_delivered = is_from_terminal && self.tree.shares_our_group() && sent == Some(number);
        // A resized window is never a stop.
        let is_resize = is_from_terminal && number == libc::SIGWINCH;
        let stop = self.stop_meant_by(number).filter(|_| !is_resize);
        if stop.is_some() {
            self.tree.reach_group();
        }
        if number == libc::SIGCONT {
            self.lend_terminal();
        }
        match (sent, stop) {
            // The lifecycle decides what those that the child has left behind are told.
            (_, Some(stop)) if !self.tree.is_child_alive() => self.note_stop_without_child(stop),
            (Some(sent), _) if !self.has_terminal_delivered || is_resized => {
                let was_forwarded = self.forward(sent);
                if was_forwarded {
                    log::detail!(event = "forwarded", signal = sent; "forwarded {}", signal::name(sent));
                }
            }
            _ => {}
        }
        if let Some(stop) = stop {
            self.stop_signal.get_or_insert(stop);
            events.push_back(Event::Stopping(Stop::Requested(stop)));
        }
        match number {
            _ if JOB_CONTROL.contains(&number) && (sent.is_some() || behaviour.suspends_at_once) => {
                self.job.asked = Some((number, Instant::now()));
            }
            libc::SIGCONT => self.job.asked = None,
            // A SIGCHLD that somebody sent may have hidden one from the kernel.
            libc::SIGCHLD => self.reap(relay, events),
            _ => {}
        }
        self.follow_child_into_suspense();
    }

    pub(super) fn reap(&mut self, relay: &mut Relay, events: &mut VecDeque<Event>) {
        let mut reaped = 0;
        let mut has_children = true;
        while reaped < BATCH {
            match children::reap() {
                Reaped::Changed(pid, status) => self.on_change(pid, status, relay, events),
                Reaped::NothingYet => break,
                Reaped::NoChildren => {
                    has_children = false;
                    break;
                }
            }
            reaped += 1;
        }
        let had_more = std::mem::replace(&mut self.has_more_to_reap, reaped == BATCH);
        if !self.tree.is_child_alive() && (!has_children || self.tree.has_nobody_to_wait_for()) {
            self.dismiss_group();
            self.tree.note_empty();
            events.push_back(Event::AllExited);
        } else if (reaped > 0 || had_more) && !self.has_more_to_reap {
            // A sweep would have to read every zombie, so it waits until they are gone.
            self.deal_with_new_orphans();
        }
        self.follow_child_into_suspense();
    }

    fn on_change(&mut self, pid: Pid, status: ExitStatus, relay: &mut Relay, events: &mut VecDeque<Event>) {
        let is_child = pid == self.tree.child && self.tree.is_child_alive();
        let Some(code) = exit_code(status) else {
            if is_child {
                self.job.is_child_stopped = !status.continued();
                if let Some(number) = status.stopped_signal() {
                    self.follow_child_at_terminal(number);
                }
            }
            return;
        };
        self.tree.note_reaped(pid);
        self.sweep.forget(pid);
        if is_child {
            self.status = Some(status);
            self.job.asked = None;
            self.reclaim_terminal();
            // The hints about a failure look at the command's own path, which may be relative.
            if let Some(directory) = self.directory.take() {
                let _ = std::env::set_current_dir(directory);
            }
            if !self.settings.wait_all {
                relay.end_diversion();
            }
            // Its last lines came before its exit.
            events.extend(relay.drain());
            events.push_back(Event::ChildExited(self.settings.code_for(code)));
        } else if self.settings.warn_reaped {
            log::warn(&format!("Reaped zombie process with pid={pid}"));
        }
    }
}
