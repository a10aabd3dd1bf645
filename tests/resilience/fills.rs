//! What a fill may overwrite, and how long leases and values live.

use std::time::Duration;

use cache_runtime::{Cache, EntryState, cached, inspect, put};
use support::{Row, connect};
use testbed::{Proxy, Server, eventually};

use crate::repo::{Found, Repo, found, key, ms};

impl Repo {
    #[cached(name = "row", ttl = "1h", null_ttl = "2m", ttl_from = |row| ms(600_000) * row.version)]
    async fn by_version(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "row", ttl = "1s", stale = "5m")]
    async fn soon_stale(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "row", ttl = ttl, jitter = "2..5m", skip(ttl))]
    async fn jittered(&self, id: i64, ttl: Duration) -> Found {
        self.row(id).await
    }

    #[cached(name = "row", ttl = "2s")]
    async fn short(&self, id: i64) -> Found {
        self.row(id).await
    }
}

fn millis_left(server: &Server, id: i64) -> i64 {
    server.query(&["PTTL", &key(id)])
}

/// Holds a fill on its way to Redis while `meddle` runs, and returns the key's state before and
/// after the fill.
async fn overtaken_by(meddle: impl AsyncFnOnce(&Server, &Repo)) -> [Option<Vec<u8>>; 2] {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let repo = Repo::at(proxy.url()).await;
    let trap = proxy.when_sent("EVAL").hold();
    let call = repo.spawn_find(1);
    trap.sprung().await;
    server.run(&["DEL", &key(1)]);
    meddle(&server, &repo.peer(&connect(server.url()).await)).await;
    let (before, life) = (server.query(&["DUMP", &key(1)]), millis_left(&server, 1));
    trap.release();

    assert_eq!(call.await.unwrap(), found(1, 1));
    assert_eq!(repo.cache.stats().get("row").unwrap().not_stored.superseded, 1);
    let left = millis_left(&server, 1);
    assert!(if life < 0 { left == life } else { (life - 60_000..=life).contains(&left) }, "{left}");
    [before, server.query(&["DUMP", &key(1)])]
}

#[tokio::test]
async fn a_late_fill_creates_nothing() {
    assert_eq!(overtaken_by(async |_, _| ()).await, [None, None]);
}

#[tokio::test]
async fn a_late_fill_leaves_a_newer_entry_as_it_was() {
    let [before, after] = overtaken_by(async |_, peer| {
        peer.update(1);
        assert_eq!(peer.by_version(1).await, found(1, 2));
    })
    .await;
    assert!(before.is_some() && before == after);
}

#[tokio::test]
async fn a_late_fill_leaves_foreign_values_as_they_were() {
    for command in [["SET", &key(1), "text"], ["SET", &key(1), ""], ["RPUSH", &key(1), "item"]] {
        let [before, after] = overtaken_by(async |server, _| server.run(&command)).await;
        assert!(before.is_some() && before == after, "{command:?}");
    }
}

#[tokio::test]
async fn a_result_with_a_lifetime_of_its_own_does_not_keep_the_leases() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    assert_eq!((repo.by_version(1).await, repo.by_version(-1).await), (found(1, 1), Ok(None)));
    assert!((540_000..=600_000).contains(&millis_left(&server, 1)));
    assert!((60_000..=120_000).contains(&millis_left(&server, -1)));
}

#[tokio::test]
async fn a_short_lifetime_does_not_shorten_the_lease() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    let mut gate = repo.gate();
    let look = async {
        gate.reached().await;
        assert!(millis_left(&server, 1) > 20_000);
        gate.answer();
    };
    assert_eq!(tokio::join!(repo.short(1), look).0, found(1, 1));
    assert!(millis_left(&server, 1) <= 2000);
}

#[tokio::test]
async fn a_slow_load_gets_its_whole_lifetime() {
    let server = Server::start();
    let repo = Repo::at(server.url()).await;
    let mut gate = repo.gate();
    let call = repo.spawn_find(1);
    gate.reached().await;
    eventually("the load to be slow", async || millis_left(&server, 1) < 299_800).await;
    let answered = std::time::Instant::now();
    gate.answer();
    call.await.unwrap().unwrap();
    let (left, entry) = (millis_left(&server, 1), inspect(repo.find(1)).await.unwrap());
    let least = ms(299_950) - answered.elapsed();
    assert!(ms(left as u64) >= least && entry.time_left.unwrap() >= least, "{left} {entry:?}");
}

#[tokio::test(start_paused = true)]
async fn a_short_freshness_counts_from_the_end_of_the_load() {
    let repo = Repo::new(&Cache::memory());
    repo.set_delay(ms(70));
    repo.soon_stale(1).await.unwrap();
    assert_eq!(inspect(repo.soon_stale(1)).await.unwrap().time_left, Some(ms(1000)));
}

#[tokio::test]
async fn jitter_does_not_make_put_store_under_a_zero_ttl() {
    let repo = Repo::new(&Cache::memory());
    let _ = put(repo.jittered(1, Duration::ZERO), &Row { id: 1, version: 9 }).await;
    assert_eq!(inspect(repo.jittered(1, ms(60_000))).await.unwrap().state, EntryState::Missing);
}

#[tokio::test]
async fn a_lease_lives_a_day_at_most() {
    let server = Server::start();
    let (repo, month) = (Repo::at(server.url()).await, Duration::from_hours(30 * 24));
    let mut gate = repo.gate();
    let look = async {
        gate.reached().await;
        assert!(millis_left(&server, 1) <= 86_400_000);
        gate.answer();
    };
    assert_eq!(tokio::join!(repo.jittered(1, month), look).0, found(1, 1));
    assert!(ms(millis_left(&server, 1) as u64) >= month);
}
