//! Acting on an entry by writing the call that it caches.

mod inspect;
mod probe;

use std::any::type_name;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::inspect::{EntryState, Inspection, inspect};
pub(crate) use self::probe::{Probe, Target, Wanted, probe};
use crate::Error;
use crate::codec::{self, Limits};
use crate::context::Context;
use crate::invalidation::Owed;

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
    let (mut owed, mut misuse) = (Vec::new(), Ok(()));
    for call in calls {
        match probe(call, None) {
            Ok(target) => target.owe(&mut owed),
            Err(error) => misuse = Err(error),
        }
    }
    let delivered = Owed::discharge_all(owed).await;
    misuse.and(delivered)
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
    let Target { instance, call, proposal } =
        probe(call, body.map(|body| (body, type_name::<T>())))?;
    let misuse = if instance.value_type != type_name::<T>() {
        Err(format!(
            "`{}` caches `{}`, and `put` was given `{}`",
            instance.label(),
            instance.value_type,
            type_name::<T>()
        ))
    } else if call.as_ref().is_some_and(|call| call.slots.len() != 1) {
        Err("`put` takes a call for exactly one id".to_owned())
    } else {
        Ok(())
    };
    let deferred = Context::with(|context| context.transaction.is_some());
    let done = match (call, proposal) {
        (Some(mut call), Some(loaded)) if misuse.is_ok() && !deferred => call.put(loaded).await,
        (Some(call), _) => call.owed().discharge().await,
        (None, _) => Ok(()),
    };
    misuse.map_err(Error::misuse).and(done)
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
    Context { refresh: Some(Arc::new(Wanted::new::<F>())), ..Context::current() }.scope(call).await
}
