//! Connection URLs. They are only parsed, and no error may hold the password.

#![no_main]

use cache_runtime::fuzz::parse_url;

const SECRET: &str = "hunter2secret";
const SCHEMES: [&str; 6] =
    ["redis://", "rediss://", "redis+cluster://", "redis+sentinel://", "redis+unix:///", ""];

libfuzzer_sys::fuzz_target!(|input: (u8, &str, &str, &str)| {
    let (scheme, before, inside, after) = input;
    let scheme = SCHEMES[usize::from(scheme) % SCHEMES.len()];
    // `inside` stands for characters that a password should have had escaped.
    for url in [
        format!("{scheme}{before}"),
        format!("{scheme}{before}:{SECRET}{inside}{SECRET}@{after}"),
        format!("{scheme}{before}?pass={SECRET}{inside}&sentinel_password={SECRET}{after}"),
    ] {
        if let Err(error) = parse_url(&url) {
            assert!(!format!("{error} {error:?}").to_lowercase().contains(SECRET), "{error:?}");
        }
    }
});
