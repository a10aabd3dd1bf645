//! Acting on an entry by writing its call: `invalidate`, `put`, `refresh` and `inspect`.

use std::time::Duration;

use cache_runtime::{
    Cache, CacheScope, EntryState, cached, inspect, invalidate, invalidate_all, put, refresh,
};
use support::{Failure, Origin, Row};
use testbed::eventually;

use crate::guards::Guard::{Mutex, Stale, Unstored};
use crate::guards::{Guard, plain, rows};
use crate::world::{
    EXPIRED, Found, TTL, World, builder, in_both_worlds, round_trips, unblocked, version,
};

in_both_worlds!(
    a_future_that_is_no_cached_call_is_refused,
    invalidate_key_takes_the_scope_and_the_arguments,
    put_stores_without_a_load,
    a_put_that_cannot_store_invalidates,
    what_an_outage_keeps_from_the_store_is_invalidated_after_it,
    refresh_stores_while_others_get_the_old_value,
    a_failed_refresh_returns_its_error_and_keeps_the_value,
    a_refresh_that_is_not_stored_deletes_the_old_value,
    inspect_tells_each_state_apart,
);
in_both_worlds!(builder().max_queued_invalidations(2) => invalidate_all_takes_only_what_it_names);

const SEVENTH: Row = Row { id: 1, version: 7 };

async fn invalidate_all_takes_only_what_it_names(world: World) {
    let origin = &world.origin;
    Mutex.many(origin, &[1, 2, 3, 4, 5]).await.unwrap();
    invalidate_all([1, 2, 4].map(|id| Mutex.one(origin, id))).await.unwrap();
    Mutex.many(&world.elsewhere, &[1, 2, 3, 4, 5]).await.unwrap();
    assert_eq!(origin.queries()[1..], [[1, 2, 4]]);
}

#[tokio::test]
async fn invalidate_all_is_one_round_trip() {
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    Mutex.many(&origin, &Vec::from_iter(1..=100)).await.unwrap();
    let all = async || invalidate_all((1..=100).map(|id| Mutex.one(&origin, id))).await.unwrap();
    assert_eq!(round_trips(&proxy, all).await, 1);
    assert_eq!(world.server().keys("cache:row:*"), [""; 0]);
}

async fn a_future_that_is_no_cached_call_is_refused(world: World) {
    let origin = &world.origin;
    Mutex.one(origin, 1).await.unwrap();
    assert!(invalidate(async { 1 }).await.unwrap_err().is_misuse());
    assert!(
        invalidate(async { Mutex.one(origin, 1).await.is_ok() }).await.unwrap_err().is_misuse()
    );
    assert!(inspect(Mutex.many(origin, &[1, 2])).await.unwrap_err().is_misuse());
    assert_eq!(world.entry(Mutex, 1).await.state, EntryState::Fresh);

    let calls = [Box::pin(async { Ok(None) }), Mutex.one(origin, 1)];
    assert!(invalidate_all(calls).await.unwrap_err().is_misuse());
    assert_eq!(world.entry(Mutex, 1).await.state, EntryState::Missing);
}

struct Tenant(&'static str, Origin);

impl CacheScope for Tenant {
    fn scope(&self) -> impl serde::Serialize {
        self.0
    }

    fn cache(&self) -> Option<&Cache> {
        Some(&self.1.cache)
    }
}

impl Tenant {
    #[cached(name = "tenant:row", ttl = "10m")]
    async fn find(&self, id: i64, _language: &str) -> Found {
        self.1.row(id).await
    }
}

async fn invalidate_key_takes_the_scope_and_the_arguments(world: World) {
    let [ours, theirs] = ["a:1", "b"].map(|name| Tenant(name, world.origin.clone()));
    let all =
        async || [ours.find(1, "en").await, ours.find(1, "de").await, theirs.find(1, "en").await];
    assert_eq!(all().await, [version(1, 1); 3]);
    world.origin.update(1);
    let cache = &world.elsewhere.cache;
    cache.invalidate_key("tenant:row", &("a:1", 1u8, "en")).await.unwrap();
    assert_eq!(all().await, [version(1, 2), version(1, 1), version(1, 1)]);
    assert!(cache.invalidate_key("", &(1,)).await.unwrap_err().is_misuse());
}

async fn put_stores_without_a_load(world: World) {
    for (id, guard) in (1..).zip(Guard::ALL) {
        for row in [7, 8].map(|version| Row { id, version }) {
            put(guard.one(&world.origin, id), &row).await.unwrap();
            assert_eq!(guard.one(&world.elsewhere, id).await, Ok(Some(row)));
        }
    }
    put(Mutex.many(&world.origin, &[1]), &SEVENTH).await.unwrap();
    assert_eq!(Mutex.one(&world.origin, 1).await, version(1, 7));
    assert_eq!(world.origin.loads(), 0);
    // It has the function's lifetime and tags.
    assert!(world.entry(Mutex, 1).await.time_left.unwrap() > TTL * 4 / 5);
    world.origin.cache.invalidate_tag("row:1").await.unwrap();
    assert_eq!(Mutex.one(&world.origin, 1).await, version(1, 1));
}

async fn a_put_that_cannot_store_invalidates(world: World) {
    let origin = &world.origin;
    Mutex.many(origin, &[1, 2, 3, 4]).await.unwrap();
    let error = put(Mutex.one(origin, 1), &String::from("seven")).await.unwrap_err();
    assert!(error.is_misuse() && error.to_string().contains("Row"), "{error}");
    assert!(put(Mutex.many(origin, &[2, 3]), &SEVENTH).await.unwrap_err().is_misuse());
    put(Unstored.one(origin, 4), &SEVENTH).await.unwrap();
    for id in 1..=4 {
        assert_eq!(world.entry(Mutex, id).await.state, EntryState::Missing, "{id}");
    }
}

#[tokio::test]
async fn a_put_into_a_full_redis_invalidates() {
    let world = World::redis().await;
    plain(world.origin.clone(), 1).await.unwrap();
    world.server().run(&["CONFIG", "SET", "maxmemory", "1"]);
    put(plain(world.origin.clone(), 1), &SEVENTH).await.unwrap();
    assert_eq!(world.server().keys("*"), [""; 0]);
}

async fn what_an_outage_keeps_from_the_store_is_invalidated_after_it(world: World) {
    let origin = &world.origin;
    Mutex.many(origin, &[1, 2]).await.unwrap();
    let outage = origin.cache.simulate_outage();
    assert!(put(Mutex.one(origin, 1), &origin.update(1)).await.unwrap_err().is_queued());
    origin.update(2);
    assert_eq!(refresh(Mutex.one(origin, 2)).await, version(2, 2));
    assert!(inspect(Mutex.one(origin, 3)).await.unwrap_err().is_unavailable());
    drop(outage);
    let both = async || Mutex.many(&world.elsewhere, &[1, 2]).await == rows([(1, 2), (2, 2)]);
    eventually("the queue to be delivered", both).await;
}

async fn refresh_stores_while_others_get_the_old_value(world: World) {
    for (id, guard) in (1..).zip(Guard::ALL) {
        world.outdate(guard, id, Duration::ZERO).await;
        let mut gate = world.origin.gate();
        let refresher = tokio::spawn(refresh(guard.one(&world.origin, id)));
        gate.reached().await;
        assert_eq!(unblocked(guard.one(&world.elsewhere, id)).await, version(id, 1));
        gate.answer();
        assert_eq!(refresher.await.unwrap(), version(id, 2));
        assert_eq!(guard.one(&world.elsewhere, id).await, version(id, 2));
    }
    assert_eq!(refresh(Mutex.many(&world.origin, &[3, 9])).await, rows([(3, 2), (9, 1)]));
    assert_eq!(world.origin.queries()[10..], [[3, 9]]);
}

async fn a_failed_refresh_returns_its_error_and_keeps_the_value(world: World) {
    world.outdate(Stale, 1, Duration::ZERO).await;
    world.origin.gate().fail();
    assert_eq!(refresh(Stale.one(&world.origin, 1)).await, Err(Failure(2)));
    assert_eq!(Stale.one(&world.origin, 1).await, version(1, 1));
}

async fn a_refresh_that_is_not_stored_deletes_the_old_value(world: World) {
    let find = || plain(world.origin.clone(), 1);
    find().await.unwrap();
    world.origin.delete(1);
    assert_eq!(refresh(find()).await, Ok(None));
    assert_eq!(inspect(find()).await.unwrap().state, EntryState::Missing);
}

async fn inspect_tells_each_state_apart(world: World) {
    let (origin, state) = (&world.origin, async |id| world.entry(Stale, id).await.state);
    let missing = world.entry(Stale, 1).await;
    assert_eq!((&*missing.key, missing.state), ("cache:row:1", EntryState::Missing));
    assert_eq!((missing.age, missing.time_left, missing.size), (None, None, None));
    assert!(!missing.loading && origin.loads() == 0);

    Stale.many(origin, &[1, -1]).await.unwrap();
    assert_eq!([state(1).await, state(-1).await], [EntryState::Fresh, EntryState::Absent]);
    world.pass(TTL / 2).await;
    let entry = world.entry(Stale, 1).await;
    assert!(entry.age.unwrap() > TTL * 49 / 100 && entry.size.unwrap() > 0, "{entry:?}");
    assert_eq!(entry.age.unwrap() + entry.time_left.unwrap(), TTL);

    world.pass(EXPIRED).await;
    let entry = world.entry(Stale, 1).await;
    assert_eq!((entry.state, entry.time_left), (EntryState::Stale, Some(Duration::ZERO)));
    origin.cache.invalidate_tag("rows").await.unwrap();
    assert_eq!(state(1).await, EntryState::Invalid);
}

#[tokio::test]
async fn inspect_gives_the_key_and_size_that_redis_has() {
    let world = World::redis().await;
    Mutex.one(&world.origin, 1).await.unwrap();
    let entry = world.entry(Mutex, 1).await;
    assert_eq!(entry.size, Some(world.server().query(&["STRLEN", &entry.key])));
}
