//! Each event moves its own counters and no others.

use std::collections::HashMap;
use std::time::Duration;

use cache_runtime::{Bloom, Cache, bypass, cached, inspect, invalidate, put, refresh};
use futures_util::{FutureExt, poll, stream};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use support::{Failure, Row};
use testbed::eventually;
use tokio::time::advance;

use super::{Found, Shop};
use crate::site::{Site, runtime};

static ITEMS: Bloom = Bloom::new("items", 100, 0.01);

#[derive(Deserialize)]
struct Unwritable;

impl Serialize for Unwritable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("never"))
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Lossy(u8, #[serde(skip)] u8);

impl Shop {
    #[cached(name = "item", ttl = "1m", null_ttl = "1m", batch = ids)]
    async fn items(&self, ids: Vec<i64>) -> Result<HashMap<i64, Row>, Failure> {
        self.0.rows(&ids).await
    }

    #[cached(name = "item", ttl = "1m", version = 2)]
    async fn item_v2(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "hot", ttl = "1m", null_ttl = "1m", near = true, bloom = ITEMS)]
    async fn hot(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "price", ttl = "1m", stale = "1h", store_if = |row| row.id != 13)]
    async fn price(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "odd", ttl = "1m", skip(value))]
    async fn odd<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        id: impl Serialize,
        value: T,
    ) -> T {
        let _ = id;
        value
    }

    #[cached(name = "odd", ttl = "1m")]
    async fn lossy(&self) -> Lossy {
        Lossy(1, 2)
    }
}

on!([memory, standalone]: hits_misses_and_absences, a_wait_and_the_time_of_a_load);

async fn hits_misses_and_absences(site: Site) {
    let shop = Shop::new(&site.cache);
    assert!(site.cache.stats().is_empty());
    for id in [1, 1, 1, -1, -1] {
        shop.item(id).await.unwrap();
    }
    assert_eq!(shop.counts("item"), "absent_hits=1 hits=3 loads=2 misses=2");
    assert_eq!(shop.stats("item").hit_ratio(), Some(0.6));

    shop.items(vec![1, -1, 2, 3, 3]).await.unwrap();
    assert_eq!(shop.counts("item"), "absent_hits=2 hits=5 loads=3 misses=4");
    shop.item_v2(1).await.unwrap();
    assert_eq!(shop.counts("item"), "absent_hits=2 hits=5 loads=4 misses=5 undecodable=1");
}

async fn a_wait_and_the_time_of_a_load(site: Site) {
    let (shop, held) = (Shop::new(&site.cache), Duration::from_millis(30));
    let mut gate = shop.0.gate();
    let _ = tokio::join!(shop.item(1), shop.item(1), async {
        gate.reached().await;
        eventually("a waiter", async || shop.stats("item").waits == 1).await;
        tokio::time::sleep(held).await;
        gate.answer();
    });
    assert_eq!(shop.counts("item"), "loads=1 misses=2 waits=1");

    shop.0.set_delay(Duration::from_millis(1));
    shop.item(2).await.unwrap();
    let stats = shop.stats("item");
    assert!(held <= stats.longest_load && stats.longest_load < stats.load_time, "{stats:?}");
}

#[tokio::test]
async fn near_hits_and_bloom_refusals() {
    let shop = Shop::new(&Cache::memory());
    let ids = || stream::iter([1, -1].map(std::io::Result::Ok));
    ITEMS.on(&shop.0.cache).rebuild(ids).await.unwrap();
    for id in [1, 1, 1, -1, -1, -1, -2] {
        shop.hot(id).await.unwrap();
    }
    assert_eq!(
        shop.counts("hot"),
        "absent_hits=2 bloom_refusals=1 hits=2 loads=2 misses=3 near_hits=2"
    );
}

#[tokio::test(start_paused = true)]
async fn stale_serves_failures_and_refreshes() {
    let shop = Shop::new(&Cache::memory());
    let _ = tokio::join!(shop.price(1), shop.menu(1));
    advance(Duration::from_secs(61)).await;
    shop.menu(1).await.unwrap();
    eventually("the refresh", async || shop.0.loads() == 3).await;
    assert_eq!(shop.counts("menu"), "hits=1 loads=2 misses=1 refreshes=1 stale_serves=1");

    shop.0.set_failing(true);
    shop.price(1).await.unwrap();
    assert_eq!(shop.counts("price"), "load_failures=1 loads=2 misses=2 stale_serves=1");
}

#[tokio::test]
async fn a_panic_is_a_failed_load_and_a_cancellation_is_not() {
    let shop = Shop::new(&Cache::memory());
    let _held = shop.0.gate();
    assert!(shop.item(1).now_or_never().is_none());
    shop.0.gate().panic();
    let panicking = shop.clone();
    tokio::spawn(async move { panicking.item(1).await }).await.unwrap_err();
    assert_eq!(shop.counts("item"), "load_failures=1 loads=2 misses=2");
}

#[tokio::test]
async fn acting_on_an_entry_is_neither_a_hit_nor_a_miss() {
    let shop = Shop::new(&Cache::memory());
    put(shop.item(1), &Row { id: 1, version: 1 }).await.unwrap();
    inspect(shop.item(1)).await.unwrap();
    bypass(shop.item(1)).await.unwrap();
    refresh(shop.item(1)).await.unwrap();
    invalidate(shop.item(1)).await.unwrap();
    assert_eq!((shop.counts("item").as_str(), shop.stats("item").hit_ratio()), ("loads=1", None));
}

#[tokio::test]
async fn results_that_are_not_stored_for_a_reason_of_the_moment() {
    let shop = Shop::new(&Cache::memory());
    let _ = tokio::join!(shop.price(-1), shop.price(13));

    let gate = shop.0.gate();
    let mut outdated = Box::pin(shop.price(1));
    assert!(poll!(&mut outdated).is_pending());
    invalidate(shop.price(1)).await.unwrap();
    gate.answer();
    outdated.await.unwrap();

    let _outage = shop.0.cache.simulate_outage();
    shop.price(2).await.unwrap();
    assert_eq!(
        shop.counts("price"),
        "loads=4 misses=4 not_stored.absent=1 not_stored.declined=1 not_stored.superseded=1 \
         not_stored.unavailable=1"
    );
}

#[tokio::test]
async fn results_that_can_never_be_stored() {
    let cache = Cache::builder().max_value_size(100).max_depth(3).connect("memory://");
    let shop = Shop::new(&cache.await.unwrap());
    shop.odd(1, "x".repeat(200)).await;
    shop.odd::<Value>(2, json!([[[[[[1]]]]]])).await;
    shop.odd(3, Unwritable).await;
    shop.odd(Unwritable, 4).await;
    shop.lossy().await;
    assert_eq!(
        shop.counts("odd"),
        "loads=5 misses=5 not_stored.bad_key=1 not_stored.too_deep=1 not_stored.too_large=1 \
         not_stored.unfaithful=1 not_stored.unserializable=1"
    );
}

#[test]
fn no_count_is_lost_between_threads_or_when_they_end() {
    let shop = Shop::new(&Cache::memory());
    let call = || shop.item(1).now_or_never().unwrap().unwrap();
    let runtime = runtime();
    runtime.block_on(shop.item(1)).unwrap();
    for _ in 0..2 {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..500).for_each(|_| _ = call()));
            }
        });
    }
    assert_eq!(shop.counts("item"), "hits=4000 loads=1 misses=1");
}
