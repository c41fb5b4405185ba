//! Node.js, with no flag and no signal: what its event loop is doing, and what keeps the loop alive.

mod environment;
mod exit;
mod explain;
mod handles;
mod libuv;
mod modules;
mod v8;

use std::collections::HashMap;

use environment::{ENVIRONMENT_TABLE, Environment, MODULE_TABLE, WORKER_TABLE};
use libuv::{Handle, Loop};

use super::budget::Budget;
use super::elf::Image;
use super::native::stacks::{self, Call};
use super::runtime::{Explanation, Runtime, Watch};
use super::target::{NOT_PAUSED, Target};
use super::{Process, Scope, Situation, State, Thread, Wait};
use crate::sys::Pid;
use crate::sys::memory::Memory;
use crate::sys::proc::{Family, Task};

/// `node::per_process::metadata`, which opens with the version as a `std::string`.
const METADATA: &str = "_ZN4node11per_process8metadataE";
const DEBUG_CONSTANTS: &str = "v8dbg_";
/// Every Node exports this for its add-ons.
const ADD_ON_ENTRY: &str = "node_module_register";
const MAX_VARIABLE_BYTES: u64 = 8 << 20;
const MAX_CHILDREN: usize = 100;
/// The names of the waits that only this runtime knows. They follow "waits in".
const EVENT_LOOP: &str = "its event loop";
const ATOMICS_WAIT: &str = "Atomics.wait";
const ORPHANED_WAIT: &str = "Atomics.wait, with every worker thread ended";

pub struct Node {
    memory: Memory,
}

struct Child {
    pid: i32,
    /// Its pid in its own PID namespace, which is the one that libuv has.
    inner_pid: i32,
    name: String,
}

impl Runtime for Node {
    const KIND: &str = "node";
    const NAME: &str = "Node";

    fn recognise(target: &Target) -> Option<Self> {
        let has_library = target.images.has("libnode.so");
        if !has_library && !target.images.executable().is_some_and(is_named_node) {
            return None;
        }
        let memory = Memory::open(target.task)?;
        // Other programs are called "node" too.
        let is_node = has_library || engine(target)?.export(ADD_ON_ENTRY).is_some();
        is_node.then_some(Self { memory })
    }

    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        process.runtime = Some(Self::info(self.version(target)));
        let event_loop = self.default_loop(target);
        let children = children(target.task.pid);
        let main = process.thread(process.pid);
        let is_in_loop = main.zip(event_loop.as_ref()).is_some_and(|(main, it)| is_in_loop(main, target.task, it));
        let watched = match main.and_then(|main| main.wait.as_ref()) {
            Some(Wait::Events { sockets }) => sockets.as_slice(),
            _ => &[],
        };
        match &event_loop {
            Some(event_loop) => {
                process.handles = handles::describe(event_loop, target.task, watched, &children, budget)
            }
            None => process.missing.push("what keeps its event loop alive, as the loop was not found".to_owned()),
        }
        target.pause_if_spinning(process, scope);
        let stacks = stacks::read(target, &self.memory, &process.threads, budget);
        let constants = engine(target).map(|it| it.exports(&[DEBUG_CONSTANTS], target.deadline)).unwrap_or_default();
        let heap = v8::Heap::new(|address| self.word(target, address), |name| self.debug_constant(&constants, name));
        let table = |class| environment::table(engine(target)?, class);
        let environment =
            target.task.main_stack().and_then(|it| Environment::find(&self.memory, &it, table(ENVIRONMENT_TABLE)?));
        let members = |class, slot| match (&environment, table(class)) {
            (Some(environment), Some(table)) => environment.members(&self.memory, table, slot),
            _ => Vec::new(),
        };
        process.is_exiting =
            !is_in_loop && environment.as_ref().is_some_and(|it| self.is_flagged_as_exiting(target, it));
        if let Some(heap) = &heap {
            let word = |address| self.word(target, address);
            process.awaiting_modules = modules::awaiting(&members(MODULE_TABLE, 2), heap, word);
        }
        let mut others = process.threads.iter().zip(&stacks).filter(|(thread, _)| thread.tid != process.pid);
        // Node keeps a worker on its list until the main loop has heard of its end.
        let have_workers_ended = !others.any(|(_, calls)| may_be_worker(calls)) && !members(WORKER_TABLE, 1).is_empty();
        for (thread, calls) in process.threads.iter_mut().zip(stacks) {
            // The search begins past the frames of C++, which may hold stale words that look like JavaScript's.
            if let Some(call) = calls.iter().find(|call| call.function().starts_with("Builtins_")).or(calls.last()) {
                let stack = heap.as_ref().map(|heap| heap.stack(call.sp)).unwrap_or_default();
                if budget.take_frames(stack.len()) {
                    thread.stack = stack;
                }
            } else if thread.state == State::Spinning {
                process.missing.push(NOT_PAUSED.to_owned());
            }
            let has = |part: &str| calls.iter().map(Call::function).any(|function| function.contains(part));
            if has("FutexEmulation::Wait") {
                let what = if have_workers_ended { ORPHANED_WAIT } else { ATOMICS_WAIT };
                thread.wait = Some(Wait::Runtime { what: what.to_owned() });
            } else if thread.tid != process.pid {
                let is_waiting = matches!(thread.wait, Some(Wait::Futex | Wait::Events { .. }));
                thread.is_idle = is_waiting && !has("SyncProcessRunner") && !has("getaddrinfo");
            } else if has("SyncProcessRunner") {
                thread.wait = Some(Wait::Children { pids: synchronous_children(&children, event_loop.as_ref()) });
            } else if is_in_loop {
                thread.wait = Some(Wait::Runtime { what: EVENT_LOOP.to_owned() });
                thread.stack.clear();
            }
        }
        process.missing.dedup();
    }

    fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
        explain::explain(process, situation)
    }

    fn watch(target: &Target) -> Option<Box<dyn Watch>> {
        Some(Box::new(exit::NodeWatch::open(Self::recognise(target)?, target)?))
    }
}

impl Node {
    fn is_flagged_as_exiting(&self, target: &Target, environment: &Environment) -> bool {
        let offset = engine(target).and_then(|engine| environment::exit_flag_offset(&self.memory, engine));
        offset.and_then(|offset| environment.is_exiting(&self.memory, offset)) == Some(true)
    }

    /// None once time has run out, which ends any walk of the program's memory.
    fn word(&self, target: &Target, address: u64) -> Option<u64> {
        if target.is_out_of_time() { None } else { self.memory.word(address) }
    }

    /// The value of a `v8dbg_` constant whose name goes on with `start`.
    fn debug_constant(&self, constants: &HashMap<String, u64>, start: &str) -> Option<u64> {
        let is_it = |name: &str| name.strip_prefix(DEBUG_CONSTANTS).is_some_and(|rest| rest.starts_with(start));
        let (_, &address) = constants.iter().find(|(name, _)| is_it(name))?;
        self.memory.number(address, 4)
    }

    fn version(&self, target: &Target) -> Option<String> {
        let text = self.memory.string(self.memory.word(engine(target)?.export(METADATA)?.start)?)?;
        Some(semver::Version::parse(&text).ok()?.major.to_string())
    }

    fn default_loop(&self, target: &Target) -> Option<Loop> {
        let mut range = target.images.named("libuv.so").or_else(|| engine(target))?.loaded_span(".bss")?;
        range.end = range.end.min(range.start.saturating_add(MAX_VARIABLE_BYTES));
        libuv::find(self.memory.words(range.clone()), range, &|address| self.word(target, address))
    }
}

fn is_named_node(program: &Image) -> bool {
    let name = program.name.trim_end_matches(" (deleted)").trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
    matches!(name, "node" | "nodejs")
}

/// A thread is known to be no worker only if its stack was read, and has no frame of one.
fn may_be_worker(calls: &[Call]) -> bool {
    let is_of_worker =
        |call: &Call| ["Builtins_", "SpinEventLoop", "Worker::Run"].iter().any(|it| call.function().contains(it));
    calls.is_empty() || calls.iter().any(is_of_worker)
}

fn engine(target: &Target) -> Option<&Image> {
    target.images.named("libnode.so").or_else(|| target.images.executable())
}

fn is_in_loop(thread: &Thread, task: Task, event_loop: &Loop) -> bool {
    let is_polling = thread.state == State::Sleeping && thread.is_in_epoll();
    // A loop that has timers may be awake for this second look, and then it is in no system call.
    is_polling && task.sibling(thread.tid).syscall().is_none_or(|call| call.args[0] as i32 == event_loop.epoll)
}

fn children(parent: Pid) -> Vec<Child> {
    let child = |pid: Pid| {
        let task = Task::main(pid);
        Some(Child { pid: pid.as_raw(), inner_pid: task.inner_tid()?, name: task.stat()?.name })
    };
    Family::now().children(parent).into_iter().take(MAX_CHILDREN).filter_map(child).collect()
}

/// The children that `execSync` or `spawnSync` may be waiting for. The default loop has a handle for each
/// of the others.
fn synchronous_children(children: &[Child], event_loop: Option<&Loop>) -> Vec<i32> {
    let handles = || event_loop.into_iter().flat_map(|it| it.holding.iter().chain(&it.unreferenced));
    let is_synchronous = |child: &&Child| !handles().any(|handle| *handle == Handle::Child(child.inner_pid));
    children.iter().filter(is_synchronous).map(|child| child.pid).collect()
}
