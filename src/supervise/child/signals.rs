//! The init's half of the loop: forwarding signals, reaping, and job control.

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
use crate::sys::signal::{self, Reaped};

/// So that a storm of orphans cannot keep the loop from its deadlines.
const BATCH: usize = 256;
const JOB_CONTROL: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// What a terminal sends to its whole foreground group.
const FROM_TERMINAL: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// We stop only when asked to and once the child has, so that a shell's prompt returns on Ctrl-Z
/// but a child that declines to stop keeps its supervisor.
#[derive(Default)]
pub struct JobControl {
    asked: Option<c_int>,
    is_child_stopped: bool,
}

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
        let is_stop_request = signal::is_stop_request(number);
        let is_told_by_lifecycle = is_stop_request && !self.tree.is_child_alive();
        if (!has_reached_child || is_resized) && !is_told_by_lifecycle {
            self.tree.forward(number, self.settings.signal_group);
            log::detail(|| format!("forwarded {}", signal::name(number)));
        }
        match number {
            _ if is_stop_request => {
                self.stop_signal.get_or_insert(number);
                events.push_back(Event::Stopping(Stop::Requested(number)));
            }
            _ if JOB_CONTROL.contains(&number) => self.job.asked = Some(number),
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
        if !self.tree.is_child_alive() && (!has_children || self.tree.has_only_strangers()) {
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
            }
            return;
        };
        self.tree.note_reaped(pid);
        if is_child {
            self.status = Some(status);
            // Its last lines came before its exit.
            events.extend(relay.drain());
            let is_success = self.settings.success_codes.iter().any(|success| i32::from(success.0) == code);
            events.push_back(Event::ChildExited(if is_success { 0 } else { code as u8 }));
        } else if self.settings.warn_reaped {
            log::warn(&format!("Reaped zombie process with pid={pid}"));
        }
    }

    fn follow_child_into_suspense(&mut self) {
        if let Some(number) = self.job.asked.take_if(|_| self.job.is_child_stopped || !self.tree.is_child_alive()) {
            signal::suspend(number);
            self.job.is_child_stopped = false;
        }
    }
}
