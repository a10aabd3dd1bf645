mod identity;
mod segments;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Whether `text` is safe in a `SCAN` pattern, in a Cluster and at the `redis-cli` prompt.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic() && !br#"{}*?[]\"'"#.contains(&byte))
}
