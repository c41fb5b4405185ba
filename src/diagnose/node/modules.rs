//! Finds the ES modules that are suspended at a top-level await.

use super::environment::may_be_pointer;
use super::v8::Heap;

/// Node's wrapper of a module has its handle on V8's module among this many words.
const WRAPPER_WORDS: u64 = 16;
const MAX_FILES: usize = 20;

/// The names of their files. `wrappers` are the addresses of Node's `ModuleWrap` objects.
pub fn awaiting<W: Fn(u64) -> Option<u64>>(
    wrappers: &[u64],
    heap: &Heap<W>,
    word: impl Fn(u64) -> Option<u64>,
) -> Vec<String> {
    let file = |&wrapper: &u64| {
        let handles = (1..WRAPPER_WORDS).filter_map(|index| word(wrapper + 8 * index)).filter(|&it| may_be_pointer(it));
        let module = handles.filter_map(&word).find(|&object| heap.is_module(object))?;
        heap.awaiting_file(module)
    };
    wrappers.iter().filter_map(file).take(MAX_FILES).collect()
}
