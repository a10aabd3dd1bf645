//! Who loads a missing key, and what happens when they do not finish.

use std::collections::HashMap;
use std::time::Duration;

use cache_runtime::{Cache, cached, inspect, with_cache};
use support::{Failure, Origin, PATIENT, Row, on_both_stores};
use testbed::{Server, Worker, eventually};
use tokio::time::{sleep, timeout};

use crate::common::{Redis, callers, stats, until_waiting};
use crate::finders::{Found, Guard, row};

const HOUR: Duration = Duration::from_secs(3600);

/// A cache whose leases never lapse, so that only a release can free one.
async fn with_endless_leases(url: &str) -> Cache {
    support::builder().lease(HOUR).connect(url).await.unwrap()
}

on_both_stores!(a_slow_key_holds_up_no_other, without_a_guard_every_caller_loads);

async fn a_slow_key_holds_up_no_other(cache: Cache) {
    let origin = Origin::new(&cache);
    let (slow, _gate) = Guard::Mutex.hold(&origin, 1).await;
    for id in 2..100 {
        assert_eq!(Guard::Mutex.find(&origin, id).await, row(id, 1));
    }
    assert!(!slow.is_finished());
    assert_eq!(stats(&cache, "row").waits, 0);
}

async fn without_a_guard_every_caller_loads(cache: Cache) {
    let origin = Origin::new(&cache);
    let mut held = Vec::new();
    for _ in 0..10 {
        held.push(Guard::None.hold(&origin, 1).await);
    }
    for (call, gate) in held {
        gate.answer();
        assert_eq!(call.await.unwrap(), row(1, 1));
    }
    assert_eq!((Guard::None.find(&origin, 1).await, origin.loads()), (row(1, 1), 10));
}

#[tokio::test]
async fn local_loads_once_in_each_process_and_mutex_once_in_all() {
    let server = Server::start();
    for (id, guard, loads) in [(1, Guard::Local, 2), (2, Guard::Mutex, 1)] {
        let here = Origin::new(&support::connect(server.url()).await);
        let there = here.through(&support::connect(server.url()).await);
        let mut held = vec![guard.hold(&here, id).await];
        if loads == 2 {
            held.push(guard.hold(&there, id).await);
        }
        let waiters = [&here, &there].map(|origin| callers(20, || guard.find(origin, id)));
        until_waiting(&here.cache, "row", 20).await;
        until_waiting(&there.cache, "row", 20).await;
        drop(held);
        for waiters in waiters {
            assert_eq!(waiters.join_all().await, [row(id, 1); 20]);
        }
        assert_eq!(here.loads(), loads, "{guard:?}");
    }
}

#[tokio::test]
async fn a_waiter_takes_over_at_once_from_a_loader_that_is_aborted_panics_or_fails() {
    let server = Server::start();
    let memory = with_endless_leases("memory://").await;
    let [here, there] =
        [with_endless_leases(&server.url()).await, with_endless_leases(&server.url()).await];
    for (id, (loader, waiter)) in (1..).zip([(&memory, &memory), (&here, &here), (&here, &there)]) {
        for ending in 0..3 {
            let (id, origin) = (id * 3 + ending, Origin::new(loader));
            let waits = stats(waiter, "row").waits;
            let (call, gate) = Guard::Mutex.hold(&origin, id).await;
            let waiters = callers(10, || Guard::Mutex.find(&origin.through(waiter), id));
            until_waiting(waiter, "row", waits + 10).await;
            match ending {
                0 => {
                    call.abort();
                    assert!(call.await.unwrap_err().is_cancelled());
                }
                1 => {
                    gate.panic();
                    assert!(call.await.unwrap_err().is_panic());
                }
                _ => {
                    gate.fail();
                    assert_eq!(call.await.unwrap(), Err(Failure(1)));
                }
            }
            assert_eq!(timeout(PATIENT, waiters.join_all()).await.unwrap(), [row(id, 1); 10]);
            assert_eq!(origin.loads(), 2);
        }
    }
}

#[tokio::test]
async fn a_waiter_takes_over_from_a_killed_process_when_its_lease_lapses() {
    let lease = Duration::from_secs(2);
    if let Some(mut parent) = Worker::parent() {
        let cache = support::builder().lease(lease).connect(parent.url()).await.unwrap();
        let origin = Origin::new(&cache);
        let _held = (Guard::Mutex.hold(&origin, 1).await, Guard::Mutex.hold(&origin, 2).await);
        parent.send("loading");
        return drop(parent.recv().await);
    }
    let redis = Redis::start().await;
    let mut loader = Worker::spawn("loader", &redis.server.url());
    assert_eq!(loader.recv().await, "loading");
    loader.kill();

    let origin = Origin::new(&redis.cache);
    let waiters = callers(10, || Guard::Mutex.find(&origin, 1));
    sleep(lease + Duration::from_millis(500)).await;
    assert!(!inspect(Guard::Mutex.find(&origin, 2)).await.unwrap().loading, "nobody took this one");
    assert_eq!(timeout(PATIENT / 2, waiters.join_all()).await.unwrap(), [row(1, 1); 10]);
    assert_eq!(origin.loads(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_live_loader_renews_its_lease() {
    let origin = Origin::new(&Cache::memory());
    let (call, gate) = Guard::Mutex.hold(&origin, 1).await;
    for _ in 0..100 {
        sleep(Duration::from_secs(2)).await;
        assert!(inspect(Guard::Mutex.find(&origin, 1)).await.unwrap().loading);
    }
    gate.answer();
    call.await.unwrap().unwrap();
    assert_eq!((Guard::Mutex.find(&origin, 1).await, origin.loads()), (row(1, 1), 1));
}

#[tokio::test]
async fn five_thousand_waiters_watch_redis_as_one() {
    let server = Server::start();
    let loader = Origin::new(&with_endless_leases(&server.url()).await);
    let waiter = loader.through(&support::connect(server.url()).await);
    let (_call, gate) = Guard::Mutex.hold(&loader, 1).await;
    let waiters = callers(5000, || Guard::Mutex.find(&waiter, 1));
    until_waiting(&waiter.cache, "row", 5000).await;

    // Every read of the key counts as a hit, merged or not. One watcher pauses a millisecond or more.
    let began = std::time::Instant::now();
    server.reset_stats();
    let reads = || server.info("keyspace_hits").unwrap().parse::<u128>().unwrap();
    eventually("the watcher to poll", async || reads() >= 5).await;
    assert!(reads() <= began.elapsed().as_millis() + 1);

    gate.answer();
    assert!(waiters.join_all().await.iter().all(|found| *found == row(1, 1)));
    assert_eq!(loader.loads(), 1);
}

#[cached(name = "self", ttl = "1h", max_wait = "1h", skip(depth))]
async fn reentrant(id: u32, depth: u32) -> u32 {
    if depth == 0 { id } else { Box::pin(reentrant(id, depth - 1)).await + 1 }
}

#[cached(name = "user", ttl = "1h", max_wait = "1h", skip(origin))]
async fn find(origin: &Origin, id: i64) -> Found {
    Ok(find_many(origin, vec![id, id + 1]).await?.remove(&id))
}

#[cached(name = "user", ttl = "1h", max_wait = "1h", skip(origin), batch = ids)]
async fn find_many(origin: &Origin, ids: Vec<i64>) -> Result<HashMap<i64, Row>, Failure> {
    origin.rows(&ids).await
}

on_both_stores!(a_load_never_waits_for_its_own_lease);

async fn a_load_never_waits_for_its_own_lease(cache: Cache) {
    let origin = Origin::new(&cache);
    let calls = async {
        assert_eq!((reentrant(1, 3).await, reentrant(1, 0).await), (4, 4));
        assert_eq!((hits!(find(&origin, 1)), find(&origin, 2).await), (row(1, 1), row(2, 1)));
    };
    timeout(PATIENT, with_cache(&cache, calls)).await.unwrap();
    assert_eq!((stats(&cache, "self").waits, stats(&cache, "user").waits), (0, 0));
    assert_eq!(origin.loads(), 1);
}
