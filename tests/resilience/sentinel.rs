//! A Sentinel group. Groups are slow to form, so each test puts its own through several things.

use cache_runtime::{Cache, invalidate};
use support::builder;
use testbed::{Sentinel, Server, eventually};

use crate::conformance::conform;
use crate::connecting::assert_refused;
use crate::repo::{Repo, found, key};
use crate::traffic::{IDS, Traffic};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_group_conforms_and_its_demoted_primary_is_left() {
    let group = Sentinel::start_with(Server::builder().password("hunter2"), Some("hunter3"));
    let login = "?sentinel_password=hunter3";
    let url = format!("{}{login}", group.url());
    assert_refused(builder(), &group.url(), "sentinel_password").await;
    assert_refused(builder(), &url.replace("hunter2", "hunter4"), "authentication failed").await;
    assert_refused(builder(), &url.replace("mymaster", "other"), "no service called").await;
    assert_refused(builder(), &group.sentinels()[0].url(), "redis+sentinel://").await;
    conform(builder(), &url).await;

    let repo = Repo::at(&url).await;
    repo.until_cached(1..2).await;
    // The old primary keeps its clients and goes on answering them.
    let old = group.failover().await;
    let new = group.primary();
    eventually("the cache to follow", async || {
        repo.cache.health().await.nodes[0].address == new.address()
    })
    .await;
    repo.update(1);
    invalidate(repo.find(1)).await.unwrap();
    old.reset_stats();
    assert_eq!((repo.find(1).await, repo.find(7).await), (found(1, 2), found(7, 1)));
    assert_eq!((new.keys(&key(7)).len(), old.command_calls("mget")), (1, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_primary_killed_under_load_costs_no_caller_an_error() {
    let group = Sentinel::start();
    let repo = Repo::new(&Cache::connect(group.url()).await.unwrap());
    repo.until_cached(IDS.chain(500..501)).await;
    eventually("replication", async || group.replica().keys(&key(500)).len() == 1).await;
    let traffic = Traffic::start(&repo);
    traffic.flows().await;

    group.primary().kill();
    repo.update(500);
    assert!(invalidate(repo.find(500)).await.unwrap_err().is_queued());
    traffic.flows().await;
    repo.until_ready().await;
    repo.until_cached(IDS.chain(1000..1001)).await;
    assert_eq!(repo.find(500).await, found(500, 2));

    // The sentinels are needed only to find the primary, and any one of them will do.
    group.sentinels()[..2].iter().for_each(Server::kill);
    Repo::at(group.url()).await.until_cached(1001..1002).await;
    group.sentinels()[2].kill();
    repo.until_cached(1002..1003).await;
    traffic.finish().await;
}
