//! What a cache holds on to: memory during an outage, and connections after its end.

use std::process::Command;

use cache_runtime::{Cache, cached, invalidate_all, with_cache};
use futures_util::future::join_all;
use testbed::{Server, Worker, eventually};

use crate::repo::Repo;

#[cached(name = "echo", ttl = "5m")]
async fn echo(id: u32, _padding: &str) -> u32 {
    id
}

fn resident_kib() -> u64 {
    let id = std::process::id().to_string();
    let status = std::fs::read_to_string("/proc/self/status").ok();
    let text = status.and_then(|status| Some(status.split_once("VmRSS:")?.1.to_owned()));
    let text = text.unwrap_or_else(|| {
        let ps = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().unwrap();
        String::from_utf8(ps.stdout).unwrap()
    });
    text.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn memory_does_not_grow_with_the_length_of_an_outage() {
    let Some(mut parent) = Worker::parent() else {
        let server = Server::start();
        let mut worker = Worker::spawn("client", &server.url());
        worker.recv().await;
        server.freeze();
        worker.send("frozen");
        return worker.join().await;
    };
    let cache = Cache::builder().max_queued_invalidations(500).connect(parent.url()).await;
    cache.unwrap().install().unwrap();
    parent.send("connected");
    parent.recv().await;

    let padding = "x".repeat(150);
    let run = async |rounds: std::ops::Range<u32>| {
        for round in rounds {
            let calls = || (0..200).map(|id| echo(round * 200 + id, &padding));
            join_all(calls()).await;
            assert!(invalidate_all(calls()).await.unwrap_err().is_queued());
        }
    };
    run(0..15).await;
    let before = resident_kib();
    run(15..90).await;
    // The keys of these calls alone come to 2,500 KiB.
    let grown = resident_kib().saturating_sub(before);
    assert!(grown < 1500, "grew by {grown} KiB");
}

#[tokio::test]
async fn dropping_a_cache_closes_its_connections() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    server.kill();
    repo.until_out().await;
    server.restart();
    repo.until_cached(1..2).await;
    drop(repo);
    eventually("every connection to close", async || server.client_count() == 0).await;
}

#[test]
fn a_cache_outlives_the_runtimes_that_use_it() {
    let server = Server::start();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let repo = runtime().block_on(Repo::at(server.url()));
    for _ in 0..5 {
        runtime().block_on(repo.find(1)).unwrap();
    }
    assert_eq!(repo.loads(), 1);
    runtime().block_on(eventually("connections to close", async || server.client_count() == 0));
}

#[tokio::test]
async fn large_values_are_not_all_read_by_one_command() {
    #[cached(ttl = "5m")]
    async fn noise(id: u64) -> String {
        let mut state = id;
        let mut next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            char::from(b'0' + (state >> 58) as u8)
        };
        (0..256 << 10).map(|_| next()).collect()
    }
    #[cached(ttl = "5m", tags("all"))]
    async fn tagged() -> String {
        noise(0).await
    }
    let server = Server::start();
    let cache = support::connect(server.url()).await;
    with_cache(&cache, async {
        let all = || join_all((0..16).map(noise));
        let loaded = all().await;
        assert!(all().await == loaded);
        server.reset_stats();
        assert!(all().await == loaded);
        assert!(server.command_calls("mget") >= 8);

        // A key is still read once for all its callers.
        server.reset_stats();
        let read = join_all((0..30).map(|caller| noise(caller % 3))).await;
        assert!(read.chunks(3).all(|three| three == &loaded[..3]));
        assert_eq!(server.info("keyspace_hits").as_deref(), Some("3"));

        tagged().await;
        server.reset_stats();
        assert!(join_all((0..30).map(|_| tagged())).await.iter().all(|read| *read == loaded[0]));
        assert!(server.info("keyspace_hits").unwrap().parse::<u32>().unwrap() <= 4);
    })
    .await;
}
