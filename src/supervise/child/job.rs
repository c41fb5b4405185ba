//! Job control: stopping when the child does, and lending it the terminal.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use nix::unistd::getpgrp;

use super::Child;
use crate::policy::Placement;
use crate::sys::{signal, terminal};

/// A child that has not stopped by this time has taken the signal to mean something else, as gunicorn takes SIGTTIN.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

/// We stop only when asked to and once the child has, so that a shell's prompt returns on Ctrl-Z
/// but a child that declines to stop keeps its supervisor.
#[derive(Default)]
pub struct JobControl {
    /// The signal that asked us to, and when it came.
    pub asked: Option<(c_int, Instant)>,
    pub is_child_stopped: bool,
}

impl JobControl {
    fn request(&self) -> Option<(c_int, Instant)> {
        self.asked.filter(|(_, at)| at.elapsed() < TIME_TO_STOP)
    }
}

impl Child<'_> {
    pub(super) fn follow_child_into_suspense(&mut self) {
        let at_once = self.settings.behaviour.suspends_at_once;
        let is_due = at_once || self.job.is_child_stopped || !self.tree.is_child_alive();
        if let Some((number, _)) = self.job.request().filter(|_| is_due) {
            self.job.asked = None;
            signal::take_default_action(if at_once { libc::SIGSTOP } else { number });
            self.job.is_child_stopped = false;
        }
    }

    /// Ctrl-Z passes us by while the child's group has the terminal, so its stop is all that we hear.
    pub(super) fn follow_child_at_terminal(&mut self, stopped_by: c_int) {
        if !self.lends_terminal() || self.job.request().is_some() || terminal::foreground().is_none() {
            return;
        }
        let wants_terminal = matches!(stopped_by, libc::SIGTTIN | libc::SIGTTOU);
        // A shell's `fg` sends no signal to a job that is running.
        let mut goes_on = wants_terminal && self.lend_terminal();
        if !goes_on && (self.reclaim_terminal() || wants_terminal) {
            signal::take_default_action(if wants_terminal { stopped_by } else { libc::SIGTSTP });
            self.lend_terminal();
            // Where the kernel would not stop us, there is no shell to undo a Ctrl-Z.
            goes_on = signal::discard(libc::SIGCONT) || stopped_by == libc::SIGTSTP;
        }
        if goes_on {
            let _ = signal::send_group(self.tree.child, libc::SIGCONT);
            self.job.is_child_stopped = false;
        }
    }

    fn lends_terminal(&self) -> bool {
        self.settings.behaviour.placement == Placement::Foreground
    }

    /// False if it was not ours to lend.
    pub(super) fn lend_terminal(&self) -> bool {
        self.lends_terminal() && self.tree.is_child_alive() && terminal::pass_foreground(getpgrp(), self.tree.child)
    }

    /// False if the child did not have it.
    pub(super) fn reclaim_terminal(&self) -> bool {
        let had_it = self.lends_terminal() && terminal::foreground() == Some(self.tree.child);
        if had_it {
            // This fails if our group's leader is outside the PID namespace.
            terminal::set_foreground(getpgrp());
        }
        had_it
    }
}
