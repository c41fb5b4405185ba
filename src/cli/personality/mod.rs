//! When unwedge is called as tini or dumb-init, it takes that init's flags and variables. They become
//! ordinary policy values, so no code outside this directory knows which name was used.

mod dumb_init;
mod getopt;
mod tini;

use std::ffi::CStr;

use nix::sys::prctl;

use super::CommandLine;
use crate::lifecycle::Restart;
use crate::policy::{Leftovers, Policy, Process, Tables};
use crate::sys::{Invocation, Pid};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const ABOUT_US: &str = "The watchdog is on, and UNWEDGE_* variables configure it. See `unwedge --help`.";

/// What the other init's flags, variables and defaults ask for.
#[derive(Default)]
pub struct Personality {
    process: Process,
    is_verbose: bool,
    /// The warning to print if orphans will not be reparented to us.
    no_reaper_warning: Option<&'static str>,
}

/// Help, a version or a usage error, on the stream and with the code that the other init uses.
pub struct Reply {
    pub text: String,
    pub is_for_stderr: bool,
    pub code: u8,
}

impl Reply {
    fn mistake(text: String) -> Self {
        Self { text, is_for_stderr: true, code: 1 }
    }
}

type Parsed<'a> = Result<(CommandLine<'a>, Personality), Reply>;

/// Parses the command line as the init that we were called as, or returns None if we were called as
/// neither.
pub fn parse(invocation: &Invocation) -> Option<Parsed<'_>> {
    let file = invocation.name.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    // Released binaries have a version or an architecture after the name, as in tini-amd64.
    let is = |name: &str| matches!(file.strip_prefix(name.as_bytes()), Some([] | [b'-' | b'_' | b'.', ..]));
    if is("tini") || is("docker-init") {
        Some(tini::parse(invocation))
    } else {
        is("dumb-init").then(|| dumb_init::parse(invocation))
    }
}

fn variable(invocation: &Invocation, name: &str) -> Option<&'static [u8]> {
    invocation.env.iter().find_map(|entry| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

fn shown(word: &CStr) -> String {
    crate::text::escape(&word.to_string_lossy())
}

impl Personality {
    /// Applies this init's flags, which override `policy`, and its defaults, which do not.
    pub fn apply(&self, policy: &mut Tables, has_settings: bool) {
        let own = &self.process;
        let process = &mut policy.process;
        policy.output.verbose |= self.is_verbose;
        process.signal_group |= own.signal_group;
        process.warn_reaped |= own.warn_reaped;
        process.success_codes.0.extend(own.success_codes.iter());
        process.parent_death_signal = own.parent_death_signal.or(process.parent_death_signal);
        process.behaviour = own.behaviour.clone();
        // A setting may name a relative path, so with any setting we stay in the working directory.
        process.behaviour.leaves_directory &= !has_settings;

        let needs_whole_tree = process.wait_all || policy.restart.when != Restart::Never;
        process.subreaper = own.subreaper.or(process.subreaper).or(Some(needs_whole_tree));
        // When PID 1 exits, the kernel kills every other process, so as PID 1 we cannot leave descendants running.
        if needs_whole_tree || is_pid_1() {
            process.behaviour.leftovers = Leftovers::Drain;
        }
    }

    pub fn warning(&self, policy: &Policy) -> Option<&'static str> {
        let adopts =
            || policy.process.subreaper == Some(true) || is_pid_1() || prctl::get_child_subreaper() == Ok(true);
        self.no_reaper_warning.filter(|_| !policy.process.exec && !adopts())
    }
}

fn is_pid_1() -> bool {
    Pid::this().as_raw() == 1
}
