//! Finds the command on PATH and executes it, as a shell would.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::cli::{self, CommandLine};
use crate::diagnose::{self, ExecFailure};
use crate::preflight::host::DEFAULT_PATH;
use crate::sys::signal::Inherited;
use crate::sys::spawn::{self, Failure, Image, Setup};
use crate::sys::{Invocation, Pid};
use crate::text;

const SHELL: &CStr = c"/bin/sh";

pub struct Launch<'a> {
    command: CommandLine<'a>,
    pub env: Vec<&'a CStr>,
    paths: Vec<CString>,
    signals: Inherited,
}

impl<'a> Launch<'a> {
    pub fn new(invocation: &'a Invocation, command: CommandLine<'a>) -> Self {
        let env: Vec<&CStr> = invocation.env.iter().copied().filter(|entry| !cli::is_ours(entry)).collect();
        let program = command[0].to_bytes();
        let paths = if program.contains(&b'/') || program.is_empty() {
            vec![command[0].to_owned()]
        } else {
            let path = env.iter().find_map(|entry| entry.to_bytes().strip_prefix(b"PATH="));
            let path = path.unwrap_or(DEFAULT_PATH.as_bytes());
            let directories = path.split(|&byte| byte == b':').map(|name| if name.is_empty() { b"." } else { name });
            directories.filter_map(|directory| CString::new([directory, b"/", program].concat()).ok()).collect()
        };
        Self { command, env, paths, signals: invocation.signals }
    }

    /// The program, without arguments that were put in the same word by mistake.
    pub fn name(&self) -> String {
        let program = self.command[0].to_string_lossy();
        let name = match program.split_once(' ') {
            Some((first, _)) if self.found().is_none() => format!("\"{first} ...\""),
            _ if program.is_empty() => "\"\"".to_owned(),
            _ => program.into_owned(),
        };
        text::clip(&name, 200)
    }

    pub fn words(&self) -> Vec<String> {
        self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// The first file on PATH with the program's name.
    pub fn found(&self) -> Option<&Path> {
        self.paths.iter().map(|path| as_path(path)).find(|path| path.exists())
    }

    pub fn spawn(&self, setup: Setup) -> Result<Pid, ExecFailure> {
        self.attempt(|image| spawn::spawn(image, setup))
    }

    /// Replaces this process. Returns only on failure.
    pub fn exec(&self) -> ExecFailure {
        let Err(failure) = self.attempt::<std::convert::Infallible>(|image| Err(spawn::exec(image)));
        failure
    }

    fn attempt<T>(&self, start: impl Fn(&Image) -> Result<T, Failure>) -> Result<T, ExecFailure> {
        let image = Image { paths: &self.paths, args: self.command, env: &self.env, signals: self.signals };
        let (errno, blamed) = match start(&image) {
            Ok(started) => return Ok(started),
            Err(Failure::Fork(errno)) => return Err(ExecFailure::of_setup("make a process", errno.desc())),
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
        let paths: Vec<PathBuf> = self.paths.iter().map(|path| as_path(path).to_owned()).collect();
        Err(ExecFailure::explain(errno, &paths, blamed))
    }
}

fn as_path(path: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(path.to_bytes()))
}
