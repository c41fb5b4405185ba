//! From the fuzzer's bytes to a text.

use std::hash::{DefaultHasher, Hash, Hasher};

const ONE_STRETCHED_IN: u64 = 1024;
const STRETCHED_BYTES: usize = 1 << 20;

/// Now and then a part of it is repeated up to a megabyte, where time or memory that grows faster
/// than the input breaks the fuzzer's limits. A `7` in that part is a counter, which keeps names apart.
pub fn text(input: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    let (text, mut random) = (String::from_utf8_lossy(input), fastrand::Rng::with_seed(hasher.finish()));
    if text.is_empty() || random.u64(..ONE_STRETCHED_IN) != 0 {
        return text.into_owned();
    }
    let start = text.floor_char_boundary(random.usize(..text.len()));
    let end = text.ceil_char_boundary(random.usize(start + 1..=text.len()));
    let (mut long, mut counter) = (text[..start].to_owned(), 0);
    while long.len() < STRETCHED_BYTES {
        counter += 1;
        long += &text[start..end].replace('7', &counter.to_string());
    }
    long + &text[end..]
}
