//! Looking at an entry without using it.

use std::time::Duration;

use serde::Serialize;

use super::phase;
use super::probe::EntryRef;
use crate::model::{Error, Freshness};
use crate::store::StoreError;

/// What the store holds for a call. See [`inspect`](crate::inspect).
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

pub(crate) async fn inspect(entries: EntryRef) -> Result<Inspection, Error> {
    let engine = entries.engine.clone().ok_or_else(|| Error::unavailable("no cache is in use"))?;
    if !matches!(&entries.keys[..], [entry] if !entry.key.is_empty()) {
        return Err(Error::misuse(
            "`inspect` takes a call for exactly one id, whose arguments serialize",
        ));
    }
    let mut call = entries.into_call(&engine);
    phase::read(&mut call).await;
    let item = &call.items[0];
    let seen = item.seen.as_ref().ok_or_else(|| Error::unavailable(StoreError::Unreachable))?;
    let freshness = item.freshness(call.policy());
    let record = freshness.and(item.record());
    Ok(Inspection {
        key: String::from_utf8_lossy(&item.key).into_owned(),
        state: match (freshness, item.record()) {
            (Some(Freshness::Stale), _) => EntryState::Stale,
            (Some(_), Some(record)) if record.body.is_none() => EntryState::Absent,
            (Some(_), _) => EntryState::Fresh,
            (None, None) if seen.occupied => EntryState::Invalid,
            (None, _) => EntryState::Missing,
        },
        loading: item.live_lease().is_some(),
        age: record.map(|it| Duration::from_millis(seen.now.saturating_sub(it.stored_at))),
        time_left: record.map(|it| Duration::from_millis(it.fresh_until.saturating_sub(seen.now))),
        size: record.map(|record| record.stored_len()),
    })
}
