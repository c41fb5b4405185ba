#![no_main]

use unwedge_fuzz::runtimes::NODE;

libfuzzer_sys::fuzz_target!(init: NODE.start(), |input: &[u8]| NODE.read_damaged(input));
