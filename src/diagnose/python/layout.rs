//! Where each version keeps the fields that we read, on any 64-bit machine. From 3.13 on the
//! interpreter says so itself, in `_Py_DebugOffsets`. For older versions, the numbers are
//! `offsetof` on each version's headers.

use super::objects::ReadMemory;

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub minor: u8,
    /// The size of `PyObject`. It is larger in a free-threaded build.
    pub header: u64,
    /// The size of `PyASCIIObject`.
    pub ascii_header: u64,
    /// The pointer in `_PyRuntime` that is set once the exit handlers have run.
    pub finalizing: u64,
    /// The number in an interpreter that is 1 from the start of its exit. Before 3.12 it is set too late for us.
    pub has_begun_exit: Option<u64>,
    pub sys: u64,
    pub modules: u64,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    pub pthread: u64,
    pub native_id: Option<u64>,
    pub frame: u64,
    /// Set where `frame` leads to a `_PyCFrame`. It is the offset of the frame in that structure.
    pub frame_in_cframe: Option<u64>,
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    pub locals: u64,
    pub owner: Option<u64>,
    pub file: u64,
    pub name: u64,
    pub first_line: u64,
    pub line_table: u64,
    /// Where this is None, `instruction` is an index rather than an address.
    pub bytecode: Option<u64>,
}

const V10: Layout = Layout {
    minor: 10,
    header: 16,
    ascii_header: 48,
    finalizing: 16,
    has_begun_exit: None,
    sys: 872,
    modules: 856,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    next_thread: 8,
    pthread: 176,
    native_id: None,
    frame: 24,
    frame_in_cframe: None,
    previous: 24,
    code: 32,
    instruction: 96,
    locals: 352,
    owner: None,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    bytecode: None,
};

const V11: Layout = Layout {
    minor: 11,
    finalizing: 24,
    sys: 904,
    modules: 888,
    first_interpreter: 40,
    first_thread: 16,
    pthread: 152,
    native_id: Some(160),
    frame: 56,
    frame_in_cframe: Some(8),
    previous: 48,
    instruction: 56,
    locals: 72,
    owner: Some(69),
    file: 112,
    name: 128,
    first_line: 72,
    line_table: 136,
    bytecode: Some(184),
    ..V10
};

const V12: Layout = Layout {
    minor: 12,
    ascii_header: 40,
    has_begun_exit: Some(44),
    sys: 352,
    modules: 944,
    first_thread: 72,
    pthread: 136,
    native_id: Some(144),
    frame_in_cframe: Some(0),
    previous: 8,
    code: 0,
    owner: Some(70),
    first_line: 68,
    bytecode: Some(192),
    ..V11
};

impl Layout {
    pub fn of(minor: u8, runtime: u64, memory: &impl ReadMemory) -> Option<Self> {
        match minor {
            10 => Some(V10),
            11 => Some(V11),
            12 => Some(V12),
            13 => Self::published(minor, runtime, memory, [88, 168, 232, 280, 352, 560]),
            14 => Self::published(minor, runtime, memory, [96, 192, 256, 320, 400, 640]),
            _ => None,
        }
    }

    /// `groups` are the places in `_Py_DebugOffsets` of the first entry that we read of each structure.
    fn published(minor: u8, runtime: u64, memory: &impl ReadMemory, groups: [u64; 6]) -> Option<Self> {
        let [modules, thread, frame, code, object, unicode] = groups;
        memory.read(runtime, 8).filter(|cookie| cookie == b"xdebugpy")?;
        let entry = |place| memory.field(runtime, place).filter(|&offset| offset < 1 << 20);
        Some(Self {
            minor,
            header: entry(object)?,
            ascii_header: entry(unicode)?,
            finalizing: entry(32)?,
            has_begun_exit: Some(7320),
            modules: entry(modules)?,
            sys: entry(modules + 8)?,
            first_interpreter: entry(40)?,
            next_interpreter: entry(64)?,
            first_thread: entry(72)?,
            next_thread: entry(thread)?,
            frame: entry(thread + 16)?,
            pthread: entry(thread + 24)?,
            native_id: Some(entry(thread + 32)?),
            frame_in_cframe: None,
            previous: entry(frame)?,
            code: entry(frame + 8)?,
            instruction: entry(frame + 16)?,
            locals: entry(frame + 24)?,
            owner: Some(entry(frame + 32)?),
            file: entry(code)?,
            name: entry(code + 16)?,
            line_table: entry(code + 24)?,
            first_line: entry(code + 32)?,
            bytecode: Some(entry(code + 64)?),
        })
    }
}
