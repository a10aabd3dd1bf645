//! The run-time side of `#[invalidates]`.

use std::fmt::Display;
use std::time::Duration;

use once_cell::sync::Lazy;

use super::Owed;
use crate::context::{Context, Frame};
use crate::time::Throttle;
use crate::typed::{Hold, Returns};
use crate::{Cache, Error, act};

/// What a write owes. Dropping this, as a panic or a cancellation does, still invalidates.
#[derive(Default)]
pub struct Invalidates {
    owed: Vec<Owed>,
    /// The function's own choice of cache, for its tags.
    cache: Option<Cache>,
    settle: Option<Duration>,
    uncommitted: bool,
}

impl Invalidates {
    /// `argument_types` are the compiler's names for the types of the function's arguments.
    pub fn new(cache: Option<&Cache>, settle: Option<Duration>, argument_types: &[&str]) -> Self {
        let handed_a_transaction = argument_types.iter().any(|name| name.contains("Transaction"));
        let uncommitted =
            handed_a_transaction && Context::with(|context| context.transaction.is_none());
        Self { owed: Vec::new(), cache: cache.cloned(), settle, uncommitted }
    }

    /// Adds the entries of a cached call.
    pub fn call<F: Future>(&mut self, call: F) {
        match act::probe(call, None) {
            Ok(target) => target.owe(&mut self.owed),
            Err(error) => {
                tracing::error!(%error, "#[invalidates] names a call that it cannot invalidate")
            }
        }
    }

    /// Adds a tag.
    pub fn tag(&mut self, tag: &dyn Display) {
        if let Some(cache) = Context::with(|context| context.choose(self.cache.as_ref()).cloned()) {
            Owed::to(&cache, &mut self.owed).add_tag(tag);
        }
    }

    /// Runs the write. What it reads of the entries that it is outdating comes from the origin.
    pub fn write<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        let mut context = Context::current();
        for owed in &self.owed {
            context.frame = Some(Frame::new(&owed.cache, &owed.targets.keys, None, context.frame));
        }
        context.scope(body)
    }

    /// Calls `on_ok` with the value in the function's result, if it has one.
    pub fn on_ok<K: Returns>(
        &mut self,
        _: K,
        output: K::Output,
        on_ok: impl FnOnce(&mut Self, &K::Value),
    ) -> K::Output {
        match K::split(output) {
            Ok(value) => {
                if let Some(value) = &value {
                    on_ok(self, value);
                }
                K::rejoin(value)
            }
            Err(failure) => failure,
        }
    }

    /// Not an `async fn`, whose future would hold `output` and so be `Send` only if that is.
    pub fn finish<K: Returns, H: Hold<K::Output>>(
        mut self,
        _: K,
        _: H,
        output: K::Output,
    ) -> Result<impl Future<Output = K::Output>, K::Output> {
        let kept = match K::split(output) {
            Ok(value) => Ok(value),
            // An error that cannot wait is returned at once, and dropping `self` queues the rest.
            Err(failure) => Err(H::hold(failure)?),
        };
        let owed = self.take(kept.is_err() || self.uncommitted);
        Ok(async move {
            if let Err(error) = Owed::discharge_all(owed).await {
                report(&error);
            }
            kept.map_or_else(H::release, K::rejoin)
        })
    }

    fn take(&mut self, unsure: bool) -> Vec<Owed> {
        for owed in &mut self.owed {
            owed.settle = owed.settle.max(self.settle);
            owed.unsure = unsure;
        }
        std::mem::take(&mut self.owed)
    }
}

impl Drop for Invalidates {
    fn drop(&mut self) {
        self.take(true).into_iter().for_each(|owed| drop(owed.unless_deferred()));
    }
}

/// For an error that the function's own signature has no room for.
pub(super) fn report(error: &Error) {
    static THROTTLE: Lazy<Throttle> = Lazy::new(Throttle::default);
    if THROTTLE.admits() {
        tracing::warn!(%error, "a write's invalidation has not reached Redis yet");
    }
}
