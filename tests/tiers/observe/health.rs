//! `Cache::health`.

use std::time::Duration;

use cache_runtime::{Cache, cached};
use support::connect;
use testbed::{Server, eventually};

use super::{Found, Shop};
use crate::site::{Site, steady_cluster};

impl Shop {
    #[cached(name = "bounded", ttl = "1m", guard = "logical", stale = "1h")]
    async fn bounded(&self, id: i64) -> Found {
        self.0.row(id).await
    }
}

on!([memory, standalone, sentinel, cluster]: an_outage_and_its_queue_show_until_both_are_over);

async fn an_outage_and_its_queue_show_until_both_are_over(site: Site) {
    let health = site.cache.health().await;
    assert!(health.is_ready() && health.nodes.iter().all(|node| node.round_trip.is_some()));

    let outage = site.cache.simulate_outage();
    for tag in ["a", "b"] {
        site.cache.invalidate_tag(tag).await.unwrap_err();
    }
    let health = site.cache.health().await;
    assert_eq!(health.to_string(), "unreachable, 2 queued invalidations");
    assert!(!health.is_ready());

    drop(outage);
    eventually("readiness", async || site.cache.health().await.is_ready()).await;
}

#[tokio::test]
async fn it_names_the_node_that_is_out() {
    let cluster = steady_cluster();
    let cache = connect(cluster.url()).await;
    let dead = cluster.owner("any");
    dead.kill();
    let health = cache.health().await;
    let out = health.nodes.iter().filter(|node| node.round_trip.is_none());
    assert_eq!(Vec::from_iter(out.map(|node| node.address.clone())), [dead.address()]);
    assert!(health.to_string().contains(&format!("\n{}: out", dead.address())), "{health}");

    let json = serde_json::to_value(&health).unwrap();
    let answered = (0..3).filter(|&node| json["nodes"][node]["round_trip_seconds"].is_f64());
    assert_eq!((json["reachable"].as_bool(), answered.count()), (Some(false), 2));
    assert_eq!(health.advice.len(), 1, "the nodes' advice is given once: {health}");
}

#[tokio::test]
async fn it_notices_a_frozen_server_with_no_other_call_to_tell_it() {
    let server = Server::start();
    let cache = Cache::builder().timeout(Duration::from_millis(500)).connect(server.url());
    let cache = cache.await.unwrap();
    server.freeze();
    assert!(!cache.health().await.reachable);
    server.thaw();
    eventually("readiness", async || cache.health().await.is_ready()).await;
}

#[tokio::test]
async fn it_advises_on_the_settings_that_hurt() {
    let server = Server::start();
    let shop = Shop::new(&connect(server.url()).await);
    let advises = async |setting, value, expected: &[&str]| {
        server.run(&["CONFIG", "SET", setting, value]);
        let health = shop.0.cache.health().await;
        assert!(health.is_ready());
        assert_eq!(health.advice.len(), expected.len(), "{health}");
        assert!(health.advice.iter().zip(expected).all(|(it, part)| it.contains(part)), "{health}");
    };
    advises("maxmemory", "0", &["maxmemory is not set"]).await;
    advises("maxmemory", "100mb", &["noeviction"]).await;
    advises("maxmemory-policy", "volatile-lru", &[]).await;

    let _ = tokio::join!(shop.menu(1), shop.bounded(1));
    advises("maxmemory-policy", "volatile-ttl", &["logical entries of `menu`"]).await;
    advises("maxmemory-policy", "allkeys-lfu", &[]).await;

    advises("save", "3600 1000", &["persistence is on"]).await;
    advises("save", "", &[]).await;
    advises("appendonly", "yes", &["persistence is on"]).await;
}

#[tokio::test]
async fn a_server_that_hides_its_settings_is_ready_and_gets_no_advice() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "default", "-info", "-config"]);
    let health = connect(server.url()).await.health().await;
    assert!(health.is_ready() && health.advice.is_empty(), "{health}");
}
