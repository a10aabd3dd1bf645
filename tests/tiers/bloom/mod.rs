//! Bloom filters.

mod calls;
mod doubt;
mod format;
mod keep_built;
mod rates;
mod rebuild;
mod topology;
mod transactions;

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;

use cache_runtime::{
    Bloom, BloomOn, BloomState, Cache, CacheScope, Error, RebuildProgress, cached,
};
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};
use support::{Failure, Origin, Row};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// One shard.
static IDS: Bloom = Bloom::new("ids", 10_000, 0.01);
/// Sixteen shards.
static WIDE: Bloom = Bloom::new("wide", 1_000_000, 0.03);

const SHARD: &str = "cache:#bloom:{ids:1:0}";
/// Every positive id has a row, but most tests build their filter from these alone.
const KNOWN: RangeInclusive<i64> = 1..=200;
const NEW: i64 = 5000;

struct Users(Origin);

impl CacheScope for Users {
    fn cache(&self) -> Option<&Cache> {
        Some(&self.0.cache)
    }
}

impl Users {
    #[cached(name = "user", ttl = "1h", null_ttl = "1h", bloom = IDS)]
    async fn find(&self, id: i64) -> Result<Option<Row>, Failure> {
        self.0.row(id).await
    }

    #[cached(name = "user", ttl = "1h", null_ttl = "1h", bloom = IDS, batch = ids)]
    async fn find_many(&self, ids: &[i64]) -> Result<HashMap<i64, Row>, Failure> {
        self.0.rows(ids).await
    }
}

fn rows(ids: impl IntoIterator<Item = i64>) -> impl Stream<Item = io::Result<i64>> {
    stream::iter(ids).map(Ok)
}

/// The filter on `cache`, built from [`KNOWN`].
async fn built(bloom: &'static Bloom, cache: &Cache) -> BloomOn {
    let filter = bloom.on(cache);
    filter.rebuild(|| rows(KNOWN)).await.unwrap();
    filter
}

/// How many of the ids the filter calls absent.
async fn refusals(filter: &BloomOn, ids: impl IntoIterator<Item = i64>) -> usize {
    let answers = join_all(ids.into_iter().map(async |id| filter.may_contain(&id).await)).await;
    answers.into_iter().filter(|maybe| !maybe).count()
}

async fn state(filter: &BloomOn) -> Option<BloomState> {
    Some(filter.info().await.ok()?.state)
}

/// A rebuild that has read [`KNOWN`] from the database, and waits for the end of its stream.
struct Midway {
    end: oneshot::Sender<()>,
    task: JoinHandle<Result<RebuildProgress, Error>>,
}

impl Midway {
    async fn of(filter: &BloomOn) -> Self {
        let ((reach, reached), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let last = stream::once(async move {
            reach.send(()).unwrap();
            ended.await.map(|()| *KNOWN.end()).map_err(|_| io::Error::other("the database is gone"))
        });
        let task = tokio::spawn(filter.rebuild(|| rows(KNOWN).chain(last)));
        reached.await.expect("the rebuild opens its stream");
        Self { end, task }
    }

    async fn finish(self) -> Result<RebuildProgress, Error> {
        let _ = self.end.send(());
        self.task.await.unwrap()
    }

    async fn fail(self) -> Error {
        drop(self.end);
        self.task.await.unwrap().unwrap_err()
    }
}
