//! `Cache::simulate_outage`.

use cache_runtime::{Cache, invalidate};
use support::on_both_stores;

use crate::repo::{Repo, found, is_fresh};

on_both_stores!(a_drill_sends_calls_to_the_origin_and_queues_invalidations, drills_can_overlap);

async fn a_drill_sends_calls_to_the_origin_and_queues_invalidations(cache: Cache) {
    let repo = Repo::new(&cache);
    repo.until_cached(1..3).await;
    for _ in 0..3 {
        repo.near(1).await.unwrap();
    }
    let outage = cache.simulate_outage();
    repo.update(1);
    assert_eq!((repo.find(1).await, repo.near(1).await), (found(1, 2), found(1, 2)));
    assert!(invalidate(repo.find(1)).await.unwrap_err().is_queued());
    assert!(!cache.health().await.reachable);

    drop(outage);
    assert_eq!(repo.find(1).await, found(1, 2));
    repo.until_ready().await;
    assert_eq!(repo.find(1).await, found(1, 2));
    assert!(is_fresh(repo.find(2)).await);
}

async fn drills_can_overlap(cache: Cache) {
    let (first, second) = (cache.simulate_outage(), cache.simulate_outage());
    drop(first);
    assert!(!cache.health().await.reachable);
    drop(second);
    assert!(cache.health().await.is_ready());
}

#[tokio::test(start_paused = true)]
async fn the_embedded_store_is_ready_as_soon_as_a_drill_ends() {
    let repo = Repo::new(&Cache::memory());
    for id in 0..100 {
        let outage = repo.cache.simulate_outage();
        invalidate(repo.find(id)).await.unwrap_err();
        drop(outage);
        assert!(repo.cache.health().await.is_ready());
        repo.cache.shutdown().await.unwrap();
    }
}
