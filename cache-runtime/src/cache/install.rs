//! The process-wide cache.

use std::sync::Once;

use once_cell::sync::OnceCell;

use super::Cache;
use crate::Error;
use crate::error::Kind;

static INSTALLED: OnceCell<Cache> = OnceCell::new();

impl Cache {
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
        INSTALLED.set(self.clone()).map_err(|_| Kind::AlreadyInstalled.into())
    }

    /// The cache that [`install`](Self::install) was called on.
    #[inline]
    pub fn installed() -> Option<&'static Self> {
        INSTALLED.get()
    }

    #[inline]
    pub(crate) fn installed_or_warn<'a>() -> Option<&'a Self> {
        static WARNED: Once = Once::new();
        Self::installed().or_else(|| {
            WARNED.call_once(|| {
                tracing::warn!(
                    "no cache is installed, so #[cached] functions run uncached and invalidations do nothing; \
                     call `Cache::connect(url).await?.install()?` at start-up, or install `Cache::disabled()`"
                );
            });
            None
        })
    }
}
