//! How a cache is set up.

use std::fmt;
use std::time::Duration;

use super::Cache;
use crate::engine::Engine;
use crate::model::{Error, Settings};
use crate::store::Certificates;

/// Settings for a [`Cache`]. A value out of range is an error from [`connect`](Self::connect).
///
/// ```
/// use std::time::Duration;
/// use cache_runtime::Cache;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// let cache = Cache::builder()
///     .prefix("shop")
///     .timeout(Duration::from_millis(100))
///     .connect("memory://")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct CacheBuilder {
    settings: Settings,
    tls: Certificates,
}

impl CacheBuilder {
    /// The start of every key; `cache` by default. A trailing `:` is dropped.
    ///
    /// Of two caches on one Redis, neither prefix should be the other followed by `:`.
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Self {
        self.settings.prefix = prefix.as_ref().trim().trim_end_matches(':').to_owned();
        self
    }

    /// How long a dead process can hold up a key's other callers; 3 s by default. A live loader
    /// renews its lease, so this need not cover the load.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long Redis may leave a step unanswered, connecting and queueing included, before its
    /// breaker opens; 250 ms by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// The largest value to store, in bytes before compression; 8 MiB by default.
    pub fn max_value_size(mut self, bytes: usize) -> Self {
        self.settings.limits.max_bytes = bytes;
        self
    }

    /// The deepest nesting of a value to store; 64 by default, and at most 256.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.settings.limits.max_depth = depth;
        self
    }

    /// The memory that all `near = true` functions share, in bytes; 64 MiB by default. Zero
    /// switches the near tier off.
    pub fn near_capacity(mut self, bytes: usize) -> Self {
        self.settings.near_capacity = bytes;
        self
    }

    /// The size of the embedded store, in bytes; 256 MiB by default.
    pub fn memory_capacity(mut self, bytes: usize) -> Self {
        self.settings.memory_capacity = bytes;
        self
    }

    /// How many loads a function without `max_loads` may run at once while Redis is out or full,
    /// and for five seconds after; 64 by default.
    pub fn outage_max_loads(mut self, loads: usize) -> Self {
        self.settings.outage_max_loads = loads;
        self
    }

    /// How many background refreshes may run at once; 256 by default. Past that, a value stays
    /// as it is until a later call finds room.
    pub fn max_refreshes(mut self, refreshes: usize) -> Self {
        self.settings.max_refreshes = refreshes;
        self
    }

    /// How many undelivered or delayed invalidations to keep key by key; 100,000 by default.
    /// Past that they are kept as whole names to clear.
    pub fn max_queued_invalidations(mut self, keys: usize) -> Self {
        self.settings.max_queued_invalidations = keys;
        self
    }

    /// The longest that [`Cache::shutdown`] takes; 5 s by default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.settings.shutdown_timeout = timeout;
        self
    }

    /// Trusts the CA certificates in this PEM instead of the system's.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.roots = Some(pem.into());
        self
    }

    /// Presents this client certificate chain and private key, both in PEM.
    #[cfg(feature = "tls")]
    pub fn tls_identity(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.tls.identity = Some((chain.into(), key.into()));
        self
    }

    /// Opens the store at `url`.
    ///
    /// | store | URL |
    /// |---|---|
    /// | one server | `redis://[user:password@]host[:port][/db]` |
    /// | Unix socket | `redis+unix:///path[?db=1&user=..&pass=..]` |
    /// | Sentinel | `redis+sentinel://[user:password@]h1:26379,h2:26379/service[/db]` |
    /// | Cluster | `redis+cluster://[user:password@]h1:7000,h2:7000` |
    /// | embedded | `memory://` |
    ///
    /// `rediss` in place of `redis` uses TLS. If Redis is unreachable this logs a warning and
    /// succeeds; calls run their bodies until it answers.
    ///
    /// # Errors
    /// If the URL or a setting is wrong, or the server refuses the credentials. The message never
    /// holds the password.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Cache, Error> {
        self.settings.check()?;
        Ok(Cache::new(Engine::open(url.as_ref(), self.settings, &self.tls).await?))
    }
}

impl fmt::Debug for CacheBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
