//! Stopping a cache: for good, or for a drill.

use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use super::Cache;
use crate::Error;
use crate::store::Observer;

/// An outage that lasts until this is dropped. See [`Cache::simulate_outage`].
#[derive(Debug)]
#[must_use = "the outage ends when this is dropped"]
pub struct SimulatedOutage(Cache);

impl Cache {
    /// Waits for background refreshes, sends the delayed invalidations, and delivers the queued
    /// ones, all within [`shutdown_timeout`](super::CacheBuilder::shutdown_timeout). A delayed
    /// invalidation that would be due too late is sent early. The cache stays usable.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let cache = cache_runtime::Cache::memory();
    /// if let Err(error) = cache.shutdown().await {
    ///     eprintln!("some entries may be stale until they expire: {error}");
    /// }
    /// # }
    /// ```
    ///
    /// # Errors
    /// If an invalidation is still undelivered at the deadline. A refresh that is cut short loses
    /// nothing, and is not an error.
    pub async fn shutdown(&self) -> Result<(), Error> {
        let (start, patience) = (Instant::now(), self.0.settings.shutdown_timeout);
        // The last fifth of the time is for delivery.
        let last_call = start + patience * 4 / 5;
        let _ = tokio::join!(
            timeout_at(last_call, self.0.refreshes.finish()),
            timeout_at(last_call, self.0.late_inserts.finish()),
            self.hasten_delayed(last_call.into_std())
        );
        self.replay_if_embedded();
        self.drain_backlog(start + patience).await
    }

    /// Makes this cache act as if Redis were unreachable, until the guard is dropped: calls go to
    /// the origin under their outage limits, and invalidations queue. Redis itself and other
    /// processes are not affected.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let cache = cache_runtime::Cache::memory();
    /// let outage = cache.simulate_outage();
    /// assert!(cache.invalidate_tag("users").await.unwrap_err().is_queued());
    /// drop(outage);
    /// # }
    /// ```
    pub fn simulate_outage(&self) -> SimulatedOutage {
        self.0.store.simulated_outages.fetch_add(1, Ordering::AcqRel);
        self.0.local.lost_track();
        tracing::warn!("a simulated Redis outage has begun");
        SimulatedOutage(self.clone())
    }

    /// The embedded store answers at once, so its queue need not wait for the upkeep thread. A
    /// test on a paused clock would not wait for it either.
    fn replay_if_embedded(&self) {
        if !self.0.store.capabilities.synchronous {
            return;
        }
        let start = std::time::Instant::now();
        let mut replay = tokio::task::unconstrained(self.0.local.recovering());
        // Pending only while that thread finishes a replay of its own.
        while (&mut replay).now_or_never().is_none() && start.elapsed().as_secs() < 1 {
            std::thread::yield_now();
        }
    }
}

impl Drop for SimulatedOutage {
    fn drop(&mut self) {
        self.0.0.store.simulated_outages.fetch_sub(1, Ordering::AcqRel);
        self.0.replay_if_embedded();
        self.0.0.backlog.retry_now();
        tracing::info!("a simulated Redis outage has ended");
    }
}
