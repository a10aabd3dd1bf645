//! `stale`: a value past its freshness stands in when its reload fails or is shed.

use std::rc::Rc;
use std::time::Duration;

use cache_runtime::{EntryState, cached, invalidate};
use support::{Failure, Origin, Row};

use crate::guards::Guard::{Mutex, Stale};
use crate::guards::{Guard, rows};
use crate::world::{EXPIRED, Found, World, in_both_worlds, stats, unblocked, version, waiting};

in_both_worlds!(
    a_healthy_origin_is_asked_first,
    a_failed_reload_serves_the_stale_value,
    past_its_allowance_the_error_comes_through,
    an_absence_is_never_served_stale,
    a_caller_that_waited_too_long_gets_the_stale_value,
    a_waiter_is_not_served_what_was_invalidated_meanwhile,
    a_batch_is_served_stale_only_as_a_whole,
    an_error_that_is_not_send_is_also_covered,
);

async fn a_healthy_origin_is_asked_first(world: World) {
    world.outdate(Stale, 1, EXPIRED).await;
    assert_eq!(world.entry(Stale, 1).await.state, EntryState::Stale);
    assert_eq!(Stale.one(&world.origin, 1).await, version(1, 2));
    assert_eq!(stats(&world.origin).stale_serves, 0);
}

async fn a_failed_reload_serves_the_stale_value(world: World) {
    for (id, guard) in [(1, Stale), (2, Guard::None)] {
        world.outdate(guard, id, EXPIRED).await;
        world.origin.set_failing(true);
        assert_eq!(guard.one(&world.origin, id).await, version(id, 1));
        assert_eq!(guard.one(&world.origin, id).await, version(id, 1));
        world.origin.set_failing(false);
        assert_eq!(guard.one(&world.origin, id).await, version(id, 2));
    }
    assert_eq!(stats(&world.origin).stale_serves, 4);
}

async fn past_its_allowance_the_error_comes_through(world: World) {
    for (id, guard, allowance) in [(1, Stale, 3600), (2, Mutex, 0)] {
        world.outdate(guard, id, EXPIRED + Duration::from_secs(allowance)).await;
        world.origin.gate().fail();
        assert!(guard.one(&world.origin, id).await.is_err());
    }
}

async fn an_absence_is_never_served_stale(world: World) {
    assert_eq!(Stale.one(&world.origin, -1).await, Ok(None));
    world.pass(Duration::from_secs(61)).await;
    world.origin.set_failing(true);
    assert_eq!(Stale.one(&world.origin, -1).await, Err(Failure(2)));
}

#[cached(name = "row", ttl = "10m", stale = "1h", max_wait = "50ms", skip(origin), cache = &origin.cache)]
async fn impatient(origin: Origin) -> Found {
    origin.row(1).await
}

async fn a_caller_that_waited_too_long_gets_the_stale_value(world: World) {
    impatient(world.origin.clone()).await.unwrap();
    world.pass(EXPIRED).await;
    world.origin.update(1);
    let mut gate = world.origin.gate();
    let loader = tokio::spawn(impatient(world.origin.clone()));
    gate.reached().await;
    for origin in [&world.origin, &world.elsewhere] {
        assert_eq!(unblocked(impatient(origin.clone())).await, version(1, 1));
    }
    gate.answer();
    assert_eq!((loader.await.unwrap(), world.origin.loads()), (version(1, 2), 2));
}

async fn a_waiter_is_not_served_what_was_invalidated_meanwhile(world: World) {
    world.outdate(Stale, 1, EXPIRED).await;
    let mut gate = world.origin.gate();
    let loader = tokio::spawn(Stale.one(&world.origin, 1));
    gate.reached().await;
    let waiter = waiting(&world.origin, Stale.one(&world.origin, 1)).await;
    invalidate(Stale.one(&world.elsewhere, 1)).await.unwrap();
    world.origin.set_failing(true);
    gate.fail();
    assert_eq!([loader.await.unwrap(), waiter.await.unwrap()], [Err(Failure(2)), Err(Failure(3))]);
}

async fn a_batch_is_served_stale_only_as_a_whole(world: World) {
    Stale.many(&world.origin, &[1, 2]).await.unwrap();
    world.pass(EXPIRED).await;
    world.origin.set_failing(true);
    assert_eq!(Stale.many(&world.origin, &[1, 2]).await, rows([(1, 1), (2, 1)]));
    assert_eq!(Stale.many(&world.origin, &[1, 2, 3]).await, Err(Failure(3)));
}

/// Such an error cannot be kept while the store is read again, so this process's own record of its
/// invalidations decides.
async fn an_error_that_is_not_send_is_also_covered(world: World) {
    #[cached(ttl = "10m", stale = "1h", near = true, skip(origin), cache = &origin.cache)]
    async fn find(origin: &Origin) -> Result<Option<Row>, Rc<Failure>> {
        origin.row(1).await.map_err(Rc::new)
    }
    let origin = &world.origin;
    let row = find(origin).await.unwrap();
    world.pass(EXPIRED).await;
    origin.gate().fail();
    assert_eq!(find(origin).await, Ok(row));

    let mut gate = origin.gate();
    let (found, ()) = tokio::join!(find(origin), async {
        gate.reached().await;
        invalidate(find(origin)).await.unwrap();
        gate.fail();
    });
    assert_eq!(found, Err(Rc::new(Failure(3))));
}
