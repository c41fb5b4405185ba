//! Walks the Java stack of a thread that is not running Java code, and the stack that a virtual thread has put
//! away in the heap. The layout of frames is that of x86-64.

use std::collections::HashMap;

use super::code::{Blob, CodeCache, Position};
use super::{Heap, Tables};
use crate::diagnose::jvm::dump::{Call, MAX_CALLS};

const CHUNK: &str = "jdk/internal/vm/StackChunk";
const MAX_CHUNKS: usize = 64;
/// The frame that divides a virtual thread's stack from its carrier's.
const ENTERS_VIRTUAL_THREAD: &str = "jdk.internal.vm.Continuation.enterSpecial";

/// The slots of an interpreted frame, in words from its frame pointer.
const CALLER_SP: i64 = -1;
const METHOD: i64 = -3;
const LOCALS: i64 = -7;
const BYTECODE: i64 = -8;
/// JDK 8 has one slot fewer.
const BYTECODE_IN_JDK_8: i64 = -7;

#[derive(Clone, Copy, PartialEq)]
struct Frame {
    pc: u64,
    /// Where the frame itself ends. The interpreter may have extended it since, for a callee's variables.
    sp: u64,
    fp: u64,
}

/// Many threads share their frames, so each place is looked up once.
pub struct Stacks<'a> {
    heap: &'a Heap,
    tables: &'a Tables,
    code: CodeCache<'a>,
    blobs: HashMap<u64, Option<Blob>>,
    compiled: HashMap<u64, Option<Vec<Position>>>,
    calls: HashMap<Position, Option<Call>>,
}

impl<'a> Stacks<'a> {
    pub fn of(heap: &'a Heap) -> Option<Self> {
        let tables = &*heap.tables;
        let code = CodeCache::of(tables).filter(|_| cfg!(target_arch = "x86_64"))?;
        Some(Self { heap, tables, code, blobs: HashMap::new(), compiled: HashMap::new(), calls: HashMap::new() })
    }

    /// The calls of a thread, innermost first. For a carrier, they are those of its virtual thread. None if the
    /// thread runs Java code, or moved while it was read.
    pub fn of_thread(&mut self, thread: u64) -> Option<Vec<Call>> {
        let anchor = thread.checked_add(self.tables.place("JavaThread::_anchor")?)?;
        let top = self.anchored(anchor)?;
        let mut calls = Vec::new();
        let mut frame = Some(top);
        for _ in 0..MAX_CALLS {
            let Some(this) = frame else { break };
            frame = self.step(this, &mut calls);
            if calls.pop_if(|call| call.method == ENTERS_VIRTUAL_THREAD).is_some() {
                break;
            }
        }
        (self.anchored(anchor)? == top && !calls.is_empty()).then_some(calls)
    }

    /// The last Java frame, which a thread records whenever it leaves Java code.
    fn anchored(&self, anchor: u64) -> Option<Frame> {
        let sp = self.tables.word(anchor, "JavaFrameAnchor::_last_Java_sp").filter(|&sp| sp != 0)?;
        let pc = self.tables.word(anchor, "JavaFrameAnchor::_last_Java_pc").filter(|&pc| pc != 0);
        let fp = self.tables.word(anchor, "JavaFrameAnchor::_last_Java_fp")?;
        Some(Frame { pc: pc.or_else(|| self.slot(sp, -1))?, sp, fp })
    }

    fn slot(&self, base: u64, index: i64) -> Option<u64> {
        self.tables.memory.word(base.checked_add_signed(index.checked_mul(8)?)?)
    }

    /// Adds the calls of one frame, and returns the frame of its caller.
    fn step(&mut self, Frame { pc, sp, fp }: Frame, calls: &mut Vec<Call>) -> Option<Frame> {
        if self.code.is_interpreter(pc) {
            self.add_interpreted(fp, calls)?;
            return Some(Frame { pc: self.slot(fp, 1)?, sp: self.slot(fp, CALLER_SP)?, fp: self.slot(fp, 0)? });
        }
        // The JVM itself made this call, and kept the anchor of the Java frames further out.
        if Some(pc) == self.tables.word(0, "StubRoutines::_call_stub_return_address") {
            let wrapper =
                self.slot(fp, (self.tables.constant("frame::entry_frame_call_wrapper_offset")? as i32).into())?;
            return self.anchored(wrapper.checked_add(self.tables.place("JavaCallWrapper::_anchor")?)?);
        }
        let sp = self.add_compiled(pc, sp, calls)?;
        Some(Frame { pc: self.slot(sp, -1)?, sp, fp: self.slot(sp, -2)? })
    }

    fn add_interpreted(&mut self, fp: u64, calls: &mut Vec<Call>) -> Option<()> {
        let bytecode = if self.tables.is_handle("Klass::_java_mirror") { BYTECODE } else { BYTECODE_IN_JDK_8 };
        let position = self.tables.interpreted(self.slot(fp, METHOD)?, self.slot(fp, bytecode)?)?;
        calls.push(self.call(position)?);
        Some(())
    }

    /// Returns where the caller's frame begins.
    fn add_compiled(&mut self, pc: u64, sp: u64, calls: &mut Vec<Call>) -> Option<u64> {
        let blob = (*self.blobs.entry(pc).or_insert_with(|| self.code.blob(pc)))?;
        if let Some(method) = blob.method {
            let positions = self.compiled.entry(pc).or_insert_with(|| self.code.positions(blob, pc)).clone();
            let positions = positions.or_else(|| self.code.positions(blob, self.code.original_pc(blob, sp)?));
            for position in positions.unwrap_or_else(|| vec![Position { method, bytecode_index: None }]) {
                calls.push(self.call(position)?);
            }
        }
        sp.checked_add(blob.frame_bytes)
    }

    fn call(&mut self, position: Position) -> Option<Call> {
        self.calls.entry(position).or_insert_with(|| self.tables.call(position)).clone()
    }

    /// The calls that a virtual thread has in the heap. One that is on a carrier has only its outer ones there.
    pub fn put_away(&mut self, virtual_thread: u64) -> Vec<Call> {
        let heap = self.heap;
        let continuation = heap.object(virtual_thread, ("java/lang/VirtualThread", "cont"));
        let tail = continuation.and_then(|it| heap.object(it, ("jdk/internal/vm/Continuation", "tail")));
        let mut calls = Vec::new();
        for chunk in std::iter::successors(tail, |&chunk| heap.object(chunk, (CHUNK, "parent"))).take(MAX_CHUNKS) {
            if self.add_chunk(chunk, &mut calls).is_none() {
                break;
            }
        }
        calls
    }

    /// A chunk can move, so its interpreted frames point to each other by offsets in words.
    fn add_chunk(&mut self, chunk: u64, calls: &mut Vec<Call>) -> Option<()> {
        let heap = self.heap;
        let number = |name| heap.number(chunk, (CHUNK, name), 4);
        let start = chunk.checked_add(self.tables.number(heap.class_of(chunk)?, "Klass::_layout_helper", 4)? & !7)?;
        let bottom = number("bottom").or_else(|| number("size")?.checked_sub(number("argsize")?))?;
        let end = start.checked_add(bottom * 8)?;
        let mut extended_sp = start.checked_add(number("sp")? * 8)?;
        let mut sp = extended_sp;
        let memory = &heap.tables.memory;
        let relative = |base: u64, index: i64| {
            let words = memory.word(base.checked_add_signed(index * 8)?)? as i64;
            base.checked_add_signed(words.checked_mul(8)?)
        };
        for _ in 0..MAX_CALLS {
            if extended_sp >= end || calls.len() >= MAX_CALLS {
                break;
            }
            let pc = self.slot(extended_sp, -1)?;
            if self.code.is_interpreter(pc) {
                let fp = relative(extended_sp.checked_sub(16)?, 0)?;
                self.add_interpreted(fp, calls)?;
                if relative(fp, LOCALS)?.checked_add(8)? >= end {
                    break;
                }
                extended_sp = fp.checked_add(16)?;
                sp = relative(fp, CALLER_SP)?;
            } else {
                sp = self.add_compiled(pc, sp, calls)?;
                extended_sp = sp;
            }
        }
        Some(())
    }
}
