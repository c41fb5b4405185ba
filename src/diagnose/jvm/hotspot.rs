//! One running HotSpot JVM, and what must be known of it before it is asked for anything.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::memory::{Heap, Tables};
use crate::diagnose::target::Target;
use crate::diagnose::{HeldBack, Process, Request, Scope, State};
use crate::sys::identity::Identity;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

/// A JVM starts main, the reference handler and the finalizer, and then the thread that answers signals.
pub const THREADS_ONCE_STARTED: u64 = 4;
const SAMPLE_TIME: Duration = Duration::from_millis(30);
const MAX_WAKE_UPS_AT_REST: u64 = 4;
const RELEASE: &str = "Abstract_VM_Version::_s_vm_release";
/// Options that may be followed by the name of a file with more options. We do not read such files.
const OPTION_FILES: [&str; 5] = ["\0@", "JAVA_OPTIONS=@", " @", "-XX:Flags=", "-XX:VMOptionsFile="];

pub struct HotSpot {
    /// A thread that has not exited.
    pub task: Task,
    pub identity: Identity,
    /// The `java` launcher started it, rather than a program that embeds a JVM.
    pub has_launcher: bool,
    /// Its effective user and group.
    pub ids: (u32, u32),
    /// Its pid in its own PID namespace.
    pub inner_pid: i32,
    /// None where libjvm has been replaced on disk, or has not been initialised.
    pub tables: Option<Arc<Tables>>,
}

impl HotSpot {
    pub fn find(target: &Target) -> Option<Self> {
        let task = target.task;
        let library = target.images.mapping("libjvm.so")?;
        if task.stat()?.threads < THREADS_ONCE_STARTED || Memory::open(task).is_none() {
            return None;
        }
        let jvm = Self {
            task,
            identity: Identity::of(task.pid)?,
            has_launcher: target.images.has("libjli.so"),
            ids: task.status()?.effective_user_and_group()?,
            inner_pid: Task::main(task.pid).inner_tid().unwrap_or(task.pid.as_raw()),
            tables: Tables::load(task, library).map(Arc::new),
        };
        // A program may load the library and never start it.
        (jvm.java_threads() != Some(0)).then_some(jvm)
    }

    fn java_threads(&self) -> Option<u64> {
        self.tables.as_ref()?.java_threads()
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.tables.as_ref()?.flag(name)
    }

    /// HotSpot uses /tmp whatever `java.io.tmpdir` says.
    pub fn tmp(&self) -> PathBuf {
        self.task.path("root/tmp")
    }

    pub fn release(&self) -> Option<String> {
        let tables = self.tables.as_ref()?;
        tables.memory.string(tables.word(0, RELEASE)?)
    }

    pub fn heap(&self) -> Option<Heap> {
        Heap::of(self.tables.as_ref()?)
    }

    /// None if neither its memory nor its options tell.
    pub fn allows_attach(&self) -> Option<bool> {
        if let Some(is_disabled) = self.flag("DisableAttachMechanism") {
            return Some(!is_disabled);
        }
        let options = [self.task.arguments()?, self.task.environment()?].concat().join("\0");
        if options.contains("+DisableAttachMechanism") {
            return Some(false);
        }
        (!OPTION_FILES.iter().any(|option| options.contains(option))).then_some(true)
    }

    /// Fails, with the reason, if a SIGQUIT might not reach HotSpot's own handler.
    pub fn check_handles_quit(&self, process: &Process) -> Result<(), &'static str> {
        let has_started = match self.java_threads() {
            Some(count) => count >= THREADS_ONCE_STARTED,
            None => process.threads.iter().any(|thread| thread.name == "Signal Dispatch"),
        };
        if !has_started {
            return Err("the JVM is not known to have started");
        }
        if !self.task.catches(libc::SIGQUIT) || self.flag("ReduceSignalUsage") == Some(true) {
            return Err("the JVM does not handle SIGQUIT");
        }
        Ok(())
    }

    /// Whether it is at a safepoint, or is trying to reach one. At rest the VM thread wakes about once a
    /// second, and while it waits for a safepoint it polls every millisecond.
    pub fn is_pausing(&self, process: &Process) -> bool {
        let Some(vm) = process.threads.iter().find(|thread| thread.name == "VM Thread") else { return false };
        let task = self.task.sibling(vm.tid);
        let before = task.sleep_count();
        std::thread::sleep(SAMPLE_TIME);
        let wake_ups = task.sleep_count().zip(before).map_or(0, |(now, before)| now.saturating_sub(before));
        wake_ups > MAX_WAKE_UPS_AT_REST
            || vm.state != State::Sleeping
            || task.stat().is_some_and(|stat| stat.state != 'S')
    }

    /// Asks the supervisor for a SIGQUIT. The process may have been replaced by now, so it is checked again first.
    pub fn request_quit(&self, scope: &Scope) -> Result<(), &'static str> {
        let has_same_memory = self.tables.as_ref().is_none_or(|tables| tables.word(0, RELEASE).is_some());
        if !self.identity.is_alive() || !has_same_memory || !self.task.catches(libc::SIGQUIT) {
            return Err("the JVM has gone");
        }
        let was_sent = scope.ask(self.identity, Request::ThreadDump);
        if was_sent { Ok(()) } else { Err("we may not signal the JVM") }
    }
}

pub fn is_suspended(process: &Process) -> bool {
    process.held_back == Some(HeldBack::Frozen) || process.has_thread_in(State::Stopped)
}
