//! Bloom filters, as users declare and use them.

mod on;
mod rebuild;

use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::BoxStream;
use serde::Serialize;

pub use self::on::{BloomOn, KeptBuilt};
pub use self::rebuild::Rebuild;
use super::Cache;
use crate::engine::Context;
use crate::model::filter::layout::Layout;
use crate::model::{Error, Filter};
use crate::services::bloom::{BloomInfo, BoxError};

/// The set of ids that exist, shared by all processes, for turning away lookups of ids that do not.
///
/// It may say "maybe" of an id that does not exist. It never says "absent" of one that was in the
/// last rebuild or has been inserted since: in any doubt it says "maybe".
///
/// ```
/// use cache_runtime::{Bloom, Cache, cached};
///
/// static USER_IDS: Bloom = Bloom::new("user-ids", 1_000_000, 0.01);
///
/// #[cached(ttl = "5m", bloom = USER_IDS)]
/// async fn find(id: i64) -> Option<String> { Some(format!("user {id}")) }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// USER_IDS.rebuild(|| futures_util::stream::iter([1, 2, 3].map(Ok::<i64, std::io::Error>))).await?;
/// assert_eq!(find(4).await, None); // the body did not run
///
/// USER_IDS.insert(&4).await?; // once the row is committed
/// assert!(find(4).await.is_some());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Bloom(#[doc(hidden)] pub Filter);

impl Bloom {
    /// A filter for `expected` ids that lets at most that share of unknown ids through.
    ///
    /// # Panics
    /// If the name is empty, `expected` is zero, the rate is not from 0.000000001 to 0.5, or the
    /// filter would pass 3.5 GiB. In a `static` that is a compile error.
    #[must_use]
    pub const fn new(name: &'static str, expected: u64, false_positive_rate: f64) -> Self {
        assert!(!name.is_empty(), "a Bloom filter needs a name");
        Self(Filter::new(name, Layout::new(expected, false_positive_rate)))
    }

    /// How long a build is trusted; a day by default. It bounds the harm of a row that was added
    /// without an [`insert`](Self::insert). [`keep_built`](Self::keep_built) rebuilds at half of it.
    ///
    /// ```
    /// # use {cache_runtime::Bloom, std::time::Duration};
    /// static SKUS: Bloom = Bloom::new("skus", 50_000, 0.01).max_age(Duration::from_secs(3600));
    /// ```
    ///
    /// # Panics
    /// If it is under a second. In a `static` that is a compile error.
    #[must_use]
    pub const fn max_age(mut self, max_age: Duration) -> Self {
        assert!(max_age.as_secs() >= 1, "a Bloom filter's `max_age` must be at least a second");
        self.0.max_age = max_age;
        self
    }

    /// This filter on `cache`, in place of the current one.
    #[must_use]
    pub fn on(&'static self, cache: &Cache) -> BloomOn {
        BloomOn::new(&self.0, Some(&cache.engine).filter(|engine| engine.enabled))
    }

    fn on_current(&'static self) -> BloomOn {
        Context::with(|context| BloomOn::new(&self.0, context.engine(None)))
    }

    /// `false` only if the id is certainly not in the filter.
    pub async fn may_contain<T: Serialize + ?Sized>(&'static self, id: &T) -> bool {
        self.on_current().may_contain(id).await
    }

    /// Adds an id. Where the id cannot be added, its part of the filter is dropped instead, and
    /// says "maybe" until the next rebuild.
    ///
    /// The safest place for this is inside [`in_transaction`](crate::in_transaction), before the
    /// commit: it then takes effect after the commit, even if the task is cancelled in between.
    /// Anywhere else, call it once the row is committed.
    ///
    /// # Errors
    /// If even that had to be [queued](Error::is_queued): until it arrives, other processes may
    /// turn the id away. Also if the id does not serialize.
    pub async fn insert<T: Serialize + ?Sized>(&'static self, id: &T) -> Result<(), Error> {
        self.on_current().insert(id).await
    }

    /// Adds many ids, in two round trips for each 10,000.
    ///
    /// # Errors
    /// As for [`insert`](Self::insert). The other ids are still added.
    pub async fn insert_all(
        &'static self,
        ids: impl IntoIterator<Item: Serialize>,
    ) -> Result<(), Error> {
        self.on_current().insert_all(ids).await
    }

    /// Builds the filter anew from every id that exists, which is also how deleted ids leave it.
    /// Await the result; see [`Rebuild`] for progress reports.
    ///
    /// `open` is called once inserts are being recorded for the new build, so its stream must read
    /// the primary as of then or later. Readers and inserts carry on meanwhile. The rebuild takes
    /// as much memory as the filter, however many ids there are.
    pub fn rebuild<'a, S, T, E>(&'static self, open: impl FnOnce() -> S + Send + 'a) -> Rebuild<'a>
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
        T: Serialize + 'a,
        E: Into<BoxError> + 'a,
    {
        Rebuild::new(|| self.on_current(), open)
    }

    /// Starts a task that rebuilds the filter whenever it is missing, incomplete or past half its
    /// [`max_age`](Self::max_age). Every process may call this; one of them does each rebuild.
    ///
    /// For a stream that borrows, as those of sqlx do, see [`keep_built_from`](Self::keep_built_from).
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn keep_built<F, S, T, E>(&'static self, open: F) -> KeptBuilt
    where
        F: FnMut() -> S + Send + 'static,
        S: Stream<Item = Result<T, E>> + Send + 'static,
        T: Serialize + 'static,
        E: Into<BoxError> + 'static,
    {
        self.on_current().keep_built(open)
    }

    /// As [`keep_built`](Self::keep_built), for a stream that borrows from `source`. With sqlx:
    /// `keep_built_from(pool, |pool| sqlx::query_scalar::<_, i64>("SELECT id FROM users").fetch(pool))`.
    ///
    /// ```
    /// # use {cache_runtime::{Bloom, Cache}, futures_util::{StreamExt, stream}};
    /// static SKUS: Bloom = Bloom::new("skus", 1000, 0.01);
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # Cache::memory().install().unwrap();
    /// let catalogue = vec![1, 2, 3];
    /// SKUS.keep_built_from(catalogue, |all| stream::iter(all).map(|&sku| std::io::Result::Ok(sku)).boxed());
    /// # }
    /// ```
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn keep_built_from<D, F, T, E>(&'static self, source: D, open: F) -> KeptBuilt
    where
        D: Send + Sync + 'static,
        F: FnMut(&D) -> BoxStream<'_, Result<T, E>> + Send + 'static,
        T: Serialize + 'static,
        E: Into<BoxError> + 'static,
    {
        self.on_current().keep_built_from(source, open)
    }

    /// The filter's state, age, size and fill.
    ///
    /// # Errors
    /// If Redis is [unavailable](Error::is_unavailable).
    pub async fn info(&'static self) -> Result<BloomInfo, Error> {
        self.on_current().info().await
    }
}
