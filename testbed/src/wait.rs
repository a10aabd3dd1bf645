//! Waiting for something that should happen, without guessing how long it takes.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can be generous to a busy machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(45);

/// Polls `condition` until it holds.
///
/// # Panics
///
/// With `what` in the message, if it still does not hold after 45 seconds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        tokio::time::sleep(next_pause(what, start)).await;
    }
}

/// The blocking form of [`eventually`].
pub(crate) fn block_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        std::thread::sleep(next_pause(what, start));
    }
}

/// Grows with the time waited, to be prompt in short waits and cheap in long ones.
fn next_pause(what: &str, start: Instant) -> Duration {
    let waited = start.elapsed();
    assert!(waited < DEADLINE, "waited {DEADLINE:?} in vain for: {what}");
    (waited / 10).clamp(Duration::from_millis(1), Duration::from_millis(50))
}
