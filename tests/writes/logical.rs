//! `guard = "logical"`: the old value at once, and one reload in the background.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use cache_runtime::{EntryState, cached, inspect, with_cache};
use futures_util::future::join_all;
use support::{Origin, PATIENT};
use testbed::eventually;

use crate::early::assert_backs_off;
use crate::guards::Guard::Logical;
use crate::world::{EXPIRED, Found, TTL, World, builder, in_both_worlds, unblocked, version};

in_both_worlds!(
    nobody_waits_for_the_one_refresh,
    failed_refreshes_back_off,
    a_refresh_that_panics_keeps_the_old_value,
    a_deleted_row_goes_at_the_next_refresh,
    stale_bounds_the_age_of_what_is_served,
    methods_refresh_on_copies_of_borrowed_arguments,
    a_refresh_inherits_the_callers_cache,
    shutdown_waits_for_a_refresh,
);
in_both_worlds!(builder().max_refreshes(3) => refreshes_are_bounded_in_number);
in_both_worlds!(builder().lease(Duration::from_millis(100)) =>
    a_hung_refresh_is_overtaken,
    a_key_that_always_hangs_is_retried_ever_less_often,
);
in_both_worlds!(builder().shutdown_timeout(Duration::from_millis(200)) =>
    shutdown_gives_up_on_a_hung_refresh,
);

async fn refreshed(world: &World, id: i64) {
    let is_fresh = async || world.entry(Logical, id).await.state == EntryState::Fresh;
    eventually("the refresh to be stored", is_fresh).await;
}

async fn nobody_waits_for_the_one_refresh(world: World) {
    world.outdate(Logical, 1, TTL * 100).await;
    let mut gate = world.origin.gate();
    for origin in [&world.origin, &world.elsewhere, &world.origin] {
        let callers = unblocked(join_all((0..50).map(|_| Logical.one(origin, 1)))).await;
        assert_eq!(callers, [version(1, 1); 50]);
        gate.reached().await;
    }
    let entry = world.entry(Logical, 1).await;
    assert_eq!((entry.state, entry.loading), (EntryState::Stale, true));
    gate.answer();
    refreshed(&world, 1).await;
    assert_eq!(Logical.one(&world.elsewhere, 1).await, version(1, 2));
    assert_eq!(world.origin.loads(), 2);
}

async fn failed_refreshes_back_off(world: World) {
    assert_backs_off(&world, Logical, EXPIRED).await;
}

async fn a_refresh_that_panics_keeps_the_old_value(world: World) {
    world.outdate(Logical, 1, EXPIRED).await;
    let start = Instant::now();
    world.origin.gate().panic();
    eventually("a second refresh", async || {
        let found = Logical.one(&world.origin, 1).await;
        assert!(found == version(1, 1) || found == version(1, 2));
        found == version(1, 2)
    })
    .await;
    assert!(start.elapsed() > Duration::from_millis(200), "the retry did not back off");
    assert_eq!(world.origin.loads(), 3);
}

#[cached(ttl = "10m", stale = "10m", guard = "logical", skip(origin), cache = &origin.cache)]
async fn bounded(origin: &Origin, id: i64) -> Found {
    origin.row(id).await
}

async fn a_deleted_row_goes_at_the_next_refresh(world: World) {
    let origin = &world.origin;
    assert_eq!([Logical.one(origin, 1).await, bounded(origin, 1).await], [version(1, 1); 2]);
    world.pass(EXPIRED).await;
    origin.delete(1);
    assert_eq!([Logical.one(origin, 1).await, bounded(origin, 1).await], [version(1, 1); 2]);
    world.refreshes_end().await;
    // With `null_ttl` the absence takes the value's place, and without it nothing does.
    assert_eq!(world.entry(Logical, 1).await.state, EntryState::Absent);
    assert_eq!(inspect(bounded(origin, 1)).await.unwrap().state, EntryState::Missing);
    assert_eq!([Logical.one(origin, 1).await, bounded(origin, 1).await], [Ok(None); 2]);
}

async fn stale_bounds_the_age_of_what_is_served(world: World) {
    bounded(&world.origin, 1).await.unwrap();
    world.pass(EXPIRED * 2).await;
    world.origin.update(1);
    assert_eq!(bounded(&world.origin, 1).await, version(1, 2));
}

#[async_trait]
trait Labels: Send + Sync {
    async fn label(&self, stem: &str, ids: &[i64], suffix: Option<&str>) -> String;
}

#[async_trait]
impl Labels for Origin {
    #[cached(ttl = "10m", guard = "logical")]
    async fn label(&self, stem: &str, ids: &[i64], suffix: Option<&str>) -> String {
        format!("{stem}{}{}", self.rows(ids).await.unwrap()[&1].version, suffix.unwrap_or(""))
    }
}

trait Versions {
    async fn version_of(&self, id: &str) -> u32;
}

impl Versions for Origin {
    #[cached(ttl = "10m", guard = "logical")]
    async fn version_of(&self, id: &str) -> u32 {
        self.row(id.parse().unwrap()).await.unwrap().unwrap().version
    }
}

async fn methods_refresh_on_copies_of_borrowed_arguments(world: World) {
    let labels: Arc<dyn Labels> = Arc::new(world.origin.clone());
    let both = async || {
        let (stem, ids, suffix) = (String::from("v"), Vec::from([1, 2]), String::from("!"));
        let label = labels.label(&stem, &ids, Some(&suffix)).await;
        (label, world.origin.version_of(&ids[0].to_string()).await)
    };
    both().await;
    world.pass(EXPIRED).await;
    world.origin.update(1);
    assert_eq!(both().await, ("v1!".into(), 1));
    world.refreshes_end().await;
    assert_eq!(both().await, ("v2!".into(), 2));
    assert_eq!(world.origin.loads(), 4);
}

async fn a_refresh_inherits_the_callers_cache(world: World) {
    #[cached(ttl = "10m", guard = "logical", skip(origin))]
    async fn outer(origin: &Origin) -> Found {
        inner(origin).await
    }
    #[cached(ttl = "1d", skip(origin))]
    async fn inner(origin: &Origin) -> Found {
        origin.row(1).await
    }
    let origin = &world.origin;
    with_cache(&origin.cache, async {
        outer(origin).await.unwrap();
        world.pass(EXPIRED).await;
        outer(origin).await.unwrap();
        world.refreshes_end().await;
        assert_eq!(inspect(outer(origin)).await.unwrap().state, EntryState::Fresh);
    })
    .await;
    assert_eq!(origin.loads(), 1);
}

async fn refreshes_are_bounded_in_number(world: World) {
    let (origin, ids) = (&world.origin, Vec::from_iter(1..=20));
    Logical.many(origin, &ids).await.unwrap();
    world.pass(EXPIRED).await;
    let mut gates = [(); 3].map(|()| origin.gate());
    for &id in &ids {
        assert_eq!(unblocked(Logical.one(origin, id)).await, version(id, 1));
    }
    join_all(gates.iter_mut().map(|gate| gate.reached())).await;
    drop(gates);
    world.refreshes_end().await;
    assert_eq!(origin.loads(), 1 + 3);
    // One that found no room gets its turn at a later call.
    Logical.one(origin, 20).await.unwrap();
    refreshed(&world, 20).await;
}

#[cached(ttl = "10m", guard = "logical", max_wait = "200ms", skip(origin), cache = &origin.cache)]
async fn impatient(origin: &Origin) -> Found {
    origin.row(1).await
}

async fn a_hung_refresh_is_overtaken(world: World) {
    let origin = &world.origin;
    impatient(origin).await.unwrap();
    world.pass(EXPIRED).await;
    let mut hung = origin.gate();
    impatient(origin).await.unwrap();
    hung.reached().await;
    origin.update(1);
    eventually("another refresh", async || impatient(origin).await == version(1, 2)).await;
    hung.answer();
    world.refreshes_end().await;
    assert_eq!(impatient(origin).await, version(1, 2));
}

/// Otherwise a few such keys would soon take all the room that refreshes have.
async fn a_key_that_always_hangs_is_retried_ever_less_often(world: World) {
    let origin = &world.origin;
    impatient(origin).await.unwrap();
    world.pass(EXPIRED).await;
    let (_gates, start) = ([(); 5].map(|()| origin.gate()), Instant::now());
    eventually("four hung refreshes", async || {
        assert_eq!(impatient(origin).await, version(1, 1));
        origin.running() >= 4
    })
    .await;
    assert!(start.elapsed() >= Duration::from_millis(200 + 400 + 800), "{:?}", start.elapsed());
}

async fn shutdown_waits_for_a_refresh(world: World) {
    world.outdate(Logical, 1, EXPIRED).await;
    let mut gate = world.origin.gate();
    Logical.one(&world.origin, 1).await.unwrap();
    gate.reached().await;
    let mut shutdown = Box::pin(world.origin.cache.shutdown());
    assert!(futures_util::poll!(&mut shutdown).is_pending());
    gate.answer();
    shutdown.await.unwrap();
    assert_eq!(world.entry(Logical, 1).await.state, EntryState::Fresh);
}

async fn shutdown_gives_up_on_a_hung_refresh(world: World) {
    world.outdate(Logical, 1, EXPIRED).await;
    let mut gate = world.origin.gate();
    Logical.one(&world.origin, 1).await.unwrap();
    gate.reached().await;
    tokio::time::timeout(PATIENT, world.origin.cache.shutdown()).await.unwrap().unwrap();
    assert_eq!(Logical.one(&world.origin, 1).await, version(1, 1));
}
