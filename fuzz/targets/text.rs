#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolgate_fuzz::invariants::any_text(input));
