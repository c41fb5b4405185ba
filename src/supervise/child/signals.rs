//! The init's half of the loop: forwarding signals and reaping.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signalfd::siginfo;

use super::Child;
use crate::lifecycle::{Event, Stop};
use crate::report::log;
use crate::supervise::relay::Relay;
use crate::sys::Pid;
use crate::sys::signal::{self, JOB_CONTROL, Reaped};

/// So that a storm of orphans cannot keep the loop from its deadlines.
const BATCH: usize = 256;
/// What a terminal sends to its whole foreground group.
const FROM_TERMINAL: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

impl Child<'_> {
    pub(super) fn pass_on(&mut self, info: &siginfo, relay: &mut Relay, events: &mut VecDeque<Event>) {
        let number = info.ssi_signo as c_int;
        // The kernel sends SIGCHLD about our children, and SIGPIPE and SIGXFSZ in our own name.
        if number == libc::SIGCHLD && info.ssi_code > 0 || info.ssi_pid == self.own_pid.as_raw() as u32 {
            return self.reap(relay, events);
        }
        let has_reached_child =
            info.ssi_code == libc::SI_KERNEL && FROM_TERMINAL.contains(&number) && self.tree.shares_our_group();
        // The child may have asked our stand-in terminal for its size before we had resized it.
        let is_resized = number == libc::SIGWINCH && relay.copy_window_size();
        let behaviour = &self.settings.behaviour;
        // With nobody left to shield from it, a signal means what it says.
        let sent = if self.tree.is_empty() { Some(number) } else { behaviour.rewrite(number) };
        // A program that never hears of a stop cannot be late for it.
        let stop = sent.filter(|&sent| signal::is_stop_request(number) || sent == libc::SIGTERM);
        if stop.is_some() {
            self.tree.reach_group();
        }
        if number == libc::SIGCONT {
            self.lend_terminal();
        }
        let is_told_by_lifecycle = stop.is_some() && !self.tree.is_child_alive();
        if let Some(sent) =
            sent.filter(|&sent| (!has_reached_child || is_resized || sent != number) && !is_told_by_lifecycle)
        {
            self.tree.forward(sent, self.settings.signal_group);
            log::detail(|| format!("forwarded {}", signal::name(sent)));
        }
        if let Some(sent) = stop {
            self.stop_signal.get_or_insert(sent);
            events.push_back(Event::Stopping(Stop::Requested(sent)));
        }
        match number {
            _ if JOB_CONTROL.contains(&number) && (sent.is_some() || behaviour.suspends_at_once) => {
                self.job.asked = Some(number);
            }
            libc::SIGCONT => self.job.asked = None,
            // A SIGCHLD that somebody sent may have hidden one from the kernel.
            libc::SIGCHLD => self.reap(relay, events),
            _ => {}
        }
        self.follow_child_into_suspense();
    }

    pub(super) fn reap(&mut self, relay: &mut Relay, events: &mut VecDeque<Event>) {
        let mut left = BATCH;
        let has_children = loop {
            self.has_more_to_reap = left == 0;
            match if left == 0 { Reaped::NothingYet } else { signal::reap() } {
                Reaped::Changed(pid, status) => self.on_change(pid, status, relay, events),
                Reaped::NothingYet => break true,
                Reaped::NoChildren => break false,
            }
            left -= 1;
        };
        if !self.tree.is_child_alive() && (!has_children || self.tree.has_nobody_to_wait_for()) {
            self.tree.note_empty();
            events.push_back(Event::AllExited);
        } else if left < BATCH {
            self.tree.sweep_again();
        }
        self.follow_child_into_suspense();
    }

    fn on_change(&mut self, pid: Pid, status: ExitStatus, relay: &mut Relay, events: &mut VecDeque<Event>) {
        let is_child = pid == self.tree.child && self.tree.is_child_alive();
        let Some(code) = status.code().or(status.signal().map(|number| 128 + number)) else {
            if is_child {
                self.job.is_child_stopped = !status.continued();
                if let Some(number) = status.stopped_signal() {
                    self.follow_child_at_terminal(number);
                }
            }
            return;
        };
        self.tree.note_reaped(pid);
        if is_child {
            self.status = Some(status);
            self.reclaim_terminal();
            // The hints about a failure look at the command's own, perhaps relative, path.
            let _ = self.directory.take().map(std::env::set_current_dir);
            // Its last lines came before its exit.
            events.extend(relay.drain());
            let is_success = self.settings.success_codes.iter().any(|success| i32::from(success.0) == code);
            events.push_back(Event::ChildExited(if is_success { 0 } else { code as u8 }));
        } else if self.settings.warn_reaped {
            log::warn(&format!("Reaped zombie process with pid={pid}"));
        }
    }
}
