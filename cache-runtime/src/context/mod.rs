//! What surrounds a call: the one task-local value, and the functions that set it.

mod waits;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;

pub(crate) use self::waits::{Listing, Names};
use crate::Cache;
use crate::act::{Probe, Wanted};
use crate::invalidation::Deferred;
use crate::policy::Instance;
use crate::protect::Loan;
use crate::store::Key;

tokio::task_local! {
    static CONTEXT: Context;
}

#[derive(Clone, Default)]
pub(crate) struct Context {
    pub(crate) cache: Option<Cache>,
    pub(crate) bypass: bool,
    pub(crate) transaction: Option<Arc<Deferred>>,
    /// The innermost load or write that this code runs inside.
    pub(crate) frame: Option<Arc<Frame>>,
    pub(crate) probe: Option<Arc<Probe>>,
    pub(crate) refresh: Option<Arc<Wanted>>,
}

/// One load or write in progress, for the calls nested in it.
pub(crate) struct Frame {
    cache: usize,
    /// Sorted. A nested call for one of these, or with one as its tag, goes around the store.
    keys: SmallVec<Key, 1>,
    /// `None` for a write.
    load: Option<Loading>,
    /// Whether a nested call was given a fallback, which must not be stored at second hand.
    degraded: AtomicBool,
    parent: Option<Arc<Frame>>,
}

pub(crate) struct Loading {
    pub(crate) instance: &'static Instance,
    pub(crate) names: Names,
    /// Of its permit, if it holds one.
    pub(crate) loan: Option<Loan>,
}

impl Frame {
    pub(crate) fn new<'a>(
        cache: &Cache,
        keys: impl IntoIterator<Item = &'a Key>,
        load: Option<Loading>,
        parent: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let mut keys: SmallVec<_, 1> = keys.into_iter().cloned().collect();
        keys.sort_unstable();
        Arc::new(Self { cache: cache.id(), keys, load, degraded: AtomicBool::new(false), parent })
    }

    pub(crate) fn is_degraded(&self) -> bool {
        self.degraded.load(Ordering::Relaxed)
    }
}

impl Context {
    #[inline(always)]
    pub(crate) fn with<R>(mut read: impl FnMut(&Self) -> R) -> R {
        static EMPTY: Context = Context {
            cache: None,
            bypass: false,
            transaction: None,
            frame: None,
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

    /// Whether nothing around the call changes what it does.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        !self.bypass && self.frame.is_none() && self.probe.is_none() && self.refresh.is_none()
    }

    pub(crate) fn holds_key(&self, cache: &Cache, key: &[u8]) -> bool {
        self.frames().any(|frame| {
            frame.cache == cache.id()
                && frame.keys.binary_search_by(|held| (**held).cmp(key)).is_ok()
        })
    }

    /// Notes that the enclosing load has a miss in `callee` to wait for.
    pub(crate) fn note_miss(&self, callee: &'static Instance) {
        self.loads().take(1).for_each(|load| load.instance.callees.add(callee));
    }

    /// Keeps the enclosing loads from being stored.
    pub(crate) fn degrade() {
        let mark = |frame: &Frame| frame.degraded.store(true, Ordering::Relaxed);
        Self::with(|context| context.frames().for_each(mark));
    }

    fn loads(&self) -> impl Iterator<Item = &Loading> {
        self.frames().filter_map(|frame| frame.load.as_ref())
    }

    fn frames(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.frame.as_deref(), |frame| frame.parent.as_deref())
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
