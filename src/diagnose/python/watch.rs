//! Watches a running interpreter for an exit that does not end, and for a cycle of `RLock`s.

use std::time::{Duration, Instant};

use super::cycles::Cycles;
use super::frames::Frames;
use super::layout::Layout;
use super::locate::{self, Interpreter};
use super::objects::{Heap, ReadMemory};
use super::{exit, stacks};
use crate::diagnose::activity::{Activity, Awaited};
use crate::diagnose::elf::Images;
use crate::diagnose::native::pending;
use crate::diagnose::runtime::{ExitState, Sighting, Watch};
use crate::diagnose::target::Target;
use crate::lifecycle::Sign;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

pub const READ_LIMIT: Duration = Duration::from_millis(500);
/// The memory that reading the stacks for one look may take.
pub const ROOM_BYTES: u64 = 16 << 20;
/// An exit code that could not be read in this many looks at a sleeping thread is given up on.
const MAX_TRIES_FOR_THE_CODE: u32 = 5;

pub struct PythonWatch {
    task: Task,
    memory: Memory,
    interpreter: Interpreter,
    /// None for a version that we cannot read.
    layout: Option<Layout>,
    /// The main thread's stack pointer when it was last seen asleep.
    sp: Option<u64>,
    /// It is set once the main program has ended.
    ending: Option<Ending>,
    /// It is set once the exit handlers have run.
    activity: Option<Activity>,
    cycles: Cycles,
}

struct Ending {
    exception: Option<String>,
    code: Option<u8>,
    tries: u32,
    has_greenlets: bool,
}

impl Watch for PythonWatch {
    fn exit_state(&mut self) -> ExitState {
        let finalizing = self.layout.map_or(0, |layout| layout.finalizing);
        match self.memory.field(self.interpreter.runtime, finalizing) {
            None => ExitState::Gone,
            Some(1..) if self.layout.is_some() && self.interpreter.has_launcher => {
                ExitState::Exiting { on_signal: false }
            }
            Some(_) => ExitState::Running,
        }
    }

    fn has_exit_worked(&mut self) -> Option<bool> {
        let earlier = self.activity.replace(Activity::of(self.task.pid))?;
        Some(self.activity.as_ref()?.shows_work_since(&earlier, Awaited::Any(&|_| true)))
    }

    fn signs(&mut self) -> Vec<Sighting> {
        let Some(layout) = self.layout else { return Vec::new() };
        if self.exit_state() != ExitState::Running {
            return Vec::new();
        }
        self.read_ending(&layout);
        let deadlock = self.cycles.look(self.task, &Heap::new(&self.memory, &layout), &self.interpreter);
        self.exit_sign(&layout).into_iter().chain(deadlock).collect()
    }

    fn has_own_locks(&self) -> bool {
        self.interpreter.has_launcher
    }

    fn blind_spots(&self) -> Vec<String> {
        let has_given_up = |ending: &Ending| ending.code.is_none() && ending.tries >= MAX_TRIES_FOR_THE_CODE;
        let spot = if self.layout.is_none() {
            "this Python's exit and locks are not watched, as only CPython 3.10 to 3.14 can be read"
        } else if !self.interpreter.has_launcher {
            "Python's exit is not watched, as a program that embeds Python may outlive it"
        } else if !pending::IS_SUPPORTED {
            "sys.exit with a failure code is not noticed, as that code can be read only on x86-64"
        } else if self.ending.as_ref().is_some_and(has_given_up) {
            "sys.exit with a failure code is not noticed, as this build's main thread cannot be unwound"
        } else {
            return Vec::new();
        };
        vec![spot.to_owned()]
    }
}

impl PythonWatch {
    pub fn open(target: &Target) -> Option<Self> {
        // Searching the symbols of any other program would cost too much, as the question is asked often.
        if !target.images.has("libpython3.") && !target.task.executable_name()?.contains("python") {
            return None;
        }
        let memory = Memory::open(target.task)?;
        let interpreter = Interpreter::find(&target.images, &memory, target.deadline)?;
        let layout = interpreter.minor.and_then(|minor| Layout::of(minor, interpreter.runtime, &memory));
        Some(Self {
            task: target.task,
            memory,
            interpreter,
            layout,
            sp: None,
            ending: None,
            activity: None,
            cycles: Cycles::default(),
        })
    }

    fn read_ending(&mut self, layout: &Layout) {
        let Self { task, ref memory, ref interpreter, .. } = *self;
        let heap = Heap::new(memory, layout);
        let sp = || {
            self.sp = task.position().map(|position| position.sp).or(self.sp);
            self.sp
        };
        if self.ending.is_none() && interpreter.has_launcher && exit::has_begun(&heap, interpreter, sp) {
            let exception = exit::uncaught_exception(&mut Frames::new(&heap, ROOM_BYTES), interpreter);
            let has_greenlets = locate::has_greenlets(&Images::of(task));
            self.ending = Some(Ending { exception, code: None, tries: 0, has_greenlets });
        }
        if let Some(ending @ Ending { code: None, tries: ..MAX_TRIES_FOR_THE_CODE, .. }) = &mut self.ending
            && task.position().is_some()
        {
            ending.code = exit::code(task, memory, interpreter, Instant::now() + READ_LIMIT);
            ending.tries += 1;
        }
    }

    fn exit_sign(&self, layout: &Layout) -> Option<Sighting> {
        let ending = self.ending.as_ref()?;
        let failure = match (ending.code, &ending.exception) {
            (None | Some(1), Some(exception)) => Some(exception.clone()),
            (Some(code @ 1..), _) => Some(format!("exit code {code}")),
            (None | Some(0), _) => None,
        };
        if let Some(failure) = failure {
            let detail = format!("main ended with {failure}, and the process stays");
            return Some(Sighting { sign: Sign::FailedExit, detail });
        }
        // A greenlet's stack begins anywhere, so it would pass for an exit handler's.
        if ending.has_greenlets {
            return None;
        }
        let heap = Heap::new(&self.memory, layout);
        let frames = &mut Frames::new(&heap, ROOM_BYTES);
        let main = heap.threads(self.interpreter.runtime).last()?;
        let handler = exit::handler(&stacks::of_thread(frames, main, &self.interpreter, Instant::now() + READ_LIMIT)?)?;
        Some(Sighting { sign: Sign::StuckExit, detail: format!("main has ended, and {handler} does not return") })
    }
}
