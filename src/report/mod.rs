//! Findings and outcomes as log lines, JSON and a termination message.

mod ci;
pub mod findings;
pub mod log;
mod outcome;
mod passwords;
mod secrets;
pub mod sink;
mod termination;
mod threads;
mod tree;

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub use findings::Format;
pub use outcome::{Outcome, Report};
pub use secrets::Secrets;

use crate::policy::Output;
use crate::sys::signal;

/// A write to a dead network mount never returns.
const WRITE_LIMIT: Duration = Duration::from_secs(1);

/// Sends reports where the settings say.
pub struct Reporter {
    output: Output,
    /// Our part of the termination message.
    message: String,
}

impl Reporter {
    pub fn new(output: Output) -> Self {
        log::configure(&output);
        Self { output, message: String::new() }
    }

    pub fn wants_report(&self) -> bool {
        self.output.report.is_some()
    }

    /// Logs and records.
    pub fn announce(&mut self, report: &Report) {
        log::report(report);
        self.record(report);
    }

    /// Writes the report file and, for anything but the child's own exit, the termination message.
    pub fn record(&mut self, report: &Report) {
        if report.outcome != Outcome::Exited {
            self.set_message(report.termination_text(termination::MAX_BYTES - 1));
        }
        self.write_report(report);
    }

    /// Takes the termination message back, for a child that ended well after all.
    pub fn withdraw(&mut self) {
        self.set_message(String::new());
    }

    pub fn write_report(&self, report: &Report) {
        let Some(path) = self.output.report.clone() else { return };
        let json = serde_json::to_string_pretty(report).unwrap_or_default() + "\n";
        match own_stream(&path) {
            Some(stream) => stream.push_lines(json.as_bytes()),
            None => write_in_time(&format!("the report to {}", path.display()), move || {
                let mut options = OpenOptions::new();
                options.write(true).create(true).truncate(true).custom_flags(libc::O_NOCTTY);
                options.open(&path)?.write_all(json.as_bytes())
            }),
        }
    }

    fn set_message(&mut self, new: String) {
        let old = std::mem::replace(&mut self.message, new.clone());
        let path = self.output.termination_log.clone();
        match path.as_deref().and_then(own_stream) {
            _ if old == new => {}
            Some(stream) => stream.push_lines(new.as_bytes()),
            None => write_in_time("the termination message", move || termination::replace(path.clone(), &old, &new)),
        }
    }
}

/// Opening one of these afresh would truncate a log that is redirected to a file.
fn own_stream(path: &Path) -> Option<&'static sink::Sink> {
    match path.to_str()? {
        "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Some(&sink::STDOUT),
        "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Some(&sink::STDERR),
        _ => None,
    }
}

fn write_in_time(what: &str, write: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
    let (write, (sender, done)) = (Arc::new(write), mpsc::channel());
    let apart = Arc::clone(&write);
    let result = match signal::spawn_thread("report", move || _ = sender.send(apart())) {
        Ok(()) => done.recv_timeout(WRITE_LIMIT).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())),
        Err(_) => write(),
    };
    if let Err(error) = result {
        log::warn(&format!("cannot write {what}: {error}"));
    }
}
