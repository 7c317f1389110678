#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hashfold_fuzz::run(hashfold_fuzz::types::check, data));
