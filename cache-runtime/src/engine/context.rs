//! What surrounds a call: the task's context, and the installed cache.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::Engine;
use super::probe::{Probe, RefreshRequest};
use super::transaction::Transaction;
use crate::model::Key;
use crate::services::{Invalidator, Waiter};

tokio::task_local! {
    static CONTEXT: Context;
}

pub(crate) static INSTALLED: OnceCell<Arc<Engine>> = OnceCell::new();

#[derive(Clone, Default)]
pub(crate) struct Context {
    /// From `with_cache`.
    pub(crate) engine: Option<Arc<Engine>>,
    pub(crate) bypass: bool,
    pub(crate) transaction: Option<Arc<Transaction>>,
    pub(crate) parent: Option<Arc<Parent>>,
    pub(crate) probe: Option<Arc<Probe>>,
    pub(crate) refresh: Option<Arc<RefreshRequest>>,
}

/// The innermost load or write that some code runs inside.
pub(crate) struct Parent {
    /// The id of its cache's invalidator.
    cache: usize,
    /// Sorted. A nested call for one of these, or with one as its tag, goes around the store.
    keys: SmallVec<Key, 1>,
    /// The innermost load: this one, or the one around this write.
    waiter: Option<Arc<Waiter>>,
    /// Whether a nested call was given a fallback, which must not be stored at second hand.
    pub(super) degraded: AtomicBool,
    outer: Option<Arc<Self>>,
}

impl Context {
    #[inline(always)]
    pub(crate) fn with<R>(mut read: impl FnMut(&Self) -> R) -> R {
        CONTEXT.try_with(&mut read).unwrap_or_else(|_| read(&Self::default()))
    }

    pub(crate) fn current() -> Self {
        Self::with(Self::clone)
    }

    pub(crate) fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CONTEXT.scope(self, future)
    }

    pub(super) fn enter<R>(self, run: impl FnOnce() -> R) -> R {
        CONTEXT.sync_scope(self, run)
    }

    /// The cache in force, given the one that the function itself names.
    #[inline]
    pub(crate) fn engine<'a>(&'a self, named: Option<&'a Arc<Engine>>) -> Option<&'a Arc<Engine>> {
        self.engine.as_ref().or(named).or_else(|| installed_or_warn()).filter(|it| it.enabled)
    }

    /// Whether near copies may be used and made. A load that read a lagging copy could store what
    /// it derived for much longer, and the rest do not want the stored value at all.
    #[inline]
    pub(super) fn allows_near(&self) -> bool {
        self.parent.is_none() && self.probe.is_none() && self.refresh.is_none()
    }

    /// The parent for code that loads or writes these keys. A write has no `waiter` of its own.
    pub(crate) fn nest<'a>(
        &self,
        cache: &Invalidator,
        keys: impl IntoIterator<Item = &'a Key>,
        waiter: Option<Arc<Waiter>>,
    ) -> Arc<Parent> {
        let mut keys: SmallVec<_, 1> = keys.into_iter().cloned().collect();
        keys.sort_unstable();
        let (waiter, outer) = (waiter.or_else(|| self.waiter()), self.parent.clone());
        Arc::new(Parent { cache: cache.id(), keys, waiter, degraded: false.into(), outer })
    }

    pub(super) fn waiter(&self) -> Option<Arc<Waiter>> {
        self.parent.as_ref()?.waiter.clone()
    }

    pub(super) fn holds_key(&self, engine: &Engine, key: &Key) -> bool {
        let cache = engine.invalidator.id();
        self.parents().any(|parent| parent.cache == cache && parent.keys.binary_search(key).is_ok())
    }

    /// Keeps the enclosing loads from being stored.
    pub(crate) fn degrade() {
        let mark = |parent: &Parent| parent.degraded.store(true, Ordering::Relaxed);
        Self::with(|context| context.parents().for_each(mark));
    }

    fn parents(&self) -> impl Iterator<Item = &Parent> {
        std::iter::successors(self.parent.as_deref(), |parent| parent.outer.as_deref())
    }
}

#[inline]
fn installed_or_warn() -> Option<&'static Arc<Engine>> {
    static WARNED: Once = Once::new();
    INSTALLED.get().or_else(|| {
        WARNED.call_once(|| {
            tracing::warn!(
                "no cache is installed, so #[cached] functions run uncached and invalidations do nothing; \
                 call `Cache::connect(url).await?.install()?` at start-up, or install `Cache::disabled()`"
            );
        });
        None
    })
}

/// Borrows the installed cache, which spares its much-used reference count.
pub(super) fn retain(engine: &Arc<Engine>) -> Cow<'static, Arc<Engine>> {
    match INSTALLED.get() {
        Some(installed) if Arc::ptr_eq(installed, engine) => Cow::Borrowed(installed),
        _ => Cow::Owned(engine.clone()),
    }
}
