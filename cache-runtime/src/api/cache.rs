//! The handle that users hold.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use once_cell::sync::OnceCell;
use serde::Serialize;

use super::{CacheBuilder, Health, Stats};
use crate::engine::{self, Engine, context, transaction};
use crate::model::{Error, KeyWriter, Kind, Settings};
use crate::services::Invalidation;
use crate::store::Observer;

static INSTALLED: OnceCell<Cache> = OnceCell::new();

/// A connection to a store, with the state that this process keeps about it. Cloning is cheap.
///
/// ```no_run
/// # async fn run() -> Result<(), cache_runtime::Error> {
/// cache_runtime::Cache::connect("redis://127.0.0.1:6379").await?.install()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cache {
    pub(super) engine: Arc<Engine>,
    #[cfg(feature = "metrics")]
    exporter: Arc<super::stats::Exporter>,
}

/// An outage that lasts until this is dropped. See [`Cache::simulate_outage`].
#[derive(Debug)]
#[must_use = "the outage ends when this is dropped"]
pub struct SimulatedOutage(Cache);

impl Cache {
    /// Connects with the default settings. See [`CacheBuilder::connect`].
    ///
    /// # Errors
    /// If the URL is wrong or the server refuses it. An unreachable server is not an error.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder().connect(url).await
    }

    /// A cache in this process's memory, for tests and for programs that run as one process.
    ///
    /// ```
    /// let cache = cache_runtime::Cache::memory();
    /// assert!(cache.stats().is_empty());
    /// ```
    #[must_use]
    pub fn memory() -> Self {
        Self::new(Engine::embedded(Settings::default()))
    }

    /// A cache that is switched off: every call runs its body, and every invalidation succeeds.
    ///
    /// ```
    /// cache_runtime::Cache::disabled().install().unwrap();
    /// ```
    #[must_use]
    pub fn disabled() -> Self {
        Self::new(Engine::disabled())
    }

    /// Starts from the default settings.
    pub fn builder() -> CacheBuilder {
        CacheBuilder::default()
    }

    pub(super) fn new(engine: Engine) -> Self {
        let engine = Arc::new(engine);
        Self {
            #[cfg(feature = "metrics")]
            exporter: super::stats::Exporter::start(&engine),
            engine,
        }
    }

    /// Makes this the cache of every function that names no other, for the life of the process.
    ///
    /// ```
    /// use cache_runtime::Cache;
    ///
    /// Cache::memory().install().unwrap();
    /// assert!(Cache::installed().is_some());
    /// assert!(Cache::memory().install().unwrap_err().is_already_installed());
    /// ```
    ///
    /// # Errors
    /// If a cache is already installed.
    pub fn install(&self) -> Result<(), Error> {
        let mut installed = Err(Kind::AlreadyInstalled.into());
        INSTALLED.get_or_init(|| {
            context::INSTALLED.get_or_init(|| self.engine.clone());
            installed = Ok(());
            self.clone()
        });
        installed
    }

    /// The cache that [`install`](Self::install) was called on.
    #[inline]
    pub fn installed() -> Option<&'static Self> {
        INSTALLED.get()
    }

    /// Invalidates one entry of the functions called `name`. `key` is a tuple: the receiver's
    /// scope, if it has one, then the arguments.
    ///
    /// Prefer [`invalidate`](crate::invalidate), which the compiler checks. This does not reach a
    /// function whose type parameters count in its key. Give a `secret` argument as it is. Unless
    /// this process has called the function, it is then sent to Redis both plain and digested.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.invalidate_key("user", &(7,)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the invalidation had to be [queued](Error::is_queued), or `key` does not serialize.
    pub async fn invalidate_key<K: Serialize + ?Sized>(
        &self,
        name: &str,
        key: &K,
    ) -> Result<(), Error> {
        let mut segments = KeyWriter::default();
        segments.scope(key);
        self.invalidate(engine::invalidation_of_key(&self.engine, name, &segments)?).await
    }

    /// Invalidates every entry that has this tag, in constant time.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.invalidate_tag("user:7").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the invalidation had to be [queued](Error::is_queued).
    pub async fn invalidate_tag(&self, tag: impl AsRef<str>) -> Result<(), Error> {
        let invalidation = engine::invalidation_of_tag(&self.engine, &tag.as_ref());
        self.invalidate(invalidation).await
    }

    /// Invalidates every entry of the functions called `name`, as [`stats`](Self::stats) spells
    /// it. This scans the whole of Redis in small steps; a tag is quicker.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.clear("user").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the invalidation had to be [queued](Error::is_queued), or `name` is empty.
    pub async fn clear(&self, name: &str) -> Result<(), Error> {
        self.invalidate(engine::invalidation_of_name(&self.engine, name)?).await
    }

    async fn invalidate(&self, mut invalidation: Invalidation) -> Result<(), Error> {
        if !self.engine.enabled {
            invalidation.targets = Default::default();
        }
        transaction::invalidate(vec![invalidation]).await
    }

    /// A snapshot of this process's counters. See [`Stats`].
    #[must_use]
    pub fn stats(&self) -> Stats {
        Stats::of(&self.engine)
    }

    /// Asks each Redis primary how it is. This takes at most one timeout.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let health = cache_runtime::Cache::memory().health().await;
    /// assert!(health.is_ready(), "{health}");
    /// # }
    /// ```
    pub async fn health(&self) -> Health {
        Health::of(&self.engine).await
    }

    /// Brings the `metrics` recorder up to date now. That also happens once a second.
    ///
    /// ```
    /// # let cache = cache_runtime::Cache::memory();
    /// cache.publish_metrics(); // for instance, just before a scrape is answered
    /// ```
    #[cfg(feature = "metrics")]
    pub fn publish_metrics(&self) {
        self.exporter.publish(&self.engine);
    }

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
        self.engine.shutdown().await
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
        self.engine.store.simulated_outages.fetch_add(1, Ordering::AcqRel);
        self.engine.tracker.lost_track();
        tracing::warn!("a simulated Redis outage has begun");
        SimulatedOutage(self.clone())
    }
}

impl Drop for SimulatedOutage {
    fn drop(&mut self) {
        self.0.engine.store.simulated_outages.fetch_sub(1, Ordering::AcqRel);
        self.0.engine.invalidator.backlog.retry_now();
        tracing::info!("a simulated Redis outage has ended");
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Engine { enabled, store, settings, .. } = &*self.engine;
        f.debug_struct("Cache")
            .field("store", &if *enabled { store.name } else { "disabled" })
            .field("prefix", &settings.prefix)
            .finish_non_exhaustive()
    }
}

/// For generated code, since the layers below know engines and not caches.
#[inline]
pub fn engine_of(cache: Option<&Cache>) -> Option<&Arc<Engine>> {
    cache.map(|cache| &cache.engine)
}
