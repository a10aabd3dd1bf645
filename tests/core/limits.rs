//! Bounds on size, depth and memory.

use cache_runtime::{Cache, CacheBuilder, EntryState, cached, inspect, with_cache};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::common::{BODY_AT, KIND_AT, Redis, remember, state_of, stats};

const MIB: usize = 1 << 20;

async fn embedded(builder: CacheBuilder) -> Cache {
    builder.connect("memory://").await.unwrap()
}

#[cached(name = "text", ttl = "1h")]
async fn text(length: usize) -> String {
    "x".repeat(length)
}

#[cached(name = "nested", ttl = "1h")]
async fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]))
}

/// Text that does not compress.
fn noise(length: usize) -> String {
    let mut random = StdRng::seed_from_u64(1);
    (0..length).map(|_| char::from(random.random_range(0..128u8))).collect()
}

#[tokio::test]
async fn a_value_over_the_size_limit_is_returned_and_counted_but_not_stored() {
    let small = embedded(Cache::builder().max_value_size(1000)).await;
    // The limit counts the string's header too.
    for (cache, longest) in [(Cache::memory(), 8 * MIB - 5), (small, 1000 - 3)] {
        for (length, state) in [(longest, EntryState::Fresh), (longest + 1, EntryState::Missing)] {
            assert_eq!(with_cache(&cache, text(length)).await.len(), length);
            assert_eq!(with_cache(&cache, state_of(text(length))).await, state);
        }
        assert_eq!(stats(&cache, "text").not_stored.too_large, 1);
    }
}

#[tokio::test]
async fn a_value_past_the_depth_limit_is_returned_and_counted_but_not_stored() {
    let limited = async |depth| (embedded(Cache::builder().max_depth(depth)).await, depth);
    for (cache, deepest) in [(Cache::memory(), 64), limited(3).await, limited(256).await] {
        for (depth, state) in [(deepest, EntryState::Fresh), (deepest + 1, EntryState::Missing)] {
            assert_eq!(hits!(with_cache(&cache, nested(depth))).to_string().len(), 2 * depth + 1);
            assert_eq!(with_cache(&cache, state_of(nested(depth))).await, state);
        }
        assert_eq!(stats(&cache, "nested").not_stored.too_deep, 2);
    }
}

#[tokio::test]
async fn a_large_value_is_compressed_if_that_helps() {
    let redis = Redis::start().await;
    assert_eq!(hits!(redis.run(text(MIB))).len(), MIB);
    assert!(redis.get("cache:text:1048576").len() < MIB / 100);
    assert_eq!(stats(&redis.cache, "text").loads, 1);

    assert_eq!(hits!(redis.run(remember(1, noise(10_000)))), noise(10_000));
    let entry = redis.run(inspect(remember(1, String::new()))).await.unwrap();
    assert_eq!(entry.size, Some(BODY_AT + 3 + 10_000));
}

#[tokio::test]
async fn decompression_stops_at_the_readers_size_limit() {
    let redis = Redis::start().await;
    redis.run(text(MIB)).await;
    let strict = support::builder().max_value_size(MIB / 2).connect(redis.server.url()).await;
    let strict = strict.unwrap();
    assert_eq!(with_cache(&strict, text(MIB)).await.len(), MIB);
    let counted = stats(&strict, "text");
    assert_eq!((counted.hits, counted.undecodable, counted.loads), (0, 1, 1));
}

#[tokio::test]
async fn an_entry_that_lies_about_its_length_or_nests_without_end_is_a_miss() {
    let redis = Redis::start().await;
    redis.run(nested(1)).await;
    let header = &redis.get("cache:nested:1")[..BODY_AT];
    let bodies: [(u8, Vec<u8>); 5] = [
        (2, b"\xff\xff\xff\xff\x20\x91\x01".into()),
        (2, b"\x01\x00\x00\x00\x20\x91\x01".into()),
        (1, b"\xdd\xff\xff\xff\xff".into()),
        (1, b"\xdb\xff\xff\xff\xff".into()),
        (1, vec![0x91; MIB]),
    ];
    for (kind, body) in &bodies {
        let mut entry = [header, body].concat();
        entry[KIND_AT] = *kind;
        redis.set("cache:nested:1", &entry);
        assert_eq!(redis.run(nested(1)).await, json!([1]));
    }
    assert_eq!(stats(&redis.cache, "nested").undecodable, 5);
}

#[tokio::test]
async fn the_embedded_store_keeps_within_its_bytes() {
    let cache = embedded(Cache::builder().memory_capacity(100_000)).await;
    let held = with_cache(&cache, async {
        let (value, mut held) = (noise(1000), 0);
        for id in 0..1000 {
            assert_eq!(remember(id, value.clone()).await, value);
        }
        for id in 0..1000 {
            held += inspect(remember(id, String::new())).await.unwrap().size.unwrap_or(0);
        }
        held
    });
    let held = held.await;
    assert!((50_000..=100_000).contains(&held), "{held} bytes");
}

#[tokio::test]
async fn a_value_larger_than_the_embedded_store_is_returned_and_leaves_no_lease() {
    let cache = embedded(support::builder().memory_capacity(4096)).await;
    let call = || remember(1, noise(10_000));
    assert_eq!(hits!(with_cache(&cache, call())), noise(10_000));
    let entry = with_cache(&cache, inspect(call())).await.unwrap();
    assert_eq!((entry.state, entry.loading), (EntryState::Missing, false));
}
