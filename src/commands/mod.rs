//! Runs each command, from its settings to its exit code.

mod auto;
mod check;
mod draft;
mod explain;
mod files;
mod fix;
mod inject;
mod install;
mod manual;
mod run;
mod show;
mod watch;

pub use check::check;
pub use draft::{draft, draft_flags};
pub use explain::explain;
pub use inject::inject;
pub use install::install;
pub use manual::page;
pub use run::{bypass, run};
pub use show::show;
pub use watch::watch;
#[cfg(feature = "cluster")]
pub use {
    files::read_manifests,
    inject::{DEFAULT_IMAGE, Injection, read_lock},
};

use crate::cli::{Reply, Settings, Usage};
use crate::report::sink::{self, FlushLimit};
use crate::report::{Report, Reporter};
use crate::sys::Invocation;

pub fn print(invocation: &Invocation, text: &str) -> u8 {
    sink::STDOUT.push(text.as_bytes());
    deliver(invocation, 0)
}

pub fn reply(invocation: &Invocation, reply: &Reply) -> u8 {
    let stream = if reply.is_for_stderr { &sink::STDERR } else { &sink::STDOUT };
    stream.push(reply.text.as_bytes());
    deliver(invocation, reply.code)
}

pub fn refuse_usage(settings: &Settings, Usage(mistake): Usage) -> u8 {
    fail(&mut Reporter::new(settings.output()), &Report::usage(&mistake))
}

/// Reports a failure that came before any child ran, and returns its exit code.
fn fail(reporter: &mut Reporter, report: &Report) -> u8 {
    reporter.conclude(report);
    sink::flush(FlushLimit::AFTER_FAILURE);
    report.code()
}

/// Waits for the reader of a command's output, who may be a person with a pager.
fn deliver(invocation: &Invocation, code: u8) -> u8 {
    invocation.signals.interruptible(|| sink::flush(FlushLimit::ENDLESS));
    match sink::STDOUT.failure() {
        Some(error) if code == 0 => {
            fail(&mut Reporter::new(Default::default()), &Report::usage(&format!("cannot write to stdout: {error}")))
        }
        _ => code,
    }
}
