//! The handle that users hold, and the state behind it.

mod builder;
mod functions;
mod health;
mod install;
mod lifecycle;

use std::fmt;
use std::sync::Arc;

pub use self::builder::CacheBuilder;
pub(crate) use self::builder::Settings;
pub(crate) use self::functions::Function;
use self::functions::Functions;
pub use self::health::{Health, NodeHealth};
pub use self::lifecycle::SimulatedOutage;
use crate::Error;
use crate::guard::{Flights, Refreshes, Tokens};
use crate::invalidation::{Backlog, Delayed, Local};
use crate::store::Client;
use crate::time::Millis;

/// A connection to a store, with the state that this process keeps about it. Cloning is cheap.
///
/// ```no_run
/// # async fn run() -> Result<(), cache_runtime::Error> {
/// cache_runtime::Cache::connect("redis://127.0.0.1:6379").await?.install()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cache(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) settings: Settings,
    pub(crate) store: Client,
    enabled: bool,
    pub(crate) local: Arc<Local>,
    pub(crate) functions: Functions,
    pub(crate) flights: Flights,
    pub(crate) refreshes: Arc<Refreshes>,
    pub(crate) tokens: Tokens,
    pub(crate) backlog: Backlog,
    pub(crate) delayed: Delayed,
    pub(crate) late_inserts: crate::bloom::LateInserts,
    #[cfg(feature = "metrics")]
    pub(crate) published: crate::stats::Published,
}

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
        Self::builder().embedded(true)
    }

    /// A cache that is switched off: every call runs its body, and every invalidation succeeds.
    ///
    /// ```
    /// cache_runtime::Cache::disabled().install().unwrap();
    /// ```
    #[must_use]
    pub fn disabled() -> Self {
        Self::builder().memory_capacity(4096).embedded(false)
    }

    /// Starts from the default settings.
    pub fn builder() -> CacheBuilder {
        CacheBuilder::default()
    }

    fn assemble(settings: Settings, store: Client, local: Arc<Local>, enabled: bool) -> Self {
        let cache = Self(Arc::new(Inner {
            store,
            enabled,
            local,
            functions: Functions::default(),
            flights: Flights::default(),
            refreshes: Arc::new(Refreshes::new(settings.max_refreshes)),
            tokens: Tokens::new(),
            backlog: Backlog::default(),
            delayed: Delayed::default(),
            late_inserts: Default::default(),
            #[cfg(feature = "metrics")]
            published: Default::default(),
            settings,
        }));
        cache.0.local.attach(&cache);
        #[cfg(feature = "metrics")]
        cache.keep_metrics_published();
        cache
    }

    #[inline]
    pub(crate) fn is_enabled(&self) -> bool {
        self.0.enabled
    }

    /// The clock of the near tier's deadlines.
    #[inline]
    pub(crate) fn near_clock(&self) -> Millis {
        self.0.store.now()
    }

    #[inline]
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    #[inline]
    pub(crate) fn prefix(&self) -> &str {
        &self.0.settings.prefix
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let store = if self.0.enabled { self.0.store.name() } else { "disabled" };
        f.debug_struct("Cache")
            .field("store", &store)
            .field("prefix", &self.prefix())
            .finish_non_exhaustive()
    }
}
