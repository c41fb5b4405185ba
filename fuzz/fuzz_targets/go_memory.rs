#![no_main]

use unwedge_fuzz::runtimes::GO_MEMORY;

libfuzzer_sys::fuzz_target!(init: GO_MEMORY.start(), |input: &[u8]| GO_MEMORY.read_damaged(input));
