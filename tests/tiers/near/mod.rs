//! `near = true`.

mod budget;
mod changes;
mod freshness;
mod hits;
mod keys;
mod link;
mod topology;

use std::collections::HashMap;

use cache_runtime::{Cache, CacheScope, cached};
use support::{Failure, Origin, Row};
use testbed::eventually;

type Found = Result<Option<Row>, Failure>;

#[derive(Clone)]
struct Rows(Origin);

impl CacheScope for Rows {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.0.cache)
    }
}

impl Rows {
    fn new(cache: &Cache) -> Self {
        Self(Origin::new(cache))
    }

    #[cached(name = "row", ttl = "1h", null_ttl = "1h", near = true)]
    async fn find(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    #[cached(name = "row", ttl = "1h", null_ttl = "1h", near = true, batch = ids)]
    async fn find_many(&self, ids: Vec<i64>) -> Result<HashMap<i64, Row>, Failure> {
        self.0.rows(&ids).await
    }

    #[cached(name = "row", ttl = "1h", null_ttl = "1h", batch = ids)]
    async fn find_far(&self, ids: Vec<i64>) -> Result<HashMap<i64, Row>, Failure> {
        self.0.rows(&ids).await
    }

    #[cached(name = "tagged", ttl = "1h", near = true, tags("row:{id}", "rows"))]
    async fn tagged(&self, id: i64) -> Found {
        self.0.row(id).await
    }

    fn near_hits(&self) -> u64 {
        near_hits(&self.0.cache)
    }

    /// Calls until the near tier answers, and returns that answer.
    async fn warm<T>(&self, call: impl AsyncFn() -> T) -> T {
        let mut answer = None;
        eventually("a near hit", async || {
            let before = self.near_hits();
            answer = Some(call().await);
            self.near_hits() > before
        })
        .await;
        answer.unwrap()
    }

    /// Makes near copies of a row with and without tags, and then changes it in the database alone.
    async fn outdate(&self, id: i64) -> Row {
        self.warm(async || self.find(id).await).await.unwrap();
        self.warm(async || self.tagged(id).await).await.unwrap();
        self.0.update(id)
    }

    /// Waits until both functions return `row`, and do so from the near tier again.
    async fn catch_up(&self, row: Row) {
        let both = async || [self.find(row.id).await, self.tagged(row.id).await];
        eventually("the old copies to go", async || both().await == [Ok(Some(row)); 2]).await;
        assert_eq!(self.warm(async || self.find(row.id).await).await, Ok(Some(row)));
        assert_eq!(self.warm(async || self.tagged(row.id).await).await, Ok(Some(row)));
    }
}

fn near_hits(cache: &Cache) -> u64 {
    cache.stats().iter().map(|(_, stats)| stats.near_hits).sum()
}
