//! Gets a thread dump by the least intrusive way that works and that the permission allows.

use std::time::{Duration, Instant};

use super::attach::{self, DumpError, Trigger};
use super::dump::Dump;
use super::hotspot::{self, HotSpot};
use crate::diagnose::budget::{self, Budget};
use crate::diagnose::{Permission, Process, Scope, Tap, timing};
use crate::sys::room::Room;

/// This much time is kept to parse the dump, or to read memory instead.
const MARGIN: Duration = Duration::from_millis(400);
/// With less time than this, the trigger file might be gone before the JVM looks for it.
const LEAST_TIME_TO_ATTACH: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(10);
/// A dump that we cannot read is taken to be complete after this long with no write.
const QUIET_TIME: Duration = Duration::from_millis(200);
/// Listing the owners of locks walks the whole heap with the JVM paused, so it is done only up to this size.
const MAX_WALKED_KIB: u64 = 256 << 10;
const MAX_WALKED_KIB_ON_VERDICT: u64 = 1 << 20;
/// A JVM that cannot start its attach thread exits with code 1. That thread never ends, and the JVM
/// needs more for a stop signal and for each shutdown hook.
const PIDS_FOR_ATTACH: u64 = 16;
/// The JVM builds a dump in its own memory. With these to spare, every thread may have a deep stack.
const SPARE_BYTES_FOR_DUMP: u64 = 4 << 20;
const SPARE_BYTES_PER_THREAD: u64 = 128 << 10;

/// The error is a phrase for [`Process::missing`].
pub fn dump(jvm: &HotSpot, process: &Process, scope: &Scope, budget: &Budget) -> Result<Dump, String> {
    let request = DumpRequest { jvm, process, scope, budget, deadline: timing::before(scope.deadline, MARGIN) };
    if hotspot::is_suspended(process) {
        return Err(no_dump("the JVM is stopped"));
    }
    // To answer, the JVM would have to find room in its heap for a new thread.
    if process.heap.is_some_and(|heap| heap.is_thrashing()) {
        return Err(no_dump("the JVM is short of memory"));
    }
    let room = Room::of(jvm.task);
    let threads = jvm.task.stat().map_or(0, |stat| stat.threads);
    if room.memory < SPARE_BYTES_FOR_DUMP + threads * SPARE_BYTES_PER_THREAD {
        return Err(no_dump(budget::memory_is_short(room.memory)));
    }
    let error = match request.over_socket() {
        Ok(dump) => return Ok(dump),
        Err(error) => error,
    };
    let may_print = matches!(error, DumpError::Unavailable(_))
        && room.pids >= PIDS_FOR_ATTACH
        && scope.permission > Permission::NotOurChild
        && request.check_quit_is_safe().is_ok();
    if may_print && let Some(tap) = &scope.tap {
        return request.through_output(tap).map_err(|second| no_dump(format!("{error} and {second}")));
    }
    if may_print && scope.permission >= Permission::UnderVerdict {
        request.write_to_log().map_err(|_| no_dump(error))?;
        return Err(format!("{} and --capture is off; the thread dump is in its log", no_dump(error)));
    }
    Err(no_dump(error))
}

fn no_dump(why: impl std::fmt::Display) -> String {
    format!("a thread dump, as {why}")
}

struct DumpRequest<'a> {
    jvm: &'a HotSpot,
    process: &'a Process,
    scope: &'a Scope,
    budget: &'a Budget,
    deadline: Instant,
}

impl DumpRequest<'_> {
    fn check_quit_is_safe(&self) -> Result<(), &'static str> {
        self.jvm.check_handles_quit(self.process)?;
        if !self.jvm.has_launcher && self.scope.permission < Permission::UnderVerdict {
            return Err("the program that embeds the JVM may end on SIGQUIT");
        }
        Ok(())
    }

    fn over_socket(&self) -> Result<Dump, DumpError> {
        let ask = |option| attach::thread_dump(self.jvm, option, self.budget, self.deadline);
        let mut text = ask("")?;
        if text.is_none() {
            self.open_socket()?;
            text = ask("")?;
        }
        let dump = Dump::parse(&text.ok_or(DumpError::NoAnswer)?).ok_or("its answer could not be read")?;
        let limit =
            if self.scope.permission >= Permission::UnderVerdict { MAX_WALKED_KIB_ON_VERDICT } else { MAX_WALKED_KIB };
        let resident_kib = self.jvm.task.status().and_then(|status| status.resident_kib());
        // Memory shows those owners too, with no pause.
        if dump.lacks_lock_owners() && self.jvm.heap().is_none() && resident_kib.is_some_and(|size| size <= limit) {
            let with_owners = ask("-l").ok().flatten();
            return Ok(with_owners.and_then(|text| Dump::parse(&text)).unwrap_or(dump));
        }
        Ok(dump)
    }

    /// Makes the JVM start its attach thread, and waits for that thread's socket.
    fn open_socket(&self) -> Result<(), DumpError> {
        let jvm = self.jvm;
        self.check_quit_is_safe()?;
        // A paused JVM takes the signal late, finds no trigger file, and prints a dump.
        if self.scope.permission == Permission::NotOurChild && jvm.is_pausing(self.process) {
            return Err("the JVM is paused, or is trying to reach a safepoint".into());
        }
        if Instant::now() + LEAST_TIME_TO_ATTACH > self.deadline {
            return Err("there was no time left".into());
        }
        if Room::of(jvm.task).pids < PIDS_FOR_ATTACH {
            return Err("the JVM is too near its limit of pids to start its attach thread".into());
        }
        let _trigger = Trigger::place(jvm)?;
        jvm.request_quit(self.scope)?;
        let has_answered =
            timing::wait_until(self.deadline, POLL, || attach::has_socket(jvm) || !jvm.identity.is_alive());
        if has_answered { Ok(()) } else { Err(DumpError::NoAnswer) }
    }

    fn through_output(&self, tap: &Tap) -> Result<Dump, DumpError> {
        let capture = tap.capture(self.budget.dump_limit());
        self.jvm.request_quit(self.scope)?;
        timing::wait_until(self.deadline, POLL, || Dump::is_printed_in(&capture.text()));
        let text = capture.text();
        attach::charge(self.budget, text.len())?;
        Ok(Dump::parse(&text).ok_or("none came in its output")?)
    }

    /// Has the JVM print a dump, and waits for the writing to end, so that a kill does not cut the dump short.
    fn write_to_log(&self) -> Result<(), &'static str> {
        self.jvm.request_quit(self.scope)?;
        let mut written = self.jvm.task.bytes_written_by_process();
        let mut last_write = Instant::now();
        while Instant::now() < self.deadline && last_write.elapsed() < QUIET_TIME {
            std::thread::sleep(POLL);
            let now_written = self.jvm.task.bytes_written_by_process();
            if now_written != written {
                written = now_written;
                last_write = Instant::now();
            }
        }
        Ok(())
    }
}
