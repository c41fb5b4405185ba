#![no_main]

use unwedge_fuzz::runtimes::HOTSPOT;

libfuzzer_sys::fuzz_target!(init: HOTSPOT.start(), |input: &[u8]| HOTSPOT.read_damaged(input));
