//! The probe that runs a command. The command has a process group of its own, which ends with the
//! try, and a thread of its own for a parent, which hides it from the init's reaping and signals.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Miss, Prober};
use crate::supervise::{Launch, StartFailure, Surroundings};
use crate::sys::spawn::Setup;
use crate::sys::{Pid, children, signal};

/// A command in uninterruptible I/O outlives SIGKILL.
const REAPING_MILLIS: usize = 500;

static UNREAPED: AtomicUsize = AtomicUsize::new(0);

/// Counts a try until its command has been reaped.
struct Unreaped;

impl Unreaped {
    fn new() -> Self {
        UNREAPED.fetch_add(1, Ordering::SeqCst);
        Self
    }
}

impl Drop for Unreaped {
    fn drop(&mut self) {
        UNREAPED.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Waits for the tries that have been cut short, so that our exit leaves our parent no zombie.
pub fn settle() {
    for _ in (0..REAPING_MILLIS).take_while(|_| UNREAPED.load(Ordering::SeqCst) > 0) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    /// Not yet reaped, so that the group's number is still its own.
    Running(Pid),
    Over,
}

/// One run of the command. The loop and the worker each hold a clone, and dropping either kills the command.
#[derive(Clone)]
struct Try(Arc<Mutex<State>>);

impl Try {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Try {
    fn drop(&mut self) {
        let mut state = self.state();
        if let State::Running(leader) = std::mem::replace(&mut *state, State::Over) {
            kill(leader);
        }
    }
}

fn kill(leader: Pid) {
    let _ = signal::send_group(leader, libc::SIGKILL);
    // It may have left its group.
    let _ = signal::send(leader, libc::SIGKILL);
}

pub async fn run(prober: &Prober, words: Vec<CString>) -> Result<(), Miss> {
    let attempt = Try(Arc::new(Mutex::new(State::Starting)));
    let (other_end, surroundings) = (attempt.clone(), prober.surroundings.clone());
    let unreaped = Unreaped::new();
    prober.look(move || run_here(&words, &surroundings, other_end, unreaped)).await
}

fn run_here(words: &[CString], surroundings: &Surroundings, attempt: Try, _unreaped: Unreaped) -> Result<(), Miss> {
    // Its output may hold anything, and is no part of the child's.
    let null = File::options().read(true).write(true).open("/dev/null");
    let null =
        null.map_err(|error| Miss::Untried(format!("cannot open /dev/null: {}", crate::text::reason(&error))))?;
    let is_over = || attempt.0.try_lock().is_ok_and(|state| *state == State::Over);
    let setup = Setup {
        own_group: true,
        input: Some(null.as_fd()),
        output: Some([null.as_fd(); 2]),
        belongs_to_thread: true,
        gives_up: Some(&is_over),
        ..Setup::default()
    };
    let words: Vec<&CStr> = words.iter().map(CString::as_c_str).collect();
    // As with the kubelet, a command that cannot be started is not the program's failure.
    let pid = Launch::new(&words, surroundings).spawn(setup, &[]).map_err(|failure| match failure {
        StartFailure::Exec(failure) => Miss::Untried(failure.reason),
        StartFailure::Hung(path) => Miss::Failed(format!("executing {} has not returned", path.display())),
    })?;
    match &mut *attempt.state() {
        State::Over => kill(pid),
        state => *state = State::Running(pid),
    }
    children::await_exit(pid);
    drop(attempt);
    match children::reap_group(pid).map(|status| (status.code(), status.signal())) {
        Some((Some(0), _)) => Ok(()),
        Some((Some(code), _)) => Err(Miss::Failed(format!("exit code {code}"))),
        Some((_, Some(number))) => Err(Miss::Failed(format!("ended by {}", signal::name(number)))),
        _ => Err(Miss::Untried("its exit status was lost".to_owned())),
    }
}
