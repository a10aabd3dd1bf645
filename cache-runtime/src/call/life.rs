//! How long a result lives in the store.
//!
//! A lease gives its key the lifetime that the value is expected to have. The fill after a quick
//! load can then leave the lifetime alone, which saves Redis a third of its work on the fill.

use std::time::Duration;

use super::Slot;
use super::slot::Claim;
use crate::policy::Policy;
use crate::time::{Millis, millis};

/// The result of a load that is quicker than this is dated to the lease.
const QUICK: Millis = 100;
/// The lease of a process that died stays until its key expires.
const LONGEST_LEASED: Millis = 24 * 3600 * 1000;

#[derive(Clone, Copy)]
pub(super) struct Life {
    pub(super) from: Millis,
    pub(super) fresh_for: Millis,
    /// `None` is for ever.
    pub(super) ttl: Option<Millis>,
}

impl Life {
    pub(super) fn of_value(policy: &Policy, ttl: Duration, from: Millis) -> Self {
        let jitter = policy
            .jitter
            .map_or(0, |(least, most)| rand::random_range(millis(least)..=millis(most.max(least))));
        let fresh_for = millis(ttl) + jitter;
        Self { from, fresh_for, ttl: policy.grace().map(|grace| fresh_for + millis(grace)) }
    }

    /// `None` unless it will do for a leased key, which has to live for `least`.
    pub(super) fn expected(
        policy: &Policy,
        ttl: Duration,
        from: Millis,
        least: Millis,
    ) -> Option<Self> {
        let life = (millis(ttl) >= least).then(|| Self::of_value(policy, ttl, from))?;
        (life.ttl? <= LONGEST_LEASED).then_some(life)
    }

    pub(super) fn of_absence(policy: &Policy, from: Millis) -> Option<Self> {
        policy.null_ttl.map(millis).map(|ttl| Self { from, fresh_for: ttl, ttl: Some(ttl) })
    }
}

impl Slot {
    /// What the lease gave the key, if the load was quick. The lease has then been neither renewed
    /// nor taken over, so the key still holds the head that it wrote.
    pub(super) fn leased_life(&self, now: Millis, lease: Duration) -> Option<Life> {
        let quick = |life: &Life| now < life.from + QUICK.min(millis(lease) / 4);
        self.life.filter(|life| matches!(self.claim, Claim::Owned(_)) && quick(life))
    }
}
