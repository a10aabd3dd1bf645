//! What surrounds a call: the one task-local value, and the functions that set it.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Cache;
use crate::act::{Probe, Wanted};
use crate::invalidation::Deferred;
use crate::store::Key;

tokio::task_local! {
    static CONTEXT: Context;
}

#[derive(Clone, Default)]
pub(crate) struct Context {
    pub(crate) cache: Option<Cache>,
    pub(crate) bypass: bool,
    pub(crate) transaction: Option<Arc<Deferred>>,
    /// The innermost load that this code runs inside.
    pub(crate) load: Option<Arc<Frame>>,
    pub(crate) probe: Option<Arc<Probe>>,
    pub(crate) refresh: Option<Arc<Wanted>>,
}

/// One load in progress, for the calls nested in it.
pub(crate) struct Frame {
    pub(crate) cache: usize,
    /// Sorted.
    pub(crate) keys: SmallVec<[Key; 1]>,
    /// The site whose permit the load holds.
    pub(crate) permit: Option<usize>,
    pub(crate) parent: Option<Arc<Frame>>,
}

impl Context {
    #[inline]
    pub(crate) fn with<R>(mut read: impl FnMut(&Self) -> R) -> R {
        static EMPTY: Context = Context {
            cache: None,
            bypass: false,
            transaction: None,
            load: None,
            probe: None,
            refresh: None,
        };
        CONTEXT.try_with(&mut read).unwrap_or_else(|_| read(&EMPTY))
    }

    pub(crate) fn current() -> Self {
        Self::with(Self::clone)
    }

    pub(crate) fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CONTEXT.scope(self, future)
    }

    pub(crate) fn enter<R>(self, run: impl FnOnce() -> R) -> R {
        CONTEXT.sync_scope(self, run)
    }

    /// The cache in force, given the one that the function itself names.
    #[inline]
    pub(crate) fn choose<'a>(&'a self, named: Option<&'a Cache>) -> Option<&'a Cache> {
        self.cache
            .as_ref()
            .or(named)
            .or_else(Cache::installed_or_warn)
            .filter(|cache| cache.is_enabled())
    }

    pub(crate) fn holds_key(&self, cache: &Cache, key: &[u8]) -> bool {
        self.frames(cache)
            .any(|frame| frame.keys.binary_search_by(|held| (**held).cmp(key)).is_ok())
    }

    pub(crate) fn holds_permit(&self, cache: &Cache, site: usize) -> bool {
        self.frames(cache).any(|frame| frame.permit == Some(site))
    }

    fn frames(&self, cache: &Cache) -> impl Iterator<Item = &Frame> {
        let cache = cache.id();
        std::iter::successors(self.load.as_deref(), |frame| frame.parent.as_deref())
            .filter(move |frame| frame.cache == cache)
    }
}

/// The cache for an operation that no function names one for.
pub(crate) fn current_cache() -> Option<Cache> {
    Context::with(|context| context.choose(None).cloned())
}

/// Borrows the installed cache, which spares its hot reference count.
pub(crate) fn retain(cache: &Cache) -> Cow<'static, Cache> {
    match Cache::installed() {
        Some(installed) if installed.id() == cache.id() => Cow::Borrowed(installed),
        _ => Cow::Owned(cache.clone()),
    }
}

/// Runs `future` with `cache` in place of any other: the way to give each test a cache of its own.
///
/// Tasks that the future spawns do not inherit it.
///
/// ```
/// use cache_runtime::{Cache, cached, with_cache};
///
/// #[cached(ttl = "1m")]
/// async fn lucky_number() -> u64 { rand::random() }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// with_cache(&Cache::memory(), async {
///     assert_eq!(lucky_number().await, lucky_number().await);
/// })
/// .await;
/// # }
/// ```
pub fn with_cache<F: Future>(cache: &Cache, future: F) -> impl Future<Output = F::Output> + use<F> {
    let cache = Some(cache.clone());
    async move { Context { cache, ..Context::current() }.scope(future).await }
}

/// Runs `future` so that the cached calls inside it neither read nor write the cache.
/// Invalidations still take effect.
///
/// ```
/// use cache_runtime::{Cache, bypass, cached};
///
/// #[cached(ttl = "1m")]
/// async fn lucky_number() -> u64 { rand::random() }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # Cache::memory().install().unwrap();
/// let cached = lucky_number().await;
/// assert_ne!(bypass(lucky_number()).await, cached);
/// # }
/// ```
pub async fn bypass<F: Future>(future: F) -> F::Output {
    Context { bypass: true, ..Context::current() }.scope(future).await
}
