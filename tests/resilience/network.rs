//! The timeout and the breaker of one node.

use std::time::Instant;

use cache_runtime::Cache;
use futures_util::FutureExt;
use testbed::{Proxy, Server, eventually};

use crate::repo::{Repo, found, ms};

async fn warm(url: String, timeout: u64) -> Repo {
    let repo = Repo::new(&Cache::builder().timeout(ms(timeout)).connect(url).await.unwrap());
    repo.until_cached(1..2).await;
    repo
}

#[tokio::test]
async fn an_open_breaker_keeps_calls_off_the_node_until_it_answers() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = warm(proxy.url(), 250).await;
    proxy.silence();
    assert_eq!(repo.find(1).await, found(1, 1));

    let trap = proxy.when_sent("MGET").hold();
    for id in 1..100 {
        let call = tokio::task::unconstrained(repo.find(id));
        assert_eq!(call.now_or_never(), Some(found(id, 1)), "a call waited");
    }
    proxy.cut_connections();
    proxy.resume();
    // No call is needed to close it.
    repo.until_ready().await;
    assert!(!trap.has_sprung());
    drop(trap);
    repo.until_cached(1..100).await;
}

#[tokio::test]
async fn a_node_that_holds_writes_back_costs_one_timeout_and_not_one_after_another() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = warm(proxy.url(), 100).await;
    server.run(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    assert_eq!(repo.find(2).await, found(2, 1));
    let enough = proxy.connections_accepted() + 3;
    eventually("a few probes", async || {
        assert!(repo.find(2).now_or_never().is_some(), "a call waited");
        proxy.connections_accepted() >= enough
    })
    .await;
    server.run(&["CLIENT", "UNPAUSE"]);
    repo.until_cached(2..3).await;
}

#[tokio::test]
async fn a_lost_connection_comes_back_by_itself() {
    let server = Server::builder().password("secret").start();
    let repo = Repo::at(format!("{}/2", server.url())).await;
    for id in 1..=3 {
        server.cut_connections();
        assert_eq!(repo.find(id).await, found(id, 1));
        repo.until_cached(id..=id).await;
    }
    assert!(server.info("db2").unwrap().starts_with("keys=3,"));
}

#[tokio::test]
async fn a_connection_that_goes_silent_while_idle_is_replaced() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = warm(proxy.url(), 250).await;
    let before = proxy.connections_accepted();
    proxy.silence_open_connections();
    eventually("a heartbeat to notice", async || proxy.connections_accepted() > before).await;
    repo.until_cached(2..3).await;
}

#[tokio::test]
async fn a_node_whose_handshake_outlasts_the_timeout_is_still_used() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    proxy.delay(ms(110));
    warm(proxy.url(), 250).await;
}

#[tokio::test]
async fn a_node_slower_than_the_timeout_is_out() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = warm(proxy.url(), 100).await;
    let before = repo.loads();
    proxy.delay(ms(30_000));
    assert_eq!((repo.find(1).await, repo.loads()), (found(1, 1), before + 1));
}

#[tokio::test]
async fn a_blocked_runtime_does_not_open_the_breaker() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = warm(proxy.url(), 500).await;
    let before = repo.loads();
    // The answer comes only after the runtime has woken to find its timeout long past.
    let trap = proxy.when_sent("MGET").hold();
    let call = repo.spawn_find(1);
    trap.sprung().await;
    std::thread::sleep(ms(800));
    tokio::time::sleep(ms(1)).await;
    trap.release();
    assert_eq!((call.await.unwrap(), repo.loads()), (found(1, 1), before));
}

#[tokio::test]
async fn an_overloaded_runtime_does_not_open_the_breaker() {
    let server = Server::start();
    let repo = warm(server.url(), 250).await;
    let (before, start) = (repo.loads(), Instant::now());
    let caller = |_| {
        let repo = repo.clone();
        async move {
            while start.elapsed() < ms(600) {
                assert_eq!(repo.find(1).await, found(1, 1));
                // Each round of the callers takes longer than the timeout.
                std::thread::sleep(ms(1));
            }
        }
    };
    (0..400).map(caller).collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert_eq!(repo.loads(), before);
}
