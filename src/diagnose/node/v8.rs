//! Names the JavaScript functions on a stack. V8 exports its offsets as `v8dbg_` constants for debuggers, and
//! every object's type is checked, so another layout gives no stack rather than a wrong one.

use crate::diagnose::{Frame, clip_name};

const MAX_FRAMES: usize = 64;
const MAX_SEARCH_BYTES: u64 = 4096;
const MAX_FRAME_BYTES: u64 = 1 << 20;
const MAX_STRING_BYTES: u64 = 1024;
/// A frame keeps its function this far below its frame pointer.
const FUNCTION_SLOT: u64 = 16;
const MAP_TYPE: u64 = 12;
const STRING_LENGTH: u64 = 12;
const STRING_BODY: u64 = 16;
const FIRST_NON_STRING_TYPE: u64 = 0x80;
const SCOPE_LOCAL_COUNT: u64 = 24;
/// A scope with more locals keeps their names in a table, which we do not read.
const MAX_SCOPE_LOCALS: u64 = 75;
/// A module keeps its code among this many words.
const MODULE_WORDS: u64 = 12;
const GENERATOR_FUNCTION: u64 = 24;
/// Where a generator counts the await that it is suspended at, from 1. It is negative while it runs, and afterwards.
const GENERATOR_CONTINUATION: u64 = 64;

pub struct Heap<W> {
    word: W,
    shared: u64,
    name: u64,
    script: u64,
    script_name: u64,
    shared_type: u64,
    scope_type: u64,
    script_type: u64,
    module_type: Option<u64>,
    async_function_type: Option<u64>,
}

impl<W: Fn(u64) -> Option<u64>> Heap<W> {
    /// `constant` takes the start of a name, since its end is a type that varies by version.
    pub fn new(word: W, constant: impl Fn(&str) -> Option<u64>) -> Option<Self> {
        Some(Self {
            word,
            shared: constant("class_JSFunction__shared__")?,
            name: constant("class_SharedFunctionInfo__name_or_scope_info__")?,
            script: constant("class_SharedFunctionInfo__script")?,
            script_name: constant("class_Script__name__")?,
            shared_type: constant("type_SharedFunctionInfo__")?,
            scope_type: constant("type_ScopeInfo__")?,
            script_type: constant("type_Script__")?,
            module_type: constant("type_SourceTextModule__"),
            async_function_type: constant("type_JSAsyncFunctionObject__"),
        })
    }

    pub fn is_module(&self, object: u64) -> bool {
        self.has_type(object, self.module_type)
    }

    /// The file of a module, if that module is suspended at a top-level await.
    pub fn awaiting_file(&self, module: u64) -> Option<String> {
        let mut fields = (1..MODULE_WORDS).filter_map(|index| self.field(module, 8 * index));
        let generator = fields.find(|&it| self.has_type(it, self.async_function_type))?;
        self.field(generator, GENERATOR_CONTINUATION).filter(|&number| number as i64 >> 32 > 0)?;
        self.function(self.field(generator, GENERATOR_FUNCTION)?).filter(|frame| !frame.is_library)?.file
    }

    fn has_type(&self, object: u64, kind: Option<u64>) -> bool {
        kind.is_some() && self.type_of(object) == kind
    }

    /// The stack from the first frame at or above `sp`. A function that was inlined is shown as its caller.
    pub fn stack(&self, sp: u64) -> Vec<Frame> {
        let caller = |&fp: &u64| (self.word)(fp).filter(|&next| next > fp && next - fp < MAX_FRAME_BYTES);
        let frame = |fp: u64| self.function((self.word)(fp.checked_sub(FUNCTION_SLOT)?)?);
        let mut slots = (sp.saturating_add(FUNCTION_SLOT)..sp.saturating_add(MAX_SEARCH_BYTES)).step_by(8);
        let first = slots.find(|fp| caller(fp).is_some() && frame(*fp).is_some());
        std::iter::successors(first, caller).take(4 * MAX_FRAMES).filter_map(frame).take(MAX_FRAMES).collect()
    }

    fn function(&self, function: u64) -> Option<Frame> {
        let shared = self.field(function, self.shared).filter(|&it| self.type_of(it) == Some(self.shared_type))?;
        let name = self.field(shared, self.name)?;
        let name = if self.type_of(name)? == self.scope_type { self.scope_name(name) } else { self.string(name) };
        let script = self.field(shared, self.script).filter(|&it| self.type_of(it) == Some(self.script_type));
        let path = script.and_then(|script| self.string(self.field(script, self.script_name)?));
        let is_library = script.is_none() || path.as_ref().is_some_and(|path| path.starts_with("node:"));
        if is_library && name.is_none() {
            return None;
        }
        Some(Frame {
            function: clip_name(name.as_deref().unwrap_or("<anonymous>")),
            is_library,
            is_dependency: path.as_ref().is_some_and(|path| path.contains("/node_modules/")),
            // A data: URL holds the source itself, so it is never shown.
            file: path.filter(|it| !it.starts_with("data:")).and_then(|it| it.rsplit('/').next().map(clip_name)),
            line: None,
        })
    }

    /// Between fields that are numbers, a scope has the names of its locals, then the name that its function
    /// was given, and then the name that V8 inferred.
    fn scope_name(&self, scope: u64) -> Option<String> {
        let locals = Some(self.field(scope, SCOPE_LOCAL_COUNT)? >> 32).filter(|&count| count < MAX_SCOPE_LOCALS)?;
        let slots = (1..2 * locals + 8).map_while(|slot| self.field(scope, SCOPE_LOCAL_COUNT + 8 * slot));
        let objects = slots.filter(|word| word & 1 == 1);
        let names = objects.take_while(|&it| self.type_of(it).is_some_and(|kind| kind < FIRST_NON_STRING_TYPE));
        names.skip(locals as usize).take(2).find_map(|name| self.string(name))
    }

    /// Reads a string only if it is flat, has one byte for each character, and is not empty.
    fn string(&self, mut string: u64) -> Option<String> {
        let length_of = |string| Some(self.field(string, STRING_LENGTH)? & 0xffff_ffff);
        let length = length_of(string).filter(|length| (1..=MAX_STRING_BYTES).contains(length))?;
        for _ in 0..3 {
            match self.type_of(string).filter(|&kind| kind < FIRST_NON_STRING_TYPE)? & 0xf {
                0x8 => {
                    let words = (0..length).step_by(8).map(|at| self.field(string, STRING_BODY + at));
                    let bytes = words.collect::<Option<Vec<_>>>()?.into_iter().flat_map(u64::to_le_bytes);
                    return Some(bytes.take(length as usize).map(char::from).collect());
                }
                // A concatenation that has been flattened, or a string that forwards to its equal.
                0x9 | 0xd | 0x5 => {
                    string = self.field(string, STRING_BODY).filter(|&it| length_of(it) == Some(length))?
                }
                _ => return None,
            }
        }
        None
    }

    fn type_of(&self, object: u64) -> Option<u64> {
        Some(self.field(self.field(object, 0)?, MAP_TYPE)? & 0xffff)
    }

    /// A pointer to an object has its low bit set.
    fn field(&self, object: u64, offset: u64) -> Option<u64> {
        (self.word)((object & 7 == 1).then(|| object - 1)?.checked_add(offset)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_memory_gives_a_bounded_stack() {
        for seed in 0..300 {
            let word = |address: u64| {
                let mut random = fastrand::Rng::with_seed(seed ^ address);
                Some([1, 9, 8, address.wrapping_add(16), random.u64(..)][random.usize(..5)])
            };
            let stack = Heap::new(word, |_| Some(8)).unwrap().stack([0, u64::MAX - 64][seed as usize % 2]);
            assert!(stack.len() <= MAX_FRAMES && stack.iter().all(|frame| frame.function.len() <= 200));
        }
    }
}
