//! Reads /proc. Any process may end at any moment, so every answer is optional.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::Pid;
use super::identity::Identity;

/// The names that a shell's process goes by.
pub const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "busybox"];

/// Whether /proc is mounted and belongs to our PID namespace. The pids in another namespace's /proc would name
/// unrelated processes here.
pub fn is_usable() -> bool {
    static USABLE: OnceLock<bool> = OnceLock::new();
    *USABLE.get_or_init(|| fs::read_link("/proc/self").is_ok_and(|us| us == Path::new(&Pid::this().to_string())))
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn numbered_entries(directory: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

pub fn processes() -> Vec<Pid> {
    numbered_entries("/proc").collect()
}

/// The value of a `Name: value` line.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// The threads of a process, the main one first.
pub fn threads(pid: Pid) -> Vec<Task> {
    oldest_threads(pid, usize::MAX)
}

pub fn oldest_threads(pid: Pid, count: usize) -> Vec<Task> {
    numbered_entries(&format!("/proc/{pid}/task")).take(count).map(|tid| Task { pid, tid }).collect()
}

/// Looks up the children of processes, for one walk of the tree.
pub struct Family {
    /// Every (parent, child) pair, sorted, on kernels built without the `children` file.
    scanned: Option<Vec<(Pid, Pid)>>,
}

const MANY_THREADS: usize = 64;

impl Family {
    pub fn now() -> Self {
        if !is_usable() {
            Self { scanned: Some(Vec::new()) }
        } else if Task::main(Pid::this()).path("children").exists() {
            Self { scanned: None }
        } else {
            Self::scan()
        }
    }

    fn scan() -> Self {
        let pair = |pid| Some((Task::main(pid).stat()?.parent, pid));
        let mut pairs: Vec<_> = processes().into_iter().filter_map(pair).collect();
        pairs.sort_unstable();
        Self { scanned: Some(pairs) }
    }

    fn descend(&self, roots: Vec<Pid>, limit: usize, children: fn(&Self, Pid) -> Vec<Pid>) -> Vec<Pid> {
        let mut found: indexmap::IndexSet<Pid> = roots.into_iter().collect();
        let us = Pid::this();
        let mut next = 0;
        while let Some(&pid) = found.get_index(next).filter(|_| found.len() < limit) {
            found.extend(children(self, pid).into_iter().filter(|&child| child != us));
            next += 1;
        }
        found.into_iter().take(limit).collect()
    }

    pub fn children(&self, pid: Pid) -> Vec<Pid> {
        if let Some(pairs) = &self.scanned {
            let from = &pairs[pairs.partition_point(|pair| pair.0 < pid)..];
            return from.iter().take_while(|pair| pair.0 == pid).map(|pair| pair.1).collect();
        }
        let first = oldest_threads(pid, MANY_THREADS);
        if first.len() < MANY_THREADS {
            return first.into_iter().flat_map(Task::children).collect();
        }
        // Each file of /proc that we open costs our cgroup a kilobyte, so the shorter of the two lists is read.
        if Task::main(pid).stat().is_some_and(|stat| stat.threads > processes().len() as u64) {
            return Self::scan().children(pid);
        }
        threads(pid).into_iter().flat_map(Task::children).collect()
    }

    /// The children of our main thread. The children of our other threads are probes.
    pub fn ours(&self) -> Vec<Pid> {
        self.children_of_main_thread(Pid::this())
    }

    fn children_of_main_thread(&self, pid: Pid) -> Vec<Pid> {
        if self.scanned.is_some() { self.children(pid) } else { Task::main(pid).children() }
    }
}

/// The processes that we supervise.
#[derive(Clone)]
pub enum Descendants {
    /// The child and all that it started, even if re-parented since. `unrelated` lists the children that this process
    /// had before it executed unwedge, such as a `tee` on its output.
    Ours { unrelated: Vec<Pid> },
    /// A process that we did not start, and its descendants.
    Of(Identity),
}

impl Descendants {
    /// The topmost processes, which are the child and the orphans that we adopted.
    pub fn roots(&self, family: &Family) -> Vec<Pid> {
        match self {
            Self::Ours { unrelated } => family.ours().into_iter().filter(|pid| !unrelated.contains(pid)).collect(),
            Self::Of(root) => root.is_alive().then_some(root.pid).into_iter().collect(),
        }
    }

    /// All of the processes, with parents before their children. This reads no file that can block.
    pub fn all(&self) -> Vec<Pid> {
        self.first(usize::MAX)
    }

    /// At most `limit` of the processes, the nearest to us first.
    pub fn first(&self, limit: usize) -> Vec<Pid> {
        let family = Family::now();
        family.descend(self.roots(&family), limit, Family::children)
    }

    /// The same, less what threads other than a main thread started. It is quick even beside thousands of threads.
    pub fn nearest(&self, limit: usize) -> Vec<Pid> {
        let family = Family::now();
        family.descend(self.roots(&family), limit, Family::children_of_main_thread)
    }
}

/// `roots` and their descendants, the nearest first. Our own process is never listed as a descendant.
pub fn family_of(roots: Vec<Pid>, limit: usize) -> Vec<Pid> {
    Family::now().descend(roots, limit, Family::children)
}

/// The process that a thread belongs to.
pub fn process_of(tid: Pid) -> Option<Pid> {
    Task::main(tid).status()?.number("Tgid", 0).map(Pid::from_raw)
}

/// `pid` and its ancestors, the nearest first. The list is empty if /proc does not show `pid`.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    // A pid that is reused during the walk could make a loop.
    const MAX_DEPTH: usize = 1024;
    let step = |pid| Some((pid, Task::main(pid).stat().filter(|_| is_usable())?.parent));
    std::iter::successors(step(pid), move |&(_, parent)| step(parent)).map(|(pid, _)| pid).take(MAX_DEPTH)
}

/// One thread.
#[derive(Debug, Clone, Copy)]
pub struct Task {
    pub pid: Pid,
    pub tid: Pid,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stat {
    pub name: String,
    pub state: char,
    pub parent: Pid,
    pub group: i32,
    pub cpu_ticks: u64,
    /// The page faults of the children that it has reaped. It is 0 only if it has reaped none.
    pub child_faults: u64,
    /// Where the main thread's first frame is. It is 0 where we may not trace the process.
    pub stack_top: u64,
    pub threads: u64,
    pub started: u64,
    /// How it ended, as `wait` would tell. It is 0 while it runs, and where we may not trace it.
    pub wait_status: i32,
    /// The ignored signals, up to number 31.
    pub ignored: u64,
}

/// The system call that a thread is blocked in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Syscall {
    pub number: libc::c_long,
    pub args: [u64; 6],
}

impl Task {
    pub fn main(pid: Pid) -> Self {
        Self { pid, tid: pid }
    }

    pub fn path(self, file: &str) -> PathBuf {
        // A fuzz target lays out a process of its own making in its working directory.
        const ROOT: &str = if cfg!(fuzzing) { "proc" } else { "/proc" };
        format!("{ROOT}/{}/task/{}/{file}", self.pid, self.tid).into()
    }

    pub(super) fn text(self, file: &str) -> Option<String> {
        read(self.path(file))
    }

    fn children(self) -> Vec<Pid> {
        let list = self.text("children").unwrap_or_default();
        list.split_whitespace().filter_map(|number| number.parse().ok()).map(Pid::from_raw).collect()
    }

    pub fn stat(self) -> Option<Stat> {
        parse_stat(&self.text("stat")?)
    }

    /// Whether a descriptor is open for writing. The link's own mode tells, so the file is not touched.
    pub fn is_open_for_writing(self, fd: i32) -> bool {
        fs::symlink_metadata(self.path(&format!("fd/{fd}"))).is_ok_and(|link| !link.permissions().readonly())
    }

    /// None while the thread runs, or where we may not trace it.
    pub fn syscall(self) -> Option<Syscall> {
        parse_syscall(&self.text("syscall")?)
    }

    pub fn descriptors(self) -> impl Iterator<Item = i32> {
        fs::read_dir(self.path("fd"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// What a descriptor points to, which is a path or a name such as `pipe:[123]`.
    pub fn descriptor(self, fd: i32) -> Option<String> {
        Some(fs::read_link(self.path(&format!("fd/{fd}"))).ok()?.to_string_lossy().into_owned())
    }

    /// The kernel function that the thread sleeps in.
    pub fn wchan(self) -> Option<String> {
        self.text("wchan").filter(|name| !name.is_empty() && name != "0")
    }
}

fn parse_stat(text: &str) -> Option<Stat> {
    // The name may itself hold spaces and parentheses.
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    // Numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3);
    let count = |number| field(number)?.parse::<u64>().ok();
    Some(Stat {
        name: name.to_owned(),
        state: field(3)?.chars().next()?,
        parent: Pid::from_raw(field(4)?.parse().ok()?),
        group: field(5)?.parse().ok()?,
        cpu_ticks: count(14)?.saturating_add(count(15)?),
        child_faults: count(11)?,
        stack_top: count(28)?,
        threads: count(20)?,
        started: count(22)?,
        wait_status: field(52).and_then(|status| status.parse().ok()).unwrap_or(0),
        ignored: count(33)?,
    })
}

fn parse_syscall(text: &str) -> Option<Syscall> {
    let mut words = text.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let args: Vec<u64> = words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    Some(Syscall { number, args: *args.first_chunk()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_parentheses_does_not_shift_the_fields() {
        let line = "7 (a) R 9 (b) S 1 7 7 0 -1 0 0 0 0 0 30 12 0 0 20 0 3 0 555 0 0 0 0 0 0 0 0 0 0 6 0 0";
        let stat = parse_stat(line).unwrap();
        assert_eq!((stat.name.as_str(), stat.state, stat.parent.as_raw()), ("a) R 9 (b", 'S', 1));
        assert_eq!((stat.cpu_ticks, stat.threads, stat.started, stat.ignored), (42, 3, 555, 6));
    }

    #[test]
    fn a_thread_outside_any_system_call_has_none() {
        assert_eq!(parse_syscall("running\n"), None);
        assert_eq!(parse_syscall("-1 0x7ffc 0x55d0\n"), None);
        let call = parse_syscall("0 0x3 0x10 0x1 0x0 0x0 0x0 0x7ffc 0x55d0\n");
        assert_eq!(call, Some(Syscall { number: 0, args: [3, 16, 1, 0, 0, 0] }));
    }

    #[test]
    fn both_ways_of_listing_children_find_a_real_child() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        let found = [Family::now(), Family::scan()].map(|family| family.children(Pid::this()).contains(&pid));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(found, [true, true]);
    }
}
