//! Keys that change servers are watched by nobody there.

use std::time::Duration;

use futures_util::FutureExt;
use support::connect;
use testbed::{Cluster, Sentinel, Server, eventually};

use super::Rows;
use crate::site::steady_cluster;

#[tokio::test]
async fn a_restart_takes_the_copies_with_it() {
    let server = Server::start();
    let rows = Rows::new(&connect(server.url()).await);
    let row = rows.outdate(1).await;
    server.restart();
    rows.catch_up(row).await;
}

#[tokio::test]
async fn the_tier_follows_a_sentinel_failover_that_the_old_primary_has_not_noticed() {
    let sentinel = Sentinel::start();
    let rows = Rows::new(&connect(sentinel.url()).await);
    let row = rows.outdate(1).await;
    sentinel.failover().await;
    sentinel.primary().run(&["FLUSHALL"]);
    rows.catch_up(row).await;

    let row = rows.outdate(1).await;
    sentinel.primary().run(&["DEL", "cache:row:1", "cache:#tag:rows"]);
    rows.catch_up(row).await;
}

/// Outdates the copies of row 1, lets `upheaval` happen, and deletes the entries where they now are.
async fn follows(cluster: &Cluster, rows: &Rows, upheaval: impl AsyncFnOnce()) {
    let row = rows.outdate(1).await;
    upheaval().await;
    for key in ["cache:row:1", "cache:#tag:rows"] {
        cluster.owner(key).run(&["DEL", key]);
    }
    rows.catch_up(row).await;
}

#[tokio::test]
async fn the_tier_follows_a_cluster_failover() {
    let cluster = Cluster::start();
    let rows = Rows::new(&connect(cluster.url()).await);
    follows(&cluster, &rows, async || _ = cluster.failover("cache:row:1").await).await;
    follows(&cluster, &rows, async || {}).await;
}

#[tokio::test]
async fn the_tier_follows_moved_slots_and_a_flush_of_every_node() {
    let cluster = steady_cluster();
    let rows = Rows::new(&connect(cluster.url()).await);
    follows(&cluster, &rows, async || cluster.begin_move("cache:row:1").finish()).await;
    follows(&cluster, &rows, async || cluster.begin_move("cache:#tag:rows").finish()).await;

    let row = rows.outdate(1).await;
    cluster.nodes().for_each(|node| node.run(&["FLUSHALL"]));
    rows.catch_up(row).await;

    // Half way through a move the key is read by a redirect, which nobody tracks.
    let moving = cluster.begin_move("cache:row:1");
    moving.migrate_keys();
    let peer = Rows(rows.0.through(&connect(cluster.url()).await));
    for _ in 0..3 {
        let row = rows.0.update(1);
        cache_runtime::invalidate(peer.find(1)).await.unwrap();
        eventually("the new row", async || rows.find(1).await == Ok(Some(row))).await;
        let before = rows.near_hits();
        for _ in 0..3 {
            assert_eq!(rows.find(1).await, Ok(Some(row)));
        }
        assert_eq!(rows.near_hits(), before);
    }
    moving.finish();
}

#[tokio::test]
async fn a_silent_node_costs_the_copies_whose_tags_it_holds_and_no_others() {
    let cluster = steady_cluster();
    let rows = Rows::new(&connect(cluster.url()).await);
    let silent = cluster.owner("cache:#tag:rows");
    let elsewhere = |key: String| !std::ptr::eq(cluster.owner(&key), silent);
    let is_apart = |id: &i64| {
        ["row", "tagged", "#tag:row"].iter().all(|it| elsewhere(format!("cache:{it}:{id}")))
    };
    let id = (1..).find(is_apart).unwrap();
    rows.outdate(id).await;

    silent.freeze();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(rows.tagged(id).now_or_never(), None);
    rows.warm(async || rows.find(id).await).await.unwrap();
}
