//! The database behind every contender. It counts its loads, and is instant unless slowed.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::values::{User, Value};

static LOADS: AtomicU64 = AtomicU64::new(0);
static DELAY: OnceLock<Duration> = OnceLock::new();

pub async fn load<V: Value>(id: u64) -> V {
    LOADS.fetch_add(1, Ordering::Relaxed);
    if let Some(delay) = DELAY.get() {
        tokio::time::sleep(*delay).await;
    }
    V::make(id)
}

/// Counts as one load.
pub fn load_many(ids: &[u64]) -> HashMap<u64, User> {
    LOADS.fetch_add(1, Ordering::Relaxed);
    ids.iter().map(|&id| (id, User::make(id))).collect()
}

/// The loads since the last time that this was asked.
pub fn take_loads() -> u64 {
    LOADS.swap(0, Ordering::Relaxed)
}

/// For the rest of this process's life.
pub fn slow_down(delay: Duration) {
    DELAY.get_or_init(|| delay);
}
