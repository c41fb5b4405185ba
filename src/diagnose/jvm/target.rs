//! What must be known of a JVM before it is asked for anything.

use std::path::PathBuf;
use std::time::Duration;

use super::tables::Tables;
use crate::diagnose::{HeldBack, Process, Request, Scope, State};
use crate::sys::identity::Identity;
use crate::sys::memory::{Mapping, Memory};
use crate::sys::proc::Task;
use crate::sys::{Pid, signal};

/// Main, the reference handler, the finalizer, and then the one that answers signals.
const THREADS_ONCE_STARTED: u64 = 4;
const SAMPLE: Duration = Duration::from_millis(30);
const MAX_WAKINGS: u64 = 4;

pub struct Target {
    /// A live thread.
    pub task: Task,
    pub has_launcher: bool,
    /// Its effective user and group.
    pub ids: (u32, u32),
    /// Its pid as it knows it.
    pub own_pid: i32,
    is_nested: bool,
    pub identity: Identity,
    /// None where libjvm has been replaced on disk, or has not been initialised.
    pub tables: Option<Tables>,
}

fn status(task: Task, key: &str) -> Option<Vec<String>> {
    let text = task.text("status")?;
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(line.split_whitespace().map(str::to_owned).collect())
}

impl Target {
    pub fn find(process: &Process) -> Option<Self> {
        let live = process.threads.iter().find(|thread| thread.state != State::Exited)?;
        let task = Task { pid: Pid::from_raw(process.pid), tid: Pid::from_raw(live.tid) };
        task.stat().filter(|stat| stat.threads >= THREADS_ONCE_STARTED)?;
        Memory::open(task)?;
        let identity = Identity::of(task.pid)?;
        let mappings = Mapping::all(task);
        let named = |name| mappings.iter().find(|mapping| mapping.offset == 0 && mapping.file_name().starts_with(name));
        let tables = Tables::load(task, named("libjvm.so")?);
        // A program may load the library and never start it.
        if tables.as_ref().and_then(java_threads) == Some(0) {
            return None;
        }
        let effective = |key| status(task, key)?.get(1)?.parse().ok();
        let pids = status(task, "NStgid").unwrap_or_default();
        Some(Self {
            task,
            has_launcher: named("libjli.so").is_some(),
            ids: (effective("Uid")?, effective("Gid")?),
            own_pid: pids.last().and_then(|pid| pid.parse().ok()).unwrap_or(process.pid),
            is_nested: pids.len() > 1,
            identity,
            tables,
        })
    }

    /// A thread's id in the JVM's own PID namespace.
    pub fn own_number(&self, tid: i32) -> Option<i32> {
        if !self.is_nested {
            return Some(tid);
        }
        status(Task { tid: Pid::from_raw(tid), ..self.task }, "NSpid")?.last()?.parse().ok()
    }

    /// HotSpot uses /tmp whatever `java.io.tmpdir` says.
    pub fn tmp(&self) -> PathBuf {
        self.task.path("root/tmp")
    }

    pub fn release(&self) -> Option<String> {
        let tables = self.tables.as_ref()?;
        tables.memory.string(tables.word(0, "Abstract_VM_Version::_s_vm_release")?)
    }

    pub fn resident_kib(&self) -> Option<u64> {
        status(self.task, "VmRSS")?.first()?.parse().ok()
    }

    /// Where the `java.lang.Thread` of a `JavaThread` may be. A dump says only which object a join waits on.
    pub fn objects_of(&self, thread: u64) -> Vec<u64> {
        let Some(tables) = &self.tables else { return Vec::new() };
        let Some(field) = tables.word(thread, "JavaThread::_threadObj") else { return Vec::new() };
        // Up to JDK 11 the field is the object, and later a handle. Generational ZGC shifts what a handle holds.
        let held =
            tables.memory.word(field).into_iter().flat_map(|held| [0, 13, 14, 15, 16].map(|shift| held >> shift));
        held.chain([field]).collect()
    }

    /// None if it cannot be told.
    pub fn allows_attach(&self) -> Option<bool> {
        if let Some(is_disabled) = self.tables.as_ref().and_then(|tables| tables.flag("DisableAttachMechanism")) {
            return Some(!is_disabled);
        }
        let options = self.task.text("cmdline")? + &self.task.text("environ")?;
        let has_files = ["\0@", "JAVA_OPTIONS=@", " @", "-XX:Flags=", "-XX:VMOptionsFile="]
            .iter()
            .any(|sign| options.contains(sign));
        if options.contains("+DisableAttachMechanism") { Some(false) } else { (!has_files).then_some(true) }
    }

    /// Why a SIGQUIT might not reach HotSpot's own handler, if it might not.
    pub fn quit_hazard(&self, process: &Process) -> Option<&'static str> {
        let has_started = match self.tables.as_ref().and_then(java_threads) {
            Some(count) => count >= THREADS_ONCE_STARTED,
            None => process.threads.iter().any(|thread| thread.name == "Signal Dispatch"),
        };
        if !has_started {
            Some("the JVM is not known to have started")
        } else if !self.catches_quit()
            || self.tables.as_ref().and_then(|tables| tables.flag("ReduceSignalUsage")) == Some(true)
        {
            Some("the JVM does not handle SIGQUIT")
        } else {
            None
        }
    }

    /// At rest the VM thread wakes about once a second. Until it has a safepoint, it polls every millisecond.
    pub fn is_pausing(&self, process: &Process) -> bool {
        let Some(vm) = process.threads.iter().find(|thread| thread.name == "VM Thread") else { return false };
        let task = Task { tid: Pid::from_raw(vm.tid), ..self.task };
        let wakings = || status(task, "voluntary_ctxt_switches")?.first()?.parse::<u64>().ok();
        let before = wakings();
        std::thread::sleep(SAMPLE);
        let is_polling = wakings().zip(before).is_some_and(|(now, before)| now.saturating_sub(before) > MAX_WAKINGS);
        is_polling || vm.state != State::Sleeping || task.stat().is_some_and(|stat| stat.state != 'S')
    }

    fn catches_quit(&self) -> bool {
        let caught = status(self.task, "SigCgt").and_then(|mask| u64::from_str_radix(mask.first()?, 16).ok());
        caught.is_some_and(|mask| mask & signal::bit(libc::SIGQUIT) != 0)
    }

    /// Looks again at the last moment, since the process may have been replaced meanwhile.
    pub fn send_quit(&self, scope: &Scope) -> Result<(), &'static str> {
        let is_same = self.identity.is_alive()
            && self.tables.as_ref().is_none_or(|tables| tables.word(0, "Abstract_VM_Version::_s_vm_release").is_some());
        if !is_same || !self.catches_quit() {
            return Err("the JVM has gone");
        }
        scope.ask(self.identity, Request::ThreadDump).then_some(()).ok_or("we may not signal the JVM")
    }
}

fn java_threads(tables: &Tables) -> Option<u64> {
    tables.number(0, "Threads::_number_of_threads", 4)
}

pub fn is_suspended(process: &Process) -> bool {
    process.held_back == Some(HeldBack::Frozen) || process.threads.iter().any(|thread| thread.state == State::Stopped)
}
