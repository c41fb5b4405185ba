//! `unwedge explain PID`: why is this process tree stuck? It is left as it was.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use super::print;
use crate::cli::Usage;
use crate::diagnose::{self, Diagnosis, Licence, Scope, Situation};
use crate::report::{Format, Report};
use crate::sys::proc::{self, Task};
use crate::sys::{Invocation, Pid, worker};

pub fn explain(invocation: &Invocation, pid: i32, format: Format) -> Result<u8, Usage> {
    if !proc::is_usable() {
        return Err(Usage("/proc is not mounted, or is that of another PID namespace".to_owned()));
    }
    // A thread's id stands for its process.
    let status = Task::main(Pid::from_raw(pid)).text("status").unwrap_or_default();
    let (Some(name), Some(Ok(root))) = (proc::field(&status, "Name"), proc::field(&status, "Tgid").map(str::parse))
    else {
        return Err(Usage(format!("there is no process {pid}, or /proc hides it from this user")));
    };
    let deadline = Instant::now() + diagnose::LIMIT;
    let licence = Licence::Stranger;
    let supervisor: diagnose::Supervisor = Arc::new(move |process, request| {
        licence.signal_for(request).is_some_and(|number| process.signal(number).is_ok())
    });
    let scope = Scope { deadline, licence, tap: None, supervisor };
    let (sender, results) = mpsc::channel();
    let started = worker::run("diagnose", move || {
        let mut pids = proc::family_of(vec![Pid::from_raw(root)], usize::MAX);
        pids.retain(|&pid| pid != Pid::this());
        diagnose::examine(&pids, &scope, &Situation { root, ..Situation::default() }, &|result| {
            let _ = sender.send(result);
        });
    });
    let failure = started.err().map_or("/proc did not answer in time".to_owned(), |failure| failure.to_string());
    let arrivals = std::iter::from_fn(|| results.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok());
    // Ctrl-C waits for this, or a JVM's attach trigger might be left behind.
    let diagnosis = arrivals.last().unwrap_or_else(|| Diagnosis::unknown(&failure));

    let report = Report::explained(&format!("{name} (pid {root})")).with(diagnosis);
    let text = if format == Format::Json {
        serde_json::to_string_pretty(&report).unwrap_or_default()
    } else {
        report.explanation()
    };
    Ok(print(invocation, &(text + "\n")))
}
