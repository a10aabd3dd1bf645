//! The repository that these tests cache. Each module adds the functions that it needs.

use std::collections::HashMap;
use std::ops::Deref;
use std::time::Duration;

use cache_runtime::{Cache, CacheScope, EntryState, cached, inspect};
use futures_util::future::join_all;
use support::{Failure, Origin, Row};
use testbed::eventually;

pub type Found = Result<Option<Row>, Failure>;

#[derive(Clone)]
pub struct Repo(Origin);

impl Deref for Repo {
    type Target = Origin;

    fn deref(&self) -> &Origin {
        &self.0
    }
}

impl CacheScope for Repo {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.0.cache)
    }
}

impl Repo {
    pub fn new(cache: &Cache) -> Self {
        Self(Origin::new(cache))
    }

    pub async fn at(url: impl AsRef<str>) -> Self {
        Self::new(&support::connect(url).await)
    }

    /// The same rows as another process sees them.
    pub fn peer(&self, cache: &Cache) -> Self {
        Self(self.through(cache))
    }

    #[cached(name = "row", ttl = "5m", null_ttl = "5m")]
    pub async fn find(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "row", ttl = "5m", null_ttl = "5m", batch = ids)]
    pub async fn find_many(&self, ids: Vec<i64>) -> Result<HashMap<i64, Row>, Failure> {
        self.rows(&ids).await
    }

    #[cached(name = "tagged", ttl = "5m", tags("row:{id}", "rows"))]
    pub async fn tagged(&self, id: i64) -> Found {
        self.row(id).await
    }

    #[cached(name = "near", ttl = "5m", near = true)]
    pub async fn near(&self, id: i64) -> Found {
        self.row(id).await
    }

    pub fn spawn_find(&self, id: i64) -> tokio::task::JoinHandle<Found> {
        let repo = self.clone();
        tokio::spawn(async move { repo.find(id).await })
    }

    /// Calls `find` until the store holds all these rows at once.
    pub async fn until_cached(&self, ids: impl Iterator<Item = i64> + Clone) {
        eventually("the rows to be cached", async || {
            join_all(ids.clone().map(|id| self.find(id))).await;
            join_all(ids.clone().map(|id| is_fresh(self.find(id)))).await.into_iter().all(|is| is)
        })
        .await;
    }

    pub async fn until_ready(&self) {
        eventually("the cache to be ready", async || self.cache.health().await.is_ready()).await;
    }

    pub async fn until_out(&self) {
        eventually("an outage", async || !self.cache.health().await.reachable).await;
    }

    /// Waits until this many callers of `find` have waited for another's load.
    pub async fn until_waiting(&self, callers: u64) {
        let waits = || self.cache.stats().get("row").map_or(0, |stats| stats.waits);
        eventually("the callers to wait", async || waits() >= callers).await;
    }
}

pub fn found(id: i64, version: u32) -> Found {
    Ok(Some(Row { id, version }))
}

pub fn key(id: i64) -> String {
    format!("cache:row:{id}")
}

pub async fn is_fresh(call: impl Future) -> bool {
    inspect(call).await.is_ok_and(|entry| entry.state == EntryState::Fresh)
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
