//! The text of /proc and ELF files, as the files of a process that does not exist.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use unwedge::internals::diagnose::budget::Budget;
use unwedge::internals::diagnose::{self, ExecFailure, Permission, Process, Scope, Tables, Thread, futex};
use unwedge::internals::sys::memory::Mapping;
use unwedge::internals::sys::proc::{self, Task};
use unwedge::internals::sys::{Pid, descriptors, net};

use crate::{dumps, input};

/// Above the kernel's limit, so that no real process has it.
const PID: i32 = 1 << 23;
const TASK: Task = Task { pid: Pid::from_raw(PID), tid: Pid::from_raw(PID) };
const TEXTS: [&str; 8] = ["stat", "status", "syscall", "maps", "wchan", "net/tcp", "net/udp6", "net/unix"];

/// Makes an empty directory the working one, in which `Task::path` then looks for `proc`.
pub(crate) fn enter_scratch_directory() -> PathBuf {
    let directory = tempfile::tempdir().unwrap().keep();
    std::env::set_current_dir(&directory).unwrap();
    directory
}

/// One executable file, which each of `names` in the process's directory leads to.
fn lay_out(names: &[&str]) -> PathBuf {
    let file = enter_scratch_directory().join("node");
    fs::write(&file, "").unwrap();
    fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
    fs::create_dir_all(TASK.path("net")).unwrap();
    names.iter().for_each(|name| symlink(&file, TASK.path(name)).unwrap());
    file
}

pub fn proc_text(input: &[u8]) {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| lay_out(&TEXTS));
    let text = input::text(input);
    fs::write(&*FILE, &text).unwrap();
    assert!(TASK.stat().is_none_or(|stat| text.contains(&format!("({})", stat.name))));
    assert!(Mapping::all(TASK).iter().all(|mapping| mapping.path.starts_with('/') && !mapping.path.contains('\n')));
    assert!(net::inet_sockets(TASK).count() <= 2 * text.lines().count());
    assert!(net::unix_sockets(TASK).count() <= text.lines().count());
    assert!(descriptors::parse_lock_taker(text.lines().map(str::to_owned), 1, 1).is_none_or(|pid| pid > 0));
    let word = |address: u64| Some(u32::from_le_bytes(*input.get(address as usize..)?.first_chunk()?).into());
    let wait = TASK.syscall().map(|call| futex::decode(call.args, word, |tid| Some((tid.try_into().ok()?, true))));
    std::hint::black_box((wait, TASK.inner_tid(), TASK.wchan(), proc::process_of(TASK.pid)));
}

/// The file is a program that fails to execute, and then the executable and the memory of one that runs.
pub fn elf(input: &[u8]) {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| {
        let file = lay_out(&["exe", "mem"]);
        symlink("/", TASK.path("root")).unwrap();
        fs::write(
            TASK.path("maps"),
            format!("0-1000 r--p 0 0:0 1 {0}\n1000-100000 r-xp 1000 0:0 1 {0}\n", file.display()),
        )
        .unwrap();
        file
    });
    // A #! line would lead to this machine's own files.
    let Some(header) = input.first_chunk::<32>().filter(|header| header.starts_with(b"\x7fELF")) else { return };
    fs::write(&*FILE, input).unwrap();
    let failure = ExecFailure::explain(Errno::ENOEXEC, std::slice::from_ref(&*FILE), 0);
    assert!(failure.reason.len() < 2 * libc::PATH_MAX as usize, "{}", failure.reason);
    assert!(!diagnose::is_script_without_shebang(Path::new(&*FILE)));

    // The thread is just past the entry point, and the header's padding says where its stack is.
    let (sp, pc) = (u16::from_le_bytes([header[14], header[15]]), u16::from_le_bytes([header[24], header[25]]));
    fs::write(TASK.path("syscall"), format!("-1 {:#x} {:#x}\n", sp | 8, pc | 8)).unwrap();
    std::hint::black_box(Tables::load(TASK, &Mapping::all(TASK)[0]));
    let mut process =
        Process { pid: PID, threads: vec![Thread { tid: PID, ..Thread::default() }], ..Process::default() };
    diagnose::runtime::inspect(&mut process, &scope(), &budget());
    dumps::check(process);
}

pub(crate) fn budget() -> Budget {
    Budget::within(u64::MAX)
}

/// It allows no signal.
pub(crate) fn scope() -> Scope {
    let deadline = Instant::now() + Duration::from_millis(400);
    Scope { deadline, permission: Permission::NotOurChild, tap: None, supervisor: std::sync::Arc::new(|_, _| false) }
}
