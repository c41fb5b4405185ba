//! What /proc says of one thread beyond its `stat` file: its status, its limits and its registers.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::proc::{self, Task};

/// The lines of a file, one at a time. A table of sockets or mappings can take tens of megabytes.
pub fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// The text of a `status` file.
pub struct Status(String);

/// The only two registers of a thread that /proc shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub sp: u64,
    pub pc: u64,
}

impl Status {
    fn number<T: std::str::FromStr>(&self, name: &str, column: usize) -> Option<T> {
        proc::field(&self.0, name)?.split_whitespace().nth(column)?.parse().ok()
    }

    pub fn real_user(&self) -> Option<u32> {
        self.number("Uid", 0)
    }

    pub fn threads(&self) -> Option<u64> {
        self.number("Threads", 0)
    }

    /// The size of its descriptor table, which is at least the number of its open descriptors.
    pub fn descriptor_slots(&self) -> Option<u64> {
        self.number("FDSize", 0)
    }
}

impl Task {
    pub fn status(self) -> Option<Status> {
        self.text("status").map(Status)
    }

    /// Its soft RLIMIT_NPROC, or None if it has none.
    pub fn process_limit(self) -> Option<u64> {
        self.soft_limit("Max processes")
    }

    fn soft_limit(self, name: &str) -> Option<u64> {
        lines(&self.path("limits")).find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
    }

    /// None while the thread runs, or where we may not trace it.
    pub fn position(self) -> Option<Position> {
        let text = self.text("syscall")?;
        let mut words = text.split_whitespace().rev().map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        Some(Position { pc: words.next()??, sp: words.next()?? }).filter(|position| position.sp != 0)
    }
}
