//! What the tier serves, and what a hit costs.

use cache_runtime::{Cache, bypass, cached, in_transaction, with_cache};
use futures_util::FutureExt;
use support::Row;
use testbed::Server;

use super::{Found, Rows};
use crate::site::Site;

impl Rows {
    #[cached(name = "derived", ttl = "1h")]
    async fn derived(&self, id: i64) -> Found {
        self.find(id).await
    }

    #[cached(name = "row", ttl = "1h", version = 2, near = true)]
    async fn next_version(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "text", ttl = "1h", near = true, tags("texts"))]
    async fn text(&self, language: &str, id: u32) -> String {
        format!("{id} in {language}")
    }
}

on!([memory, standalone, sentinel, cluster]:
    an_absence_is_held_too,
    a_batch_shares_copies_with_the_single_function,
    a_load_never_reads_the_tier,
);

async fn an_absence_is_held_too(site: Site) {
    let rows = Rows::new(&site.cache);
    assert_eq!(rows.warm(async || rows.find(-1).await).await, Ok(None));
    assert_eq!(rows.0.loads(), 1);

    let row = rows.0.update(-1);
    cache_runtime::invalidate(rows.find(-1)).await.unwrap();
    assert_eq!(rows.find(-1).await, Ok(Some(row)));
}

async fn a_batch_shares_copies_with_the_single_function(site: Site) {
    let rows = Rows::new(&site.cache);
    rows.warm(async || rows.find(1).await).await.unwrap();
    rows.warm(async || rows.find_many(vec![2, -3]).await).await.unwrap();

    let changed = rows.0.update(2);
    cache_runtime::invalidate(rows.find(2)).await.unwrap();
    let before = rows.near_hits();
    let found = rows.find_many(vec![1, 2, -3, 4]).await.unwrap();
    assert_eq!((found.len(), found[&1].version, found[&2], found[&4].id), (3, 1, changed, 4));
    assert_eq!(rows.near_hits() - before, 2);
    assert_eq!(rows.0.queries(), [vec![1], vec![2, -3], vec![2, 4]]);
}

async fn a_load_never_reads_the_tier(site: Site) {
    let rows = Rows::new(&site.cache);
    let found = rows.warm(async || rows.find(1).await).await;
    let before = site.cache.stats().get("row").unwrap().clone();
    assert_eq!(rows.derived(1).await, found);
    let after = site.cache.stats().get("row").unwrap().clone();
    assert_eq!((after.near_hits, after.hits), (before.near_hits, before.hits + 1));
}

on!([memory, standalone]: a_hit_allocates_nothing_but_the_clone);

async fn a_hit_allocates_nothing_but_the_clone(site: Site) {
    /// A call that is ready at once, and how often it allocated.
    fn measure<F: Future>(call: impl FnOnce() -> F) -> (Option<F::Output>, u64) {
        let mut output = None;
        let allocations = allocation_counter::measure(|| output = call().now_or_never());
        (output, allocations.count_total)
    }

    let rows = Rows::new(&site.cache);
    let found = rows.warm(async || rows.find(1).await).await;
    assert_eq!(measure(|| rows.find(1)), (Some(found), 0));

    rows.warm(async || rows.find(-1).await).await.unwrap();
    assert_eq!(measure(|| rows.find(-1)), (Some(Ok(None)), 0));

    let text = rows.warm(async || rows.text("日本語", 7).await).await;
    assert_eq!(measure(|| rows.text("日本語", 7)), (Some(text.clone()), 1));
    assert_eq!(measure(|| with_cache(&site.cache, rows.text("日本語", 7))), (Some(text), 1));
}

#[tokio::test]
async fn a_hit_asks_redis_nothing() {
    let server = Server::start();
    let rows = Rows::new(&support::connect(server.url()).await);
    rows.warm(async || rows.tagged(1).await).await.unwrap();
    server.reset_stats();
    for _ in 0..100 {
        assert_eq!(rows.tagged(1).await, Ok(Some(Row { id: 1, version: 1 })));
    }
    assert_eq!(server.command_calls("mget") + server.command_calls("getrange"), 0);
}

#[tokio::test]
async fn bypass_transactions_and_other_versions_get_no_copy() {
    let rows = Rows::new(&Cache::memory());
    let new = Ok(Some(rows.outdate(1).await));
    assert_eq!(bypass(rows.find(1)).await, new);
    assert_eq!(in_transaction(rows.find(1)).await, new);
    assert_eq!(rows.next_version(1).await, new);
}

#[tokio::test]
async fn two_caches_share_no_copy() {
    let rows = Rows::new(&Cache::memory());
    let new = rows.outdate(1).await;
    assert_eq!(with_cache(&Cache::memory(), rows.find(1)).await, Ok(Some(new)));
}
