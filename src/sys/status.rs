//! What /proc says of one thread beyond its `stat` file: its status, limits, environment and registers.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::proc::{self, Stat, Task};
use super::{Pid, signal};

/// The lines of a file, one at a time. A table of sockets or mappings can take tens of megabytes.
pub fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// The soft limit is the one that programs loop up to.
pub fn own_open_files_limit() -> Option<u64> {
    soft_limit(Path::new("/proc/self/limits"), "Max open files")
}

fn soft_limit(limits: &Path, name: &str) -> Option<u64> {
    lines(limits).find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// The text of a `status` file.
pub struct Status(String);

/// A thread's signal masks, with bit n-1 for signal n.
#[derive(Default)]
pub struct SignalMasks {
    pub ignored: u64,
    pub caught: u64,
    pub blocked: u64,
    /// The signals that are pending for the whole process.
    pub pending: u64,
}

/// What can be read of a process without taking any of its locks. Even `stat` waits for an exec that hangs.
pub struct Summary {
    pub name: String,
    /// The process has ended, and waits to be reaped.
    pub is_zombie: bool,
    pub parent: i32,
    pub group: i32,
    pub threads: u64,
    pub signals: SignalMasks,
}

/// The only two registers of a thread that /proc shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub sp: u64,
    pub pc: u64,
}

impl Status {
    fn columns(&self, name: &str) -> impl Iterator<Item = &str> {
        proc::field(&self.0, name).unwrap_or_default().split_whitespace()
    }

    pub(super) fn number<T: std::str::FromStr>(&self, name: &str, column: usize) -> Option<T> {
        self.columns(name).nth(column)?.parse().ok()
    }

    pub fn name(&self) -> Option<&str> {
        proc::field(&self.0, "Name")
    }

    pub fn real_user(&self) -> Option<u32> {
        self.number("Uid", 0)
    }

    pub fn effective_user_and_group(&self) -> Option<(u32, u32)> {
        self.number("Uid", 1).zip(self.number("Gid", 1))
    }

    pub fn threads(&self) -> Option<u64> {
        self.number("Threads", 0)
    }

    pub fn resident_kib(&self) -> Option<u64> {
        self.number("VmRSS", 0)
    }

    /// The KiB of code that are mapped from the executable, and from libraries.
    pub fn code_size(&self) -> Option<(u64, u64)> {
        self.number("VmExe", 0).zip(self.number("VmLib", 0))
    }

    /// The size of the descriptor table, which is at least the number of open descriptors.
    pub fn descriptor_slots(&self) -> Option<u64> {
        self.number("FDSize", 0)
    }

    fn mask(&self, name: &str) -> u64 {
        self.columns(name).next().and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0)
    }

    pub fn effective_capabilities(&self) -> u64 {
        self.mask("CapEff")
    }

    pub fn signals(&self) -> SignalMasks {
        SignalMasks {
            ignored: self.mask("SigIgn"),
            caught: self.mask("SigCgt"),
            blocked: self.mask("SigBlk"),
            pending: self.mask("ShdPnd"),
        }
    }
}

impl Stat {
    pub fn is_stopped(&self) -> bool {
        matches!(self.state, 'T' | 't')
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}

impl Task {
    /// Another thread of the same process.
    pub fn sibling(self, tid: i32) -> Self {
        Self { tid: Pid::from_raw(tid), ..self }
    }

    pub fn status(self) -> Option<Status> {
        self.text("status").map(Status)
    }

    pub fn summary(self) -> Option<Summary> {
        let status = self.status()?;
        let threads = status.threads()?;
        Some(Summary {
            name: status.name()?.to_owned(),
            is_zombie: matches!(status.columns("State").next()?, "Z" | "X") && threads == 1,
            parent: status.number("PPid", 0)?,
            group: status.number("NSpgid", 0).unwrap_or(0),
            threads,
            signals: status.signals(),
        })
    }

    /// The thread's id in its own PID namespace.
    pub fn inner_tid(self) -> Option<i32> {
        let status = self.status()?;
        status.columns("Pid").chain(status.columns("NSpid")).last()?.parse().ok()
    }

    pub fn catches(self, number: i32) -> bool {
        self.status().is_some_and(|status| status.signals().caught & signal::bit(number) != 0)
    }

    /// Whether its process has a POSIX timer, which may yet send it a signal.
    pub fn has_timers(self) -> bool {
        lines(Path::new(&format!("/proc/{}/timers", self.pid))).next().is_some()
    }

    /// How often the thread has gone to sleep.
    pub fn sleep_count(self) -> Option<u64> {
        self.status()?.number("voluntary_ctxt_switches", 0)
    }

    /// Maps the ids that these threads of its process have in their own PID namespace to the ids that we see.
    pub fn by_inner_tid(self, tids: impl Iterator<Item = i32>) -> HashMap<i32, i32> {
        let is_nested = self.status().is_some_and(|status| status.columns("NSpid").count() > 1);
        let inner = |tid| if is_nested { self.sibling(tid).inner_tid() } else { Some(tid) };
        tids.filter_map(|tid| Some((inner(tid)?, tid))).collect()
    }

    /// The process's soft RLIMIT_NPROC, or None if it has none.
    pub fn process_limit(self) -> Option<u64> {
        soft_limit(&self.path("limits"), "Max processes")
    }

    pub fn may_dump_core(self) -> bool {
        soft_limit(&self.path("limits"), "Max core file size") != Some(0)
    }

    pub fn arguments(self) -> Option<Vec<String>> {
        self.null_separated("cmdline")
    }

    /// The `NAME=value` entries that the process was started with.
    pub fn environment(self) -> Option<Vec<String>> {
        self.null_separated("environ")
    }

    fn null_separated(self, file: &str) -> Option<Vec<String>> {
        Some(self.text(file)?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// The path of the file that the process executes.
    pub fn executable(self) -> Option<String> {
        Some(fs::read_link(self.path("exe")).ok()?.to_string_lossy().into_owned())
    }

    pub fn executable_name(self) -> Option<String> {
        Some(self.executable()?.rsplit('/').next()?.to_owned())
    }

    /// The bytes that all threads of the process have written.
    pub fn bytes_written_by_process(self) -> Option<u64> {
        lines(Path::new(&format!("/proc/{}/io", self.pid))).find_map(|line| proc::field(&line, "wchar")?.parse().ok())
    }

    /// None while the thread runs, or where we may not trace it.
    pub fn position(self) -> Option<Position> {
        let text = self.text("syscall")?;
        let mut words = text.split_whitespace().rev().map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        let pc = words.next()??;
        let sp = words.next()??;
        (sp != 0).then_some(Position { sp, pc })
    }
}
