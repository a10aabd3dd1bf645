//! A server that may have lost writes has no filter.

use cache_runtime::{BloomOn, BloomState};
use futures_util::poll;
use support::connect;
use testbed::{Cluster, Sentinel, Server, eventually};

use super::{IDS, KNOWN, Midway, NEW, SHARD, built, refusals, rows, state};
use crate::site::steady_cluster;

async fn is_distrusted_until_rebuilt(filter: &BloomOn) {
    eventually("the filter to be distrusted", async || {
        assert!(filter.may_contain(&NEW).await);
        state(filter).await == Some(BloomState::Missing)
    })
    .await;
    assert_eq!(refusals(filter, KNOWN.chain([NEW, -1])).await, 0);
    eventually("a rebuild", async || filter.rebuild(|| rows(KNOWN)).await.is_ok()).await;
    assert!(!filter.may_contain(&-1).await);
}

#[tokio::test]
async fn a_restart_from_an_old_snapshot_hides_nothing() {
    let server = Server::start();
    let filter = built(&IDS, &connect(server.url()).await).await;
    server.run(&["SAVE"]);
    filter.insert(&NEW).await.unwrap();
    server.restart();
    assert_eq!(server.keys("*"), [SHARD]);
    is_distrusted_until_rebuilt(&filter).await;
}

#[tokio::test]
async fn a_rebuild_that_spans_such_a_restart_hides_nothing() {
    let server = Server::start();
    let filter = IDS.on(&connect(server.url()).await);
    let rebuild = Midway::of(&filter).await;
    server.run(&["SAVE"]);
    filter.insert(&NEW).await.unwrap();
    server.restart();
    eventually("Redis to be back", async || state(&filter).await.is_some()).await;
    rebuild.finish().await.unwrap();
    is_distrusted_until_rebuilt(&filter).await;
}

#[tokio::test]
async fn a_sentinel_failover_that_loses_an_insert_hides_nothing() {
    let sentinel = Sentinel::start();
    let filter = built(&IDS, &connect(sentinel.url()).await).await;
    let (primary, replica) = (sentinel.primary(), sentinel.replica());
    eventually("the replica to have the filter", async || replica.keys("*") == [SHARD]).await;
    // With the wrong password the replica cannot catch up again.
    replica.run(&["CONFIG", "SET", "masterauth", "wrong"]);
    replica.run(&["CONFIG", "SET", "masteruser", "nobody"]);
    primary.run(&["CLIENT", "KILL", "TYPE", "replica"]);
    filter.insert(&NEW).await.unwrap();
    let shard = |server: &Server| server.query::<Vec<u8>>(&["GET", SHARD]);
    assert_ne!(shard(primary), shard(replica));

    sentinel.kill_primary().await;
    is_distrusted_until_rebuilt(&filter).await;
}

#[tokio::test]
async fn a_cluster_failover_hides_nothing() {
    let cluster = Cluster::start();
    let filter = built(&IDS, &connect(cluster.url()).await).await;
    filter.insert(&NEW).await.unwrap();
    cluster.failover(SHARD).await;
    is_distrusted_until_rebuilt(&filter).await;
}

#[tokio::test]
async fn inserts_follow_a_slot_that_moves_away_and_back() {
    let cluster = steady_cluster();
    // The first primary is where a slot of the second goes, and the other way round.
    if std::ptr::eq(cluster.owner(SHARD), cluster.primaries()[2]) {
        cluster.begin_move(SHARD).finish();
    }
    let filter = built(&IDS, &connect(cluster.url()).await).await;
    let moving = cluster.begin_move(SHARD);
    filter.insert(&NEW).await.unwrap();
    moving.migrate_keys();
    filter.insert(&(NEW + 1)).await.unwrap();
    assert_eq!(refusals(&filter, KNOWN.chain(NEW..NEW + 2)).await, 0);
    moving.finish();
    filter.insert(&(NEW + 2)).await.unwrap();

    cluster.begin_move(SHARD).finish();
    assert!(!filter.may_contain(&-1).await, "the shard is back on the node that built it");
    assert_eq!(refusals(&filter, KNOWN.chain(NEW..NEW + 3)).await, 0);
}

#[tokio::test]
async fn an_insert_whose_redirect_comes_after_a_publish_hides_nothing() {
    let cluster = steady_cluster();
    let filter = built(&IDS, &connect(cluster.url()).await).await;
    // The live shard stays on the source, and the new scratch key is made on the target.
    let moving = cluster.begin_move(SHARD);
    let rebuild = Midway::of(&filter).await;

    // An insert follows its redirects only when it is polled.
    let mut insert = Box::pin(filter.insert(&NEW));
    assert!(poll!(&mut insert).is_pending());
    assert!(filter.may_contain(&1).await);
    moving.finish();
    rebuild.finish().await.unwrap();

    insert.await.unwrap();
    assert_eq!(refusals(&filter, [NEW, -1]).await, 1);
    assert!(filter.may_contain(&NEW).await);
}
