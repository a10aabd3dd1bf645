//! Durations, ranges and rates. A panic in one would be a crash of the macro.

#![no_main]

#[path = "../../cache-macros/src/quantity.rs"]
mod quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = quantity::duration(text) {
        let respelt = format!("{}s {}ns", duration.as_secs(), duration.subsec_nanos());
        assert_eq!(quantity::duration(&respelt), Ok(duration));
    }
    if let Ok((least, most)) = quantity::range(text) {
        assert!(least < most);
    }
    if let Ok((count, period)) = quantity::rate(text) {
        assert!(count > 0 && !period.is_zero());
    }
});
