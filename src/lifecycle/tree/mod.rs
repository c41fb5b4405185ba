//! Pure functions of a process tree: which process is the program, and who gets a signal.

mod program;
mod recipients;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use program::{foremost_programs, is_the_program};
pub use recipients::{Reader, programs_behind_shells, readers};

use crate::sys::proc::SHELLS;
use crate::sys::signal::{self, bit};

/// Programs that read their input to its end, pass it on, and exit.
const FILTERS: &str = "tee cat logger rotatelogs multilog svlogd s6-log cronolog systemd-cat ts sed awk gawk mawk grep \
    egrep cut tr sort uniq wc jq gzip pigz zstd xz bzip2 split";
/// Programs that a script runs only to stay alive, to show a log, or to keep a pipe open.
const IDLERS: [&str; 3] = ["sleep", "tail", "yes"];

/// What is known of one live process.
#[derive(Debug, Default, Clone)]
pub struct Member {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    /// The name that the kernel shows. A script's process is named after the script.
    pub name: String,
    /// The name of the file that it executes.
    pub executable: String,
    pub threads: u64,
    /// Masks with bit n-1 for signal n.
    pub ignored: u64,
    pub caught: u64,
    pub blocked: u64,
    /// Whether it is blocked in a wait for its children. None if that is not known.
    pub is_waiting: Option<bool>,
    /// It was started before its parent executed the program that the parent runs now.
    pub was_inherited: bool,
    /// The pipes and files that it may read to their end, less the stdin that we were given.
    pub inputs: Vec<String>,
    /// The pipes and files that it has open for writing.
    pub outputs: Vec<String>,
}

/// The processes under our care, parents before their children.
pub struct Tree {
    members: Vec<Member>,
    by_pid: HashMap<i32, usize>,
}

impl Member {
    fn is_one_of<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        // Every tool of BusyBox executes the same file, so there only the process's name tells them apart.
        names.any(|name| self.name == name || self.executable == name && name != "busybox")
    }

    pub fn is_filter(&self) -> bool {
        self.is_one_of(FILTERS.split_whitespace())
    }

    fn is_idler(&self) -> bool {
        self.is_one_of(IDLERS.into_iter())
    }

    pub fn is_shell(&self) -> bool {
        let is_busybox_script = self.executable == "busybox" && self.caught & bit(libc::SIGCHLD) != 0;
        self.is_one_of(SHELLS.into_iter()) || is_busybox_script
    }

    fn catches(&self, number: i32) -> bool {
        self.caught & bit(number) != 0
    }

    fn ignores(&self, number: i32) -> bool {
        self.ignored & bit(number) != 0
    }

    /// Whether the process is no script, and has code of its own for the signal.
    pub fn is_program_for(&self, number: i32) -> bool {
        !self.is_shell() && (self.caught | self.blocked) & bit(number) != 0
    }

    /// Whether the signal would neither end the process nor reach its code.
    pub fn is_deaf_to(&self, number: i32) -> bool {
        let is_unheard = signal::is_harmless(number) && self.caught & bit(number) == 0;
        self.blocked & bit(number) == 0 && (self.ignores(number) || is_unheard)
    }
}

impl Tree {
    pub fn new(members: Vec<Member>) -> Self {
        Self { by_pid: members.iter().enumerate().map(|(index, member)| (member.pid, index)).collect(), members }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn get(&self, pid: i32) -> Option<&Member> {
        self.by_pid.get(&pid).map(|&index| &self.members[index])
    }

    /// The member's parent, the parent's parent, and so on, as far as the tree goes.
    pub fn ancestors<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Member> {
        // Numbers that were reused while the tree was read could make a loop.
        std::iter::successors(self.get(member.parent), |above| self.get(above.parent)).take(self.members.len())
    }

    /// A script starts its background jobs with SIGINT ignored. A job that handles SIGINT looks like a foreground one.
    fn is_background(&self, member: &Member) -> bool {
        member.ignores(libc::SIGINT) && self.members.iter().any(|other| !other.ignores(libc::SIGINT))
    }
}
