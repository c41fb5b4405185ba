//! Finds the command on PATH and executes it, as a shell would.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::cli;
use crate::diagnose::{self, ExecFailure};
use crate::policy::Policy;
use crate::preflight::host::DEFAULT_PATH;
use crate::sys::activation::{self, Sockets};
use crate::sys::signal::Inherited;
use crate::sys::spawn::{self, Failure, Image, Setup};
use crate::sys::{Invocation, Pid};
use crate::text;

const SHELL: &CStr = c"/bin/sh";

/// What a program that we start inherits.
#[derive(Clone)]
pub struct Surroundings {
    pub env: Vec<&'static CStr>,
    pub signals: Inherited,
    /// For the program alone, and not for a probe.
    pub sockets: Option<&'static Sockets>,
}

impl Surroundings {
    pub fn of(invocation: &Invocation, policy: &Policy) -> Self {
        let env = invocation.env.iter().copied().filter(|entry| !cli::is_ours(entry)).collect();
        let signals = if policy.process.manner.resets_signals { Inherited::reset() } else { invocation.signals };
        Self { env, signals: signals.with_stop_signal(policy.stop_signal()), sockets: invocation.sockets }
    }

    pub fn value(&self, name: &str) -> Option<&'static str> {
        let entry = self.env.iter().find(|entry| is_named(entry, name))?;
        entry.to_str().ok()?.get(name.len() + 1..)
    }

    /// Gives a variable that is set another value, for as long as we run.
    pub fn replace(&mut self, name: &str, value: &str) {
        let Some(new) = entry(name, value).map(|new| &*Box::leak(new.into_boxed_c_str())) else { return };
        self.env.iter_mut().filter(|old| is_named(old, name)).for_each(|old| *old = new);
    }
}

fn entry(name: &str, value: &str) -> Option<CString> {
    CString::new(format!("{name}={value}")).ok()
}

fn is_named(entry: &CStr, name: &str) -> bool {
    entry.to_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
}

/// Why the program did not start.
pub enum StartFailure {
    Exec(ExecFailure),
    /// The exec of this file did not return, and was given up.
    Hung(PathBuf),
}

impl From<ExecFailure> for StartFailure {
    fn from(failure: ExecFailure) -> Self {
        Self::Exec(failure)
    }
}

pub struct Launch<'a> {
    /// Never empty.
    command: &'a [&'a CStr],
    surroundings: &'a Surroundings,
    paths: Vec<CString>,
    sockets: Option<&'a Sockets>,
    has_started: Cell<bool>,
}

impl<'a> Launch<'a> {
    pub fn new(command: &'a [&'a CStr], surroundings: &'a Surroundings) -> Self {
        let program = command[0].to_bytes();
        let paths = if program.contains(&b'/') || program.is_empty() {
            vec![command[0].to_owned()]
        } else {
            let path = surroundings.env.iter().find_map(|entry| entry.to_bytes().strip_prefix(b"PATH="));
            let path = path.unwrap_or(DEFAULT_PATH.as_bytes());
            let directories = path.split(|&byte| byte == b':').map(|name| if name.is_empty() { b"." } else { name });
            directories.filter_map(|directory| CString::new([directory, b"/", program].concat()).ok()).collect()
        };
        Self { command, surroundings, paths, sockets: None, has_started: Cell::new(false) }
    }

    /// The program that we are the init of, which gets the activated sockets.
    pub fn of_program(command: &'a [&'a CStr], surroundings: &'a Surroundings) -> Self {
        Self { sockets: surroundings.sockets, ..Self::new(command, surroundings) }
    }

    /// The program, without a value or arguments that were put in the same word by mistake.
    pub fn name(&self) -> String {
        let program = self.command[0].to_string_lossy();
        let name = match text::without_values(&program) {
            cut if cut != program && !self.has_started.get() => format!("\"{cut}\""),
            _ if program.is_empty() => "\"\"".to_owned(),
            _ => program.into_owned(),
        };
        text::clip(&name, 200)
    }

    pub fn words(&self) -> Vec<String> {
        self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// The files that may be the program, in the order of PATH.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.paths.iter().map(|path| as_path(path).to_owned()).collect()
    }

    pub fn signals(&self) -> Inherited {
        self.surroundings.signals
    }

    /// `changes` are variables to set, or with no value to unset.
    pub fn spawn(&self, setup: Setup, changes: &[(&str, Option<String>)]) -> Result<Pid, StartFailure> {
        let added: Vec<CString> = changes.iter().filter_map(|(name, value)| entry(name, value.as_ref()?)).collect();
        let withholds_sockets = self.surroundings.sockets.is_some() && self.sockets.is_none();
        let is_dropped = |old| {
            changes.iter().any(|(name, _)| is_named(old, name)) || withholds_sockets && activation::is_variable(old)
        };
        let kept = self.surroundings.env.iter().copied().filter(|&old| !is_dropped(old));
        let env: Vec<&CStr> = kept.map(|old| old as &CStr).chain(added.iter().map(CString::as_c_str)).collect();
        let pid = self.attempt(&env, |image| spawn::spawn(image, setup))?;
        self.has_started.set(true);
        Ok(pid)
    }

    /// Replaces this process. Returns only on failure.
    pub fn exec(&self) -> StartFailure {
        let Err(failure) =
            self.attempt::<std::convert::Infallible>(&self.surroundings.env, |image| Err(spawn::exec(image)));
        failure
    }

    fn attempt<T>(&self, env: &[&CStr], start: impl Fn(&Image) -> Result<T, Failure>) -> Result<T, StartFailure> {
        let held = self.sockets.map(Sockets::held);
        let sockets = held.as_ref().map(|sockets| sockets.as_slice());
        let image = Image { paths: &self.paths, args: self.command, env, signals: self.surroundings.signals, sockets };
        let (errno, blamed) = match start(&image) {
            Ok(started) => return Ok(started),
            Err(Failure::Fork(errno)) => return Err(ExecFailure::of_setup("make a process", errno.desc()).into()),
            Err(Failure::Hung(index)) => return Err(StartFailure::Hung(self.paths().swap_remove(index))),
            Err(Failure::Exec(errno, blamed)) => (errno, blamed),
        };
        if let Some(script) = self.paths.get(blamed)
            && errno == Errno::ENOEXEC
            && diagnose::is_script_without_shebang(as_path(script))
        {
            let args = [&[SHELL, script], &self.command[1..]].concat();
            if let Ok(started) = start(&Image { paths: &[SHELL.to_owned()], args: &args, ..image }) {
                return Ok(started);
            }
        }
        Err(ExecFailure::explain(errno, &self.paths(), blamed).into())
    }
}

fn as_path(path: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(path.to_bytes()))
}
