//! Looking at an entry without using it.

use std::time::Duration;

use serde::Serialize;

use super::probe;
use crate::Error;
use crate::call::Standing;
use crate::store::StoreError;

/// What the store holds for a call. See [`inspect`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The key, as `redis-cli` takes it.
    pub key: String,
    /// What a call would find.
    pub state: EntryState,
    /// Whether some caller holds the lease, to load or to refresh.
    pub loading: bool,
    /// The time since the result was stored.
    pub age: Option<Duration>,
    /// The time until it is no longer fresh; zero once it is stale.
    pub time_left: Option<Duration>,
    /// Its size in the store, in bytes.
    pub size: Option<usize>,
}

/// What a call would find at its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryState {
    /// No result.
    Missing,
    /// A fresh value.
    Fresh,
    /// A cached absence.
    Absent,
    /// A value past its freshness, kept by `stale` or `logical`.
    Stale,
    /// Something that counts as a miss: another type or version, an invalidated tag, or garbage.
    Invalid,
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
    let mut call =
        probe(call, None)?.call.ok_or_else(|| Error::unavailable("no cache is in use"))?;
    if !matches!(&call.slots[..], [slot] if !slot.private) {
        return Err(Error::misuse(
            "`inspect` takes a call for exactly one id, whose arguments serialize",
        ));
    }
    call.peek().await;
    let slot = &call.slots[0];
    let seen = slot.seen.as_ref().ok_or_else(|| Error::unavailable(StoreError::Unreachable))?;
    let standing = slot.standing(call.policy());
    let record = standing.and(slot.record());
    Ok(Inspection {
        key: String::from_utf8_lossy(&slot.key).into_owned(),
        state: match (standing, slot.record()) {
            (Some(Standing::Stale), _) => EntryState::Stale,
            (Some(_), Some(record)) if record.body.is_none() => EntryState::Absent,
            (Some(_), _) => EntryState::Fresh,
            (None, None) if seen.occupied => EntryState::Invalid,
            (None, _) => EntryState::Missing,
        },
        loading: slot.lease().is_some(),
        age: record.map(|record| Duration::from_millis(seen.now.saturating_sub(record.stored_at))),
        time_left: record
            .map(|record| Duration::from_millis(record.fresh_until.saturating_sub(seen.now))),
        size: record.map(|record| record.stored_len()),
    })
}
