//! The connection that carries the pushes: late, lost, silent or refused.

use std::time::Duration;

use futures_util::poll;
use support::{Logs, connect};
use testbed::{Cluster, Proxy, Server, eventually};

use super::Rows;
use crate::site::{alone, runtime};

async fn behind_proxy() -> (Server, Proxy, Rows) {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let rows = Rows::new(&connect(proxy.url()).await);
    (server, proxy, rows)
}

#[tokio::test]
async fn a_reply_that_a_push_has_outdated_makes_no_copy() {
    for outdated in ["cache:tagged:1", "cache:#tag:rows"] {
        let (server, proxy, rows) = behind_proxy().await;
        let old = rows.tagged(1).await;
        rows.warm(async || rows.find(2).await).await.unwrap();

        server.reset_stats();
        let held = proxy.when_sent("cache:tagged:1").at_reply().hold();
        let mut reading = Box::pin(rows.tagged(1));
        assert!(poll!(&mut reading).is_pending());
        held.sprung().await;
        eventually("Redis to answer the read", async || {
            server.command_calls("mget") + server.command_calls("getrange") > 0
        })
        .await;
        let (row, sentry) = (rows.0.update(1), rows.0.update(2));
        server.run(&["DEL", outdated, "cache:row:2"]);
        held.release();
        // Pushes keep their order, so the first has been heard before the caller sees its reply.
        eventually("the pushes", async || rows.find(2).await == Ok(Some(sentry))).await;

        assert_eq!(reading.await, old);
        assert_eq!(rows.tagged(1).await, Ok(Some(row)), "after deleting {outdated}");
    }
}

#[tokio::test]
async fn a_dropped_link_takes_the_copies_with_it() {
    let (server, proxy, rows) = behind_proxy().await;
    let row = rows.outdate(1).await;
    proxy.silence();
    server.run(&["FLUSHALL"]);
    proxy.cut_connections();
    proxy.resume();
    rows.catch_up(row).await;
}

#[tokio::test]
async fn the_tier_is_unused_until_the_link_is_back() {
    let (server, proxy, rows) = behind_proxy().await;
    let row = rows.outdate(1).await;
    proxy.refuse_connections();
    proxy.cut_connections();
    eventually("the copy to go", async || rows.find(1).await == Ok(Some(row))).await;

    let before = rows.near_hits();
    for _ in 0..3 {
        let row = rows.0.update(1);
        assert_eq!(rows.find(1).await, Ok(Some(row)));
    }
    assert_eq!(rows.near_hits(), before);

    server.run(&["FLUSHALL"]);
    proxy.resume();
    rows.catch_up(rows.0.update(1)).await;
}

#[tokio::test]
async fn a_silent_link_is_distrusted_within_two_seconds_whatever_the_timeout() {
    let (server, proxy, rows) = behind_proxy().await;
    let row = rows.outdate(1).await;
    proxy.silence();
    server.run(&["FLUSHALL"]);
    tokio::time::sleep(Duration::from_secs(2)).await;

    let mut both = Box::pin(async { tokio::join!(rows.find(1), rows.tagged(1)) });
    let before = rows.near_hits();
    assert!(poll!(&mut both).is_pending());
    assert_eq!(rows.near_hits(), before);
    proxy.resume();
    assert_eq!(both.await, (Ok(Some(row)), Ok(Some(row))));
}

#[tokio::test]
async fn copies_outlive_many_heartbeats_on_a_quiet_link() {
    let (server, _proxy, rows) = behind_proxy().await;
    rows.warm(async || rows.find(1).await).await.unwrap();
    server.reset_stats();
    eventually("heartbeats", async || server.command_calls("time") >= 5).await;
    let before = rows.near_hits();
    rows.find(1).await.unwrap();
    assert_eq!(rows.near_hits(), before + 1);
}

#[test]
fn copies_do_not_outlive_the_runtime_that_watched_them() {
    let server = Server::start();
    let rows = Rows::new(&runtime().block_on(connect(server.url())));
    let row = runtime().block_on(rows.outdate(1));
    server.run(&["FLUSHALL"]);
    assert_eq!(runtime().block_on(rows.find(1)), Ok(Some(row)));
}

#[tokio::test]
async fn without_tracking_only_the_tier_is_off_and_one_line_says_so() {
    alone(async {
        let logs = Logs::capture();
        let refusing = Server::builder().refuse_tracking();
        let cluster =
            Cluster::without_replicas(refusing.clone().config("cluster-node-timeout 30000"));
        let (refusing, old) = (refusing.start(), Server::builder().resp2_only().start());
        let sites = [
            (refusing.url(), &refusing),
            (old.url(), &old),
            (cluster.url(), cluster.owner("cache:row:1")),
        ];
        for (earlier, (url, server)) in sites.into_iter().enumerate() {
            let rows = Rows::new(&connect(url).await);
            rows.find_many(Vec::from_iter(2..20)).await.unwrap();
            for _ in 0..2 {
                let before = rows.0.cache.stats().get("row").map_or(0, |row| row.hits);
                eventually("hits in Redis", async || {
                    rows.find(1).await.unwrap();
                    rows.0.cache.stats().get("row").unwrap().hits > before + 5
                })
                .await;
                let row = rows.0.update(1);
                server.run(&["DEL", "cache:row:1"]);
                assert_eq!(rows.find(1).await, Ok(Some(row)));
                server.cut_connections();
            }
            assert_eq!(rows.near_hits(), 0);
            assert_eq!(logs.lines_with("near tier").len(), earlier + 1, "{}", logs.text());
        }
    })
    .await;
}
