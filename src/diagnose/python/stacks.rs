//! Walks from `_PyRuntime` to each thread's frames.

use std::collections::HashMap;
use std::time::Instant;

use super::locate::Interpreter;
use super::objects::{Heap, ReadMemory};
use super::roles::is_call;
use super::{lines, tasks};
use crate::diagnose::budget::Budget;
use crate::diagnose::{Frame, MAX_NAME_BYTES, clip_name};

const MAX_INTERPRETERS: usize = 64;
const MAX_THREADS: usize = 10_000;
const MAX_FRAMES: usize = 64;
/// A walk goes past Python's recursion limit, since a thread's name is in its outermost frames.
const MAX_WALK: usize = 1100;
const MAX_CACHED_BYTES: u64 = 16 << 20;
/// From this `_frameowner` on, a frame only marks an entry from C.
const OWNED_BY_C: u64 = 3;

#[derive(Default)]
pub struct Stack {
    pub pthread: u64,
    /// The thread's id in the process's own PID namespace.
    pub native_id: Option<i32>,
    pub frames: Vec<Frame>,
    /// `frames` reaches the outermost one, and has room for another.
    pub is_whole: bool,
    /// Its `threading.Thread`.
    pub object: Option<u64>,
    /// The `threading.Thread` that it joins.
    pub joins: Option<u64>,
    /// The frames of the task that its idle event loop was started for, innermost first.
    pub task: Vec<Frame>,
    pub name: Option<String>,
    pub is_daemon: bool,
}

struct Code {
    frame: Frame,
    first_line: i64,
    line_table: Vec<u8>,
}

struct Walker<'a, M> {
    heap: &'a Heap<'a, M>,
    codes: HashMap<u64, Code>,
    cached_bytes: u64,
    cache_limit: u64,
    deadline: Instant,
}

/// The threads that are in Python code.
pub fn read<M: ReadMemory>(
    heap: &Heap<M>,
    interpreter: &Interpreter,
    budget: &Budget,
    deadline: Instant,
) -> Vec<Stack> {
    let Heap { memory, layout } = *heap;
    let list =
        |owner, first, next| std::iter::successors(memory.pointer(owner, first), move |&at| memory.pointer(at, next));
    let interpreters = list(interpreter.runtime, layout.first_interpreter, layout.next_interpreter);
    let threads = interpreters.take(MAX_INTERPRETERS).flat_map(|at| list(at, layout.first_thread, layout.next_thread));
    let cache_limit = MAX_CACHED_BYTES.min(budget.left() / 8);
    let mut walker = Walker { heap, codes: HashMap::new(), cached_bytes: 0, cache_limit, deadline };
    // The list has the newest thread first. It is read backwards, as the main thread matters most if time runs out.
    let threads: Vec<u64> = threads.take(MAX_THREADS).collect();
    let mut stacks = Vec::new();
    for thread in threads.into_iter().rev() {
        let Some(stack) = walker.stack(thread, interpreter.true_object) else { continue };
        if !budget.take_frames(stack.frames.len() + stack.task.len()) {
            break;
        }
        stacks.push(stack);
    }
    stacks
}

impl<M: ReadMemory> Walker<'_, M> {
    fn stack(&mut self, thread: u64, true_object: Option<u64>) -> Option<Stack> {
        let heap @ &Heap { memory, layout } = self.heap;
        let mut stack = Stack {
            pthread: memory.field(thread, layout.pthread)?,
            native_id: layout.native_id.and_then(|place| memory.field(thread, place)?.try_into().ok()),
            is_daemon: true,
            ..Stack::default()
        };
        let mut at = memory.pointer(thread, layout.frame)?;
        if let Some(place) = layout.frame_in_cframe {
            at = memory.pointer(at, place)?;
        }
        for depth in 0..MAX_WALK {
            if Instant::now() >= self.deadline {
                break;
            }
            if layout.owner.and_then(|place| memory.int(at, place, 1)).is_none_or(|owner| owner < OWNED_BY_C) {
                let Some(frame) = self.frame(at) else { break };
                if is_call(&frame, "threading.py", "_bootstrap_inner") {
                    stack.object = memory.pointer(at, layout.locals);
                } else if depth < 3 && is_call(&frame, "threading.py", "join") {
                    stack.joins = memory.pointer(at, layout.locals);
                } else if is_call(&frame, "base_events.py", "run_until_complete")
                    && stack.frames.first().is_some_and(|innermost| is_call(innermost, "selectors.py", "select"))
                {
                    let frames = memory.pointer(at, layout.locals + 8).map(|task| tasks::frames(heap, task));
                    stack.task = frames.into_iter().flatten().rev().filter_map(|at| self.frame(at)).collect();
                }
                if stack.frames.len() < MAX_FRAMES {
                    stack.frames.push(frame);
                }
            }
            let Some(previous) = memory.pointer(at, layout.previous) else {
                stack.is_whole = stack.frames.len() < MAX_FRAMES;
                break;
            };
            at = previous;
        }
        if let Some(object) = stack.object {
            let attributes = heap.attributes(object).unwrap_or_default();
            let attribute = |name| attributes.iter().find(|(key, _)| key == name).map(|(_, value)| *value);
            stack.name = attribute("_name").and_then(|name| heap.string(name)).map(|name| clip_name(&name));
            stack.is_daemon = true_object.is_some() && attribute("_daemonic") == true_object;
        }
        (!stack.frames.is_empty()).then_some(stack)
    }

    fn frame(&mut self, at: u64) -> Option<Frame> {
        let Heap { memory, layout } = *self.heap;
        let address = memory.pointer(at, layout.code)?;
        if !self.codes.contains_key(&address) {
            if self.cached_bytes > self.cache_limit {
                self.codes.clear();
                self.cached_bytes = 0;
            }
            let code = self.code(address)?;
            self.cached_bytes += (code.line_table.len() + 2 * MAX_NAME_BYTES) as u64;
            self.codes.insert(address, code);
        }
        let Code { frame, first_line, line_table } = self.codes.get(&address)?;
        let line = match layout.bytecode {
            None => lines::from_pairs(line_table, *first_line, memory.int(at, layout.instruction, 4)?),
            Some(bytecode) => {
                let offset = memory.field(at, layout.instruction)?.wrapping_sub(address).wrapping_sub(bytecode);
                lines::from_locations(line_table, *first_line, offset / 2)
            }
        };
        Some(Frame { line, ..frame.clone() })
    }

    fn code(&self, address: u64) -> Option<Code> {
        let heap @ &Heap { memory, layout } = self.heap;
        if !heap.is_a(address, "code") {
            return None;
        }
        let string = |place| heap.string(memory.pointer(address, place)?);
        Some(Code {
            frame: describe(&string(layout.name)?, &string(layout.file)?, layout.minor),
            first_line: memory.int(address, layout.first_line, 4)?.try_into().ok()?,
            line_table: heap.bytes(memory.pointer(address, layout.line_table)?, self.cache_limit)?,
        })
    }
}

fn describe(name: &str, path: &str, minor: u8) -> Frame {
    let frozen = path.strip_prefix("<frozen ").map(|module| format!("{}.py", module.trim_end_matches('>')));
    let library_roots = [format!("/python3.{minor}/"), format!("/python3.{minor}t/"), format!("/python3{minor}.zip/")];
    let inside = library_roots.iter().find_map(|root| Some(path.rsplit_once(root)?.1));
    let standard = frozen.as_deref().or(inside).filter(|inside| !inside.contains("-packages/"));
    let name = name.replace(".<locals>", "");
    // A bare "run" or "wait" is ambiguous, and 3.10 records no class names, so the package is added.
    let function = match standard.and_then(|inside| inside.split(['/', '.']).next()) {
        Some(package) if !name.contains('.') => format!("{package}.{name}"),
        _ => name,
    };
    let file = standard.unwrap_or(path).rsplit('/').next().map(clip_name);
    Frame {
        function: clip_name(&function),
        file,
        line: None,
        is_library: standard.is_some(),
        is_dependency: path.contains("-packages/"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::Layout;
    use super::*;

    impl ReadMemory for Vec<u8> {
        fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
            Some(self.get(address as usize..)?.get(..length)?.to_vec())
        }
    }

    #[test]
    fn installed_packages_are_not_the_standard_library() {
        let seen = |path| Some(describe("run", path, 12)).map(|frame| (frame.to_string(), frame.is_library)).unwrap();
        assert_eq!(seen("/usr/lib/python3.12/asyncio/runners.py"), ("asyncio.run(runners.py)".to_owned(), true));
        assert_eq!(seen("<frozen runpy>"), ("runpy.run(runpy.py)".to_owned(), true));
        assert_eq!(seen("/v/lib/python3.12/site-packages/a/b.py"), ("run(b.py)".to_owned(), false));
    }

    #[test]
    fn memory_full_of_loops_and_wild_pointers_yields_no_stack() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..60 {
            let mut word = || if random.u8(..8) == 0 { u64::MAX - random.u64(..64) } else { random.u64(..512) * 8 };
            let mut memory: Vec<u8> = (0..600).flat_map(|_| word().to_le_bytes()).collect();
            memory[..8].copy_from_slice(b"xdebugpy");
            let Some(layout) = Layout::of(10 + round % 5, 0, &memory) else { continue };
            let heap = Heap { memory: &memory, layout: &layout };
            let interpreter = Interpreter { runtime: 0, minor: None, true_object: None, has_plain_main: true };
            assert!(
                read(
                    &heap,
                    &interpreter,
                    &Budget::within(u64::MAX),
                    Instant::now() + std::time::Duration::from_secs(1)
                )
                .is_empty()
            );
            assert!((0..512).filter_map(|at| heap.attributes(at * 8)).all(|found| found.is_empty()));
        }
    }
}
