//! `guard = "early"`: one caller reloads inline, in the last fifth of an entry's life.

use std::time::{Duration, Instant};

use cache_runtime::EntryState;
use futures_util::future::join_all;
use testbed::eventually;

use crate::guards::Guard::{self, Early};
use crate::world::{
    AGEING, EXPIRED, TTL, World, in_both_worlds, stats, unblocked, version, waiting,
};

in_both_worlds!(
    nothing_reloads_before_the_last_fifth,
    one_caller_reloads_and_the_others_do_not_wait,
    an_expired_entry_is_a_miss,
    a_failed_reload_returns_the_current_value,
    a_reload_that_panics_or_is_cancelled_keeps_the_value,
    failed_reloads_back_off,
    a_deleted_row_goes_at_the_next_reload,
    an_absence_is_not_reloaded_early,
);

async fn nothing_reloads_before_the_last_fifth(world: World) {
    world.outdate(Early, 1, TTL * 7 / 10).await;
    assert_eq!(Early.one(&world.origin, 1).await, version(1, 1));
    world.pass(TTL / 10).await;
    assert_eq!(Early.one(&world.origin, 1).await, version(1, 2));
    assert!(world.entry(Early, 1).await.time_left.unwrap() > TTL * 9 / 10);
}

async fn one_caller_reloads_and_the_others_do_not_wait(world: World) {
    world.outdate(Early, 1, AGEING).await;
    let mut gate = world.origin.gate();
    let reloader = tokio::spawn(Early.one(&world.origin, 1));
    gate.reached().await;
    for origin in [&world.origin, &world.elsewhere] {
        let others = unblocked(join_all((0..50).map(|_| Early.one(origin, 1)))).await;
        assert_eq!(others, [version(1, 1); 50]);
    }
    gate.answer();
    assert_eq!(reloader.await.unwrap(), version(1, 2));
    assert_eq!(Early.one(&world.elsewhere, 1).await, version(1, 2));
    assert_eq!((world.origin.loads(), stats(&world.origin).refreshes), (2, 1));
}

async fn an_expired_entry_is_a_miss(world: World) {
    world.outdate(Early, 1, EXPIRED).await;
    let mut gate = world.origin.gate();
    let loader = tokio::spawn(Early.one(&world.origin, 1));
    gate.reached().await;
    let waiter = waiting(&world.elsewhere, Early.one(&world.elsewhere, 1)).await;
    gate.answer();
    assert_eq!([loader.await.unwrap(), waiter.await.unwrap()], [version(1, 2); 2]);
    assert_eq!(world.origin.loads(), 2);
}

async fn a_failed_reload_returns_the_current_value(world: World) {
    world.outdate(Early, 1, AGEING).await;
    world.origin.set_failing(true);
    assert_eq!(Early.one(&world.origin, 1).await, version(1, 1));
    let entry = world.entry(Early, 1).await;
    assert_eq!((entry.state, entry.loading, world.origin.loads()), (EntryState::Fresh, false, 2));
}

async fn a_reload_that_panics_or_is_cancelled_keeps_the_value(world: World) {
    for (id, panics) in [(1, true), (2, false)] {
        world.outdate(Early, id, AGEING).await;
        let mut gate = world.origin.gate();
        let reloader = tokio::spawn(Early.one(&world.origin, id));
        gate.reached().await;
        if panics {
            gate.panic();
        } else {
            reloader.abort();
        }
        assert_eq!(reloader.await.unwrap_err().is_panic(), panics);
        let entry = world.entry(Early, id).await;
        assert_eq!((entry.state, entry.loading), (EntryState::Fresh, false));
        eventually("a retry", async || Early.one(&world.origin, id).await == version(id, 2)).await;
    }
}

async fn failed_reloads_back_off(world: World) {
    assert_backs_off(&world, Early, AGEING).await;
}

/// Calls without pause through two caches while the origin fails, and then lets it recover.
pub async fn assert_backs_off(world: &World, guard: Guard, age: Duration) {
    world.outdate(guard, 1, age).await;
    world.origin.set_failing(true);
    let start = Instant::now();
    eventually("three failed reloads", async || {
        for origin in [&world.origin, &world.elsewhere] {
            assert_eq!(guard.one(origin, 1).await, version(1, 1));
        }
        world.origin.loads() > 3
    })
    .await;
    // The pauses are 250 and 500 ms, by the store's clock.
    assert!(start.elapsed() > Duration::from_millis(650), "only {:?}", start.elapsed());
    world.origin.set_failing(false);
    eventually("a reload", async || guard.one(&world.origin, 1).await == version(1, 2)).await;
}

async fn a_deleted_row_goes_at_the_next_reload(world: World) {
    world.outdate(Early, 1, AGEING).await;
    world.origin.delete(1);
    assert_eq!(Early.one(&world.origin, 1).await, Ok(None));
    assert_eq!(world.entry(Early, 1).await.state, EntryState::Absent);
}

async fn an_absence_is_not_reloaded_early(world: World) {
    #[cache_runtime::cached(ttl = "1h", null_ttl = "10m", guard = "early", skip(origin), cache = &origin.cache)]
    async fn find(origin: &support::Origin, id: i64) -> crate::world::Found {
        origin.row(id).await
    }
    assert_eq!(find(&world.origin, -1).await, Ok(None));
    world.pass(AGEING).await;
    assert_eq!(find(&world.origin, -1).await, Ok(None));
    assert_eq!(world.origin.loads(), 1);
}
