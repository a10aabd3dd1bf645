//! A function that has missed everything for a while, as after a flush, keeps every promise.

use std::time::Duration;

use cache_runtime::{cached, invalidate};
use futures_util::future::join_all;
use support::connect;
use testbed::{Cluster, Proxy, Server};

use crate::repo::{Found, Repo, found, key, ms};

const READ: &str = "$4\r\nMGET";
const LEASE: &str = "$2\r\nNX";
const RUN: std::ops::Range<i64> = 1000..1064;

impl Repo {
    async fn run_of_misses(&self) {
        join_all(RUN.map(|id| self.find(id))).await;
    }

    #[cached(name = "row", ttl = "5m", error_ttl = "5m", fallback = |_| Ok(None))]
    async fn remembering_errors(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "fleeting", ttl = "1ms", stale = "5m")]
    async fn fleeting(&self, id: i64) -> Found {
        self.row(id).await
    }
}

/// Whether `call` sends these bytes.
async fn sends(proxy: &Proxy, bytes: &str, call: impl Future) -> bool {
    let trap = proxy.when_sent(bytes).hold();
    let mut call = std::pin::pin!(call);
    tokio::select! {
        _ = &mut call => return false,
        () = trap.sprung() => trap.release(),
    }
    call.await;
    true
}

#[tokio::test]
async fn a_run_of_misses_is_followed_by_hits_that_take_no_lease() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = Repo::at(proxy.url()).await;
    assert!(sends(&proxy, READ, repo.find(1)).await);
    repo.run_of_misses().await;
    assert!(sends(&proxy, READ, async { assert_eq!(repo.find(2).await, found(2, 1)) }).await);

    repo.update(2);
    assert_eq!(repo.find(2).await, found(2, 1));
    assert!(!sends(&proxy, LEASE, repo.find(1)).await);
    assert!(sends(&proxy, READ, repo.find(3)).await);
    let stats = repo.cache.stats();
    let stats = stats.get("row").unwrap();
    assert_eq!((stats.hits, stats.misses, repo.loads()), (2, 67, 67));
}

#[tokio::test]
async fn a_reload_leases_the_old_entry_and_creates_no_key() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = Repo::at(proxy.url()).await;
    repo.fleeting(1).await.unwrap();
    let reloads = async {
        while repo.loads() < 100 {
            // Long enough for the value to go stale, so that no call hits.
            tokio::time::sleep(ms(3)).await;
            assert_eq!(repo.fleeting(1).await, found(1, 1));
        }
    };
    assert!(!sends(&proxy, LEASE, reloads).await);
}

#[tokio::test]
async fn two_cold_processes_share_one_load() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    let peer = repo.peer(&connect(server.url()).await);
    repo.run_of_misses().await;
    server.run(&["FLUSHALL"]);
    peer.run_of_misses().await;
    let (before, mut gate) = (repo.loads(), repo.gate());
    let callers = [&repo, &peer].map(|repo| join_all((0..100).map(|_| repo.spawn_find(1))));
    gate.reached().await;
    repo.until_waiting(99).await;
    peer.until_waiting(99).await;
    gate.answer();
    for answer in join_all(callers).await.into_iter().flatten() {
        assert_eq!(answer.unwrap(), found(1, 1));
    }
    assert_eq!(repo.loads(), before + 1);
}

#[tokio::test]
async fn an_invalidation_wins_over_a_cold_load() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    let peer = repo.peer(&connect(server.url()).await);
    repo.run_of_misses().await;
    let mut gate = repo.gate();
    let old = repo.spawn_find(1);
    gate.reached().await;
    repo.update(1);
    invalidate(peer.find(1)).await.unwrap();
    assert_eq!(repo.find(1).await, found(1, 2));
    gate.answer();
    assert_eq!(old.await.unwrap(), found(1, 1));
    assert_eq!(repo.find(1).await, found(1, 2));
}

#[tokio::test]
async fn a_cold_function_still_hits_when_redis_is_full() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    repo.find(1).await.unwrap();
    repo.run_of_misses().await;
    repo.update(1);
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(repo.find(1).await, found(1, 1));
}

#[tokio::test]
async fn a_cold_call_that_would_be_shed_reads_and_takes_no_lease() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = Repo::at(proxy.url()).await;
    repo.set_failing(true);
    assert!(repo.remembering_errors(1).await.is_err());
    repo.set_failing(false);
    repo.find(1).await.unwrap();
    join_all(RUN.map(|id| repo.remembering_errors(id))).await;
    let call = async { assert_eq!(repo.remembering_errors(1).await, found(1, 1)) };
    assert!(!sends(&proxy, LEASE, call).await);
}

#[tokio::test]
async fn a_cold_call_that_is_cancelled_leaves_the_entry_alone() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = Repo::at(proxy.url()).await;
    repo.find(1).await.unwrap();
    repo.run_of_misses().await;
    repo.update(1);
    let trap = proxy.when_sent(READ).hold();
    let call = repo.spawn_find(1);
    trap.sprung().await;
    call.abort();
    assert!(call.await.unwrap_err().is_cancelled());
    trap.release();
    assert_eq!(repo.find(1).await, found(1, 1));
}

#[tokio::test]
async fn a_cold_call_runs_its_body_when_redis_falls_silent() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let cache = support::builder().timeout(ms(500)).connect(proxy.url()).await.unwrap();
    let repo = Repo::new(&cache);
    repo.until_ready().await;
    repo.run_of_misses().await;
    proxy.silence();
    assert_eq!(repo.find(1).await, found(1, 1));
    assert!(!repo.cache.health().await.reachable);
}

#[tokio::test]
async fn a_cold_function_fills_a_cluster() {
    let cluster = Cluster::without_replicas(Server::builder());
    let repo = Repo::at(cluster.url()).await;
    repo.run_of_misses().await;
    for _ in 0..2 {
        for id in 1..20 {
            assert_eq!(repo.find(id).await, found(id, 1));
        }
    }
    assert_eq!(repo.loads(), 64 + 19);
    let left = Duration::from_millis(cluster.owner(&key(7)).query(&["PTTL", &key(7)]));
    assert!((ms(240_000)..=ms(300_000)).contains(&left), "{left:?}");
}

#[test]
fn a_cold_call_does_not_take_the_time_from_a_parked_runtime() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (server, parked) = (Server::start(), runtime());
    let proxy = Proxy::start(&server);
    let repo = parked.block_on(Repo::at(proxy.url()));
    parked.block_on(repo.run_of_misses());
    assert!(runtime().block_on(sends(&proxy, READ, repo.find(1))));
}
