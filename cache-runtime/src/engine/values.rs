//! How the engine sees a function's values, without knowing their type.

use std::time::Duration;

use crate::model::codec::{Body, Limits, Unstorable};
use crate::services::near::AnyValue;

/// The values of one call, by the place of their id. A single call has only the place 0.
pub(crate) trait Values {
    /// Takes a stored value, or with `None` an absence. Returns false if that will not do.
    fn decode(&mut self, place: usize, body: Option<&Body>, limits: Limits) -> bool;

    fn encode(&self, place: usize, limits: Limits) -> Loaded;

    /// A clone for the near tier, and its size in bytes.
    fn copy(&self, place: usize) -> (AnyValue, usize);
}

/// The result of a load for one key.
pub(crate) enum Loaded {
    Value(Body, Keep),
    Absent,
    /// It can be neither stored nor shared.
    Unstorable(Unstorable),
}

#[derive(Clone, Copy)]
pub(crate) enum Keep {
    /// For the function's `ttl`.
    AsUsual,
    /// Zero means not at all.
    For(Duration),
}

impl Loaded {
    pub(crate) fn new(encoded: Result<Body, Unstorable>, keep: Keep) -> Self {
        encoded.map_or_else(Self::Unstorable, |body| Self::Value(body, keep))
    }

    /// `Some(None)` is an absence.
    pub(super) fn shareable(&self) -> Option<Option<&Body>> {
        match self {
            Self::Value(body, _) => Some(Some(body)),
            Self::Absent => Some(None),
            Self::Unstorable(_) => None,
        }
    }
}
