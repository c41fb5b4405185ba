#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| unwedge_fuzz::documents::hocon(input));
