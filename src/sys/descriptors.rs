//! What /proc says of a process's open descriptors, and of the locks on their files.

use std::os::unix::fs::MetadataExt;

use super::Pid;
use super::proc::{self, Task};
use super::status::lines;

/// Whether a descriptor's link, such as `pipe:[123]`, is that of a pipe with no name.
pub fn is_pipe(link: &str) -> bool {
    link.starts_with("pipe:")
}

impl Task {
    fn descriptor_info(self, fd: i32) -> impl Iterator<Item = String> {
        lines(&self.path(&format!("fdinfo/{fd}")))
    }

    /// `O_RDONLY`, `O_WRONLY` or `O_RDWR`.
    pub fn access_mode(self, fd: i32) -> Option<i32> {
        let flags = self.descriptor_info(fd).find_map(|line| i32::from_str_radix(proc::field(&line, "flags")?, 8).ok());
        Some(flags? & libc::O_ACCMODE)
    }

    /// How far into its file the descriptor is.
    pub fn descriptor_offset(self, fd: i32) -> Option<usize> {
        self.descriptor_info(fd).find_map(|line| proc::field(&line, "pos")?.parse().ok())
    }

    pub fn holds_lock_through(self, fd: i32) -> bool {
        self.descriptor_info(fd).any(|line| line.starts_with("lock:"))
    }

    /// The descriptors that an epoll instance watches.
    pub fn epoll_set(self, epoll: i32) -> impl Iterator<Item = i32> {
        self.descriptor_info(epoll).filter_map(|line| proc::field(&line, "tfd")?.split(' ').next()?.parse().ok())
    }

    /// The process that took the lock which this one waits for, on the file that `fd` is open on.
    pub fn lock_taker(self, fd: i32) -> Option<Pid> {
        let inode = self.path(&format!("fd/{fd}")).metadata().ok()?.ino();
        parse_lock_taker(lines("/proc/locks".as_ref()), self.pid.as_raw(), inode).map(Pid::from_raw)
    }
}

/// In /proc/locks, a waiter's line has `->`, and begins with the same number as the lock that is in its way.
pub fn parse_lock_taker(locks: impl Iterator<Item = String>, waiter: i32, inode: u64) -> Option<i32> {
    struct Row {
        number: String,
        is_waiting: bool,
        pid: i32,
    }
    let row_of_file = |line: String| {
        let words: Vec<&str> = line.split_whitespace().filter(|word| *word != "->").collect();
        let [number, _, _, _, pid, file, ..] = words[..] else { return None };
        let row = Row { number: number.to_owned(), is_waiting: line.contains("->"), pid: pid.parse().ok()? };
        (file.rsplit(':').next()?.parse() == Ok(inode)).then_some(row)
    };
    let rows: Vec<Row> = locks.filter_map(row_of_file).collect();
    let wanted = rows.iter().find(|row| row.is_waiting && row.pid == waiter)?;
    let taken = rows.iter().find(|row| row.number == wanted.number && !row.is_waiting)?;
    (taken.pid > 0).then_some(taken.pid)
}
