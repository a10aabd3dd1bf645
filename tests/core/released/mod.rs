//! What released builds stored is still found. `format-1.txt` is every key and string, in hex, that
//! version 0.1.0 (commit cd7faf9) left in Redis after it had built the filter and made these calls.

mod functions;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::functions::{ORDER_IDS, order, order_of, page};
use crate::common::{Redis, stats};
use crate::formats::bytes;

/// A filter is trusted only on the server that it was built on, so its one block gets this server's mark.
fn adopt(shard: &mut [u8], redis: &Redis) {
    let layout = u64::from_be_bytes(shard[..8].try_into().unwrap());
    let epoch = xxh3_64(redis.server.info("master_replid").unwrap().as_bytes());
    let mark = xxh3_64_with_seed(&epoch.to_be_bytes(), layout) | 1;
    shard[32..40].copy_from_slice(&mark.to_be_bytes());
}

#[tokio::test]
async fn the_keys_entries_tags_and_filter_of_format_1_are_hits() {
    let redis = Redis::start().await;
    for (key, hex) in include_str!("format-1.txt").lines().filter_map(|line| line.split_once(' ')) {
        let mut string = bytes(hex);
        if key.contains("#bloom") {
            adopt(&mut string, &redis);
        }
        redis.set(key, &string);
    }
    let calls = async {
        assert_eq!((order("a b", 1).await, order("a b", 2).await), (order_of(1), None));
        assert_eq!(page("hunter2", ["10", "a", "b:"].into()).await, ["row"; 1000]);
        assert_eq!(order("a b", 3).await, None);
        assert!(ORDER_IDS.may_contain(&1).await && ORDER_IDS.may_contain(&2).await);
    };
    redis.run(calls).await;
    let (orders, pages) = (stats(&redis.cache, "order"), stats(&redis.cache, "page"));
    assert_eq!((orders.hits, orders.bloom_refusals, pages.hits), (2, 1, 1));
    assert_eq!(orders.loads + pages.loads, 0);
}
