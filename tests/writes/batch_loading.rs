//! What a batch loads, waits for and costs, under each guard.

use cache_runtime::{EntryState, cached};
use futures_util::future::{BoxFuture, join_all};
use support::{Failure, Origin};

use crate::guards::Guard::{self, Early, Logical, Mutex};
use crate::guards::{Rows, plain, plain_batch, rows};
use crate::world::{
    AGEING, EXPIRED, Found, World, in_both_worlds, round_trips, unblocked, version, waiting,
};

in_both_worlds!(
    the_body_gets_each_missing_id_once,
    a_failed_batch_stores_nothing_and_frees_its_ids,
    a_cancelled_batch_frees_its_ids,
    a_batch_holds_no_lease_while_it_waits,
    single_callers_wait_for_a_batch,
    equal_batches_share_one_load,
    a_hung_id_delays_a_batch_by_max_wait,
    early_reloads_only_the_ageing_ids,
    logical_refreshes_only_the_stale_ids_in_the_background,
    single_and_batch_calls_nest_without_waiting_for_themselves,
    ten_thousand_ids_are_one_load,
);

/// Each guard with ids of its own, above the one given.
fn each(guards: &[Guard]) -> impl Iterator<Item = (i64, Guard)> {
    (10..).step_by(10).zip(guards.iter().copied())
}

async fn the_body_gets_each_missing_id_once(world: World) {
    for (id, guard) in each(&Guard::ALL) {
        guard.one(&world.origin, id).await.unwrap();
        let before = world.origin.loads();
        for origin in [&world.origin, &world.elsewhere] {
            let found = guard.many(origin, &[id + 1, id, -id, id + 1, id + 2, -id]).await;
            assert_eq!(found, rows([(id, 1), (id + 1, 1), (id + 2, 1)]), "{guard:?}");
        }
        assert_eq!(guard.one(&world.origin, -id).await, Ok(None));
        assert_eq!(world.origin.queries()[before..], [[id + 1, -id, id + 2]], "{guard:?}");
    }
}

async fn a_failed_batch_stores_nothing_and_frees_its_ids(world: World) {
    world.origin.set_failing(true);
    for (id, guard) in each(&Guard::ALL) {
        assert_eq!(guard.many(&world.origin, &[id, -id]).await, Err(Failure(id as usize / 10)));
        for entry in [world.entry(guard, id).await, world.entry(guard, -id).await] {
            assert_eq!((entry.state, entry.loading), (EntryState::Missing, false), "{guard:?}");
        }
    }
}

async fn a_cancelled_batch_frees_its_ids(world: World) {
    let mut gate = world.origin.gate();
    let batch = tokio::spawn(Mutex.many(&world.origin, &[1, 2]));
    gate.reached().await;
    let waiter = waiting(&world.elsewhere, Mutex.one(&world.elsewhere, 2)).await;
    batch.abort();
    assert_eq!(waiter.await.unwrap(), version(2, 1));
    assert!(!world.entry(Mutex, 1).await.loading);
}

async fn a_batch_holds_no_lease_while_it_waits(world: World) {
    for (id, guard) in each(&Guard::SHARED) {
        let (before, mut gate) = (world.origin.loads(), world.origin.gate());
        let single = tokio::spawn(guard.one(&world.elsewhere, id));
        gate.reached().await;
        let batch = waiting(&world.origin, guard.many(&world.origin, &[id + 1, id, id + 2])).await;
        assert_eq!(unblocked(guard.one(&world.elsewhere, id + 1)).await, version(id + 1, 1));
        gate.answer();
        single.await.unwrap().unwrap();
        assert_eq!(batch.await.unwrap(), rows([(id, 1), (id + 1, 1), (id + 2, 1)]));
        assert_eq!(world.origin.queries()[before..], [[id], [id + 1], [id + 2]], "{guard:?}");
    }
}

async fn single_callers_wait_for_a_batch(world: World) {
    let mut gate = world.origin.gate();
    let batch = tokio::spawn(Mutex.many(&world.origin, &[1, 2]));
    gate.reached().await;
    let here = waiting(&world.origin, Guard::Local.one(&world.origin, 1)).await;
    let there = waiting(&world.elsewhere, Mutex.one(&world.elsewhere, 2)).await;
    gate.answer();
    assert_eq!([here.await.unwrap(), there.await.unwrap()], [version(1, 1), version(2, 1)]);
    assert_eq!((batch.await.unwrap(), world.origin.loads()), (rows([(1, 1), (2, 1)]), 1));
}

async fn equal_batches_share_one_load(world: World) {
    for (id, guard) in each(&[Guard::Local, Mutex, Early, Logical]) {
        let batches = (0..50).map(|_| tokio::spawn(guard.many(&world.origin, &[id, id + 1, -id])));
        for batch in join_all(batches).await {
            assert_eq!(batch.unwrap(), rows([(id, 1), (id + 1, 1)]));
        }
    }
    assert_eq!(world.origin.loads(), 4);
}

async fn a_hung_id_delays_a_batch_by_max_wait(world: World) {
    #[cached(name = "row", ttl = "10m", max_wait = "50ms", skip(origin), cache = &origin.cache, batch = ids)]
    async fn impatient(origin: &Origin, ids: &[i64]) -> Rows {
        origin.rows(ids).await
    }
    let mut gate = world.origin.gate();
    let _hung = tokio::spawn(plain(world.elsewhere.clone(), 1));
    gate.reached().await;
    for _ in 0..2 {
        assert_eq!(unblocked(impatient(&world.origin, &[1, 2])).await, rows([(1, 1), (2, 1)]));
    }
    assert_eq!(world.origin.queries()[1..], [[1, 2]]);
}

async fn early_reloads_only_the_ageing_ids(world: World) {
    world.outdate(Early, 1, AGEING).await;
    Early.one(&world.origin, 2).await.unwrap();
    let mut gate = world.origin.gate();
    let reloader = tokio::spawn(Early.many(&world.origin, &[1, 2]));
    gate.reached().await;
    assert_eq!(unblocked(Early.many(&world.elsewhere, &[1, 2])).await, rows([(1, 1), (2, 1)]));
    gate.answer();
    assert_eq!(reloader.await.unwrap(), rows([(1, 2), (2, 1)]));
    assert_eq!(world.origin.queries()[2..], [[1]]);
}

async fn logical_refreshes_only_the_stale_ids_in_the_background(world: World) {
    let origin = &world.origin;
    Logical.many(origin, &[2, 3]).await.unwrap();
    world.pass(EXPIRED).await;
    Logical.one(origin, 1).await.unwrap();
    origin.update(2);
    origin.delete(3);
    let gate = origin.gate();
    assert_eq!(unblocked(Logical.many(origin, &[1, 2, 3])).await, rows([(1, 1), (2, 1), (3, 1)]));
    gate.answer();
    world.refreshes_end().await;
    assert_eq!(Logical.many(origin, &[1, 2, 3]).await, rows([(1, 1), (2, 2)]));
    assert_eq!(origin.queries()[2..], [[2, 3]]);
}

async fn single_and_batch_calls_nest_without_waiting_for_themselves(world: World) {
    #[cached(name = "row", ttl = "10m", max_wait = "2m", skip(origin), cache = &origin.cache)]
    async fn by_batch(origin: &Origin, id: i64) -> Found {
        Ok(by_singles(origin, &[id, id + 1]).await?.remove(&id))
    }
    #[cached(name = "row", ttl = "10m", max_wait = "2m", skip(origin), cache = &origin.cache, batch = ids)]
    async fn by_singles(origin: &Origin, ids: &[i64]) -> Rows {
        let singles =
            ids.iter().map(|&id| -> BoxFuture<'_, _> { Box::pin(plain(origin.clone(), id)) });
        let found: Result<Vec<_>, _> = join_all(singles).await.into_iter().collect();
        Ok(found?.into_iter().flatten().map(|row| (row.id, row)).collect())
    }
    assert_eq!(unblocked(by_batch(&world.origin, 1)).await, version(1, 1));
    assert_eq!(plain_batch(&world.elsewhere, &[1, 2]).await, rows([(1, 1), (2, 1)]));
    assert_eq!(world.origin.loads(), 2);
}

async fn ten_thousand_ids_are_one_load(world: World) {
    let ids = Vec::from_iter(1..=10_000);
    for origin in [&world.origin, &world.elsewhere] {
        assert!(plain_batch(origin, &ids).await == rows(ids.iter().map(|&id| (id, 1))));
    }
    assert_eq!(world.origin.loads(), 1);
}

#[tokio::test]
async fn an_empty_batch_touches_nothing() {
    let world = World::redis().await;
    world.server().reset_stats();
    for guard in Guard::ALL {
        assert_eq!(guard.many(&world.origin, &[]).await, rows([]));
        cache_runtime::invalidate(guard.many(&world.origin, &[])).await.unwrap();
    }
    let commands = ["mget", "eval", "evalsha", "unlink"];
    assert_eq!(commands.map(|command| world.server().command_calls(command)), [0; 4]);
    assert_eq!(world.origin.loads(), 0);
}

#[tokio::test]
async fn a_hundred_hits_are_one_round_trip() {
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    let ids = Vec::from_iter(1..=100);
    let all = async || assert_eq!(Mutex.many(&origin, &ids).await.unwrap().len(), 100);
    all().await;
    assert_eq!(round_trips(&proxy, all).await, 1);
    assert_eq!(origin.loads(), 1);
}
