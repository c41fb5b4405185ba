//! Watches for Node's exit, by the flag behind `process._exiting`. From then on only synchronous code runs.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::environment::{self, ENVIRONMENT_TABLE, Environment};
use super::{Node, engine, is_named_node};
use crate::diagnose::activity::{Activity, Awaited};
use crate::diagnose::runtime::{ExitState, Watch};
use crate::diagnose::target::Target;
use crate::sys::proc::Task;
use crate::sys::syscall;

const READ_LIMIT: Duration = Duration::from_secs(1);
/// A loop that still turns may be busy at any one moment, so an exit counts only after this many readings.
const READINGS_TO_CONFIRM: usize = 5;
const BETWEEN_READINGS: Duration = Duration::from_millis(20);
/// Where the main thread waits at a breakpoint, or for a debugger to disconnect.
const WAITS_FOR_DEBUGGER: &str = "_ZN4node9inspector19MainThreadInterface20WaitForFrontendEventEv";
/// That function is this near to the end of the stack.
const INNERMOST_BYTES: u64 = 1 << 10;

pub struct NodeWatch {
    task: Task,
    node: Node,
    stack: Range<u64>,
    /// An address that can be read until the process ends, or executes something else.
    program: u64,
    /// A program that embeds Node may outlive its `Environment`.
    is_embedded: bool,
    debugger_wait: Option<Range<u64>>,
    environment_table: Option<u64>,
    flag_offset: Option<u64>,
    environment: Option<Environment>,
    /// How often the `Environment` was wanted and not known.
    misses: u32,
    phase: Phase,
}

enum Phase {
    Running,
    Exiting(Box<Exit>),
    /// The loop has turned since the flag was set, as it does when the caller of `process.exit` catches what a
    /// listener throws. The flag stays set, so it says nothing any more.
    Vetoed,
}

struct Exit {
    /// The descriptor that the main loop polls. `execSync` has a loop of its own.
    epoll: Option<i32>,
    activity: Option<Activity>,
}

impl NodeWatch {
    pub fn open(node: Node, target: &Target) -> Option<Self> {
        let program = target.images.executable()?;
        let engine = engine(target)?;
        Some(Self {
            task: target.task,
            stack: target.task.main_stack()?,
            program: program.range.start,
            is_embedded: !is_named_node(program),
            debugger_wait: engine.export(WAITS_FOR_DEBUGGER),
            environment_table: environment::table(engine, ENVIRONMENT_TABLE),
            flag_offset: environment::exit_flag_offset(&node.memory, engine),
            node,
            environment: None,
            misses: 0,
            phase: Phase::Running,
        })
    }

    /// Whether the flag is set. None if it is not known.
    fn has_begun(&mut self) -> Option<bool> {
        let memory = &self.node.memory;
        let offset = self.flag_offset?;
        if self.environment.is_none() {
            self.misses = self.misses.saturating_add(1);
            // The search reads hundreds of words, so one that keeps failing is made ever less often.
            if self.misses > 8 && !self.misses.is_power_of_two() {
                return None;
            }
            self.environment = Environment::find(memory, &self.stack, self.environment_table?);
        }
        let environment = self.environment.as_ref()?;
        let is_set = environment.is_exiting(memory, offset);
        // The flag goes with the `Environment`, which an exit destroys before it joins the thread pool.
        match environment.exists(memory)? {
            true => is_set,
            false => (!self.is_embedded).then_some(true),
        }
    }

    /// Whether the main thread waits in this epoll set, or in any if none is given.
    fn is_polling(&self, epoll: Option<i32>) -> bool {
        let Some(call) = self.task.syscall() else { return false };
        let is_polling = syscall::name(call.number).is_some_and(|name| name.starts_with("epoll"));
        is_polling && epoll.is_none_or(|epoll| call.args[0] as i32 == epoll)
    }

    fn waits_for_debugger(&self) -> bool {
        let Some((position, function)) = self.task.position().zip(self.debugger_wait.as_ref()) else { return false };
        self.node
            .memory
            .words(position.sp..position.sp.saturating_add(INNERMOST_BYTES))
            .any(|word| function.contains(&word))
    }
}

impl Watch for NodeWatch {
    fn exit_state(&mut self) -> ExitState {
        match self.has_begun() {
            Some(true) => {}
            Some(false) => {
                self.phase = Phase::Running;
                return ExitState::Running;
            }
            None if self.node.memory.word(self.program).is_none() => return ExitState::Gone,
            None => return ExitState::Unknown,
        }
        let (exit, readings) = match std::mem::replace(&mut self.phase, Phase::Vetoed) {
            Phase::Vetoed => return ExitState::Running,
            Phase::Exiting(exit) => (exit, 1),
            Phase::Running => {
                let target = Target::open(self.task, Instant::now() + READ_LIMIT);
                let epoll = self.node.default_loop(&target).map(|event_loop| event_loop.epoll);
                (Box::new(Exit { epoll, activity: None }), READINGS_TO_CONFIRM)
            }
        };
        for reading in 0..readings {
            if reading > 0 {
                std::thread::sleep(BETWEEN_READINGS);
            }
            if self.is_polling(exit.epoll) {
                return ExitState::Running;
            }
        }
        self.phase = Phase::Exiting(exit);
        if self.node.memory.word(self.program).is_none() {
            return ExitState::Gone;
        }
        // Node leaves no trace of the signal whose handler called `process.exit`.
        if self.waits_for_debugger() { ExitState::Running } else { ExitState::Exiting { on_signal: false } }
    }

    fn has_own_locks(&self) -> bool {
        true
    }

    fn has_exit_worked(&mut self) -> Option<bool> {
        // A listener may start the program anew with `spawnSync`, and that child may be a healthy server at rest.
        let waits_for_child = self.is_polling(None);
        let Phase::Exiting(exit) = &mut self.phase else { return None };
        let earlier = exit.activity.replace(Activity::of(self.task.pid))?;
        Some(waits_for_child || exit.activity.as_ref()?.shows_work_since(&earlier, Awaited::Any(&|_| true)))
    }

    fn blind_spots(&self) -> Vec<String> {
        let blind = "a stuck exit is not seen, as the exit flag of this build of Node was not found";
        Vec::from_iter(self.flag_offset.is_none().then(|| blind.to_owned()))
    }
}
