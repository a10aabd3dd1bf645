//! A Redis Cluster. Clusters are slow to form, so each test puts its own through several things.

use cache_runtime::{Cache, invalidate};
use support::builder;
use testbed::{Cluster, Server, eventually};

use crate::conformance::conform;
use crate::connecting::assert_refused;
use crate::deployments::{PRIVILEGES, assert_nothing_was_denied};
use crate::repo::{Repo, found, is_fresh, key};
use crate::traffic::{IDS, Traffic};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_conforms_and_is_followed_through_resharding_and_failovers() {
    let user = format!("user app on >hunter2 {PRIVILEGES} +cluster|slots +cluster|info +asking");
    let cluster = Cluster::start_with(Server::builder().config(user));
    let url = cluster.url().replace("://", "://app:hunter2@");
    conform(builder(), &url).await;
    assert!(cluster.primaries().iter().all(|node| !node.keys("cache:*").is_empty()));

    let repo = Repo::at(&url).await;
    follows_ask_and_moved(&cluster, &repo).await;
    a_release_that_nobody_waits_for_is_redirected(&cluster, &repo).await;
    reshards_under_load_without_a_miss(&cluster, &repo).await;
    cluster.nodes().for_each(assert_nothing_was_denied);
    fails_over_under_load(&cluster, &Repo::new(&Cache::connect(&url).await.unwrap())).await;

    assert_refused(builder(), &url.replace("hunter2", "hunter3"), "authentication failed").await;
    assert_refused(builder(), &cluster.primaries()[0].url(), "redis+cluster://").await;
}

async fn follows_ask_and_moved(cluster: &Cluster, repo: &Repo) {
    let (id, key) = (700, key(700));
    assert_eq!(repo.find(id).await, found(id, 1));
    let moving = cluster.begin_move(&key);
    let target = moving.target();
    assert_eq!(repo.find(id).await, found(id, 1));
    moving.migrate_keys();
    assert_eq!((repo.find(id).await, repo.loads()), (found(id, 1), 1));

    // A deletion, a lease and a fill all follow the key, even to a node without the script.
    target.run(&["SCRIPT", "FLUSH"]);
    repo.update(id);
    invalidate(repo.find(id)).await.unwrap();
    assert_eq!(repo.find(id).await, found(id, 2));
    assert_eq!(target.keys(&key).len(), 1);
    repo.cache.clear("row").await.unwrap();
    assert_eq!(target.keys(&key).len(), 0);

    // The slot changes hands between the lease and the fill.
    let mut gate = repo.gate();
    let call = repo.spawn_find(id);
    gate.reached().await;
    let source = moving.source();
    moving.finish();
    gate.answer();
    assert_eq!(call.await.unwrap(), found(id, 2));
    assert_eq!((repo.find(id).await, repo.loads()), (found(id, 2), 3));

    eventually("calls to go straight to the new owner", async || {
        source.reset_stats();
        is_fresh(repo.find(id)).await && source.info("errorstat_MOVED").is_none()
    })
    .await;
}

async fn a_release_that_nobody_waits_for_is_redirected(cluster: &Cluster, repo: &Repo) {
    let (id, key, mut gate) = (701, key(701), repo.gate());
    let call = repo.spawn_find(id);
    gate.reached().await;
    let moving = cluster.begin_move(&key);
    moving.migrate_keys();
    assert_eq!(moving.target().keys(&key).len(), 1);
    call.abort();
    eventually("the lease to go", async || moving.target().keys(&key).is_empty()).await;
    moving.finish();
}

async fn reshards_under_load_without_a_miss(cluster: &Cluster, repo: &Repo) {
    repo.until_cached(IDS).await;
    let (traffic, before) = (Traffic::start(repo), repo.loads());
    for id in IDS.take(2) {
        let moving = cluster.begin_move(&key(id));
        moving.migrate_keys();
        traffic.flows().await;
        moving.finish();
    }
    traffic.finish().await;
    assert_eq!(repo.loads(), before);
}

async fn fails_over_under_load(cluster: &Cluster, repo: &Repo) {
    let traffic = Traffic::start(repo);
    cluster.failover(&key(1)).await;
    repo.until_cached(1000..1030).await;
    cluster.kill_primary(&key(1)).await;
    repo.until_cached(IDS.chain(1030..1060)).await;
    traffic.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_dead_shard_leaves_the_others_cached() {
    let cluster = Cluster::without_replicas(Server::builder().tls().password("secret"));
    let builder = builder().tls_ca(&*cluster.certificates().ca);
    let repo = Repo::new(&builder.clone().connect(cluster.url()).await.unwrap());
    repo.until_cached(1..=30).await;
    // The first of the URL's hosts.
    let dead = cluster.nodes().next().unwrap();
    let (lost, kept): (Vec<_>, Vec<_>) =
        (1..=30).partition(|&id| cluster.owner(&key(id)).port() == dead.port());
    dead.kill();

    let started_later = repo.peer(&builder.connect(cluster.url()).await.unwrap());
    for repo in [&repo, &started_later] {
        assert_eq!(repo.find_many((1..=30).collect()).await.unwrap().len(), 30);
        assert_eq!(repo.queries().last(), Some(&lost));
    }
    let health = repo.cache.health().await;
    assert_eq!(health.nodes.iter().filter(|node| node.round_trip.is_some()).count(), 2, "{health}");
    assert!(invalidate(repo.find(lost[0])).await.unwrap_err().is_queued());
    invalidate(repo.find(kept[0])).await.unwrap();
    repo.until_cached(kept.into_iter()).await;

    dead.restart();
    repo.until_cached(1..=30).await;
    a_node_in_the_minority_stops_vouching_for_near_copies(&cluster, &repo).await;
}

async fn a_node_in_the_minority_stops_vouching_for_near_copies(cluster: &Cluster, repo: &Repo) {
    eventually("a near hit", async || {
        assert_eq!(repo.near(1).await, found(1, 1));
        repo.cache.stats().get("near").unwrap().near_hits > 0
    })
    .await;
    let alone = cluster.owner("cache:near:1").port();
    cluster.nodes().filter(|node| node.port() != alone).for_each(Server::kill);
    repo.update(1);
    eventually("the near copy to go", async || repo.near(1).await == found(1, 2)).await;
}
