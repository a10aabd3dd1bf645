//! Most functions here return a [`stamp`], so two equal results mean that the second was a hit.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};

use cache_runtime::{Cache, EntryState, NameStats, cached, inspect, with_cache};
use redis::Commands;
use serde::Serialize;
use serde::de::DeserializeOwned;
use testbed::{Server, eventually};
use tokio::task::JoinSet;

/// A number that this process has not given out before.
pub fn stamp() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Asserts that a repeated call is a hit, and gives its result.
macro_rules! hits {
    ($call:expr) => {{
        let first = $call.await;
        assert_eq!($call.await, first, "{} is not cached", stringify!($call));
        first
    }};
}

/// Asserts that a repeated call runs the body again.
macro_rules! reloads {
    ($call:expr) => {
        assert_ne!($call.await, $call.await, "{} is cached", stringify!($call))
    };
}

/// Asserts that every call is cached, and that no two share an entry.
macro_rules! an_entry_each {
    ($($call:expr),+ $(,)?) => {{
        let mut seen = std::collections::HashSet::new();
        $(assert!(seen.insert(hits!($call)), "{} shares an entry", stringify!($call));)+
    }};
}

/// Declares tests that run with an embedded cache of their own, on a paused clock.
macro_rules! in_memory {
    ($(async fn $name:ident() $body:block)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $name() {
            cache_runtime::with_cache(&cache_runtime::Cache::memory(), async $body).await;
        }
    )*};
}

pub async fn key_of(call: impl Future) -> String {
    inspect(call).await.unwrap().key
}

pub async fn state_of(call: impl Future) -> EntryState {
    inspect(call).await.unwrap().state
}

pub fn stats(cache: &Cache, name: &str) -> NameStats {
    cache.stats().get(name).cloned().unwrap_or_default()
}

/// Returns once so many calls have begun to wait for another's load.
pub async fn until_waiting(cache: &Cache, name: &str, callers: u64) {
    eventually("the callers to wait", async || stats(cache, name).waits >= callers).await;
}

/// Starts a task for each caller.
pub fn callers<F>(count: usize, call: impl Fn() -> F) -> JoinSet<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    (0..count).map(|_| call()).collect()
}

/// Caches whatever it is handed first.
#[cached(name = "value", ttl = "1h", skip(value))]
pub async fn remember<T: Serialize + DeserializeOwned>(id: u64, value: T) -> T {
    value
}

/// Asserts that a hit gives `value` back.
pub async fn round_trip<T: Serialize + DeserializeOwned + Clone + PartialEq + Debug>(value: T) {
    let id = stamp();
    assert_eq!(remember(id, value.clone()).await, value);
    assert_eq!(state_of(remember(id, value.clone())).await, EntryState::Fresh, "{value:?}");
    assert_eq!(remember(id, value.clone()).await, value);
}

/// A server, a cache on it, and a way round the cache to the bytes.
pub struct Redis {
    pub server: Server,
    pub cache: Cache,
}

impl Redis {
    pub async fn start() -> Self {
        let server = Server::start();
        Self { cache: support::connect(server.url()).await, server }
    }

    pub async fn run<F: Future>(&self, future: F) -> F::Output {
        with_cache(&self.cache, future).await
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        self.server.query(&["GET", key])
    }

    pub fn set(&self, key: &str, bytes: &[u8]) {
        self.server.admin().set(key, bytes).unwrap()
    }
}

/// Where an entry's body starts, and where its kind is.
pub const BODY_AT: usize = 62;
pub const KIND_AT: usize = 29;
