//! Node.js, with no flag and no signal: what its event loop is doing, and what keeps the loop alive.

mod explain;
mod handles;
mod libuv;
mod v8;

use std::collections::HashMap;

use libuv::{Handle, Loop};

use super::budget::Budget;
use super::elf::Image;
use super::native::stacks::{self, Call};
use super::runtime::{Explanation, Runtime};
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
/// The names of two waits that only this runtime knows. They follow "waits in".
const EVENT_LOOP: &str = "its event loop";
const ATOMICS_WAIT: &str = "Atomics.wait";

pub struct Node {
    memory: Memory,
    /// The addresses of what Node exports for debuggers.
    exports: HashMap<String, u64>,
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
        let exports = engine(target)?.exports(&[METADATA, DEBUG_CONSTANTS, ADD_ON_ENTRY], target.deadline);
        // Other programs are called "node" too.
        (has_library || exports.contains_key(ADD_ON_ENTRY)).then_some(Self { memory, exports })
    }

    fn inspect(self, target: &Target, process: &mut Process, scope: &Scope, budget: &Budget) {
        process.runtime = Some(Self::info(self.version()));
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
        let heap = v8::Heap::new(|address| self.word(target, address), |name| self.debug_constant(name));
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
                thread.wait = Some(Wait::Runtime { what: ATOMICS_WAIT.to_owned() });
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
}

impl Node {
    /// None once time has run out, which ends any walk of the program's memory.
    fn word(&self, target: &Target, address: u64) -> Option<u64> {
        if target.is_out_of_time() { None } else { self.memory.word(address) }
    }

    /// The value of a `v8dbg_` constant whose name goes on with `start`.
    fn debug_constant(&self, start: &str) -> Option<u64> {
        let is_it = |name: &str| name.strip_prefix(DEBUG_CONSTANTS).is_some_and(|rest| rest.starts_with(start));
        let (_, &address) = self.exports.iter().find(|(name, _)| is_it(name))?;
        self.memory.number(address, 4)
    }

    fn version(&self) -> Option<String> {
        let text = self.memory.string(self.memory.word(*self.exports.get(METADATA)?)?)?;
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
