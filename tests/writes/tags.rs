//! Tags.

use futures_util::future::join_all;

use crate::guards::Guard::Mutex;
use crate::guards::{plain, rows};
use crate::world::{World, in_both_worlds, round_trips, version};

in_both_worlds!(
    a_tag_takes_its_own_entries_and_no_others,
    an_entry_stored_with_other_tags_is_a_miss,
    a_stampede_after_a_tag_went_costs_one_load,
);

async fn a_tag_takes_its_own_entries_and_no_others(world: World) {
    let (origin, ids) = (&world.origin, [1, 2, 10, -1]);
    Mutex.many(origin, &ids).await.unwrap();
    for tag in ["row:1", "row:-1", "row", "row:*", ""] {
        world.elsewhere.cache.invalidate_tag(tag).await.unwrap();
    }
    Mutex.many(origin, &ids).await.unwrap();
    world.elsewhere.cache.invalidate_tag("rows").await.unwrap();
    // A tag that is in use again does not bring its old entries back.
    Mutex.one(origin, 3).await.unwrap();
    Mutex.many(origin, &ids).await.unwrap();
    assert_eq!(origin.queries()[1..], [&[1, -1][..], &[3], &ids]);
}

async fn an_entry_stored_with_other_tags_is_a_miss(world: World) {
    plain(world.origin.clone(), 1).await.unwrap();
    world.origin.update(1);
    assert_eq!(Mutex.one(&world.origin, 1).await, version(1, 2));
}

async fn a_stampede_after_a_tag_went_costs_one_load(world: World) {
    for round in 1..=10 {
        let origins = [&world.origin, &world.elsewhere].into_iter().cycle().take(100);
        for caller in join_all(origins.map(|origin| tokio::spawn(Mutex.one(origin, 1)))).await {
            assert_eq!(caller.unwrap(), version(1, round));
        }
        assert_eq!(world.origin.loads(), round as usize);
        world.origin.update(1);
        world.origin.cache.invalidate_tag("rows").await.unwrap();
    }
}

#[tokio::test]
async fn an_evicted_tag_makes_a_miss() {
    let world = World::redis().await;
    Mutex.many(&world.origin, &[1, 2]).await.unwrap();
    world.origin.update(1);
    world.server().run(&["DEL", "cache:#tag:row:1"]);
    assert_eq!(Mutex.many(&world.origin, &[1, 2]).await, rows([(1, 2), (2, 1)]));
}

#[tokio::test]
async fn tags_add_no_round_trip_to_a_hit() {
    let world = World::redis().await;
    let (proxy, origin) = world.proxied().await;
    Mutex.one(&origin, 1).await.unwrap();
    let hit = async || assert_eq!(Mutex.one(&origin, 1).await, version(1, 1));
    assert_eq!(round_trips(&proxy, hit).await, 1);
}

#[tokio::test]
async fn invalidating_a_tag_is_one_command_on_one_key() {
    let world = World::redis().await;
    Mutex.many(&world.origin, &Vec::from_iter(1..=500)).await.unwrap();
    let (server, size) = (world.server(), || world.server().query::<u64>(&["DBSIZE"]));
    let before = size();
    server.reset_stats();
    world.origin.cache.invalidate_tag("rows").await.unwrap();
    assert_eq!([server.command_calls("unlink"), server.command_calls("scan")], [1, 0]);
    assert_eq!(size(), before - 1);
}
