//! What a server sends, in any pieces.

#![no_main]

libfuzzer_sys::fuzz_target!(|pieces: Vec<&[u8]>| cache_runtime::fuzz::read_replies(&pieces));
