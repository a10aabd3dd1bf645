//! `invalidate`, and loads that it overtakes.

use cache_runtime::{Cache, cached, invalidate};
use support::{Origin, on_both_stores};

use crate::common::stamp;
use crate::finders::{Guard, row};

on_both_stores!(
    only_the_named_entry_goes_and_no_body_runs,
    an_overtaken_load_is_not_stored,
    a_later_caller_does_not_join_an_overtaken_load,
);

async fn only_the_named_entry_goes_and_no_body_runs(cache: Cache) {
    let origin = Origin::new(&cache);
    let find = |id| Guard::Mutex.find(&origin, id);
    for id in [1, 2] {
        find(id).await.unwrap();
        origin.update(id);
    }
    invalidate(find(1)).await.unwrap();
    invalidate(find(3)).await.unwrap();
    assert_eq!(origin.loads(), 2);
    assert_eq!((find(1).await, find(2).await), (row(1, 2), row(2, 1)));
}

async fn an_overtaken_load_is_not_stored(cache: Cache) {
    let origin = Origin::new(&cache);
    for (id, guard) in (1..).zip(Guard::ALL) {
        let (slow, gate) = guard.hold(&origin, id).await;
        origin.update(id);
        invalidate(guard.find(&origin, id)).await.unwrap();
        gate.answer();
        assert_eq!(slow.await.unwrap(), row(id, 1));
        assert_eq!(guard.find(&origin, id).await, row(id, 2), "{guard:?}");
    }
}

async fn a_later_caller_does_not_join_an_overtaken_load(cache: Cache) {
    let origin = Origin::new(&cache);
    for (id, guard) in (1..).zip(Guard::ALL) {
        let (slow, gate) = guard.hold(&origin, id).await;
        origin.update(id);
        invalidate(guard.find(&origin, id)).await.unwrap();
        assert_eq!(guard.find(&origin, id).await, row(id, 2), "{guard:?}");
        gate.answer();
        slow.await.unwrap().unwrap();
        assert_eq!(guard.find(&origin, id).await, row(id, 2), "{guard:?}");
    }
    assert_eq!(origin.loads(), 6);
}

#[cached(ttl = "1m", when = cached, skip(cached))]
async fn number(id: u32, cached: bool) -> u64 {
    stamp()
}

in_memory! {
    async fn a_future_that_is_not_one_cached_call_is_refused() {
        let stored = number(1, true).await;
        let errors = [
            invalidate(async { 7 }).await,
            invalidate(std::future::pending::<u64>()).await,
            invalidate(async { number(1, true).await.to_string() }).await,
            invalidate(async { tokio::join!(number(1, true), number(2, true)).0 }).await,
        ];
        assert!(errors.into_iter().all(|error| error.unwrap_err().is_misuse()));
        assert_eq!(number(1, true).await, stored);
    }

    async fn a_call_that_would_skip_the_cache_still_names_its_entry() {
        let stored = number(1, true).await;
        invalidate(number(1, false)).await.unwrap();
        assert_ne!(number(1, true).await, stored);
    }
}
