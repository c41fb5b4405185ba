//! Reads one frame of a thread, a coroutine or a traceback: its function, its line and its locals.

use std::collections::HashMap;

use super::lines;
use super::objects::{Heap, ReadMemory};
use crate::diagnose::{Frame, MAX_NAME_BYTES, clip_name};

const MAX_CACHED_BYTES: u64 = 16 << 20;
const MAX_TRACEBACK_FRAMES: usize = 64;

struct Code {
    frame: Frame,
    first_line: i64,
    line_table: Vec<u8>,
}

pub struct Frames<'a, M> {
    pub heap: &'a Heap<'a, M>,
    codes: HashMap<u64, Code>,
    cached_bytes: u64,
    cache_limit: u64,
}

impl<M: ReadMemory> Heap<'_, M> {
    /// A frame's local by its index. The arguments come first.
    pub fn local(&self, frame: u64, index: u64) -> Option<u64> {
        let value = self.memory.pointer(frame, self.layout.locals + 8 * index)?;
        // A local that an inner function uses is kept in a cell.
        if self.is_a(value, "cell") { self.member(value, 0) } else { Some(value) }
    }
}

impl<'a, M: ReadMemory> Frames<'a, M> {
    /// `room` is the memory that is left for the whole look.
    pub fn new(heap: &'a Heap<'a, M>, room: u64) -> Self {
        Self { heap, codes: HashMap::new(), cached_bytes: 0, cache_limit: MAX_CACHED_BYTES.min(room / 8) }
    }

    pub fn at(&mut self, frame: u64) -> Option<Frame> {
        let Heap { memory, layout, .. } = *self.heap;
        let code = memory.pointer(frame, layout.code)?;
        let index = match layout.bytecode {
            None => memory.int(frame, layout.instruction, 4)?,
            Some(bytecode) => memory.field(frame, layout.instruction)?.wrapping_sub(code).wrapping_sub(bytecode) / 2,
        };
        self.of_instruction(code, index)
    }

    /// The frames that an exception came up through, outermost first.
    pub fn of_traceback(&mut self, traceback: u64) -> Vec<Frame> {
        let heap @ &Heap { memory, layout, .. } = self.heap;
        let entries = std::iter::successors(Some(traceback), |&entry| heap.member(entry, 0));
        let frame = |entry| {
            let object = heap.member(entry, 8).filter(|_| heap.is_a(entry, "traceback"))?;
            let frame = if layout.minor == 10 { object } else { heap.member(object, 8)? };
            self.of_instruction(memory.pointer(frame, layout.code)?, memory.int(entry, layout.header + 16, 4)? / 2)
        };
        entries.take(MAX_TRACEBACK_FRAMES).map_while(frame).collect()
    }

    fn of_instruction(&mut self, address: u64, index: u64) -> Option<Frame> {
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
        let decode = if self.heap.layout.minor == 10 { lines::from_pairs } else { lines::from_locations };
        Some(Frame { line: decode(line_table, *first_line, index), ..frame.clone() })
    }

    fn code(&self, address: u64) -> Option<Code> {
        let heap @ &Heap { memory, layout, .. } = self.heap;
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
    // An installer writes a script such as bin/uvicorn, whose only work is to call the package.
    let is_entry_point =
        name == "<module>" && path.rsplit_once("/bin/").is_some_and(|(_, it)| !it.contains(['/', '.']));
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
        is_dependency: path.contains("-packages/") || is_entry_point,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_packages_are_not_the_standard_library() {
        let seen = |path| Some(describe("run", path, 12)).map(|frame| (frame.to_string(), frame.is_library)).unwrap();
        assert_eq!(seen("/usr/lib/python3.12/asyncio/runners.py"), ("asyncio.run(runners.py)".to_owned(), true));
        assert_eq!(seen("<frozen runpy>"), ("runpy.run(runpy.py)".to_owned(), true));
        assert_eq!(seen("/v/lib/python3.12/site-packages/a/b.py"), ("run(b.py)".to_owned(), false));
    }
}
