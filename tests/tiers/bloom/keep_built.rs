//! `keep_built`, and both kinds of rebuild on a real database.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cache_runtime::{Bloom, BloomOn, BloomState, Cache, KeptBuilt, with_cache};
use futures_util::StreamExt;
use sqlx::sqlite::SqlitePoolOptions;
use testbed::eventually;
use tokio::time::sleep;

use super::{IDS, KNOWN, WIDE, refusals, rows, state};
use crate::site::Site;

/// Counts the times that any of its keepers has opened the stream.
#[derive(Clone, Default)]
struct Scans(Arc<AtomicUsize>);

impl Scans {
    /// The first `failures` scans fail.
    fn keep(&self, filter: &BloomOn, failures: usize) -> KeptBuilt {
        let scans = self.0.clone();
        filter.keep_built(move || {
            let fails = scans.fetch_add(1, Ordering::SeqCst) < failures;
            rows(KNOWN).map(move |id| if fails { Err(io::Error::other("no")) } else { id })
        })
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

async fn completion(filter: &BloomOn) {
    eventually("a whole filter", async || state(filter).await == Some(BloomState::Complete)).await;
}

on!([standalone, cluster]: one_of_many_processes_rebuilds_what_is_missing);

async fn one_of_many_processes_rebuilds_what_is_missing(site: Site) {
    let (filter, scans) = (WIDE.on(&site.cache), Scans::default());
    for peer in [site.peer().await, site.peer().await, site.peer().await] {
        scans.keep(&WIDE.on(&peer), 0);
    }
    completion(&filter).await;
    assert_eq!(scans.count(), 1);

    site.delete(&site.key("#bloom:{wide:16:9}"));
    completion(&filter).await;
    assert_eq!(scans.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn it_rebuilds_at_half_of_max_age_until_it_is_stopped() {
    static BRIEF: Bloom = Bloom::new("brief", 1000, 0.01).max_age(Duration::from_secs(100));
    let (filter, scans) = (BRIEF.on(&Cache::memory()), Scans::default());
    let keeper = scans.keep(&filter, 0);
    for _ in 0..28 {
        sleep(Duration::from_secs(10)).await;
        assert!(!filter.may_contain(&-1).await);
    }
    assert_eq!(scans.count(), 6);

    keeper.stop();
    sleep(Duration::from_secs(100)).await;
    assert_eq!((scans.count(), state(&filter).await), (6, Some(BloomState::Missing)));
}

#[tokio::test(start_paused = true)]
async fn it_outlasts_an_outage_and_a_failing_stream() {
    let (cache, scans) = (Cache::memory(), Scans::default());
    let outage = cache.simulate_outage();
    scans.keep(&IDS.on(&cache), 2);
    sleep(Duration::from_secs(30)).await;
    assert_eq!(scans.count(), 0, "the database is spared while nothing could be stored");

    drop(outage);
    sleep(Duration::from_secs(30)).await;
    assert_eq!((scans.count(), state(&IDS.on(&cache)).await), (3, Some(BloomState::Complete)));
}

#[tokio::test]
async fn both_take_a_stream_straight_from_sqlx() -> anyhow::Result<()> {
    const ALL_IDS: &str = "SELECT id FROM users";
    let pool = SqlitePoolOptions::new().max_connections(1).connect("sqlite::memory:").await?;
    let setup =
        "CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1), (2), (3)";
    sqlx::raw_sql(setup).execute(&pool).await?;

    let cache = Cache::memory();
    with_cache(&cache, async {
        WIDE.keep_built_from(pool.clone(), |pool| {
            sqlx::query_scalar::<_, i64>(ALL_IDS).fetch(pool)
        });
        IDS.rebuild(|| sqlx::query_scalar::<_, i64>(ALL_IDS).fetch(&pool)).await
    })
    .await?;
    for filter in [IDS.on(&cache), WIDE.on(&cache)] {
        completion(&filter).await;
        assert_eq!((refusals(&filter, 1..=3).await, refusals(&filter, 4..=6).await), (0, 3));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_panics_or_hangs_is_opened_again() {
    let (filter, mut scans) = (IDS.on(&Cache::memory()), 0);
    filter.keep_built(move || {
        scans += 1;
        match scans {
            1 => panic!("the first scan"),
            2 => futures_util::stream::pending().boxed(),
            _ => rows(KNOWN).boxed(),
        }
    });
    sleep(Duration::from_secs(2 * 3600)).await;
    assert_eq!(state(&filter).await, Some(BloomState::Complete));
}

#[tokio::test]
async fn ids_may_come_as_rows_of_one_column_or_as_text() {
    let filter = IDS.on(&Cache::memory());
    filter.rebuild(|| rows(KNOWN).map(|id| id.map(|id| (Some(id),)))).await.unwrap();
    filter.insert("5000").await.unwrap();
    assert_eq!(refusals(&filter, KNOWN.chain([5000, -1])).await, 1);
}
