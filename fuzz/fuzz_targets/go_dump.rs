#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| unwedge_fuzz::dumps::go_dump(input));
