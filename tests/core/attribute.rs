//! What the attribute costs a function: the size of its future, its stack, and its signature.

use std::hint::black_box;

use async_trait::async_trait;
use cache_runtime::{Cache, CacheScope, bypass, cached, invalidates, with_cache};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::common::{key_of, stamp, stats};

const HELD: usize = 16 << 10;

/// Defines a function whose body holds 16 KiB across an await.
macro_rules! large {
    ($(#[$attribute:meta])* $name:ident($($argument:tt)*) -> $output:ty) => {
        $(#[$attribute])*
        async fn $name($($argument)*) -> $output {
            let held = black_box([1u8; HELD]);
            tokio::task::yield_now().await;
            black_box(&held);
            Default::default()
        }
    };
}

large!(plain(_id: u32) -> String);
large!(#[cached(ttl = "1m")] guarded(id: u32) -> String);
large!(#[cached(ttl = "1m", guard = "logical", near = true)] logical(id: u32) -> String);
large!(#[cached(ttl = "1m", load_timeout = "1s", fallback = |_| "".into())] timed(id: u32) -> String);
large!(#[cached(ttl = "1m", batch = ids, batch_key = |row| row)] batch(ids: &[u32]) -> Vec<u32>);
large!(#[invalidates(guarded(1))] write() -> String);

#[test]
fn a_future_holds_its_body_once() {
    let sizes = [
        size_of_val(&guarded(1)),
        size_of_val(&logical(1)),
        size_of_val(&timed(1)),
        size_of_val(&batch(&[1])),
        size_of_val(&write()),
    ];
    assert!(
        sizes.iter().all(|size| (HELD..size_of_val(&plain(1)) + 512).contains(size)),
        "{sizes:?}"
    );
}

#[cached(name = "depth", ttl = "1m")]
fn depth(n: u32, hangs: bool) -> BoxFuture<'static, u32> {
    Box::pin(async move {
        match n {
            0 if hangs => std::future::pending().await,
            0 => 0,
            _ => depth(n - 1, hangs).await + 1,
        }
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_recursion_2000_deep_is_cached_at_every_level_on_a_workers_stack() {
    let cache = Cache::memory();
    let calls = with_cache(&cache, async {
        assert_eq!(depth(2000, true).now_or_never(), None, "and is cancelled at that depth");
        [depth(2000, false).await, depth(1, false).await, bypass(depth(2000, false)).await]
    });
    assert_eq!(tokio::spawn(calls).await.unwrap(), [2000, 1, 2000]);
    assert_eq!((stats(&cache, "depth").loads, stats(&cache, "depth").hits), (2 * 2001, 1));
}

struct Point {
    x: u32,
    #[cfg(not(test))]
    y: u32,
}

#[cached(name = "parts", ttl = "1m", skip(pool), secret(token))]
async fn parts<#[cfg(not(test))] T>(
    id: u32,
    #[cfg(not(test))] region: T,
    #[cfg_attr(not(test), cfg(false))] shelf: u32,
    #[cfg_attr(true, cfg_attr(test, cfg(not(test))))] aisle: Missing,
    #[cfg(not(test))] pool: &Missing,
    #[cfg(not(test))] token: &str,
    Point {
        x,
        #[cfg(not(test))]
        y,
        ..
    }: Point,
) -> u64 {
    stamp() + u64::from(id + shelf + x)
}

#[invalidates(parts(id, 2, Point { x: 3 }))]
async fn change(id: u32, #[cfg(not(test))] region: u32) {}

struct Repo;

impl CacheScope for Repo {}

#[async_trait]
trait Find {
    async fn find(&self, #[cfg(test)] id: u32, #[cfg(not(test))] region: u32) -> u32;
}

#[async_trait]
impl Find for Repo {
    #[cached(name = "find", ttl = "1m")]
    async fn find(&self, #[cfg(test)] id: u32, #[cfg(not(test))] region: u32) -> u32 {
        id
    }
}

#[tokio::test]
async fn a_part_of_a_signature_counts_only_where_its_cfg_holds() {
    with_cache(&Cache::memory(), async {
        let call = || parts(1, 2, Point { x: 3 });
        assert_eq!(key_of(call()).await, "cache:parts:1:2:3");
        let first = call().await;
        assert_eq!(call().await, first);
        change(1).await;
        assert_ne!(call().await, first);
        assert_eq!((Repo.find(7).await, key_of(Repo.find(7)).await), (7, "cache:find:7".into()));
    })
    .await;
}
