//! A Bloom filter in plain Redis strings that says "absent" only when it can prove that it is whole.

mod bitmap;
mod build;
mod info;
mod insert;
mod keep;
mod late;
mod layout;
mod rebuild;

use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::BoxStream;
use once_cell::sync::OnceCell;
use serde::Serialize;
use smallvec::SmallVec;

pub use self::info::{BloomInfo, BloomState};
pub(crate) use self::insert::Insert;
pub use self::keep::KeptBuilt;
pub(crate) use self::late::LateInserts;
use self::layout::{BLOCK_LEN, Layout};
pub use self::rebuild::{Rebuild, RebuildProgress};
use crate::store::{Action, Key, Op, Reply};
use crate::{Cache, Error, context, key};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The start of every filter's keys.
pub(crate) fn family(prefix: &str) -> String {
    format!("{prefix}:#bloom")
}

/// The shard that `key` would be published as, if it is a scratch key. Whatever is done to both must
/// be done to the scratch key first and be confirmed, since a redirect can reorder two commands.
pub(crate) fn shard_of_scratch(prefix: &str, key: &[u8]) -> Option<Key> {
    let shard = key.strip_suffix(SCRATCH.as_bytes())?;
    shard.starts_with(family(prefix).as_bytes()).then(|| shard.into())
}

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
pub struct Bloom {
    name: &'static str,
    key_name: OnceCell<String>,
    layout: Layout,
    max_age: Duration,
}

/// A [`Bloom`] filter on one particular cache. Its methods are those of the filter.
#[derive(Debug, Clone)]
pub struct BloomOn {
    bloom: &'static Bloom,
    /// `None` where there is no cache.
    cache: Option<Cache>,
}

impl Bloom {
    /// A filter for `expected` ids that lets at most that share of unknown ids through.
    ///
    /// # Panics
    /// If the name is empty, `expected` is zero, the rate is not from 0.000000001 to 0.5, or the
    /// filter would pass 3.5 GiB. In a `static` that is a compile error.
    #[must_use]
    pub const fn new(name: &'static str, expected: u64, false_positive_rate: f64) -> Self {
        assert!(!name.is_empty(), "a Bloom filter needs a name");
        let layout = Layout::new(expected, false_positive_rate);
        Self { name, key_name: OnceCell::new(), layout, max_age: Duration::from_secs(24 * 3600) }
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
        self.max_age = max_age;
        self
    }

    /// This filter on `cache`, in place of the current one.
    #[must_use]
    pub fn on(&'static self, cache: &Cache) -> BloomOn {
        BloomOn { bloom: self, cache: cache.is_enabled().then(|| cache.clone()) }
    }

    fn on_current(&'static self) -> BloomOn {
        BloomOn { bloom: self, cache: context::current_cache() }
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

    /// `<prefix>:#bloom:{<name>:<part>}<suffix>`. The braces keep a shard and its scratch key in
    /// one Cluster slot.
    fn key(&self, cache: &Cache, part: &[&str], suffix: &str) -> Key {
        let name = self.key_name.get_or_init(|| key::escape_name(self.name));
        let mut key = SmallVec::<u8, 96>::new();
        let pieces = [cache.prefix(), ":#bloom:{", name]
            .into_iter()
            .chain(part.iter().flat_map(|part| [":", part]));
        pieces.chain(["}", suffix]).for_each(|piece| key.extend(piece.as_bytes()));
        key[..].into()
    }

    fn lock_key(&self, cache: &Cache) -> Key {
        self.key(cache, &["lock"], "")
    }

    fn shard_key(&self, cache: &Cache, shards: u32, shard: u32, suffix: &str) -> Key {
        self.key(
            cache,
            &[itoa::Buffer::new().format(shards), itoa::Buffer::new().format(shard)],
            suffix,
        )
    }

    /// The read that answers for an id; `None` if its shard may be about to change.
    pub(crate) fn check(&self, cache: &Cache, id: u128) -> Option<Op> {
        let key =
            self.shard_key(cache, self.layout.shards, layout::shard(id, self.layout.shards), LIVE);
        let action = Action::Slice { start: self.layout.block(id) as u32, len: BLOCK_LEN as u32 };
        (!cache.0.late_inserts.are_unsent() && !cache.0.backlog.covers(&key))
            .then(|| Op::new(&key, action))
    }

    pub(crate) fn rules_out(&self, id: u128, reply: Reply) -> bool {
        let Reply::Read(block) = reply else { return false };
        block.bytes.len() == BLOCK_LEN
            && block
                .epoch
                .is_some_and(|history| block.bytes.starts_with(&self.layout.mark(history)))
            && self
                .layout
                .bits(id)
                .map(layout::mask)
                .any(|(byte, mask)| block.bytes[byte] & mask == 0)
    }
}

const LIVE: &str = "";
/// Collects the inserts made while a shard is being rebuilt. It sorts after [`LIVE`].
const SCRATCH: &str = ":next";

impl BloomOn {
    /// See [`Bloom::may_contain`].
    pub async fn may_contain<T: Serialize + ?Sized>(&self, id: &T) -> bool {
        let (Some(cache), Ok(id)) = (&self.cache, key::id_hash(id)) else { return true };
        let Some(check) = self.bloom.check(cache, id) else { return true };
        !self.bloom.rules_out(id, cache.0.store.run(check).await)
    }

    /// See [`Bloom::rebuild`].
    pub fn rebuild<'a, S, T, E>(&self, open: impl FnOnce() -> S + Send + 'a) -> Rebuild<'a>
    where
        S: Stream<Item = Result<T, E>> + Send + 'a,
        T: Serialize + 'a,
        E: Into<BoxError> + 'a,
    {
        let filter = self.clone();
        Rebuild::new(|| filter, open)
    }
}
