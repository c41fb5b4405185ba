//! The ways in which inits differ. The defaults are unwedge's own. Only being called as tini or dumb-init
//! changes them; a policy file cannot.

use std::ffi::c_int;

use nix::errno::Errno;

#[derive(Debug, Default, Clone)]
pub struct InitBehaviour {
    pub placement: Placement,
    /// A signal that we receive, and the one to forward in its place, or 0 for none. The last pair wins.
    pub rewrites: Vec<(c_int, c_int)>,
    pub leftovers: Leftovers,
    /// The child starts with no signal blocked or ignored.
    pub resets_signals: bool,
    /// A job-control signal stops us, whatever the child does with it.
    pub suspends_at_once: bool,
    /// We move to / while the child runs, so as to keep no mount busy.
    pub leaves_directory: bool,
    pub exec_codes: ExecCodes,
    /// A failed exec is first printed as `TAG PROGRAM: ERROR`.
    pub exec_failure_tag: Option<&'static str>,
}

impl InitBehaviour {
    /// What is forwarded when `signal` is received.
    pub fn rewrite(&self, signal: c_int) -> Option<c_int> {
        let pair = self.rewrites.iter().rfind(|(from, _)| *from == signal);
        Some(pair.map_or(signal, |&(_, to)| to)).filter(|&to| to != 0)
    }
}

/// The child's process group and session.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Placement {
    /// At a terminal the child is in our group, so that the shell's job control covers both. Elsewhere it
    /// has its own.
    #[default]
    Auto,
    /// The child is in our group.
    Shared,
    /// The child has its own group, which has the terminal whenever ours would.
    Foreground,
    /// The child has its own session, which takes the terminal if it was ours to give.
    Session,
}

/// What becomes of the descendants when the child has ended, unless on a verdict.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Leftovers {
    /// All are told to stop, and are waited for.
    #[default]
    Drain,
    /// They run on. Only a stop from outside drains any, and then only the child's own group.
    Spare,
    /// They run on, except that the child's group is always told to stop.
    Dismiss,
}

/// Our exit code when the child cannot be started.
#[derive(Debug, Clone, Copy)]
pub struct ExecCodes {
    pub missing: u8,
    pub denied: u8,
    pub other: u8,
    /// No process could be made, so no exec was tried.
    pub no_process: u8,
}

impl Default for ExecCodes {
    fn default() -> Self {
        Self { missing: 127, denied: 126, other: 126, no_process: 126 }
    }
}

impl ExecCodes {
    pub fn of(self, errno: Option<Errno>) -> u8 {
        match errno {
            Some(Errno::ENOENT) => self.missing,
            Some(Errno::EACCES) => self.denied,
            Some(_) => self.other,
            None => self.no_process,
        }
    }
}
