//! The tier follows every change to an entry, whoever makes it.

use cache_runtime::{Cache, invalidate, invalidate_all, put, refresh};
use support::Row;
use testbed::{Server, eventually};

use super::Rows;
use crate::site::{Site, runtime, steady_cluster};

#[derive(Debug, Clone, Copy)]
enum Change {
    Invalidate,
    ByName,
    Put,
    Refresh,
    Tag(&'static str),
    Clear,
}

const CHANGES: [Change; 7] = [
    Change::Invalidate,
    Change::ByName,
    Change::Put,
    Change::Refresh,
    Change::Tag("row:1"),
    Change::Tag("rows"),
    Change::Clear,
];

impl Change {
    /// Tells the cache that row 1 is now `row`.
    async fn make(self, rows: &Rows, row: Row) {
        let cache = &rows.0.cache;
        match self {
            Self::Invalidate => {
                invalidate(rows.find_many(vec![1, 2])).await.unwrap();
                invalidate_all([rows.tagged(1)]).await.unwrap();
            }
            Self::ByName => {
                cache.invalidate_key("row", &(1,)).await.unwrap();
                cache.invalidate_key("tagged", &(1,)).await.unwrap();
            }
            Self::Put => {
                put(rows.find(1), &row).await.unwrap();
                put(rows.tagged(1), &row).await.unwrap();
            }
            Self::Refresh => {
                refresh(rows.find(1)).await.unwrap();
                refresh(rows.tagged(1)).await.unwrap();
            }
            Self::Tag(tag) => {
                invalidate(rows.find(1)).await.unwrap();
                cache.invalidate_tag(tag).await.unwrap();
            }
            Self::Clear => {
                cache.clear("row").await.unwrap();
                cache.clear("tagged").await.unwrap();
            }
        }
    }
}

on!([memory, standalone, sentinel, cluster]:
    our_own_change_shows_at_once,
    a_change_leaves_other_copies_alone,
);

async fn our_own_change_shows_at_once(site: Site) {
    let rows = Rows::new(&site.cache);
    for change in CHANGES {
        let row = rows.outdate(1).await;
        // This blocks the runtime whose connection made the copies, so no push can help.
        std::thread::scope(|scope| {
            scope.spawn(|| runtime().block_on(change.make(&rows, row)));
        });
        let both = tokio::join!(rows.find(1), rows.tagged(1));
        assert_eq!(both, (Ok(Some(row)), Ok(Some(row))), "after {change:?}");
    }
}

async fn a_change_leaves_other_copies_alone(site: Site) {
    let rows = Rows::new(&site.cache);
    rows.outdate(1).await;
    rows.warm(async || rows.find(2).await).await.unwrap();
    invalidate(rows.find(1)).await.unwrap();
    site.cache.clear("tagged").await.unwrap();
    let before = rows.near_hits();
    rows.find(2).await.unwrap();
    assert_eq!(rows.near_hits(), before + 1);
}

on!([standalone, sentinel, cluster]:
    a_change_by_another_process_arrives,
    a_del_by_any_client_arrives,
    an_expiry_set_by_any_client_arrives,
);

async fn a_change_by_another_process_arrives(site: Site) {
    let rows = Rows::new(&site.cache);
    let peer = Rows(rows.0.through(&site.peer().await));
    for change in CHANGES {
        let row = rows.outdate(1).await;
        change.make(&peer, row).await;
        rows.catch_up(row).await;
    }
}

async fn a_del_by_any_client_arrives(site: Site) {
    let rows = Rows::new(&site.cache);
    for tagged in ["tagged:1", "#tag:rows"] {
        let row = rows.outdate(1).await;
        site.delete(&site.key("row:1"));
        site.delete(&site.key(tagged));
        rows.catch_up(row).await;
    }
}

async fn an_expiry_set_by_any_client_arrives(site: Site) {
    let rows = Rows::new(&site.cache);
    let row = rows.outdate(1).await;
    for key in [site.key("row:1"), site.key("tagged:1")] {
        site.owner(&key).run(&["PEXPIRE", &key, "200"]);
    }
    rows.catch_up(row).await;
}

#[tokio::test]
async fn a_flush_arrives() {
    let server = Server::start();
    let rows = Rows::new(&support::connect(server.url()).await);
    for flush in [&["FLUSHALL"][..], &["FLUSHDB", "ASYNC"]] {
        let row = rows.outdate(1).await;
        server.run(flush);
        rows.catch_up(row).await;
    }
}

#[tokio::test]
async fn an_eviction_arrives() {
    let (server, cluster) = (Server::start(), steady_cluster());
    for (url, nodes) in [(server.url(), vec![&server]), (cluster.url(), cluster.primaries())] {
        let rows = Rows::new(&support::connect(url).await);
        let row = rows.outdate(1).await;
        for node in nodes {
            node.run(&["CONFIG", "SET", "maxmemory-policy", "allkeys-random"]);
            node.run(&["CONFIG", "SET", "maxmemory", "1"]);
            eventually("every key to be evicted", async || node.keys("*").is_empty()).await;
            node.run(&["CONFIG", "SET", "maxmemory", "0"]);
        }
        rows.catch_up(row).await;
    }
}

#[tokio::test]
async fn a_key_that_redis_stops_tracking_loses_its_copy() {
    let server = Server::builder().config("tracking-table-max-keys 4").start();
    let rows = Rows::new(&support::connect(server.url()).await);
    let ids = Vec::from_iter(1..=50);
    rows.warm(async || rows.find_many(ids.clone()).await).await.unwrap();
    for &id in &ids {
        rows.0.update(id);
        server.run(&["DEL", &format!("cache:row:{id}")]);
    }
    eventually("every old copy to go", async || {
        rows.find_many(ids.clone()).await.unwrap().values().all(|row| row.version == 2)
    })
    .await;
}

#[tokio::test]
async fn a_simulated_outage_switches_the_tier_off() {
    let rows = Rows::new(&Cache::memory());
    let row = rows.outdate(1).await;
    let _outage = rows.0.cache.simulate_outage();
    assert_eq!(rows.find(1).await, Ok(Some(row)));
}

/// Redis 6.2 reports such a key in the middle of its answer to an `MGET`.
#[tokio::test]
async fn a_watched_key_that_is_found_expired_does_not_shift_its_neighbours() {
    let server = testbed::Server::builder().config("hz 1").start();
    let rows = Rows::new(&support::connect(server.url()).await);
    for first in [10, 20, 30] {
        let ids = Vec::from_iter(first..first + 4);
        let expected = rows.0.rows(&ids).await;
        rows.find_many(ids.clone()).await.unwrap();
        server.run(&["PEXPIRE", &format!("cache:row:{first}"), "50"]);
        rows.find(first).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(60)).await;
        assert_eq!(rows.find_far(ids).await, expected);
    }
    assert_eq!(rows.0.cache.stats().get("row").unwrap().not_stored.unavailable, 0);
}
