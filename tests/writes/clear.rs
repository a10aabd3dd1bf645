//! `clear`: every entry of one name, and nothing else.

use cache_runtime::{Cache, cached};
use support::Origin;

use crate::guards::plain;
use crate::world::{World, builder, in_both_worlds, version};

in_both_worlds!(builder().prefix("[s]h*p?\\") => each_name_is_cleared_alone);
in_both_worlds!(a_function_with_no_name_is_cleared_by_its_path, an_empty_name_is_refused);
in_both_worlds!(finding_nothing_is_no_outage);

macro_rules! named {
    ($($name:literal),*) => {
        const NAMES: &[&str] = &[$($name),*];

        /// One entry for each name. A reload changes its value.
        async fn values(cache: &Cache) -> Vec<u64> {
            vec![$({
                #[cached(name = $name, ttl = "10m", skip(cache), cache = cache)]
                async fn value(cache: &Cache, _part: &str) -> u64 {
                    rand::random()
                }
                value(cache, "profile").await
            }),*]
        }
    };
}

named!("user", "user:profile", "users", "user*", "[u]se?", "user%2A", "#tag");

async fn each_name_is_cleared_alone(world: World) {
    let mut before = values(&world.origin.cache).await;
    for name in NAMES {
        world.elsewhere.cache.clear(name).await.unwrap();
        let after = values(&world.origin.cache).await;
        let changed = NAMES.iter().zip(before.iter().zip(&after)).filter(|(_, (a, b))| a != b);
        assert_eq!(changed.map(|(name, _)| name).collect::<Vec<_>>(), [name]);
        before = after;
    }
}

async fn finding_nothing_is_no_outage(world: World) {
    let cache = &world.origin.cache;
    for _ in 0..2 {
        cache.clear("unused").await.unwrap();
        assert!(cache.health().await.reachable);
    }
}

#[cached(ttl = "10m", skip(cache), cache = cache)]
async fn generic<T>(cache: &Cache) -> u64 {
    rand::random()
}

async fn a_function_with_no_name_is_cleared_by_its_path(world: World) {
    let cache = &world.origin.cache;
    let before = [generic::<u8>(cache).await, generic::<String>(cache).await];
    let name = cache.stats().iter().next().unwrap().0.to_owned();
    world.elsewhere.cache.clear(&name).await.unwrap();
    assert_ne!(generic::<u8>(cache).await, before[0]);
    assert_ne!(generic::<String>(cache).await, before[1]);
}

async fn an_empty_name_is_refused(world: World) {
    assert!(world.origin.cache.clear("").await.unwrap_err().is_misuse());
}

#[tokio::test]
async fn a_prefix_that_is_a_pattern_does_not_reach_other_prefixes() {
    let world = World::redis().await;
    let pattern = builder().prefix("c*").connect(world.server().url()).await.unwrap();
    for origin in [world.origin.clone(), Origin::new(&pattern)] {
        plain(origin, 1).await.unwrap();
    }
    pattern.clear("row").await.unwrap();
    assert_eq!(world.server().keys("*"), ["cache:row:1"]);
}

#[tokio::test]
async fn a_hundred_thousand_entries_go_in_small_steps() {
    const COPY: &str = "local entry = redis.call('GET', KEYS[1])
        for id = 2, ARGV[2] do redis.call('SET', ARGV[1] .. id, entry) end";
    let world = World::redis().await;
    let server = world.server();
    plain(world.origin.clone(), 1).await.unwrap();
    for (stem, last) in [("cache:row:", "100000"), ("cache:rows:", "501"), ("row:", "501")] {
        server.run(&["EVAL", COPY, "1", "cache:row:1", stem, last]);
    }
    assert_eq!(plain(world.origin.clone(), 100_000).await, version(1, 1));

    server.reset_stats();
    world.origin.cache.clear("row").await.unwrap();
    assert_eq!(server.command_calls("keys"), 0);
    assert!(server.command_calls("scan") >= 50 && server.command_calls("unlink") >= 100);
    assert_eq!(server.keys("cache:row:*"), [""; 0]);
    assert_eq!(server.query::<u64>(&["DBSIZE"]), 1000);
}
