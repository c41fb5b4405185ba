//! Finds the interpreter in a process, by the symbols that even a stripped one exports.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use crate::diagnose::elf::Images;
use crate::sys::memory::Memory;

const RUNTIME: &str = "_PyRuntime";
const WANTED: [&str; 7] =
    [RUNTIME, "Py_Version", "PyIter_Send", "_Py_TrueStruct", "Py_FinalizeEx", "Py_Exit", "Py_BytesMain"];

#[derive(Default)]
pub struct Interpreter {
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    /// The minor version, which is None before 3.10.
    pub minor: Option<u8>,
    pub true_object: Option<u64>,
    /// The code of `Py_FinalizeEx`, `Py_Exit` and `Py_BytesMain`.
    pub finalize: Range<u64>,
    pub exit: Range<u64>,
    pub main: Range<u64>,
    /// The process is `python` itself, and ends with its interpreter. A program that embeds one may outlive it.
    pub has_launcher: bool,
    /// The main thread's stack begins at a module for as long as the program runs. That is not so
    /// where another program embeds Python, or greenlets swap stacks.
    pub has_plain_main: bool,
}

impl Interpreter {
    pub fn find(images: &Images, memory: &Memory, deadline: Instant) -> Option<Self> {
        let executable = images.executable()?;
        // As for the dynamic linker, the executable's definition wins, so it comes last.
        let files = images.named("libpython3.").into_iter().chain([executable]);
        let symbols: HashMap<String, Range<u64>> = files
            .filter(|file| file.mentions(RUNTIME, deadline))
            .flat_map(|file| file.exported_spans(&WANTED, deadline))
            .collect();
        // `Py_Version` is new in 3.11, and `PyIter_Send` in 3.10.
        let minor = match symbols.get("Py_Version") {
            Some(span) => memory.number(span.start, 4).map(|version| (version >> 16) as u8),
            None => symbols.contains_key("PyIter_Send").then_some(10),
        };
        let span = |name| symbols.get(name).cloned().unwrap_or_default();
        let has_launcher = executable.name.contains("python") && executable.mentions("Py_BytesMain", deadline);
        Some(Self {
            runtime: symbols.get(RUNTIME)?.start,
            minor,
            true_object: symbols.get("_Py_TrueStruct").map(|span| span.start),
            finalize: span("Py_FinalizeEx"),
            exit: span("Py_Exit"),
            main: span("Py_BytesMain"),
            has_launcher,
            has_plain_main: has_launcher && !has_greenlets(images),
        })
    }
}

pub fn has_greenlets(images: &Images) -> bool {
    images.has("_greenlet")
}
