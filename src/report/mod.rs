//! Writes findings and outcomes as log lines, JSON and a termination message.

mod ci;
mod file;
pub mod findings;
pub mod log;
pub mod marker;
mod names;
mod origin;
mod outcome;
mod passwords;
mod secrets;
mod signs;
pub mod sink;
mod termination;
mod threads;
mod tree;

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use file::FileWriter;
pub use findings::Format;
pub use origin::Origin;
pub use outcome::{Outcome, Report};
pub use secrets::Secrets;

use crate::policy::Output;
use crate::sys::Pid;
use crate::sys::proc::Task;
use crate::sys::worker::Worker;

/// How long our exit waits for the files. A write to a dead network mount never returns.
const WRITE_LIMIT: Duration = Duration::from_secs(1);

/// Sends reports where the settings say. Only [`finish`](Self::finish) waits for a file.
pub struct Reporter {
    output: Output,
    /// What our part of the termination message should be.
    message: String,
    /// What the file now holds as our part.
    written_message: Arc<Mutex<String>>,
    termination_file: FileWriter,
    report_file: Option<FileWriter>,
    origin: Origin,
}

impl Reporter {
    pub fn new(output: Output) -> Self {
        log::configure(&output);
        let report_file =
            output.report.as_ref().map(|path| FileWriter::new(format!("the report to {}", path.display())));
        let termination_file = FileWriter::new("the termination message".to_owned());
        let origin = report_file.as_ref().map(|_| Origin::of(Task::main(Pid::this()))).unwrap_or_default();
        Self { output, origin, message: String::new(), written_message: Arc::default(), termination_file, report_file }
    }

    /// The worker that writes the termination message. A diagnosis is made before that write, so it can use the same
    /// thread.
    pub fn worker(&self) -> &Worker {
        &self.termination_file.worker
    }

    /// Starts the threads that a report needs early, before the program can use up the pids.
    pub fn reserve_threads(&self) {
        self.worker().reserve();
        if let Some(file) = &self.report_file {
            file.worker.reserve();
        }
        sink::STDERR.reserve_writer();
    }

    pub fn wants_report(&self) -> bool {
        self.output.report.is_some()
    }

    /// Logs a report, and writes it to the files.
    pub fn announce(&mut self, report: &Report) {
        log::report(report);
        self.record(report);
    }

    /// Announces the last report of this process, and waits a moment for its files.
    pub fn conclude(&mut self, report: &Report) {
        self.announce(report);
        self.finish();
    }

    /// Writes the report file and, for anything but the child's own exit, the termination message.
    pub fn record(&mut self, report: &Report) {
        if report.outcome != Outcome::Exited {
            self.leave_message(report);
        }
        self.write_report(report);
    }

    pub fn leave_message(&mut self, report: &Report) {
        self.set_message(report.termination_text(termination::MAX_BYTES - 1));
    }

    /// Removes our termination message, for a child that ended well after all.
    pub fn withdraw(&mut self) {
        self.set_message(String::new());
    }

    pub fn write_report(&mut self, report: &Report) {
        let (Some(path), Some(file)) = (self.output.report.clone(), &mut self.report_file) else { return };
        let json = report.json(&self.origin);
        match own_stream(&path) {
            Some(stream) => stream.push_lines(json.as_bytes()),
            None => file.submit(move || {
                let mut options = OpenOptions::new();
                options.write(true).create(true).truncate(true).custom_flags(libc::O_NOCTTY);
                options.open(&path)?.write_all(json.as_bytes())
            }),
        }
    }

    /// Tries again to start the writes for which no thread could be started. Returns true if one is still waiting.
    pub fn retry(&mut self) -> bool {
        let message = self.termination_file.start();
        let report = self.report_file.as_mut().map_or(Ok(()), FileWriter::start);
        message.is_err() || report.is_err()
    }

    /// Waits a moment for the files to be written, and says so if they are not.
    pub fn finish(&mut self) {
        let deadline = Instant::now() + WRITE_LIMIT;
        self.termination_file.finish(deadline);
        if let Some(file) = &mut self.report_file {
            file.finish(deadline);
        }
    }

    fn set_message(&mut self, new: String) {
        if self.message == new {
            return;
        }
        self.message = new.clone();
        let path = self.output.termination_log.clone();
        let written = Arc::clone(&self.written_message);
        match path.as_deref().and_then(own_stream) {
            Some(stream) => stream.push_lines(new.as_bytes()),
            None => self.termination_file.submit(move || {
                let mut written = written.lock().unwrap_or_else(PoisonError::into_inner);
                termination::replace(path, &written, &new)?;
                *written = new;
                Ok(())
            }),
        }
    }
}

/// Returns our own stream if `path` names stdout or stderr. Opening such a path again would truncate a log that is
/// redirected to a file.
fn own_stream(path: &Path) -> Option<&'static sink::Sink> {
    match path.to_str()? {
        "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Some(&sink::STDOUT),
        "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Some(&sink::STDERR),
        _ => None,
    }
}
