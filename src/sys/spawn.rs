//! Executes a program, in a new child or in place of our own process.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use nix::unistd::{chdir, fchdir};

use super::signal::{self, Inherited};
use super::{Pid, activation, children, terminal};

const STACK_BYTES: usize = 32 * 1024;
/// How often the caller is asked whether to go on waiting for an exec.
const POLL_MILLIS: u8 = 100;
const WATCHDOG_PID: &str = "WATCHDOG_PID=";
/// Room for a variable's name, any u64, and the NUL.
type Entry = [u8; 48];

/// What to execute.
pub struct Image<'a> {
    /// The files to try, in order.
    pub paths: &'a [CString],
    pub args: &'a [&'a CStr],
    pub env: &'a [&'a CStr],
    pub signals: Inherited,
    /// Activated sockets to hand on. The variables in `env` are then made to name the new process.
    pub sockets: Option<&'a [OwnedFd]>,
}

/// How a child differs from us.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    pub own_group: bool,
    /// The child's process group becomes the terminal's foreground group.
    pub takes_foreground: bool,
    /// The child leads a new session and group, and takes the terminal if no other session has it.
    pub own_session: bool,
    /// The child keeps our working directory, and we move to /.
    pub takes_directory: bool,
    /// The child belongs to the calling thread, which reaps it. The kernel kills the child if that thread ends.
    pub belongs_to_thread: bool,
    /// A replacement for stdin.
    pub input: Option<BorrowedFd<'a>>,
    /// Replacements for stdout and stderr.
    pub output: Option<[BorrowedFd<'a>; 2]>,
    /// The child answers systemd's watchdog in our place, so a WATCHDOG_PID that names us is changed to name it.
    pub takes_watchdog: bool,
    /// Called at intervals while the exec has not returned, as on a mount that hangs. If it returns true, the child is
    /// killed. It must not change `errno`, which the child shares with us.
    pub gives_up: Option<&'a dyn Fn() -> bool>,
}

#[derive(Debug, Clone, Copy)]
pub enum Failure {
    /// No process could be made.
    Fork(Errno),
    /// The most informative error, and the index of the path that gave it.
    Exec(Errno, usize),
    /// We gave up while the path with this index was being executed.
    Hung(usize),
}

/// An [`Image`] with its pointer arrays built, so that the child need not allocate.
struct Prepared<'a> {
    image: &'a Image<'a>,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    /// Buffers for the variables that only the new process can fill in.
    own_entries: [Entry; 3],
    /// The index of the path that is being tried.
    attempt: &'a AtomicUsize,
}

impl<'a> Prepared<'a> {
    fn new(image: &'a Image<'a>, attempt: &'a AtomicUsize) -> Self {
        let pointers = |strings: &[&CStr]| strings.iter().map(|s| s.as_ptr()).chain([std::ptr::null()]).collect();
        Self { image, args: pointers(image.args), env: pointers(image.env), own_entries: [[0; _]; _], attempt }
    }

    /// Async-signal-safe.
    fn inherit_sockets(&mut self, sockets: &[OwnedFd]) {
        activation::keep_across_exec(sockets);
        let index_of = |name: &str| self.image.env.iter().position(|old| old.to_bytes().starts_with(name.as_bytes()));
        let [pid, pidfd_id, _] = &mut self.own_entries;
        if let Some(index) = index_of(activation::PID) {
            self.env[index] = fill(pid, activation::PID, activation::own_pid());
        }
        if let Some(index) = index_of(activation::PIDFD_ID) {
            match activation::own_pidfd_id() {
                Some(id) => self.env[index] = fill(pidfd_id, activation::PIDFD_ID, id),
                // Another process's id would make the program refuse its sockets.
                None => _ = self.env.remove(index),
            }
        }
    }

    /// Async-signal-safe.
    fn inherit_watchdog(&mut self, parent: Pid) {
        let names_parent = |entry: &&CStr| {
            let value = entry.to_str().ok().and_then(|entry| entry.strip_prefix(WATCHDOG_PID));
            value.is_some_and(|pid| pid.trim().parse() == Ok(parent.as_raw()))
        };
        if let Some(index) = self.image.env.iter().position(names_parent) {
            self.env[index] = fill(&mut self.own_entries[2], WATCHDOG_PID, activation::own_pid());
        }
    }

    /// Searches as execvp does. Returns only on failure. Async-signal-safe.
    fn exec(&mut self) -> (Errno, usize) {
        if let Some(sockets) = self.image.sockets {
            self.inherit_sockets(sockets);
        }
        self.image.signals.restore();
        let mut failure = (Errno::ENOENT, 0);
        for (index, path) in self.image.paths.iter().enumerate() {
            self.attempt.store(index, Ordering::Relaxed);
            // SAFETY: the arrays are null-terminated and point into `own_entries` or what `image` borrows.
            unsafe { libc::execve(path.as_ptr(), self.args.as_ptr(), self.env.as_ptr()) };
            match Errno::last() {
                Errno::EACCES if failure.0 != Errno::EACCES => failure = (Errno::EACCES, index),
                Errno::EACCES | Errno::ENOENT | Errno::ENOTDIR | Errno::ESTALE => {}
                errno => return (errno, index),
            }
        }
        failure
    }
}

fn fill(entry: &mut Entry, prefix: &str, value: u64) -> *const c_char {
    let _ = write!(&mut entry[..], "{prefix}{value}");
    entry.as_ptr().cast()
}

/// Replaces this process. Returns only on failure.
pub fn exec(image: &Image) -> Failure {
    let (errno, index) = Prepared::new(image, &AtomicUsize::new(0)).exec();
    signal::block_again();
    Failure::Exec(errno, index)
}

struct Handover<'a> {
    prepared: Prepared<'a>,
    setup: Setup<'a>,
    directory: Option<BorrowedFd<'a>>,
    /// The write end of a pipe, in the child's own table of descriptors.
    report: c_int,
}

extern "C" fn become_child(handover: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a Handover, and leaves it alone until we exec or exit.
    let Handover { prepared, setup, directory, report } = unsafe { &mut *handover.cast::<Handover>() };
    if setup.own_session {
        let _ = nix::unistd::setsid();
        terminal::acquire();
    } else if setup.own_group {
        let _ = nix::unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0));
    }
    if setup.takes_foreground {
        terminal::set_foreground(Pid::this());
    }
    if let Some(directory) = directory {
        let _ = fchdir(directory);
    }
    if setup.belongs_to_thread {
        let _ = nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL);
    }
    for (fd, target) in setup.input.iter().zip(0..).chain(setup.output.iter().flatten().zip(1..)) {
        // SAFETY: dup2 takes no pointer, and the child has its own descriptor table.
        unsafe { libc::dup2(fd.as_raw_fd(), target) };
    }
    if setup.takes_watchdog {
        prepared.inherit_watchdog(nix::unistd::getppid());
    }
    let (errno, index) = prepared.exec();
    let word = ((index as u64) << 32 | errno as u64).to_ne_bytes();
    // SAFETY: the pointer is to as many bytes as are passed.
    unsafe { libc::write(*report, word.as_ptr().cast(), word.len()) };
    127
}

/// Starts `image` as a child, and returns once it has been executed.
pub fn spawn(image: &Image, setup: Setup) -> Result<Pid, Failure> {
    // We change directory before the child starts, so that it never sees us in the old one.
    let old_directory = if setup.takes_directory { move_to_root().ok() } else { None };
    let started = start(image, setup, old_directory.as_ref().map(AsFd::as_fd));
    if started.is_err() {
        if let Some(directory) = old_directory {
            let _ = fchdir(directory);
        }
        if setup.takes_foreground {
            terminal::set_foreground(nix::unistd::getpgrp());
        }
    }
    started
}

/// Changes our working directory to /, and returns the one that we left.
fn move_to_root() -> nix::Result<OwnedFd> {
    let old_directory = open(".", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
    chdir("/")?;
    Ok(old_directory)
}

fn start(image: &Image, setup: Setup, directory: Option<BorrowedFd>) -> Result<Pid, Failure> {
    children::OTHER_THREADS_HAVE_CHILDREN.fetch_or(setup.belongs_to_thread, Ordering::SeqCst);
    // A failure is reported through a pipe. Shared memory would not work, since emulators turn vfork into fork.
    let (failures, report) = nix::unistd::pipe2(OFlag::O_CLOEXEC).map_err(Failure::Fork)?;
    let attempt = AtomicUsize::new(0);
    let mut handover =
        Handover { prepared: Prepared::new(image, &attempt), setup, directory, report: report.as_raw_fd() };
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    // SAFETY: the child runs on its own aligned stack and makes only async-signal-safe calls. This function
    // keeps `handover` and `stack` alive until the pipe shows that the child is done with them, or it is killed.
    let mut clone =
        |flags| Errno::result(unsafe { libc::clone(become_child, top.cast(), flags, (&raw mut handover).cast()) });
    // CLONE_VM is as fast as vfork, but does not suspend us, so we can still give up on a hung exec. Emulators refuse
    // it without CLONE_VFORK.
    let flags = libc::CLONE_VM | libc::SIGCHLD;
    let cloned = match clone(flags) {
        Err(Errno::EINVAL) => clone(flags | libc::CLONE_VFORK),
        cloned => cloned,
    };
    let pid = Pid::from_raw(cloned.map_err(Failure::Fork)?);
    drop(report);

    while let Some(gives_up) = setup.gives_up
        && poll(&mut [PollFd::new(failures.as_fd(), PollFlags::POLLIN)], POLL_MILLIS) == Ok(0)
    {
        if gives_up() && signal::send(pid, libc::SIGKILL).is_ok() {
            // If the child has just resumed on another core, it uses our memory until the signal reaches it.
            std::thread::sleep(std::time::Duration::from_millis(POLL_MILLIS.into()));
            return Err(Failure::Hung(attempt.load(Ordering::Relaxed)));
        }
    }
    let mut word = [0; 8];
    if nix::unistd::read(&failures, &mut word) != Ok(word.len()) {
        return Ok(pid);
    }
    let _ = nix::sys::wait::waitpid(pid, None);
    let word = u64::from_ne_bytes(word);
    Err(Failure::Exec(Errno::from_raw(word as i32), (word >> 32) as usize))
}
