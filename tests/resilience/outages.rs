//! Redis fails under load: no caller gets an error, the cap holds, and caching resumes.

use cache_runtime::{Cache, invalidate_all};
use futures_util::future::join_all;
use testbed::{Server, eventually};

use crate::repo::{Repo, found, is_fresh, key, ms};
use crate::traffic::{IDS, Traffic};

const CAP: usize = 4;

async fn capped(server: &Server) -> Repo {
    let builder = Cache::builder().outage_max_loads(CAP).lease(ms(500));
    let repo = Repo::new(&builder.connect(server.url()).await.unwrap());
    repo.set_delay(ms(5));
    repo
}

async fn survives(server: &Server, fail: impl FnOnce(), heal: impl FnOnce()) {
    let repo = capped(server).await;
    repo.until_cached(IDS).await;
    let traffic = Traffic::start(&repo);
    traffic.flows().await;
    repo.take_peak();
    fail();
    rides_out(server, &repo, traffic, heal).await;
}

async fn rides_out(server: &Server, repo: &Repo, traffic: Traffic, heal: impl FnOnce()) {
    let enough = repo.loads() + 60;
    eventually("calls to reach the origin", async || repo.loads() >= enough).await;
    traffic.flows().await;
    assert_eq!(repo.take_peak(), CAP);

    heal();
    repo.until_cached(IDS).await;
    repo.until_cached(1000..1001).await;
    traffic.finish().await;
    assert!(repo.take_peak() <= CAP, "the cap was lifted before Redis was warm");

    // One connection for this runtime and one for the upkeep thread, however many were tried.
    eventually("connections to be closed", async || server.client_count() <= 2).await;
    let runtime = tokio::runtime::Handle::current().metrics();
    eventually("tasks to end", async || runtime.num_alive_tasks() <= 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn killed_and_later_restarted() {
    let server = Server::start();
    survives(&server, || server.kill(), || server.restart()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn frozen() {
    let server = Server::start();
    survives(&server, || server.freeze(), || server.thaw()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn restarted_empty_at_once() {
    let server = Server::start();
    // Frozen first, so that the end finds calls in flight and is not mistaken for an idle close.
    let restart = || {
        server.freeze();
        std::thread::sleep(ms(100));
        server.restart();
    };
    survives(&server, restart, || {}).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn out_of_memory() {
    let server = Server::start();
    let fill_up = || {
        server.run(&["CONFIG", "SET", "maxmemory", "1"]);
        server.run(&["FLUSHALL"]);
    };
    survives(&server, fill_up, || server.run(&["CONFIG", "SET", "maxmemory", "0"])).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn read_only_as_a_replica() {
    let (server, primary) = (Server::start(), Server::start());
    survives(&server, || server.replica_of(&primary), || server.promote()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn read_only_for_this_user() {
    let server = Server::start();
    let refuse_writes = || {
        let mut both = redis::pipe();
        both.atomic().cmd("FLUSHALL").cmd("ACL").arg(&["SETUSER", "default", "-@write"]);
        both.exec(&mut server.admin()).unwrap();
    };
    let accept_writes = || server.run(&["ACL", "SETUSER", "default", "+@all"]);
    survives(&server, refuse_writes, accept_writes).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn down_at_start_up() {
    let server = Server::start();
    server.kill();
    let repo = capped(&server).await;
    rides_out(&server, &repo, Traffic::start(&repo), || server.restart()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn scripts_flushed_is_no_outage() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    repo.until_cached(IDS).await;
    let (traffic, before) = (Traffic::start(&repo), repo.loads());
    for _ in 0..5 {
        server.run(&["SCRIPT", "FLUSH"]);
        invalidate_all(IDS.map(|id| repo.find(id))).await.unwrap();
        repo.until_cached(IDS).await;
    }
    traffic.finish().await;
    assert_eq!(repo.loads() - before, 5 * IDS.count());
}

#[tokio::test]
async fn a_full_redis_still_serves_hits_and_takes_invalidations() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    repo.until_cached(1..3).await;
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    invalidate_all([repo.find(2)]).await.unwrap();
    repo.set_delay(ms(20));
    assert_eq!(join_all((0..50).map(|_| repo.find(2))).await, vec![found(2, 1); 50]);
    assert_eq!((repo.find(1).await, repo.loads()), (found(1, 1), 3));
    assert!(repo.cache.health().await.reachable);
}

#[tokio::test]
async fn a_fill_merged_with_a_release_does_not_slip_past_maxmemory() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    let (mut failing, mut filling) = (repo.gate(), repo.gate());
    let first = repo.spawn_find(1);
    failing.reached().await;
    let second = repo.spawn_find(2);
    filling.reached().await;
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    failing.fail();
    filling.answer();
    assert!(first.await.unwrap().is_err());
    assert_eq!(second.await.unwrap(), found(2, 1));
    assert!(!is_fresh(repo.find(2)).await);
    eventually("the lease to be released", async || server.keys(&key(2)).is_empty()).await;
}

#[tokio::test]
async fn callers_of_one_key_share_a_load_in_an_outage() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    server.kill();
    repo.until_out().await;
    let gate = repo.gate();
    let (rows, ()) = tokio::join!(join_all((0..1000).map(|_| repo.find(1))), async {
        repo.until_waiting(999).await;
        gate.answer();
    });
    assert_eq!((rows, repo.loads()), (vec![found(1, 1); 1000], 1));
}

#[tokio::test]
async fn a_thousand_callers_of_a_frozen_redis_run_64_loads_at_once() {
    let server = Server::start();
    let repo = Repo::new(&Cache::connect(server.url()).await.unwrap());
    repo.set_delay(ms(20));
    server.freeze();
    let calls: Vec<_> = (1..=1000).map(|id| (id, repo.spawn_find(id))).collect();
    let gates: Vec<_> = (0..64).map(|_| repo.gate()).collect();
    eventually("the cap to be reached", async || repo.running() >= 64).await;
    drop(gates);
    for (id, call) in calls {
        assert_eq!(call.await.unwrap(), found(id, 1));
    }
    assert_eq!(repo.take_peak(), 64);
}
