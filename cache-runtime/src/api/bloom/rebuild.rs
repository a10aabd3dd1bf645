//! A rebuild as its caller sees it: a future with progress reports.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::Stream;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::BloomOn;
use crate::model::Error;
use crate::services::bloom::{BoxError, Build, RebuildProgress, Report};

type Building<'a> = BoxFuture<'a, Result<RebuildProgress, Error>>;

/// A rebuild that starts when it is awaited. See [`Bloom::rebuild`](super::Bloom::rebuild).
///
/// It fails if the stream does, if Redis is [unavailable](Error::is_unavailable) or loses a key of
/// the build, or if [another is running](Error::is_rebuild_running). No partial shard goes live.
///
/// ```
/// # use cache_runtime::{Bloom, Cache};
/// static IDS: Bloom = Bloom::new("ids", 1000, 0.01);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// let ids = || futures_util::stream::iter((0..1000).map(Ok::<u32, std::io::Error>));
/// let done = IDS.rebuild(ids).on_progress(|progress| println!("{} ids", progress.ids)).await?;
/// assert_eq!(done.ids, 1000);
/// # Ok(()) }
/// ```
#[must_use = "a rebuild does nothing until it is awaited"]
pub struct Rebuild<'a> {
    start: Option<Box<dyn FnOnce(Report) -> Building<'a> + Send + 'a>>,
    report: Option<Report>,
    running: Option<Building<'a>>,
}

impl<'a> Rebuild<'a> {
    pub(super) fn new<S, T, E>(
        filter: impl FnOnce() -> BloomOn + Send + 'a,
        open: impl FnOnce() -> S + Send + 'a,
    ) -> Self
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
        T: Serialize + 'a,
        E: Into<BoxError> + 'a,
    {
        let start = move |report| -> Building<'a> {
            Box::pin(async move {
                let BloomOn { filter, filters } = filter();
                let Some(filters) = &filters else { return Ok(RebuildProgress::start(filter)) };
                Build::lock(filter, filters).await?.run(open, report).await
            })
        };
        Self { start: Some(Box::new(start)), report: None, running: None }
    }

    /// Calls `report` after every 131,072 ids and after every shard.
    pub fn on_progress(mut self, report: impl FnMut(RebuildProgress) + Send + 'static) -> Self {
        self.report = Some(Box::new(report));
        self
    }
}

impl Future for Rebuild<'_> {
    type Output = Result<RebuildProgress, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(start) = self.start.take() {
            let report = self.report.take().unwrap_or_else(|| Box::new(drop));
            self.running = Some(start(report));
        }
        self.running.as_mut().map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

impl fmt::Debug for Rebuild<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rebuild").finish_non_exhaustive()
    }
}
