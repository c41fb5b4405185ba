#![no_main]

use unwedge_fuzz::runtimes::CPYTHON;

libfuzzer_sys::fuzz_target!(init: CPYTHON.start(), |input: &[u8]| CPYTHON.read_damaged(input));
