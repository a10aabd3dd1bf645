//! How the engine sees a function's values and its body, without knowing their types.

use std::task::{Context, Poll};
use std::time::Duration;

use super::Item;
use crate::model::{Body, Limits, Unstorable};
use crate::services::AnyValue;

/// The values of one call, by the place of their id. A single call has only the place 0.
pub(crate) trait Values {
    /// Takes a stored value, or with `None` an absence. Returns false if that will not do.
    fn decode(&mut self, place: usize, body: Option<&Body>, limits: Limits) -> bool;

    fn encode(&self, place: usize, limits: Limits) -> Loaded;

    /// A clone for the near tier, and its size in bytes.
    fn copy(&self, place: usize) -> (AnyValue, usize);
}

/// A function whose body has been made.
pub(crate) trait Loader {
    fn values(&mut self) -> &mut dyn Values;

    /// Polls the body, and at its end puts its results among the values. An uncached call has no
    /// `missing`, and keeps its output whole.
    fn poll_body(&mut self, cx: &mut Context<'_>, missing: Option<Missing<'_>>) -> Poll<Returned>;

    fn drop_body(&mut self);
}

/// What a body has returned.
pub(crate) struct Returned {
    pub(crate) failed: bool,
    /// Whether the output cannot be kept across an await, and must go to the caller now.
    pub(crate) at_once: bool,
}

/// The ids that the body has to load.
#[derive(Clone, Copy)]
pub struct Missing<'a>(pub(super) &'a [Item]);

impl Missing<'_> {
    pub(crate) fn places(self) -> impl Iterator<Item = usize> {
        self.0.iter().filter(|item| item.is_missing()).map(|item| item.place)
    }
}

/// The result of a load for one key.
pub(crate) enum Loaded {
    /// With its own `ttl`, if it has one. Zero means that it is not stored.
    Value(Body, Option<Duration>),
    Absent,
    /// It can be neither stored nor shared.
    Unstorable(Unstorable),
}

impl Loaded {
    pub(crate) fn new(encoded: Result<Body, Unstorable>, ttl: Option<Duration>) -> Self {
        encoded.map_or_else(Self::Unstorable, |body| Self::Value(body, ttl))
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
