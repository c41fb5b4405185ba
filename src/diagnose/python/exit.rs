//! How far the interpreter is in its exit, and how the main program ended.
//!
//! An exit has three steps: Python joins its non-daemon threads, runs the `atexit` handlers, and then takes the
//! interpreter apart. Healthy programs live for ever in the first two, so only the third is a proof.

use std::collections::BTreeSet;
use std::time::Instant;

use super::frames::Frames;
use super::locate::Interpreter;
use super::objects::{Heap, ReadMemory};
use super::roles::{is_call, short_name};
use super::stacks::Stack;
use crate::diagnose::clip_name;
use crate::diagnose::elf::Images;
use crate::diagnose::native::pending;
use crate::sys::memory::Memory;
use crate::sys::proc::Task;

const MAX_STACK_BYTES: u64 = 256 << 10;
/// The interpreter gives these codes in place of the program's if it cannot flush its output, or after a Ctrl-C.
const REPLACEMENT_CODES: [i32; 2] = [120, 130];

/// Whether the main program has ended. `sp` is a stack pointer that the main thread has had in Python code.
pub fn has_begun(heap: &Heap<Memory>, interpreter: &Interpreter, sp: impl FnOnce() -> Option<u64>) -> bool {
    if let Some(flag) = heap.layout.has_begun_exit {
        let main = heap.interpreters(interpreter.runtime).last();
        return main.and_then(|main| heap.memory.int(main, flag, 4)) == Some(1);
    }
    // A word that points past a function's first byte is a return address, and this function runs only once.
    let inside = interpreter.finalize.start.saturating_add(1)..interpreter.finalize.end;
    sp().is_some_and(|sp| heap.memory.words(sp..sp.saturating_add(MAX_STACK_BYTES)).any(|word| inside.contains(&word)))
}

/// The code that a process which has begun to exit will end with. It can be read only while the main thread sleeps.
pub fn code(task: Task, memory: &Memory, interpreter: &Interpreter, deadline: Instant) -> Option<u8> {
    let images = Images::of(task);
    let stack = pending::Stack::of(task, &images, memory, deadline)?;
    let addresses = stack.addresses();
    let frame_in = |function: &std::ops::Range<u64>| addresses.iter().position(|address| function.contains(address));
    // From 3.13 on, the function that finalizes has no exported name. It is called by one of two others.
    let caller = frame_in(&interpreter.finalize).map(|index| index + 1);
    let frame =
        caller.or_else(|| frame_in(&interpreter.exit)).or_else(|| frame_in(&interpreter.main)?.checked_sub(1))?;
    programs_code(&stack.exit_codes(frame)?)
}

fn programs_code(codes: &BTreeSet<i32>) -> Option<u8> {
    let own = Vec::from_iter(codes.iter().filter(|code| !REPLACEMENT_CODES.contains(code)));
    match own[..] {
        [&code] => Some(code as u8),
        // The program chose one of the two itself, and 130 is the one that programs use.
        [] => codes.last().map(|&code| code as u8),
        _ => None,
    }
}

/// The type of the exception that ended the main program.
pub fn uncaught_exception<M: ReadMemory>(frames: &mut Frames<M>, interpreter: &Interpreter) -> Option<String> {
    let heap = frames.heap;
    let sys = heap.memory.pointer(heap.interpreters(interpreter.runtime).last()?, heap.layout.sys)?;
    // A console, a debugger or a test runner sets these too, and carries on. It has caught the exception in a
    // function of its own, or run the code from one.
    let traceback = heap.item(sys, "last_traceback")?;
    let outermost = frames.of_traceback(traceback).into_iter().next()?;
    let caller = heap
        .memory
        .field(heap.member(traceback, 8)?, heap.layout.header + if heap.layout.minor == 10 { 8 } else { 0 })?;
    let is_main = matches!(short_name(&outermost), "<module>" | "_run_module_as_main") && caller == 0;
    heap.type_name(heap.item(sys, "last_value")?).filter(|_| is_main).map(|name| clip_name(&name))
}

/// The `atexit` handler that the main thread of an exiting process is in, as words for a reader.
pub fn handler(main: &Stack) -> Option<String> {
    if !main.is_whole {
        return None;
    }
    match &main.frames[..] {
        [] => Some("an exit handler that is written in C".to_owned()),
        [.., first] if is_call(first, "threading.py", "_shutdown") => None,
        // A parent lives in this handler for as long as its children work.
        [.., second, first] if is_call(first, "util.py", "_exit_function") && short_name(second) == "join" => None,
        [.., first] => Some(format!("its exit handler {}", first.function)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreters_own_codes_are_not_taken_for_the_programs() {
        let code = |codes: &[i32]| programs_code(&codes.iter().copied().collect());
        assert_eq!(code(&[0, 120, 130]), Some(0));
        assert_eq!(code(&[-1, 120]), Some(255));
        assert_eq!(code(&[256, 130]), Some(0));
        assert_eq!(code(&[120, 130]), Some(130));
        assert_eq!(code(&[0, 1, 130]), None);
    }
}
