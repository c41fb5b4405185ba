//! Node.js, with no flag and no signal: what its event loop is doing, and what keeps the loop alive.

mod clue;
mod handles;
mod libuv;
mod v8;

use std::collections::HashMap;
use std::time::Instant;

pub use clue::explain;
use libuv::{Handle, Loop};

use super::budget::Budget;
use super::elf::Image;
use super::native::{Call, Target};
use super::{Process, Runtime, RuntimeKind, Scope, State, Thread, Wait, pause};
use crate::sys::Pid;
use crate::sys::proc::{Family, Task};

/// `node::per_process::metadata`, which opens with the version as a `std::string`.
const METADATA: &str = "_ZN4node11per_process8metadataE";
const DEBUG_CONSTANTS: &str = "v8dbg_";
/// Every Node exports this for its add-ons.
const ADD_ON_ENTRY: &str = "node_module_register";
const MAX_VARIABLE_BYTES: u64 = 8 << 20;
const MAX_CHILDREN: usize = 100;
/// Waits of the main thread, which follow "waits in".
const EVENT_LOOP: &str = "its event loop";
const ATOMICS_WAIT: &str = "Atomics.wait";

pub fn inspect(process: &mut Process, scope: &Scope, budget: &Budget) -> bool {
    let Some(target) = Target::open(process, scope) else { return false };
    let Some(exports) = exports_of_node(&target) else { return false };
    process.runtime = Some(Runtime { kind: RuntimeKind::Node, version: version(&target, &exports) });
    let (found, children) = (default_loop(&target), children(target.task.pid));
    match &found {
        Some(found) => {
            let child = |pid| match children.iter().find(|child| child.inner == pid) {
                Some(child) => format!(" process, {} (pid {})", child.name, child.pid),
                None => " process".to_owned(),
            };
            let watched = match process.thread(process.pid).and_then(|main| main.wait.as_ref()) {
                Some(Wait::Events { sockets }) => sockets.as_slice(),
                _ => &[],
            };
            process.handles = handles::describe(found, target.task, watched, budget, child);
        }
        None => process.missing.push("what keeps its event loop alive, as the loop was not found".to_owned()),
    }
    let is_in_loop =
        process.thread(process.pid).zip(found.as_ref()).is_some_and(|(main, it)| is_in_loop(main, &target, it));
    pause::if_spinning(target.task, &process.threads, scope);
    let stacks = target.stacks(&process.threads, budget);
    let constant = |name: &str| {
        let is_it = |export: &str| export.strip_prefix(DEBUG_CONSTANTS).is_some_and(|rest| rest.starts_with(name));
        target.memory.number(*exports.iter().find(|(export, _)| is_it(export))?.1, 4)
    };
    let heap = v8::Heap::new(|address| word(&target, address), constant);
    for (thread, calls) in process.threads.iter_mut().zip(stacks) {
        // The frames of C++ may hold stale words that look like JavaScript's.
        if let Some(call) = calls.iter().find(|call| call.function().starts_with("Builtins_")).or(calls.last()) {
            let stack = heap.as_ref().map(|heap| heap.stack(call.sp)).unwrap_or_default();
            if budget.take_frames(stack.len()) {
                thread.stack = stack;
            }
        } else if thread.state == State::Spinning {
            process.missing.push(pause::NOT_PAUSED.to_owned());
        }
        let has = |part: &str| calls.iter().map(Call::function).any(|function| function.contains(part));
        if has("FutexEmulation::Wait") {
            thread.wait = Some(Wait::Runtime { what: ATOMICS_WAIT.to_owned() });
        } else if thread.tid != process.pid {
            let is_waiting = matches!(thread.wait, Some(Wait::Futex | Wait::Events { .. }));
            thread.is_idle = is_waiting && !has("SyncProcessRunner") && !has("getaddrinfo");
        } else if has("SyncProcessRunner") {
            // The children of the default loop are not the one that it waits for.
            let handles = || found.iter().flat_map(|found| found.holding.iter().chain(&found.unreferenced));
            let awaited = children.iter().filter(|child| !handles().any(|it| *it == Handle::Child(child.inner)));
            thread.wait = Some(Wait::Children { pids: awaited.map(|child| child.pid).collect() });
        } else if is_in_loop {
            thread.wait = Some(Wait::Runtime { what: EVENT_LOOP.to_owned() });
            thread.stack.clear();
        }
    }
    process.missing.dedup();
    true
}

/// What Node exports for debuggers, or None if the process is not Node.
fn exports_of_node(target: &Target) -> Option<HashMap<String, u64>> {
    let has_library = target.images.has("libnode.so");
    let is_named_node = target.images.executable().is_some_and(|program| {
        let name =
            program.name.trim_end_matches(" (deleted)").trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        matches!(name, "node" | "nodejs")
    });
    if !has_library && !is_named_node {
        return None;
    }
    let exports = engine(target)?.exports(&[METADATA, DEBUG_CONSTANTS, ADD_ON_ENTRY], target.deadline);
    // Other programs are called "node" too.
    (has_library || exports.contains_key(ADD_ON_ENTRY)).then_some(exports)
}

fn engine(target: &Target) -> Option<&Image> {
    target.images.named("libnode.so").or_else(|| target.images.executable())
}

fn word(target: &Target, address: u64) -> Option<u64> {
    (Instant::now() < target.deadline).then(|| target.memory.word(address))?
}

fn version(target: &Target, exports: &HashMap<String, u64>) -> Option<String> {
    let text = target.memory.string(target.memory.word(*exports.get(METADATA)?)?)?;
    Some(semver::Version::parse(&text).ok()?.major.to_string())
}

fn default_loop(target: &Target) -> Option<Loop> {
    let mut range = target.images.named("libuv.so").or_else(|| engine(target))?.loaded_span(".bss")?;
    range.end = range.end.min(range.start.saturating_add(MAX_VARIABLE_BYTES));
    libuv::find(target.memory.words(range.clone()), range, &|address| word(target, address))
}

fn is_in_loop(thread: &Thread, target: &Target, found: &Loop) -> bool {
    let is_polling =
        thread.state == State::Sleeping && thread.syscall.as_ref().is_some_and(|it| it.starts_with("epoll"));
    // A loop that ticks may be awake for this second look.
    is_polling && target.task_of(thread).syscall().is_none_or(|call| call.args[0] as i32 == found.epoll)
}

struct Child {
    pid: i32,
    /// As its own PID namespace numbers it.
    inner: i32,
    name: String,
}

fn children(pid: Pid) -> Vec<Child> {
    let child = |pid| {
        let task = Task::main(pid);
        let status = task.text("status")?;
        let inner =
            status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok());
        Some(Child { pid: pid.as_raw(), inner: inner.unwrap_or(pid.as_raw()), name: task.stat()?.name })
    };
    Family::now().children(pid).into_iter().take(MAX_CHILDREN).filter_map(child).collect()
}
