//! Inserts inside `in_transaction`.

use std::time::{Duration, Instant};

use cache_runtime::{BloomState, in_transaction, with_cache};
use futures_util::FutureExt;
use testbed::eventually;

use super::{IDS, KNOWN, NEW, WIDE, built, refusals, rows, state};
use crate::site::Site;

on!([memory, standalone, cluster]:
    inserts_wait_for_the_commit_so_that_no_rebuild_can_erase_them,
    a_transaction_that_is_dropped_hides_nothing_and_keeps_the_filter,
);

async fn inserts_wait_for_the_commit_so_that_no_rebuild_can_erase_them(site: Site) {
    let peer = site.peer().await;
    let (ids, wide) = (built(&IDS, &peer).await, built(&WIDE, &peer).await);
    let transaction = in_transaction(async {
        IDS.insert(&NEW).await.unwrap();
        WIDE.insert(&NEW).await.unwrap();
        in_transaction(IDS.insert_all([NEW + 1])).await.unwrap();
        assert!(!IDS.may_contain(&NEW).await);
        // The rows are not committed yet, so this does not see them.
        tokio::spawn(ids.rebuild(|| rows(KNOWN))).await.unwrap().unwrap();
    });
    with_cache(&site.cache, transaction).await;

    assert_eq!(refusals(&ids, [NEW, NEW + 1]).await + refusals(&wide, [NEW]).await, 0);
    assert_eq!(state(&ids).await, Some(BloomState::Complete));
}

async fn a_transaction_that_is_dropped_hides_nothing_and_keeps_the_filter(site: Site) {
    let filter = built(&IDS, &site.cache).await;
    let commit_in_flight = in_transaction(async {
        filter.insert(&NEW).await.unwrap();
        std::future::pending::<()>().await;
    });
    let dropped = Instant::now();
    assert!(commit_in_flight.now_or_never().is_none());
    assert!(filter.may_contain(&NEW).await);
    eventually("a refusal", async || !filter.may_contain(&-1).await).await;
    assert!(filter.may_contain(&NEW).await);

    // The commit is given two seconds to land, so a rebuild within them gets the id too.
    eventually("a rebuild", async || filter.rebuild(|| rows(KNOWN)).await.is_ok()).await;
    let in_time = dropped.elapsed() < Duration::from_secs(2);
    site.cache.shutdown().await.unwrap();
    assert!(IDS.on(&site.peer().await).may_contain(&NEW).await || !in_time);
    assert_eq!(state(&filter).await, Some(BloomState::Complete));
}
