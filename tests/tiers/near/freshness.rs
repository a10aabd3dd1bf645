//! A copy lasts no longer than its entry is fresh.

use std::time::Duration;

use cache_runtime::{Cache, cached};
use testbed::eventually;
use tokio::time::{Instant, advance, sleep, sleep_until};

use super::{Found, Rows};
use crate::site::Site;

const TTL: Duration = Duration::from_secs(2);

impl Rows {
    /// Redis keeps the key long after this, so no expiry is pushed.
    #[cached(name = "brief", ttl = TTL, stale = "1h", near = true)]
    async fn brief(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "early", ttl = "100s", null_ttl = "10s", guard = "early", near = true)]
    async fn early(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "logical", ttl = TTL, guard = "logical", near = true)]
    async fn logical(&self, id: i64) -> Found {
        self.0.row(id).await
    }
}

on!([memory, standalone, sentinel, cluster]:
    a_copy_made_late_dies_with_its_entry,
    a_hot_key_still_triggers_a_logical_reload,
);

async fn a_copy_made_late_dies_with_its_entry(site: Site) {
    let rows = Rows::new(&site.cache);
    rows.brief(1).await.unwrap();
    let stale_by = Instant::now() + TTL + Duration::from_millis(20);
    sleep(TTL / 2).await;
    rows.brief(1).await.unwrap();
    let row = rows.0.update(1);
    // On a machine so slow that the second call reloaded, the entry is that much younger.
    sleep_until(if rows.0.loads() == 1 { stale_by } else { Instant::now() + TTL * 2 }).await;
    assert_eq!(rows.brief(1).await, Ok(Some(row)));
}

async fn a_hot_key_still_triggers_a_logical_reload(site: Site) {
    let rows = Rows::new(&site.cache);
    rows.warm(async || rows.logical(1).await).await.unwrap();
    let row = rows.0.update(1);
    eventually("the reload", async || rows.logical(1).await == Ok(Some(row))).await;
    assert_eq!(rows.warm(async || rows.logical(1).await).await, Ok(Some(row)));
    assert!(site.cache.stats().get("logical").unwrap().refreshes >= 1);
}

#[tokio::test(start_paused = true)]
async fn a_hot_key_still_triggers_an_early_reload() {
    let rows = Rows::new(&Cache::memory());
    let old = rows.warm(async || rows.early(1).await).await;
    let row = rows.0.update(1);
    advance(Duration::from_secs(79)).await;
    assert_eq!((rows.early(1).await, rows.near_hits()), (old, 2));

    advance(Duration::from_secs(2)).await;
    assert_eq!(rows.early(1).await, Ok(Some(row)));
    assert_eq!(rows.0.cache.stats().get("early").unwrap().refreshes, 1);
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_an_absence_dies_with_null_ttl() {
    let rows = Rows::new(&Cache::memory());
    assert_eq!(rows.warm(async || rows.early(-1).await).await, Ok(None));
    let row = rows.0.update(-1);
    advance(Duration::from_secs(10)).await;
    assert_eq!(rows.early(-1).await, Ok(Some(row)));
}

#[tokio::test(start_paused = true)]
async fn a_stale_value_is_never_copied() {
    let rows = Rows::new(&Cache::memory());
    let old = rows.brief(1).await;
    advance(TTL).await;
    rows.0.set_failing(true);
    for _ in 0..3 {
        assert_eq!(rows.brief(1).await, old);
    }
    assert_eq!((rows.near_hits(), rows.0.loads()), (0, 4));
}
