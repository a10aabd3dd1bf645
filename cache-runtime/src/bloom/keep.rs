//! The task that rebuilds a filter whenever it is missing or old.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::build::Build;
use super::{BloomInfo, BloomOn, BloomState, BoxError};
use crate::error::Kind;
use crate::time::Throttle;
use crate::{Cache, Error};

/// How often to look at a filter, for every 64 of its shards.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After a rebuild the task rests this many times as long as it took. A filter that keeps being
/// lost then costs the database a bounded share of its time.
const REST: u32 = 10;

/// The task that [`Bloom::keep_built`](super::Bloom::keep_built) started. It runs on when this is
/// dropped.
#[derive(Debug)]
pub struct KeptBuilt(tokio::task::AbortHandle);

impl KeptBuilt {
    /// Stops the task, and any rebuild that it is in.
    pub fn stop(self) {
        self.0.abort();
    }
}

impl BloomOn {
    /// See [`Bloom::keep_built`](super::Bloom::keep_built).
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn keep_built<F, S, T, E>(&self, mut open: F) -> KeptBuilt
    where
        F: FnMut() -> S + Send + 'static,
        S: Stream<Item = Result<T, E>> + Send + 'static,
        T: Serialize + 'static,
        E: Into<BoxError> + 'static,
    {
        self.keep_built_from((), move |()| open().boxed())
    }

    /// See [`Bloom::keep_built_from`](super::Bloom::keep_built_from).
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn keep_built_from<D, F, T, E>(&self, source: D, mut open: F) -> KeptBuilt
    where
        D: Send + Sync + 'static,
        F: FnMut(&D) -> BoxStream<'_, Result<T, E>> + Send + 'static,
        T: Serialize + 'static,
        E: Into<BoxError> + 'static,
    {
        let (filter, bloom, warnings) = (self.clone(), self.bloom, Throttle::default());
        let interval = (CHECK_INTERVAL * (1 + bloom.layout.shards / 64)).min(bloom.max_age / 10);
        let task = tokio::spawn(async move {
            let Some(cache) = &filter.cache else { return };
            loop {
                let mut rest = interval;
                if filter.survey(0).await.is_ok_and(|info| !info.rebuilding && filter.is_due(&info))
                {
                    let began = Instant::now();
                    let rebuild = AssertUnwindSafe(filter.rebuild_if_due(cache, || open(&source)));
                    let panicked = |_| Err(Kind::Ids("it panicked".into()).into());
                    if let Err(error) = rebuild.catch_unwind().await.unwrap_or_else(panicked)
                        && !error.is_rebuild_running()
                        && warnings.admits()
                    {
                        tracing::warn!(filter = bloom.name, %error, "cannot rebuild a Bloom filter");
                    }
                    rest = rest.max((began.elapsed() * REST).min(bloom.max_age / 4));
                }
                sleep(rest).await;
            }
        });
        KeptBuilt(task.abort_handle())
    }

    /// Looks again under the lock, since another process may have just finished the same rebuild.
    async fn rebuild_if_due<'a, T: Serialize, E: Into<BoxError>>(
        &self,
        cache: &Cache,
        open: impl FnOnce() -> BoxStream<'a, Result<T, E>>,
    ) -> Result<(), Error> {
        let build = Build::lock(self.bloom, cache).await?;
        if self.is_due(&self.survey(0).await?) {
            build.run(open, Box::new(drop)).await?;
        }
        Ok(())
    }

    fn is_due(&self, info: &BloomInfo) -> bool {
        info.state != BloomState::Complete || info.age > Some(self.bloom.max_age / 2)
    }
}
