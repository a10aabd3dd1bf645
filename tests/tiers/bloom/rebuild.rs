//! `rebuild` and `info`.

use std::io;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use cache_runtime::{BloomState, Cache};
use futures_util::{FutureExt, StreamExt, stream};
use serde::{Serialize, Serializer};
use support::connect;
use testbed::{Server, Worker, eventually};

use super::{IDS, KNOWN, Midway, NEW, SHARD, WIDE, built, refusals, rows, state};
use crate::site::{Site, runtime};

on!([memory, standalone, cluster]:
    readers_and_inserts_carry_on_and_deleted_ids_leave,
    inserts_that_race_rebuilds_are_never_refused,
    one_rebuild_runs_at_a_time,
    a_failing_stream_leaves_the_old_build,
    a_cancelled_rebuild_frees_the_lock,
    info_tells_state_age_size_and_fill,
);

async fn readers_and_inserts_carry_on_and_deleted_ids_leave(site: Site) {
    let (filter, elsewhere) = (WIDE.on(&site.cache), WIDE.on(&site.peer().await));
    filter.rebuild(|| rows(1..=300)).await.unwrap();
    let rebuild = Midway::of(&filter).await;
    elsewhere.insert_all(NEW..NEW + 100).await.unwrap();
    assert_eq!(refusals(&elsewhere, (1..=300).chain(NEW..NEW + 100)).await, 0);
    assert_eq!(refusals(&elsewhere, -100..0).await, 100);

    assert_eq!(rebuild.finish().await.unwrap().shards_published, 16);
    assert_eq!(refusals(&elsewhere, KNOWN.chain(NEW..NEW + 100)).await, 0);
    assert_eq!(refusals(&elsewhere, 201..=300).await, 100);
}

async fn inserts_that_race_rebuilds_are_never_refused(site: Site) {
    let (filter, elsewhere) = (WIDE.on(&site.cache), WIDE.on(&site.peer().await));
    let committed = AtomicI64::new(0);
    let everything = || 1..=committed.load(Ordering::SeqCst);
    let write = async || {
        let id = committed.fetch_add(1, Ordering::SeqCst) + 1;
        elsewhere.insert(&id).await.unwrap();
        assert!(elsewhere.may_contain(&id).await);
        tokio::task::yield_now().await;
    };
    for _ in 0..4 {
        let mut rebuild = filter.rebuild(|| rows(everything()));
        write().await;
        // One step of the rebuild for each write, whatever the speed of either.
        while futures_util::poll!(&mut rebuild).map(Result::unwrap).is_pending() {
            write().await;
        }
        assert_eq!(refusals(&filter, everything()).await, 0);
    }
}

async fn one_rebuild_runs_at_a_time(site: Site) {
    let (filter, elsewhere) = (IDS.on(&site.cache), IDS.on(&site.peer().await));
    let first = Midway::of(&filter).await;
    for _ in 0..2 {
        assert!(elsewhere.rebuild(|| rows([])).await.unwrap_err().is_rebuild_running());
    }
    assert!(elsewhere.info().await.unwrap().rebuilding);
    first.finish().await.unwrap();
    elsewhere.rebuild(|| rows([])).await.unwrap();
    assert_eq!(refusals(&filter, KNOWN).await, 200);
}

async fn a_failing_stream_leaves_the_old_build(site: Site) {
    let filter = WIDE.on(&site.cache);
    filter.rebuild(|| rows(1..=300)).await.unwrap();
    let error = Midway::of(&filter).await.fail().await;
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "the database is gone");
    assert_eq!(refusals(&filter, 1..=300).await, 0);
    let info = filter.info().await.unwrap();
    assert_eq!((info.state, info.rebuilding), (BloomState::Complete, false));
}

async fn a_cancelled_rebuild_frees_the_lock(site: Site) {
    let filter = IDS.on(&site.cache);
    let rebuild = Midway::of(&filter).await;
    rebuild.task.abort();
    assert!(rebuild.task.await.unwrap_err().is_cancelled());
    assert_eq!(state(&filter).await, Some(BloomState::Missing));
    filter.rebuild(|| rows(KNOWN)).await.unwrap();
}

async fn info_tells_state_age_size_and_fill(site: Site) {
    let filter = IDS.on(&site.cache);
    let none = filter.info().await.unwrap();
    assert_eq!((none.state, none.rebuilding, none.age), (BloomState::Missing, false, None));
    assert_eq!((none.size, none.fill, none.false_positive_rate), (0, 0.0, 1.0));

    filter.rebuild(|| rows(1..=10_000)).await.unwrap();
    let full = filter.info().await.unwrap();
    assert_eq!((full.state, full.size), (BloomState::Complete, 13_088));
    assert!(full.age.unwrap() < Duration::from_secs(600), "{full:?}");
    assert!((0.45..0.55).contains(&full.fill), "{full:?}");
    assert!((0.005..0.01).contains(&full.false_positive_rate), "{full:?}");
    assert_eq!(serde_json::to_value(full).unwrap()["state"], "complete");

    let _outage = site.cache.simulate_outage();
    assert!(filter.info().await.unwrap_err().is_unavailable());
    assert!(filter.rebuild(|| rows(KNOWN)).await.unwrap_err().is_unavailable());
}

#[tokio::test]
async fn insert_all_takes_more_ids_than_one_trip_carries() {
    let server = Server::start();
    let filter = built(&WIDE, &connect(server.url()).await).await;
    filter.insert_all(NEW..NEW + 10_500).await.unwrap();
    assert_eq!(refusals(&filter, (NEW..NEW + 10_500).step_by(7)).await, 0);
    assert_eq!(refusals(&filter, -100..0).await, 100);
}

#[tokio::test]
async fn an_error_ends_the_rebuild_without_waiting_for_more_ids() {
    let failing = stream::iter([Ok(1), Err(io::Error::other("no"))]).chain(stream::pending());
    let outcome = IDS.on(&Cache::memory()).rebuild(|| failing).now_or_never();
    assert!(matches!(outcome, Some(Err(_))));
}

#[tokio::test]
async fn an_id_that_does_not_serialize_is_an_error_and_may_exist() {
    struct Id(i64);
    impl Serialize for Id {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            if self.0 == 0 {
                Err(serde::ser::Error::custom("zero"))
            } else {
                self.0.serialize(serializer)
            }
        }
    }

    let filter = built(&IDS, &Cache::memory()).await;
    let unfit = || stream::iter([Id(1), Id(0)].map(io::Result::Ok));
    assert!(filter.rebuild(unfit).await.unwrap_err().is_misuse());
    assert!(filter.insert_all([Id(0), Id(NEW)]).await.unwrap_err().is_misuse());
    assert!(filter.may_contain(&Id(0)).await);
    assert_eq!(refusals(&filter, KNOWN.chain([NEW])).await, 0);
}

#[test]
fn a_rebuild_reports_progress_and_keeps_no_ids() {
    let runtime = runtime();
    let (report, reports) = mpsc::channel();
    let rebuild = IDS.on(&Cache::memory()).rebuild(|| rows(0..300_000));
    let rebuild =
        rebuild.on_progress(move |at| report.send((at.ids, at.shards_published)).unwrap());
    let heap = allocation_counter::measure(|| _ = runtime.block_on(rebuild).unwrap());
    assert_eq!(Vec::from_iter(reports), [(131_072, 0), (262_144, 0), (300_000, 1)]);
    assert!(heap.bytes_max < 200_000, "{heap:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_rebuild_keeps_its_keys_alive() {
    let filter = IDS.on(&Cache::memory());
    let rebuild = Midway::of(&filter).await;
    filter.insert(&NEW).await.unwrap();
    tokio::time::sleep(Duration::from_secs(600)).await;
    rebuild.finish().await.unwrap();
    assert_eq!(refusals(&filter, [NEW, -1]).await, 1);
}

#[tokio::test]
async fn a_killed_rebuild_publishes_nothing_and_its_keys_expire() {
    if let Some(mut parent) = Worker::parent() {
        let cache = support::builder().lease(Duration::from_secs(1)).connect(parent.url());
        let _rebuild = Midway::of(&IDS.on(&cache.await.unwrap())).await;
        parent.send("midway");
        parent.recv().await;
        return;
    }
    let server = Server::start();
    let filter = IDS.on(&connect(server.url()).await);
    filter.rebuild(|| rows(1..=300)).await.unwrap();
    let mut worker = Worker::spawn("builder", &server.url());
    assert_eq!(worker.recv().await, "midway");
    filter.insert(&NEW).await.unwrap();
    assert_eq!(server.keys("*").len(), 3);
    worker.kill();

    eventually("its keys to expire", async || server.keys("*") == [SHARD]).await;
    assert_eq!(refusals(&filter, (1..=300).chain([NEW])).await, 0);
    filter.rebuild(|| rows(KNOWN)).await.unwrap();
}
