//! How long a result lives in the store.

use std::time::Duration;

use crate::policy::Policy;
use crate::time::{Millis, millis};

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

    pub(super) fn of_absence(policy: &Policy, from: Millis) -> Option<Self> {
        policy.null_ttl.map(millis).map(|ttl| Self { from, fresh_for: ttl, ttl: Some(ttl) })
    }
}
