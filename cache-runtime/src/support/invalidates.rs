//! The run-time side of `#[invalidates]`.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::detect::Hold;
use super::returns::Returns;
use crate::engine::Context;
use crate::engine::{self, Engine, transaction};
use crate::services::Invalidation;

/// What a write has to invalidate. Dropping this, as a panic or a cancellation does, still does so.
pub struct Invalidates {
    /// One for each cache.
    invalidations: Vec<Invalidation>,
    /// The function's own choice of cache, for its tags.
    engine: Option<Arc<Engine>>,
    settle: Option<Duration>,
    /// Whether it was handed a transaction that `in_transaction` does not cover.
    uncommitted: bool,
}

impl Invalidates {
    /// `argument_types` are the compiler's names for the types of the function's arguments.
    pub fn new(
        engine: Option<&Arc<Engine>>,
        settle: Option<Duration>,
        argument_types: &[&str],
    ) -> Self {
        let uncommitted = argument_types.iter().any(|name| name.contains("Transaction"))
            && Context::with(|context| context.transaction.is_none());
        Self { invalidations: Vec::new(), engine: engine.cloned(), settle, uncommitted }
    }

    /// Adds the entries of a cached call.
    pub fn call<F: Future>(&mut self, call: F) {
        match engine::probe(call, None) {
            Ok(entries) => self.add(entries.invalidation()),
            Err(error) => {
                tracing::error!(%error, "#[invalidates] names a call that it cannot invalidate")
            }
        }
    }

    pub fn tag(&mut self, tag: &dyn Display) {
        let engine = Context::with(|context| context.engine(self.engine.as_ref()).cloned());
        self.add(engine.map(|engine| engine::invalidation_of_tag(&engine, tag)));
    }

    fn add(&mut self, invalidation: Option<Invalidation>) {
        if let Some(invalidation) = invalidation {
            invalidation.merge_into(&mut self.invalidations);
        }
    }

    /// Runs the write. What it reads of the entries that it is outdating comes from the origin.
    pub fn write<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        let mut context = Context::current();
        for Invalidation { invalidator, targets, .. } in &self.invalidations {
            context.parent = Some(context.nest(invalidator, &targets.keys, None));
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
        let mut value = None;
        K::split(output, &mut value)
            .unwrap_or_else(|| K::rejoin(value.inspect(|it| on_ok(self, it))))
    }

    /// Not an `async fn`, whose future would hold `output` and so be `Send` only if that is.
    pub fn finish<K: Returns, H: Hold<K::Output>>(
        mut self,
        _: K,
        _: H,
        output: K::Output,
    ) -> Result<impl Future<Output = K::Output>, K::Output> {
        let mut value = None;
        let kept = match K::split(output, &mut value) {
            None => Ok(value),
            // An error that cannot wait is returned at once, and dropping `self` queues the rest.
            Some(failure) => Err(H::hold(failure)?),
        };
        let invalidations = self.take(kept.is_err() || self.uncommitted);
        Ok(async move {
            transaction::warn_if_queued(transaction::invalidate(invalidations).await);
            kept.map_or_else(H::release, K::rejoin)
        })
    }

    fn take(&mut self, maybe_uncommitted: bool) -> Vec<Invalidation> {
        for invalidation in &mut self.invalidations {
            invalidation.settle = invalidation.settle.max(self.settle);
            invalidation.maybe_uncommitted = maybe_uncommitted;
        }
        std::mem::take(&mut self.invalidations)
    }
}

impl Drop for Invalidates {
    fn drop(&mut self) {
        transaction::defer(self.take(true));
    }
}

#[diagnostic::on_unimplemented(
    message = "`#[invalidates]` takes a call to a `#[cached]` function, and this is a `{Self}`",
    label = "write the cached call, like `self.find(id)`, or a tag, like `tag(\"users\")`"
)]
pub trait CachedCall<F> {
    fn future(self) -> F;
}

#[diagnostic::do_not_recommend]
impl<F: Future> CachedCall<F> for F {
    fn future(self) -> F {
        self
    }
}

pub fn cached_call<F>(call: impl CachedCall<F>) -> F {
    call.future()
}
