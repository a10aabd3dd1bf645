//! `settle`, and what `shutdown` does with invalidations that are delayed or queued.

use std::time::{Duration, Instant};

use cache_runtime::{cached, invalidate, invalidates, put};
use futures_util::FutureExt;
use support::{Origin, Row};
use testbed::eventually;

use crate::guards::Guard::Mutex;
use crate::world::{Found, World, builder, in_both_worlds, version};

in_both_worlds!(settle_repeats_an_invalidation_that_much_later);
in_both_worlds!(builder().shutdown_timeout(Duration::from_secs(1)) => shutdown_sends_every_repeat_early);
in_both_worlds!(builder().shutdown_timeout(Duration::from_millis(200)) => shutdown_reports_what_it_cannot_deliver);

#[cached(name = "soon", ttl = "10m", settle = "1s", on_outage = "fallback", fallback = |_| Ok(None),
    skip(origin), cache = &origin.cache)]
async fn soon(origin: &Origin, id: i64) -> Found {
    origin.row(id).await
}

#[cached(name = "late", ttl = "10m", settle = "5m", tags("late:{id}"), skip(origin), cache = &origin.cache)]
async fn late(origin: &Origin, id: i64) -> Found {
    origin.row(id).await
}

async fn settle_repeats_an_invalidation_that_much_later(world: World) {
    let origin = &world.origin;
    // A try counts only if the lagging read beat the repeat.
    let mut id = 0;
    let start = loop {
        id += 1;
        let start = Instant::now();
        invalidate(soon(origin, id)).await.unwrap();
        soon(origin, id).await.unwrap();
        origin.update(id);
        if start.elapsed() < Duration::from_secs(1) {
            break start;
        }
    };
    eventually("the repeat", async || soon(&world.elsewhere, id).await == version(id, 2)).await;
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_repeat_in_transit_leaves_its_key_cached() {
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    let repeat = proxy.when_sent("UNLINK").nth(2).hold();
    invalidate(soon(&origin, 1)).await.unwrap();
    repeat.sprung().await;
    assert_eq!([soon(&origin, 1).await, soon(&origin, 1).await], [version(1, 1); 2]);
    assert_eq!(origin.loads(), 1);
}

#[tokio::test]
async fn a_queued_invalidation_is_honoured_and_is_no_outage() {
    #[invalidates(soon(origin, 1))]
    async fn hang(origin: &Origin) {
        std::future::pending().await
    }
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    soon(&origin, 1).await.unwrap();
    origin.update(1);
    let _delivery = proxy.when_sent("UNLINK").hold();
    assert!(hang(&origin).now_or_never().is_none());
    assert_eq!(soon(&origin, 1).await, version(1, 2));
    let _outage = origin.cache.simulate_outage();
    assert_eq!(soon(&origin, 1).await, Ok(None));
}

#[tokio::test]
async fn a_repeat_outlives_the_last_handle_on_its_cache() {
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    let repeat = proxy.when_sent("UNLINK").nth(2).hold();
    invalidate(soon(&origin, 1)).await.unwrap();
    drop(origin);
    soon(&world.origin, 1).await.unwrap();
    repeat.sprung().await;
    repeat.release();
    eventually("the repeat", async || world.server().keys("*").is_empty()).await;
}

#[invalidates(Mutex.one(origin, id), settle = "5m")]
async fn write(origin: &Origin, id: i64) {}

async fn shutdown_sends_every_repeat_early(world: World) {
    let (origin, cache) = (&world.origin, &world.origin.cache);
    invalidate(late(origin, 1)).await.unwrap();
    cache.invalidate_key("late", &(2,)).await.unwrap();
    cache.invalidate_tag("late:3").await.unwrap();
    put(late(origin, 4), &Row { id: 4, version: 1 }).await.unwrap();
    write(origin, 5).await;
    let versions = async || {
        let mut versions = Vec::new();
        for id in 1..=6 {
            let found = if id == 5 { Mutex.one(origin, id).await } else { late(origin, id).await };
            versions.push(found.unwrap().unwrap().version);
        }
        versions
    };
    versions().await;
    for id in 1..=6 {
        origin.update(id);
    }
    assert_eq!(versions().await, [1; 6]);
    // On a busy machine, the delivery may take longer than its share of the deadline.
    eventually("a clean shutdown", async || cache.shutdown().await.is_ok()).await;
    assert_eq!(versions().await, [2, 2, 2, 2, 2, 1]);
}

async fn shutdown_reports_what_it_cannot_deliver(world: World) {
    let cache = &world.origin.cache;
    world.outdate(Mutex, 1, Duration::ZERO).await;
    let outage = cache.simulate_outage();
    assert!(invalidate(Mutex.one(&world.origin, 1)).await.unwrap_err().is_queued());
    assert!(cache.shutdown().await.unwrap_err().is_queued());
    drop(outage);
    eventually("a clean shutdown", async || cache.shutdown().await.is_ok()).await;
    assert_eq!(Mutex.one(&world.elsewhere, 1).await, version(1, 2));
}
