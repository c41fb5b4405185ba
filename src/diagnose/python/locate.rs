//! Finds the interpreter in a process, by the symbols that even a stripped one exports.

use std::collections::HashMap;
use std::time::Instant;

use crate::diagnose::elf::Images;
use crate::sys::memory::Memory;

const RUNTIME: &str = "_PyRuntime";
const WANTED: [&str; 4] = [RUNTIME, "Py_Version", "PyIter_Send", "_Py_TrueStruct"];

pub struct Interpreter {
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    /// The minor version, which is None before 3.10.
    pub minor: Option<u8>,
    pub true_object: Option<u64>,
    /// The main thread's stack begins at a module for as long as the program runs. That is not so
    /// where another program embeds Python, or greenlets swap stacks.
    pub has_plain_main: bool,
}

impl Interpreter {
    pub fn find(images: &Images, memory: &Memory, deadline: Instant) -> Option<Self> {
        let executable = images.executable()?;
        // As for the dynamic linker, the executable's definition wins, so it comes last.
        let files = images.named("libpython3.").into_iter().chain([executable]);
        let symbols: HashMap<String, u64> = files
            .filter(|file| file.mentions(RUNTIME, deadline))
            .flat_map(|file| file.exports(&WANTED, deadline))
            .collect();
        // `Py_Version` is new in 3.11, and `PyIter_Send` in 3.10.
        let minor = match symbols.get("Py_Version") {
            Some(&address) => memory.number(address, 4).map(|version| (version >> 16) as u8),
            None => symbols.contains_key("PyIter_Send").then_some(10),
        };
        Some(Self {
            runtime: *symbols.get(RUNTIME)?,
            minor,
            true_object: symbols.get("_Py_TrueStruct").copied(),
            has_plain_main: executable.name.starts_with("python") && !images.has("_greenlet"),
        })
    }
}
