//! Invalidations that cannot be delivered.

use cache_runtime::{CacheBuilder, invalidate, invalidate_all, put};
use support::builder;
use testbed::{Proxy, Server};

use crate::repo::{Repo, found, is_fresh, key, ms};

/// A process whose link to Redis has just been cut, and one that still has its own.
struct Partition {
    cut_off: Repo,
    other: Repo,
    proxy: Proxy,
    server: Server,
}

impl Partition {
    /// Rows 1 to 20 are cached, and then updated.
    async fn new(builder: CacheBuilder) -> Self {
        let server = Server::start();
        let proxy = Proxy::start(&server);
        let other = Repo::at(server.url()).await;
        let cut_off = other.peer(&builder.connect(proxy.url()).await.unwrap());
        other.until_cached(1..=20).await;
        for id in 1..=20 {
            other.tagged(id).await.unwrap();
            other.update(id);
        }
        proxy.refuse_connections();
        proxy.cut_connections();
        cut_off.until_out().await;
        Self { cut_off, other, proxy, server }
    }

    async fn heal(&self) {
        self.proxy.resume();
        self.cut_off.until_ready().await;
    }
}

#[tokio::test]
async fn every_kind_says_that_it_is_queued_and_arrives_later() {
    let partition = Partition::new(builder()).await;
    let Partition { cut_off, other, .. } = &partition;
    for result in [
        invalidate(cut_off.find(1)).await,
        cut_off.cache.invalidate_key("row", &(2,)).await,
        put(cut_off.find(3), &found(3, 2).unwrap().unwrap()).await,
        cut_off.cache.invalidate_tag("row:4").await,
    ] {
        let error = result.unwrap_err();
        assert!(error.is_queued() && error.to_string().contains("queued"), "{error}");
    }
    assert!(cut_off.cache.health().await.queued_invalidations >= 4);
    assert_eq!(other.find(1).await, found(1, 1));

    partition.heal().await;
    for id in 1..=4 {
        assert_eq!(other.find(id).await, found(id, if id == 4 { 1 } else { 2 }));
        assert_eq!(other.tagged(id).await, found(id, if id == 4 { 2 } else { 1 }));
    }
}

#[tokio::test]
async fn a_clear_is_queued_too() {
    let partition = Partition::new(builder()).await;
    assert!(partition.cut_off.cache.clear("row").await.unwrap_err().is_queued());
    partition.heal().await;
    assert_eq!(partition.server.keys("cache:row:*"), [""; 0]);
}

#[tokio::test]
async fn a_key_is_not_read_from_redis_until_its_invalidation_has_arrived() {
    let Partition { cut_off, proxy, server, .. } = &Partition::new(builder()).await;
    invalidate(cut_off.find(1)).await.unwrap_err();
    cut_off.cache.invalidate_tag("row:1").await.unwrap_err();
    let replay = proxy.when_sent("UNLINK").hold();
    proxy.resume();
    replay.sprung().await;

    assert_eq!(server.keys(&key(1)).len(), 1);
    assert_eq!((cut_off.find(1).await, cut_off.tagged(1).await), (found(1, 2), found(1, 2)));
    replay.release();
    cut_off.until_cached(1..2).await;
    assert_eq!(cut_off.find(1).await, found(1, 2));
}

#[tokio::test]
async fn past_its_bound_the_queue_clears_the_name_and_drops_nothing() {
    let partition = Partition::new(builder().max_queued_invalidations(5)).await;
    let Partition { cut_off, other, .. } = &partition;
    invalidate_all((1..=10).map(|id| cut_off.find(id))).await.unwrap_err();
    for id in 11..1000 {
        invalidate(cut_off.find(id)).await.unwrap_err();
        // As many again may be on their way.
        assert!(cut_off.cache.health().await.queued_invalidations <= 2 * 6);
    }
    partition.heal().await;
    for id in 1..=20 {
        assert_eq!(other.find(id).await, found(id, 2));
        assert!(is_fresh(other.tagged(id)).await, "another name was cleared");
    }
}

#[tokio::test]
async fn shutdown_waits_for_the_queue() {
    let partition = Partition::new(builder().shutdown_timeout(support::PATIENT)).await;
    let Partition { cut_off, other, proxy, .. } = &partition;
    invalidate(cut_off.find(1)).await.unwrap_err();
    let (result, ()) = tokio::join!(biased; cut_off.cache.shutdown(), async { proxy.resume() });
    result.unwrap();
    assert_eq!(other.find(1).await, found(1, 2));
}

#[tokio::test]
async fn shutdown_says_what_it_could_not_deliver() {
    let partition = Partition::new(builder().shutdown_timeout(ms(50))).await;
    invalidate(partition.cut_off.find(1)).await.unwrap_err();
    let error = partition.cut_off.cache.shutdown().await.unwrap_err();
    assert!(error.is_queued() && error.to_string().ends_with("lost on exit: 1"), "{error}");
}

#[tokio::test]
async fn an_invalidation_that_redis_refuses_is_queued_until_it_is_taken() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    repo.until_cached(1..3).await;
    repo.tagged(1).await.unwrap();
    server.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    repo.update(1);
    let error = invalidate(repo.find(1)).await.unwrap_err();
    assert!(error.is_queued() && error.to_string().contains("NOREPLICAS"), "{error}");
    repo.cache.invalidate_tag("rows").await.unwrap_err();
    assert_eq!((repo.find(1).await, repo.tagged(1).await), (found(1, 2), found(1, 2)));
    assert!(is_fresh(repo.find(2)).await);
    server.run(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
    repo.until_ready().await;
    assert_eq!(server.keys(&key(1)), [""; 0]);
}

#[tokio::test]
async fn a_key_whose_invalidation_is_queued_still_honours_those_of_other_processes() {
    let server = Server::builder().config("user app on >secret ~* +@all -unlink").start();
    let repo = Repo::at(format!("redis://app:secret@{}", server.address())).await;
    let peer = repo.peer(&support::connect(server.url()).await);
    assert!(invalidate(repo.find(1)).await.unwrap_err().is_queued());

    let mut gate = repo.gate();
    let old = repo.spawn_find(1);
    gate.reached().await;
    repo.update(1);
    invalidate(peer.find(1)).await.unwrap();
    let later = repo.spawn_find(1);
    repo.until_waiting(1).await;
    gate.answer();
    assert_eq!((old.await.unwrap(), later.await.unwrap()), (found(1, 1), found(1, 2)));
}
