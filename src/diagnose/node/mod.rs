//! Node.js, with no flag and no signal: what its event loop is doing, and what keeps the loop alive.

mod clue;
mod handles;
mod libuv;
mod v8;

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

pub use clue::explain;
use libuv::{Handle, Loop};

use super::native::{self, Call, Image, Target};
use super::{Process, Runtime, RuntimeKind, Scope, State, Thread, Wait};
use crate::sys::Pid;
use crate::sys::memory::Mapping;
use crate::sys::proc::{Family, Task};

/// `node::per_process::metadata`, which opens with the version as a `std::string`.
const METADATA: &str = "_ZN4node11per_process8metadataE";
const DEBUG_CONSTANTS: &str = "v8dbg_";
const MAX_VARIABLE_BYTES: u64 = 8 << 20;
const MAX_CHILDREN: usize = 100;
/// Waits of the main thread, which follow "waits in".
const EVENT_LOOP: &str = "its event loop";
const ATOMICS_WAIT: &str = "Atomics.wait";

pub fn inspect(process: &mut Process, scope: &Scope) -> bool {
    if !native::live_task(process).is_some_and(is_node) {
        return false;
    }
    let target = Target::open(process, scope);
    let exports = target.as_ref().and_then(|it| engine(it)?.exports(&[METADATA, DEBUG_CONSTANTS], it.deadline));
    let exports = exports.unwrap_or_default();
    let version = target.as_ref().and_then(|target| version(target, &exports));
    process.runtime = Some(Runtime { kind: RuntimeKind::Node, version });
    let Some(target) = target else {
        process.missing.push("what keeps its event loop alive, as its memory cannot be read".to_owned());
        return true;
    };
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
            process.handles = handles::describe(found, target.task, watched, child);
        }
        None => process.missing.push("what keeps its event loop alive, as the loop was not found".to_owned()),
    }
    let is_in_loop =
        process.thread(process.pid).zip(found.as_ref()).is_some_and(|(main, it)| is_in_loop(main, &target, it));
    let _pause = target.pause(&process.threads, scope);
    let stacks = target.stacks(&process.threads);
    let constant = |name: &str| {
        let is_it = |export: &str| export.strip_prefix(DEBUG_CONSTANTS).is_some_and(|rest| rest.starts_with(name));
        target.memory.number(*exports.iter().find(|(export, _)| is_it(export))?.1, 4)
    };
    let heap = v8::Heap::new(|address| word(&target, address), constant);
    for (thread, calls) in process.threads.iter_mut().zip(stacks) {
        // The frames of C++ may hold stale words that look like JavaScript's.
        if let Some(call) = calls.iter().find(|call| call.function().starts_with("Builtins_")).or(calls.last()) {
            thread.stack = heap.as_ref().map(|heap| heap.stack(call.sp)).unwrap_or_default();
        } else if thread.state == State::Spinning {
            process.missing.push("no stack of a spinning thread, as it was not paused".to_owned());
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

fn is_node(task: Task) -> bool {
    let path = fs::read_link(task.path("exe")).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(" (deleted)").trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
    let has_library = || Mapping::all(task).iter().any(|mapping| mapping.file_name().starts_with("libnode.so"));
    // Other programs are called "node" too, and they export no V8.
    let has_engine = || {
        let strings = native::Images::of(task).executable().map(|image| image.section(".dynstr"));
        strings.is_none_or(|all| all.is_some_and(|all| memchr::memmem::find(&all, b"node_module_register").is_some()))
    };
    has_library() || matches!(name, "node" | "nodejs") && has_engine()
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
    let data = &target.images.named("libuv.so").or_else(|| engine(target))?.data;
    let variables =
        target.memory.bytes(data.start, data.end.checked_sub(data.start)?.min(MAX_VARIABLE_BYTES) as usize)?;
    libuv::find(&variables, data.start, &|address| word(target, address))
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
