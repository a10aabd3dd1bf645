//! Acting on an entry by writing the call that it caches.

use std::any::type_name;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::Context;
use crate::engine::{self, Inspection, RefreshRequest, probe, transaction};
use crate::model::{Error, Limits, codec};

/// Invalidates the entry of a cached call, or each entry of a batch call. The body does not run.
///
/// Once this returns `Ok`, no call that starts later gets a value whose load began before it.
///
/// Write the cached call itself. The future is polled once to find the entry, so a wrapper that is
/// not cached runs up to the first cached call it makes, and stands for that call if it returns
/// the same type.
///
/// ```
/// use cache_runtime::{Cache, cached, invalidate};
///
/// #[cached(ttl = "5m")]
/// async fn roll(die: u8) -> u64 { rand::random() }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// let first = roll(1).await;
/// invalidate(roll(1)).await?;
/// assert_ne!(roll(1).await, first);
/// # Ok(()) }
/// ```
///
/// # Errors
/// If the invalidation had to be [queued](Error::is_queued), or the future is
/// [not a cached call](Error::is_misuse).
pub async fn invalidate<F: Future>(call: F) -> Result<(), Error> {
    invalidate_all([call]).await
}

/// Invalidates the entries of many calls in one round trip. See [`invalidate`].
///
/// ```
/// # use cache_runtime::{Cache, cached, invalidate_all};
/// # #[cached(ttl = "5m")] async fn roll(die: u8) -> u64 { rand::random() }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// invalidate_all([1, 2, 3].map(roll)).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// As for [`invalidate`]. The calls that could be invalidated still are.
pub async fn invalidate_all<I: IntoIterator<Item: Future>>(calls: I) -> Result<(), Error> {
    let (mut invalidations, mut misuse) = (Vec::new(), Ok(()));
    for call in calls {
        match probe(call, None).map(|entries| entries.invalidation()) {
            Ok(Some(invalidation)) => _ = invalidation.merge_into(&mut invalidations),
            Ok(None) => {}
            Err(error) => misuse = Err(error),
        }
    }
    misuse.and(transaction::invalidate(invalidations).await)
}

/// Stores `value` as the result of a cached call, in place of what is stored or being loaded.
///
/// `value` has the function's value type: `User` for a function that returns
/// `Result<Option<User>, E>`. Where it is not stored (the function's own rules turn it down, Redis
/// is full, the caller is [in a transaction](crate::in_transaction)), the entry is invalidated.
///
/// ```
/// use cache_runtime::{Cache, cached, put};
///
/// #[cached(ttl = "5m")]
/// async fn name(id: u32) -> Option<String> { None }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// put(name(7), &String::from("seven")).await?;
/// assert_eq!(name(7).await.as_deref(), Some("seven"));
/// # Ok(()) }
/// ```
///
/// # Errors
/// As for [`invalidate`], and if `value` is of another type or the call is a batch of several ids.
/// The entry is then invalidated.
pub async fn put<F: Future, T: Serialize + DeserializeOwned>(
    call: F,
    value: &T,
) -> Result<(), Error> {
    // The function applies its own cache's limits.
    let body = codec::encode(value, None, Limits { max_bytes: 256 << 20, max_depth: 256 }).ok();
    probe(call, body.map(|body| (body, type_name::<T>())))?.put(type_name::<T>()).await
}

/// Runs the body of a cached call whatever is stored, stores its result and returns it. Other
/// callers keep getting the old value until then, and also afterwards if the body fails.
///
/// ```
/// # use cache_runtime::{Cache, cached, refresh};
/// # #[cached(ttl = "5m")] async fn roll(die: u8) -> u64 { rand::random() }
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # Cache::memory().install().unwrap();
/// let old = roll(1).await;
/// let new = refresh(roll(1)).await;
/// assert_ne!(new, old);
/// assert_eq!(roll(1).await, new);
/// # }
/// ```
pub async fn refresh<F: Future>(call: F) -> F::Output {
    let refresh = Some(Arc::new(RefreshRequest::new(type_name::<F::Output>())));
    Context { refresh, ..Context::current() }.scope(call).await
}

/// Reads the state of a cached call's entry. The body does not run, and nothing is changed.
///
/// ```
/// use cache_runtime::{Cache, EntryState, cached, inspect};
///
/// #[cached(name = "square", ttl = "5m")]
/// async fn square(n: u32) -> u32 { n * n }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// # Cache::memory().install()?;
/// square(7).await;
/// let entry = inspect(square(7)).await?;
/// assert_eq!((entry.key.as_str(), entry.state), ("cache:square:7", EntryState::Fresh));
/// # Ok(()) }
/// ```
///
/// # Errors
/// If there is no cache or it is [unavailable](Error::is_unavailable), or the future is not a
/// cached call for [exactly one entry](Error::is_misuse).
pub async fn inspect<F: Future>(call: F) -> Result<Inspection, Error> {
    engine::inspect(probe(call, None)?).await
}
