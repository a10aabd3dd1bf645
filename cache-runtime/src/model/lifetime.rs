//! How long a result lives, and how fresh a stored one is.

use std::time::Duration;

use crate::model::entry::Record;
use crate::model::policy::{Guard, Policy};
use crate::model::time::{Millis, millis};

#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub(crate) fresh_for: Millis,
    /// How long the store keeps it. `None` is until it is evicted.
    pub(crate) ttl: Option<Millis>,
}

impl Lifetime {
    pub(crate) fn of_value(policy: &Policy, ttl: Duration) -> Self {
        let jitter = policy
            .jitter
            .map_or(0, |(least, most)| rand::random_range(millis(least)..=millis(most.max(least))));
        let fresh_for = millis(ttl) + jitter;
        Self { fresh_for, ttl: policy.grace().map(|grace| fresh_for + millis(grace)) }
    }

    pub(crate) fn of_absence(policy: &Policy) -> Option<Self> {
        policy.null_ttl.map(millis).map(|ttl| Self { fresh_for: ttl, ttl: Some(ttl) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Fresh,
    /// Fresh, but in the last fifth of its life, where `early` reloads it.
    Ageing,
    /// Past its freshness, and within `stale`.
    Stale,
}

impl Freshness {
    /// `None` if the record may no longer be served at all.
    pub(crate) fn of(record: &Record, policy: &Policy, now: Millis) -> Option<Self> {
        if now < reload_at(record, policy) {
            Some(Self::Fresh)
        } else if now < record.fresh_until {
            Some(Self::Ageing)
        } else {
            let in_grace =
                policy.grace().is_none_or(|grace| now < record.fresh_until + millis(grace));
            (in_grace && record.body.is_some()).then_some(Self::Stale)
        }
    }
}

/// When a call should stop taking the record as it is.
pub(crate) fn reload_at(record: &Record, policy: &Policy) -> Millis {
    let early = policy.guard == Guard::Early && record.body.is_some();
    let life = record.fresh_until.saturating_sub(record.stored_at);
    record.fresh_until - if early { life / 5 } else { 0 }
}
