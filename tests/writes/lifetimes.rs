//! The TTLs that Redis itself is given, which decide what can pile up there.

use std::ops::RangeInclusive;

use cache_runtime::cached;
use support::Origin;

use crate::guards::Guard::{self, Logical, Mutex, Stale, Unstored};
use crate::world::{EXPIRED, Found, World};

const NO_TTL: i64 = -1;

fn ttl(world: &World, key: &str) -> i64 {
    world.server().query(&["TTL", key])
}

#[track_caller]
fn assert_ttl(world: &World, key: &str, seconds: RangeInclusive<i64>) {
    let ttl = ttl(world, key);
    assert!(seconds.contains(&ttl), "{key} has a TTL of {ttl}, not in {seconds:?}");
}

#[tokio::test]
async fn a_logical_entry_has_no_ttl_through_all_its_refreshes() {
    let world = World::redis().await;
    world.outdate(Logical, 1, EXPIRED).await;
    for fails in [false, true] {
        assert_eq!(ttl(&world, "cache:row:1"), NO_TTL);
        let mut gate = world.origin.gate();
        Logical.one(&world.origin, 1).await.unwrap();
        gate.reached().await;
        assert_eq!(ttl(&world, "cache:row:1"), NO_TTL);
        if fails {
            gate.fail()
        } else {
            gate.answer()
        }
        world.refreshes_end().await;
        world.pass(EXPIRED).await;
    }
    assert_eq!(ttl(&world, "cache:row:1"), NO_TTL);
}

#[tokio::test]
async fn stale_is_added_to_the_ttl_and_gives_a_logical_entry_one() {
    #[cached(name = "bounded", ttl = "10m", stale = "1h", guard = "logical", skip(origin), cache = &origin.cache)]
    async fn bounded(origin: &Origin) -> Found {
        origin.row(1).await
    }
    let world = World::redis().await;
    bounded(&world.origin).await.unwrap();
    Stale.one(&world.origin, 1).await.unwrap();
    Mutex.one(&world.origin, 2).await.unwrap();
    assert_ttl(&world, "cache:bounded", 4140..=4200);
    assert_ttl(&world, "cache:row:1", 4140..=4200);
    assert_ttl(&world, "cache:row:2", 540..=600);
}

#[tokio::test]
async fn an_absence_always_expires() {
    let world = World::redis().await;
    for (id, guard) in (1..).zip(Guard::ALL) {
        guard.one(&world.origin, -id).await.unwrap();
        assert_ttl(&world, &format!("cache:row:-{id}"), 1..=60);
    }
    // Also where it replaces a value that had no TTL.
    world.outdate(Logical, 9, EXPIRED).await;
    world.origin.delete(9);
    Logical.one(&world.origin, 9).await.unwrap();
    world.refreshes_end().await;
    assert_ttl(&world, "cache:row:9", 1..=60);
}

#[tokio::test]
async fn a_tag_outlives_its_entries_but_not_for_ever() {
    const DAY: i64 = 24 * 3600;
    let world = World::redis().await;
    Stale.one(&world.origin, 1).await.unwrap();
    Mutex.one(&world.origin, 2).await.unwrap();
    assert_ttl(&world, "cache:#tag:row:2", 600..=3600);
    // The later, shorter entry has not cut the life of the tag that both have.
    assert_ttl(&world, "cache:#tag:rows", 4200..=DAY);
    Logical.one(&world.origin, 3).await.unwrap();
    assert_ttl(&world, "cache:#tag:row:3", 7 * DAY..=15 * DAY);
}

#[tokio::test]
async fn loads_that_store_nothing_leave_only_tags_that_soon_expire() {
    let world = World::redis().await;
    Unstored.one(&world.origin, 1).await.unwrap();
    world.origin.set_failing(true);
    Logical.one(&world.origin, 2).await.unwrap_err();
    world.origin.cache.invalidate_tag("never used").await.unwrap();
    let keys = world.server().keys("*");
    assert_eq!(keys, ["cache:#tag:row:1", "cache:#tag:row:2", "cache:#tag:rows"]);
    keys.iter().for_each(|key| assert_ttl(&world, key, 1..=300));
}
