//! What each function has done, as users see it.

#[cfg(feature = "metrics")]
mod export;
mod table;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

#[cfg(feature = "metrics")]
pub(super) use self::export::Exporter;
use crate::engine::{Engine, Function};
use crate::model::time::seconds;
use crate::services::{BreakerState, Count};

/// The counters of each name, since the cache was made. Prints as a table, and serializes as a map.
///
/// ```
/// use cache_runtime::{Cache, cached, with_cache};
///
/// #[cached(name = "double", ttl = "1m")]
/// async fn double(n: u32) -> u32 { n * 2 }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let cache = Cache::memory();
/// with_cache(&cache, async { double(1).await + double(1).await }).await;
/// let stats = cache.stats();
/// assert_eq!(stats.get("double").map(|double| (double.hits, double.loads)), Some((1, 1)));
/// println!("{stats}");
/// # }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Stats(BTreeMap<String, NameStats>);

impl Stats {
    pub(super) fn of(engine: &Engine) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for function in engine.functions.iter() {
            by_name.entry(function.instance.label()).or_default().push(function);
        }
        Self(by_name.into_iter().map(|(name, all)| (name.into(), NameStats::of(&all))).collect())
    }

    /// `None` if no function of this name has used the cache.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<&NameStats> {
        self.0.get(name)
    }

    /// Each name and its counters, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &NameStats)> {
        self.0.iter().map(|(name, stats)| (name.as_str(), stats))
    }

    /// Whether no function has used the cache.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Declares a public struct of counters, with the way to fill it and to list it.
macro_rules! counters {
    ($(#[$doc:meta])* $name:ident { $(#[doc = $about:literal] $field:ident = $count:ident,)* }
     $(and { $($(#[$more_about:meta])* $more:ident: $type:ty = $fill:expr,)* })?) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct $name {
            $(#[doc = $about] pub $field: u64,)*
            $($($(#[$more_about])* pub $more: $type,)*)?
        }

        impl $name {
            /// Each counter's name and meaning.
            const FIELDS: &[(&str, &str)] = &[$((stringify!($field), $about)),*];

            fn of(functions: &[&Function]) -> Self {
                Self { $($field: figures(functions, Count::$count).sum(),)* $($($more: $fill(functions),)*)? }
            }

            fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                Self::FIELDS.iter().map(|(name, _)| *name).zip([$(self.$field),*])
            }
        }
    };
}

counters! {
    /// The counters of the functions that share a name. Each key that a call asks for is one near
    /// hit, one hit or one miss.
    NameStats {
        /// Served from the near tier.
        near_hits = NearHit,
        /// Served by the first read of the store.
        hits = Hit,
        /// Not served by the first read. Many misses may share one load.
        misses = Miss,
        /// The hits and near hits that were a cached absence.
        absent_hits = AbsentHit,
        /// The misses that the Bloom filter answered.
        bloom_refusals = BloomRefusal,
        /// Values served past their freshness.
        stale_serves = StaleServe,
        /// Calls that waited for another's load.
        waits = Wait,
        /// Entries that were garbage, or of another type or version.
        undecodable = Undecodable,
        /// Runs of the body, other than those that bypass the cache.
        loads = Load,
        /// The loads that returned an error, timed out or panicked.
        load_failures = LoadFailure,
        /// The loads that `early` or `logical` began while the old value was being served.
        refreshes = Refresh,
    } and {
        /// The time that the finished loads took in all.
        #[serde(rename = "load_seconds", serialize_with = "seconds")]
        load_time: Duration = |functions| Duration::from_micros(figures(functions, Count::LoadMicros).sum()),
        /// The time that the slowest took.
        #[serde(rename = "longest_load_seconds", serialize_with = "seconds")]
        longest_load: Duration =
            |functions| Duration::from_micros(figures(functions, Count::LongestLoadMicros).max().unwrap_or(0)),
        /// Calls that were kept from the origin, and got a stale value or their fallback.
        shed: Sheds = Sheds::of,
        /// Results that were returned and not stored.
        not_stored: NotStored = NotStored::of,
        /// `None` without `breaker = true`.
        breaker: Option<BreakerState> =
            |functions: &[&Function]| functions.iter().filter_map(|function| function.limiter.breaker_state()).max(),
    }
}

counters! {
    /// Shed calls, by [`Shed`](crate::Shed) cause.
    Sheds {
        /// Another caller's load took too long.
        max_wait = ShedMaxWait,
        /// No permit came free.
        max_loads = ShedMaxLoads,
        /// The rate limit allowed no load.
        rate = ShedRate,
        /// The load took too long.
        load_timeout = ShedLoadTimeout,
        /// The breaker was open.
        breaker_open = ShedBreakerOpen,
        /// The key had just failed.
        recent_error = ShedRecentError,
        /// Redis was out.
        outage = ShedOutage,
    }
}

counters! {
    /// Results that were not stored, by cause.
    NotStored {
        /// Absent, with no `null_ttl`.
        absent = NotStoredAbsent,
        /// Turned down by `store_if`, or by a `ttl_from` of zero.
        declined = NotStoredDeclined,
        /// Made from the fallback of a nested call.
        degraded = NotStoredDegraded,
        /// Over the size limit.
        too_large = NotStoredTooLarge,
        /// Over the depth limit.
        too_deep = NotStoredTooDeep,
        /// Its `Serialize` failed.
        unserializable = NotStoredUnserializable,
        /// It would not have come back the same.
        unfaithful = NotStoredUnfaithful,
        /// An invalidation or another load came first.
        superseded = NotStoredSuperseded,
        /// Redis was out or full.
        unavailable = NotStoredUnavailable,
        /// An argument failed to serialize, so there was no key.
        bad_key = NotStoredBadKey,
    }
}

fn figures(functions: &[&Function], count: Count) -> impl Iterator<Item = u64> {
    functions.iter().flat_map(move |function| function.counters.read(count))
}

impl NameStats {
    /// The share of keys that a hit or a near hit served; `None` before the first call.
    #[must_use]
    pub fn hit_ratio(&self) -> Option<f64> {
        let hits = self.near_hits + self.hits;
        (hits + self.misses > 0).then(|| hits as f64 / (hits + self.misses) as f64)
    }
}
