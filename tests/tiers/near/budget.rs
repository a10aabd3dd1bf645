//! One budget of bytes, and what is kept within it.

use std::ops::Range;

use cache_runtime::{Cache, cached};

use super::near_hits;

const BUDGET: usize = 256 << 10;

#[cached(ttl = "1h", near = true, cache = cache, skip(cache))]
async fn page(cache: &Cache, id: usize, size: usize) -> String {
    "x".repeat(size)
}

#[cached(ttl = "1h", near = true, cache = cache, skip(cache))]
async fn numbers(cache: &Cache, id: usize) -> Vec<u64> {
    vec![0; 1024]
}

async fn with_budget(bytes: usize) -> Cache {
    Cache::builder().near_capacity(bytes).connect("memory://").await.unwrap()
}

/// Asks for each page `times` times, and returns how many of the calls were near hits.
async fn visit(cache: &Cache, ids: Range<usize>, size: usize, times: usize) -> usize {
    let before = near_hits(cache);
    for id in ids.flat_map(|id| std::iter::repeat_n(id, times)) {
        assert_eq!(page(cache, id, size).await.len(), size);
    }
    (near_hits(cache) - before) as usize
}

#[tokio::test]
async fn the_copies_of_all_functions_stay_within_the_budget() {
    let cache = with_budget(BUDGET).await;
    let pass = async |times| {
        let before = near_hits(&cache);
        for id in 0..100 {
            visit(&cache, id..id + 1, 8192, times).await;
            for _ in 0..times {
                numbers(&cache, id).await;
            }
        }
        (near_hits(&cache) - before) as usize
    };
    pass(2).await;
    // Either value takes 8 KiB, though the numbers are an eighth of that when encoded.
    let held = pass(1).await * 8192;
    assert!((BUDGET / 2..=BUDGET).contains(&held), "{held} bytes were held");
}

#[tokio::test]
async fn the_heap_stays_flat_while_keys_keep_coming() {
    let cache = Cache::builder().near_capacity(BUDGET).memory_capacity(BUDGET);
    let cache = cache.connect("memory://").await.unwrap();
    let growth = |ids| {
        let visit = tokio::task::unconstrained(visit(&cache, ids, 1000, 2));
        let run = || assert_eq!(futures_util::FutureExt::now_or_never(visit), Some(0));
        allocation_counter::measure(run).bytes_current
    };
    growth(0..1000);
    let grown = growth(1000..6000);
    assert!(grown < BUDGET as i64, "5 MB of values left {grown} bytes behind");
}

#[tokio::test]
async fn a_scan_does_not_push_out_the_keys_in_use() {
    let cache = with_budget(BUDGET).await;
    visit(&cache, 1000..2000, 1000, 2).await;
    assert_eq!(visit(&cache, 0..50, 1000, 3).await, 50);
    visit(&cache, 2000..4000, 1000, 2).await;
    assert_eq!(visit(&cache, 0..50, 1000, 1).await, 50);
}

#[tokio::test]
async fn a_value_that_would_crowd_out_the_rest_stays_in_the_store() {
    let cache = with_budget(BUDGET).await;
    visit(&cache, 0..10, 100, 2).await;
    assert_eq!(visit(&cache, 0..1, BUDGET / 2, 5).await, 0);
    assert_eq!(visit(&cache, 0..10, 100, 1).await, 10);
}

#[tokio::test]
async fn no_budget_or_a_tiny_one_leaves_the_store_to_answer() {
    for bytes in [0, 1, 100] {
        let cache = with_budget(bytes).await;
        assert_eq!(visit(&cache, 0..1, 1, 5).await, 0);
        assert_eq!(cache.stats().iter().map(|(_, stats)| stats.hits).sum::<u64>(), 4);
    }
}
