//! `unwedge explain`: says why a process tree is stuck, and leaves it as it was.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::print;
use crate::cli::{Subject, Usage};
use crate::diagnose::watch::Glance;
use crate::diagnose::{self, Diagnosis, Permission, Scope, Situation};
use crate::report::{Format, Origin, Report};
use crate::supervise::find;
use crate::sys::proc::{self, Task};
use crate::sys::room::Room;
use crate::sys::status::Status;
use crate::sys::worker::{self, Failure};
use crate::sys::{Invocation, Pid};
use crate::text;

/// With fewer pids to spare we start no thread, since the program may share them and be about to need one.
const PIDS_FOR_A_THREAD: u64 = 8;
/// With less memory to spare, all of it goes to the diagnosis.
const MEMORY_FOR_SIGNS: u64 = 16 << 20;

pub fn explain(invocation: &Invocation, subject: &Subject, format: Format) -> Result<u8, Usage> {
    if !proc::is_usable() {
        return Err(Usage("/proc is not mounted, or is that of another PID namespace".to_owned()));
    }
    let pid = invocation.signals.interruptible(|| pid_of(subject))?;
    // The user may give the id of a thread, which then means its process.
    let status = Task::main(Pid::from_raw(pid)).status();
    let (Some(name), Some(root)) = (status.as_ref().and_then(Status::name), proc::process_of(Pid::from_raw(pid)))
    else {
        return Err(Usage(format!("there is no process {pid}, or /proc hides it from this user")));
    };
    let deadline = Instant::now() + diagnose::LIMIT;
    let permission = Permission::NotOurChild;
    let supervisor: diagnose::Supervisor = Arc::new(move |process, request| {
        let Some(number) = permission.signal_for(request) else { return false };
        process.signal(number).is_ok()
    });
    let scope = Scope { deadline, permission, tap: None, supervisor };
    let best = Arc::new(Mutex::new(None));
    let best_so_far = Arc::clone(&best);
    let examine = move || {
        let mut pids = proc::family_of(vec![root], usize::MAX);
        pids.retain(|&pid| pid != Pid::this());
        let glance = (Room::own().memory >= MEMORY_FOR_SIGNS).then(|| Glance::begin(&pids));
        diagnose::examine(&pids, &scope, &Situation { root: root.as_raw(), ..Situation::default() }, &|result| {
            *best_so_far.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
        });
        glance?.finish()
    };
    // A read of /proc may hang, and we can give up on it only if it runs on another thread.
    let finished = if Room::own().pids >= PIDS_FOR_A_THREAD {
        worker::run("diagnose", examine).and_then(|mut job| job.wait(diagnose::LIMIT))
    } else {
        catch_unwind(AssertUnwindSafe(examine)).map_err(|_| Failure::Panicked)
    };
    let failure = match &finished {
        Ok(_) | Err(Failure::TimedOut) => "/proc did not answer in time".to_owned(),
        Err(failure) => failure.to_string(),
    };
    let best = best.lock().unwrap_or_else(PoisonError::into_inner).take();
    let diagnosis = best.unwrap_or_else(|| Diagnosis::unknown(&failure));
    // Ctrl-C stays blocked until the report is printed, so that it cannot leave a JVM's attach file behind.
    diagnose::remove_attach_triggers();

    let report = Report::explained(&format!("{name} (pid {root})")).with(diagnosis);
    let report = match finished {
        Ok(Some(sighting)) => report.with_sign(sighting.sign, &sighting.detail),
        _ => report,
    };
    let text = match format {
        Format::Json => report.json(&invocation.signals.interruptible(|| Origin::of(Task::main(root)))),
        _ => report.explanation() + "\n",
    };
    Ok(print(invocation, &text))
}

fn pid_of(subject: &Subject) -> Result<i32, Usage> {
    match subject {
        Subject::Pid(pid) => Ok(*pid),
        Subject::Name(name) => match Vec::from_iter(find::named(name).iter().map(|found| found.pid.as_raw()))[..] {
            [] => Err(Usage(format!("no process is called {}", text::quote(name)))),
            [pid] => Ok(pid),
            ref pids => Err(Usage(format!(
                "{} is ambiguous: processes {} have that name; name its script, jar or main class, or give a pid",
                text::quote(name),
                text::some_of(pids, 5)
            ))),
        },
        Subject::Container(id) => find::first_in_container(id)
            .map(Pid::as_raw)
            .ok_or_else(|| Usage(format!("no process is in the container {}", text::quote(id)))),
    }
}
