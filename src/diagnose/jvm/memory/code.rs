//! HotSpot's code cache: which Java methods a return address is in.

use super::{Tables, number_in};

const FREE_SEGMENT: u64 = 0xff;
const MAX_HOPS: usize = 4096;
const MAX_HEAPS: u64 = 8;
const MAX_INLINED: usize = 64;
/// Three packed numbers.
const SCOPE_HEADER_BYTES: usize = 15;

/// A method, and how far into its bytecode it has got.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub method: u64,
    pub bytecode_index: Option<u64>,
}

pub struct CodeCache<'a> {
    tables: &'a Tables,
    interpreter: std::ops::Range<u64>,
    heaps: Vec<CodeHeap>,
}

struct CodeHeap {
    range: std::ops::Range<u64>,
    /// It has a byte for each segment, which says how many segments to go back towards the start of a block.
    segment_map: u64,
    segment_shift: u64,
}

/// A compiled method or a stub.
#[derive(Clone, Copy)]
pub struct Blob {
    address: u64,
    pub frame_bytes: u64,
    /// None for a stub.
    pub method: Option<u64>,
}

impl<'a> CodeCache<'a> {
    pub fn of(tables: &'a Tables) -> Option<Self> {
        let stubs = tables.word(0, "AbstractInterpreter::_code")?;
        let start = tables.word(stubs, "StubQueue::_stub_buffer")?;
        let interpreter = start..start.checked_add(tables.number(stubs, "StubQueue::_buffer_limit", 4)?)?;
        let addresses: Vec<u64> = match tables.word(0, "CodeCache::_heaps") {
            Some(list) => {
                let first = tables.word(list, "GrowableArray<int>::_data")?;
                // The length is an array's first field, whichever class a JDK declares it in.
                let count = tables.memory.number(list, 4)?.min(MAX_HEAPS);
                tables.memory.words(first..first.checked_add(count * 8)?).collect()
            }
            None => vec![tables.word(0, "CodeCache::_heap")?],
        };
        let heap = |heap: u64| {
            let bound = |space, end| tables.word(heap.checked_add(tables.place(space)?)?, end);
            let start = bound("CodeHeap::_memory", "VirtualSpace::_low")?;
            Some(CodeHeap {
                range: start..bound("CodeHeap::_memory", "VirtualSpace::_high")?,
                segment_map: bound("CodeHeap::_segmap", "VirtualSpace::_low")?,
                segment_shift: tables.number(heap, "CodeHeap::_log2_segment_size", 4).filter(|&shift| shift < 32)?,
            })
        };
        Some(Self { tables, interpreter, heaps: addresses.into_iter().map(heap).collect::<Option<_>>()? })
    }

    pub fn is_interpreter(&self, pc: u64) -> bool {
        self.interpreter.contains(&pc)
    }

    pub fn blob(&self, pc: u64) -> Option<Blob> {
        let tables = self.tables;
        let address = self.block(pc)?.checked_add(tables.size_of("HeapBlock")?)?;
        let is_method = tables.memory.string(tables.word(address, "CodeBlob::_name")?)?.ends_with("nmethod");
        let method = tables.any_place(&["nmethod::_method", "CompiledMethod::_method"])?;
        let method = tables.memory.word(address.checked_add(method)?).filter(|_| is_method);
        let words =
            i32::try_from(tables.number(address, "CodeBlob::_frame_size", 4)?).ok().filter(|&words| words > 0)?;
        Some(Blob { address, frame_bytes: words as u64 * 8, method })
    }

    fn block(&self, pc: u64) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&pc))?;
        let mut segment = (pc - heap.range.start) >> heap.segment_shift;
        for _ in 0..MAX_HOPS {
            match self.tables.memory.number(heap.segment_map.checked_add(segment)?, 1)? {
                0 => return Some(heap.range.start + (segment << heap.segment_shift)),
                FREE_SEGMENT => return None,
                back => segment = segment.checked_sub(back)?,
            }
        }
        None
    }

    /// When compiled code is thrown away, its frames return to a handler, and keep their real address here.
    pub fn original_pc(&self, blob: Blob, frame: u64) -> Option<u64> {
        self.tables.memory.word(frame.checked_add(self.tables.number(
            blob.address,
            "nmethod::_orig_pc_offset",
            4,
        )?)?)
    }

    /// The methods that are inlined into each other at the return address `pc`, innermost first.
    pub fn positions(&self, blob: Blob, pc: u64) -> Option<Vec<Position>> {
        let tables = self.tables;
        let info = self.debug_info(blob.address)?;
        let mut scope = self.scope_at(&info, pc.checked_sub(info.code)?)?;
        let mut positions = Vec::new();
        while scope != 0 && positions.len() < MAX_INLINED {
            let header = tables.memory.bytes(info.scopes.checked_add(scope)?, SCOPE_HEADER_BYTES)?;
            let mut header = tables.packed(&header);
            scope = header.number()?;
            // Both of these are stored plus one.
            let method = tables.memory.word(info.methods.checked_add(header.number()?.checked_sub(1)? * 8)?)?;
            positions.push(Position { method, bytecode_index: Some(header.number()?.saturating_sub(1)) });
        }
        (positions.last()?.method == blob.method?).then_some(positions)
    }

    fn debug_info(&self, blob: u64) -> Option<DebugInfo> {
        let tables = self.tables;
        let after = |base: u64, offset| base.checked_add(tables.number(blob, offset, 4)?);
        let code = tables.word(blob, "CodeBlob::_code_begin").or_else(|| after(blob, "CodeBlob::_code_offset"))?;
        // Newer JDKs keep this outside the code cache.
        if let Some(data) = tables.word(blob, "nmethod::_immutable_data") {
            let scopes = after(data, "nmethod::_scopes_data_offset")?;
            let methods = after(tables.word(blob, "CodeBlob::_mutable_data")?, "CodeBlob::_relocation_size")?;
            return Some(DebugInfo {
                code,
                calls: after(data, "nmethod::_scopes_pcs_offset")?..scopes,
                scopes,
                methods,
            });
        }
        let scopes = tables.word(blob, "CompiledMethod::_scopes_data_begin");
        Some(DebugInfo {
            code,
            calls: after(blob, "nmethod::_scopes_pcs_offset")?..after(blob, "nmethod::_dependencies_offset")?,
            scopes: scopes.or_else(|| after(blob, "nmethod::_scopes_data_offset"))?,
            methods: after(blob, "nmethod::_metadata_offset")?,
        })
    }

    /// Searches the calls, which are in order of address, for the one that returns to `offset`.
    fn scope_at(&self, info: &DebugInfo, offset: u64) -> Option<u64> {
        let tables = self.tables;
        let size = tables.size_of("PcDesc").filter(|size| (1..=64).contains(size))?;
        let mut left = 0..info.calls.end.checked_sub(info.calls.start)? / size;
        while !left.is_empty() {
            let middle = left.start.midpoint(left.end);
            let call = tables.memory.bytes(info.calls.start + middle * size, size as usize)?;
            let field = |name| number_in(&call, tables.place(name)?, 4);
            // The first entry has the offset -1.
            match (field("PcDesc::_pc_offset")? as i32).cmp(&offset.try_into().ok()?) {
                std::cmp::Ordering::Equal => return field("PcDesc::_scope_decode_offset"),
                std::cmp::Ordering::Less => left.start = middle + 1,
                std::cmp::Ordering::Greater => left.end = middle,
            }
        }
        None
    }
}

/// Where the parts of a compiled method are.
struct DebugInfo {
    code: u64,
    calls: std::ops::Range<u64>,
    scopes: u64,
    methods: u64,
}
