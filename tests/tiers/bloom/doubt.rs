//! Only a filter that is provably whole says "absent".

use std::time::Duration;

use cache_runtime::{Bloom, BloomState, Cache};
use futures_util::poll;
use support::{Origin, connect};
use testbed::{Proxy, Server, eventually};

use super::{IDS, KNOWN, Midway, NEW, SHARD, Users, WIDE, built, refusals, rows, state};
use crate::site::Site;

on!([memory, standalone, cluster]:
    before_the_first_build_everything_may_exist,
    an_insert_in_an_outage_drops_its_shard,
    two_builds_that_disagree_on_the_parameters_hide_nothing,
);

async fn before_the_first_build_everything_may_exist(site: Site) {
    let filter = WIDE.on(&site.cache);
    filter.insert_all(1..=100).await.unwrap();
    assert_eq!(refusals(&filter, -200..=200).await, 0);

    let first = Midway::of(&filter).await;
    filter.insert(&NEW).await.unwrap();
    assert_eq!(refusals(&filter, -200..=200).await, 0);
    first.finish().await.unwrap();
    assert_eq!(refusals(&filter, -200..0).await, 200);
}

async fn an_insert_in_an_outage_drops_its_shard(site: Site) {
    let filter = built(&WIDE, &site.cache).await;
    let elsewhere = WIDE.on(&site.peer().await);
    let outage = site.cache.simulate_outage();
    assert!(filter.insert(&NEW).await.unwrap_err().is_queued());
    assert!(filter.may_contain(&NEW).await);
    drop(outage);
    assert!(filter.may_contain(&NEW).await);

    site.cache.shutdown().await.unwrap();
    assert!(elsewhere.may_contain(&NEW).await);
    assert_eq!(state(&elsewhere).await, Some(BloomState::Partial));
}

async fn two_builds_that_disagree_on_the_parameters_hide_nothing(site: Site) {
    static OTHER_SIZE: Bloom = Bloom::new("ids", 20_000, 0.01);
    static OTHER_RATE: Bloom = Bloom::new("ids", 10_000, 0.001);
    static OTHER_SHARDS: Bloom = Bloom::new("ids", 1_000_000, 0.03);

    let peer = site.peer().await;
    for other in [&OTHER_SIZE, &OTHER_RATE, &OTHER_SHARDS] {
        let (ours, theirs) = (IDS.on(&site.cache), other.on(&peer));
        for (builder, inserter) in [(&ours, &theirs), (&theirs, &ours)] {
            let both_know = async |id| {
                let ids = || KNOWN.chain([id]);
                assert_eq!(refusals(builder, ids()).await + refusals(inserter, ids()).await, 0);
            };
            builder.rebuild(|| rows(KNOWN)).await.unwrap();
            both_know(1).await;
            inserter.insert(&NEW).await.unwrap();
            both_know(NEW).await;

            let rebuild = Midway::of(builder).await;
            inserter.insert(&(NEW + 1)).await.unwrap();
            assert!(rebuild.finish().await.unwrap_err().is_unavailable());
            both_know(NEW + 1).await;
        }
    }
}

on!([standalone, cluster]:
    an_evicted_shard_says_maybe_and_inserts_do_not_bring_it_back,
    any_key_may_be_evicted_during_a_rebuild,
);

async fn an_evicted_shard_says_maybe_and_inserts_do_not_bring_it_back(site: Site) {
    let filter = built(&WIDE, &site.cache).await;
    site.delete(&site.key("#bloom:{wide:16:3}"));
    filter.insert_all(NEW..NEW + 200).await.unwrap();
    assert_eq!(refusals(&filter, KNOWN.chain(NEW..NEW + 200)).await, 0);
    assert_eq!(site.keys("#bloom:*").len(), 15);
    assert!((150..200).contains(&refusals(&filter, -200..0).await), "the other shards still work");
}

async fn any_key_may_be_evicted_during_a_rebuild(site: Site) {
    let (live, scratch, lock) = ("{ids:1:0}", "{ids:1:0}:next", "{ids:lock}");
    for evicted in [&[live][..], &[scratch], &[lock], &[live, scratch], &[live, scratch, lock]] {
        let filter = built(&IDS, &site.cache).await;
        let rebuild = Midway::of(&filter).await;
        filter.insert(&NEW).await.unwrap();
        evicted.iter().for_each(|key| site.delete(&site.key(&format!("#bloom:{key}"))));
        filter.insert(&(NEW + 1)).await.unwrap();

        let outcome = rebuild.finish().await;
        assert!(outcome.is_err() || !evicted.contains(&scratch), "{evicted:?}");
        assert_eq!(refusals(&filter, KNOWN.chain([NEW, NEW + 1])).await, 0, "{evicted:?}");
    }
}

#[tokio::test]
async fn a_rebuild_that_lost_its_lock_cannot_publish_over_its_successor() {
    let server = Server::start();
    let filter = IDS.on(&connect(server.url()).await);
    let first = Midway::of(&filter).await;
    filter.insert(&NEW).await.unwrap();
    server.run(&["DEL", "cache:#bloom:{ids:lock}"]);
    let second = Midway::of(&filter).await;
    assert!(first.finish().await.is_err());
    assert!(filter.may_contain(&NEW).await);
    assert!(filter.info().await.unwrap().rebuilding, "the first left the second's keys alone");
    second.finish().await.unwrap();
}

#[tokio::test]
async fn an_embedded_store_too_small_for_the_filter_hides_nothing() {
    let cache = Cache::builder().memory_capacity(512 << 10).connect("memory://").await.unwrap();
    let filter = WIDE.on(&cache);
    let _ = filter.rebuild(|| rows(KNOWN)).await;
    filter.insert_all(NEW..NEW + 200).await.unwrap();
    assert_ne!(state(&filter).await, Some(BloomState::Complete));
    assert_eq!(refusals(&filter, KNOWN.chain(NEW..NEW + 200)).await, 0);
}

#[tokio::test]
async fn anything_else_at_a_shards_key_says_maybe() {
    let server = Server::start();
    let zeroes = "\0".repeat(20_000);
    for intruder in [["SET", SHARD, "short"], ["SET", SHARD, &zeroes], ["LPUSH", SHARD, "x"]] {
        let filter = built(&IDS, &connect(server.url()).await).await;
        server.run(&["DEL", SHARD]);
        server.run(&intruder);
        assert_eq!(refusals(&filter, KNOWN).await, 0);
        assert_eq!(state(&filter).await, Some(BloomState::Missing));
        filter.insert(&NEW).await.unwrap();
        assert_eq!(refusals(&filter, KNOWN).await, 0);
    }
}

#[tokio::test]
async fn an_insert_that_a_full_redis_refuses_drops_the_shard_and_the_rebuild() {
    let server = Server::start();
    let filter = built(&IDS, &connect(server.url()).await).await;
    let elsewhere = IDS.on(&connect(server.url()).await);
    let rebuild = Midway::of(&elsewhere).await;
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(!filter.may_contain(&NEW).await, "a full Redis still answers");

    filter.insert(&NEW).await.unwrap();
    assert!(elsewhere.may_contain(&NEW).await);
    server.run(&["CONFIG", "SET", "maxmemory", "0"]);
    assert!(rebuild.finish().await.is_err());
    assert!(elsewhere.may_contain(&NEW).await);
}

#[tokio::test]
async fn an_insert_that_is_cut_off_is_made_good_even_after_a_rebuild_has_missed_it() {
    // Before the scratch key is reached, and between it and the live shard.
    for step in [1, 2] {
        let server = Server::start();
        let proxy = Proxy::start(&server);
        let users = Users(Origin::new(&connect(proxy.url()).await));
        let elsewhere = built(&IDS, &connect(server.url()).await).await;
        let rebuild = Midway::of(&elsewhere).await;

        proxy.refuse_connections();
        let _cut = proxy.when_sent("{ids:1:0}").nth(step).cut();
        assert!(IDS.on(&users.0.cache).insert(&NEW).await.unwrap_err().is_queued());
        assert!(users.find(NEW).await.unwrap().is_some());
        rebuild.finish().await.unwrap();

        proxy.resume();
        assert!(users.find(NEW).await.unwrap().is_some());
        eventually("the queue to empty", async || users.0.cache.health().await.is_ready()).await;
        assert!(elsewhere.may_contain(&NEW).await);
    }
}

#[tokio::test]
async fn a_cancelled_insert_hides_nothing() {
    let server = Server::start();
    let cache = connect(server.url()).await;
    let filter = built(&IDS, &cache).await;
    assert!(poll!(Box::pin(filter.insert(&NEW))).is_pending());
    assert!(filter.may_contain(&NEW).await);
    cache.shutdown().await.unwrap();
    assert!(IDS.on(&connect(server.url()).await).may_contain(&NEW).await);
}

#[tokio::test]
async fn a_queue_that_overflows_still_drops_every_shard_owed() {
    let server = Server::start();
    let cache = support::builder().max_queued_invalidations(4).connect(server.url()).await.unwrap();
    let filter = built(&WIDE, &cache).await;
    let outage = cache.simulate_outage();
    assert!(filter.insert_all(NEW..NEW + 20).await.unwrap_err().is_queued());
    drop(outage);
    assert_eq!(refusals(&filter, NEW..NEW + 20).await, 0);
    cache.shutdown().await.unwrap();
    assert_eq!(refusals(&filter, NEW..NEW + 20).await, 0);
}

#[tokio::test]
async fn a_user_who_may_not_run_info_gets_no_filter() {
    let server = Server::start();
    built(&IDS, &connect(server.url()).await).await;
    server.run(&["ACL", "SETUSER", "default", "-info"]);
    let filter = IDS.on(&connect(server.url()).await);
    assert!(filter.may_contain(&-1).await);
    assert!(filter.rebuild(|| rows(KNOWN)).await.unwrap_err().to_string().contains("INFO"));
}

#[tokio::test(start_paused = true)]
async fn a_build_is_trusted_for_max_age_however_many_inserts_follow() {
    static HOURLY: Bloom = Bloom::new("hourly", 1000, 0.01).max_age(Duration::from_secs(3600));
    let filter = built(&HOURLY, &Cache::memory()).await;
    tokio::time::advance(Duration::from_secs(3599)).await;
    filter.insert(&NEW).await.unwrap();
    assert!(!filter.may_contain(&-1).await);
    assert_eq!(filter.info().await.unwrap().age, Some(Duration::from_secs(3599)));
    tokio::time::advance(Duration::from_secs(1)).await;
    assert!(filter.may_contain(&-1).await);
}
